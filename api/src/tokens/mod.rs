//! The short-lived tokens that agents show to other services.
//!
//! A token is held by one agent, and names the chain that its authority came down: the root is its `sub`, and the
//! others are nested in `act`, the holder outermost.

mod jwt;
pub mod spiffe;

use serde::Deserialize;
use serde_json::{Value, json};
use weir_engine::delegation;
use weir_schemas::log::Agent;
use weir_schemas::time::SECOND_MS;
use weir_schemas::{Name, Refusal, Time};
use weir_workers::Worker;
use weir_workers::views::Views;

use self::jwt::KeyRing;
pub use self::jwt::KeySet;

/// What a token, or a credential, lets its holder do.
pub struct Authority {
    /// The holder, then its ancestors.
    pub chain: Vec<Agent>,
    pub scopes: Vec<Name>,
    /// Empty if it is good anywhere.
    pub audiences: Vec<String>,
    pub expires_at_seconds: u64,
}

pub struct Issuer<'a> {
    worker: &'a Worker,
    views: &'a Views,
    keys: KeyRing,
    pub now_seconds: u64,
}

impl<'a> Issuer<'a> {
    /// It knows of every revoke, pause and rotation that was acknowledged before this call.
    pub async fn new(worker: &'a Worker) -> Result<Issuer<'a>, Refusal> {
        worker.catch_up().await?;
        let (views, now) = (worker.views().await, weir_workers::now());
        let keys = KeyRing::new(worker, views, now);
        Ok(Issuer { worker, views, keys, now_seconds: now.ms_since(Time(0)) / SECOND_MS })
    }

    pub fn jwks(&self) -> KeySet {
        self.keys.jwks()
    }

    /// All that the agent may do now, or why it may do nothing.
    pub fn authority_of(&self, agent: Agent) -> Result<Authority, String> {
        let chain = self.views.lineage(agent);
        let scopes = delegation::token_scopes(&chain).map_err(|refusal| refusal.detail)?;
        Ok(Authority { chain, scopes, audiences: Vec::new(), expires_at_seconds: u64::MAX })
    }

    /// A token's claims and what is left of its authority, or why it is no good.
    pub fn read(&self, token: &str) -> Result<(Value, Authority), String> {
        #[derive(Deserialize)]
        struct Claims {
            agent_id: Name,
            scope: String,
            #[serde(default)]
            aud: Vec<String>,
            exp: u64,
        }
        let unknown = || "it was not issued here, or its key is no longer trusted".to_owned();
        let claims = self.keys.verify(token).ok_or_else(unknown)?;
        let Claims { agent_id, scope, aud, exp } = Claims::deserialize(&claims).map_err(|_| unknown())?;
        if exp <= self.now_seconds {
            return Err("it has expired".to_owned());
        }
        let mut authority = self.authority_of(self.views.agent(&agent_id).ok_or_else(unknown)?)?;
        authority.scopes.retain(|held| scope.split(' ').any(|claimed| claimed == held));
        Ok((claims, Authority { audiences: aud, expires_at_seconds: exp, ..authority }))
    }

    pub fn issue(&self, Authority { chain, scopes, audiences, expires_at_seconds }: &Authority) -> String {
        let name = |agent: &Agent| spiffe::id(&self.worker.namespace, agent);
        let (holder, root) = (&chain[0], &chain[chain.len() - 1]);
        let without_nulls = |mut object: Value| {
            object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
            object
        };
        let actors = chain.iter().rev().skip(1);
        let act = actors.fold(Value::Null, |earlier, actor| without_nulls(json!({"sub": name(actor), "act": earlier})));
        let unique = weir_workers::random::<16>();
        self.keys.sign(&without_nulls(json!({
            "iss": spiffe::trust_domain(&self.worker.namespace),
            "sub": name(root),
            "act": act,
            "aud": (!audiences.is_empty()).then_some(audiences),
            "scope": scopes.join(" "),
            "iat": self.now_seconds,
            "exp": expires_at_seconds,
            "jti": hex::encode(unique),
            "agent_id": holder.id,
            "agent_type": holder.agent_type(),
            "tenant_id": holder.tenant,
            "user_id": holder.user,
        })))
    }
}
