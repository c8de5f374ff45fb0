//! The console's passes. A sign-in link's code is traded once for a session, which stands for a key until it expires,
//! is ended, or the key is deleted. Both are derived, so any worker can check them; only their ends are in the log.

use weir_engine::command::{Caller, Command, Idempotency, Request};
use weir_engine::rows::Row;
use weir_schemas::log::{Receipt, Role};
use weir_schemas::time::MINUTE_MS;
use weir_schemas::{Digest, Id, Name, Refusal, Time};
use weir_workers::{now, random};

use crate::Api;
use crate::auth::is_same_secret;

/// Stands where a key's id would, for the admin key that has none.
const ADMIN: &str = "admin";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Link,
    Session,
}

impl Kind {
    fn prefix(self) -> &'static str {
        if self == Kind::Link { "weir_link_" } else { "weir_session_" }
    }

    /// Shorter than a receipt is kept, or a pass that was spent would come back.
    fn life_ms(self) -> u64 {
        if self == Kind::Link { 15 * MINUTE_MS } else { 12 * 60 * MINUTE_MS }
    }

    pub fn claimed_by(text: &str) -> Option<Kind> {
        [Kind::Link, Kind::Session].into_iter().find(|kind| text.starts_with(kind.prefix()))
    }

    fn refusal(self, cause: &str) -> Refusal {
        let detail = match self {
            Kind::Link => format!("this sign-in link {cause}; `weir console` prints a new one"),
            Kind::Session => format!("this session {cause}; sign in again"),
        };
        Refusal::new(401, "unauthorized", detail)
    }
}

/// `<prefix><key's id>.<expiry>.<nonce>.<secret>`.
pub struct Pass {
    kind: Kind,
    pub key: Option<Id>,
    pub expires_at: Time,
    pub text: String,
}

/// The admin key is part of it, so that changing that key ends its passes.
fn secret(api: &Api, claim: &str, key: Option<Id>) -> String {
    let admin_key = if key.is_none() { api.admin_key() } else { "" };
    api.worker.derive_secret("console pass", format!("{claim} {admin_key}").as_bytes())
}

impl Pass {
    pub fn issue(api: &Api, kind: Kind, key: Option<Id>) -> Pass {
        let expires_at = now().plus(kind.life_ms());
        let holder = key.map_or(ADMIN.to_owned(), |id| hex::encode(id.as_bytes()));
        let claim = format!("{}{holder}.{}.{}", kind.prefix(), expires_at.0, hex::encode(random::<6>()));
        Pass { kind, key, expires_at, text: format!("{claim}.{}", secret(api, &claim, key)) }
    }

    /// The pass, if it is genuine, unexpired and unspent.
    pub async fn check(api: &Api, kind: Kind, given: &str) -> Result<Pass, Refusal> {
        let pass = Pass::read(kind, given, now(), |claim, key| secret(api, claim, key))?;
        api.worker.catch_up().await?;
        match api.worker.views().await.archive().get::<Receipt>(&Row::Receipt(pass.digest())) {
            Some(_) => Err(pass.spent()),
            None => Ok(pass),
        }
    }

    fn read(kind: Kind, given: &str, now: Time, secret: impl Fn(&str, Option<Id>) -> String) -> Result<Pass, Refusal> {
        let genuine = || {
            let (claim, given_secret) = given.rsplit_once('.')?;
            let mut parts = claim.strip_prefix(kind.prefix())?.split('.');
            let (key, expires_at) = (Id::parse(parts.next()?), Time(parts.next()?.parse().ok()?));
            is_same_secret(given_secret, &secret(claim, key)).then(|| Pass {
                kind,
                key,
                expires_at,
                text: given.into(),
            })
        };
        let pass = genuine().ok_or_else(|| kind.refusal("is not one of this server's"))?;
        if now < pass.expires_at { Ok(pass) } else { Err(kind.refusal("has expired")) }
    }

    /// Of any number of callers on any workers, one succeeds: the rest bring the same idempotency key with another
    /// request.
    pub async fn spend(&self, api: &Api) -> Result<(), Refusal> {
        let idempotency = Some(Idempotency { key: self.digest(), request: Digest(random()) });
        let caller = Caller::new(Role::Admin, Name::default(), None);
        match api.worker.submit(Request { caller, command: Command::LeaveReceipt, idempotency, inbox: None }).await {
            Err(refusal) if refusal.code == "idempotency_conflict" => Err(self.spent()),
            answer => answer.map(drop),
        }
    }

    /// Where the console takes a link's code. Browsers send no fragment to servers or proxies.
    pub fn link_path(&self) -> String {
        format!("/#/sign-in/{}", self.text)
    }

    fn digest(&self) -> Digest {
        Digest::of(&[b"console pass", self.text.as_bytes()])
    }

    fn spent(&self) -> Refusal {
        self.kind.refusal(if self.kind == Kind::Link { "has been used" } else { "has ended" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_is_good_until_its_expiry_which_its_secret_covers() {
        let secret = |claim: &str, _: Option<Id>| Digest::of(&[claim.as_bytes()]).to_string();
        let claim = "weir_link_admin.5000.00";
        let text = format!("{claim}.{}", secret(claim, None));
        let refusal = |text: &str, now_ms| Pass::read(Kind::Link, text, Time(now_ms), secret).err().map(|it| it.detail);
        assert_eq!(refusal(&text, 4_999), None);
        assert!(refusal(&text, 5_000).is_some_and(|detail| detail.contains("has expired")));
        assert!(refusal(&text.replace(".5000.", ".9000."), 5_000).is_some_and(|detail| detail.contains("is not one")));
    }
}
