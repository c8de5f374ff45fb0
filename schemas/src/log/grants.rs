//! What agents are granted beyond their setup: users' consents, relations, and the keys that sign their tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::registry::Relation;
use crate::{Digest, Id, Name, Time, limits};

/// One user's word on agents of one type spawning agents of another.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Consent {
    pub id: Id,
    pub tenant_id: Option<Name>,
    pub user_id: Option<Name>,
    /// The parent's id, if it has no template.
    pub parent_type: Name,
    pub child_type: Name,
    pub status: ConsentStatus,
    /// How long it lasts once granted; without it, until it is revoked.
    pub ttl_ms: Option<u64>,
    pub requested_at: Time,
    pub granted_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub decided_by: Option<Name>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConsentStatus {
    Pending,
    Granted,
    Revoked,
    /// Never stored: see [`Consent::as_of`].
    Expired,
}

impl ConsentStatus {
    pub const ALL: &[(&str, ConsentStatus)] = &[
        ("pending", Self::Pending),
        ("granted", Self::Granted),
        ("revoked", Self::Revoked),
        ("expired", Self::Expired),
    ];
}

impl Consent {
    /// The same for all consents that answer one question.
    pub fn question(&self) -> Digest {
        Digest::of(&[&super::encode(&(&self.tenant_id, &self.user_id, &self.parent_type, &self.child_type))])
    }

    pub fn as_of(self, now: Time) -> Consent {
        let has_expired = self.status == ConsentStatus::Granted && self.expires_at.is_some_and(|end| end <= now);
        Consent { status: if has_expired { ConsentStatus::Expired } else { self.status }, ..self }
    }
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct RelationChanges {
    /// All that the agent now holds.
    pub held: Vec<Relation>,
    pub written: Vec<Holders>,
    pub removed: Vec<Holders>,
}

/// How many agents hold a relation. One that does not name its agent is shared, and goes with the last of them.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Holders {
    pub relation: Relation,
    pub in_tenant: u64,
    pub in_all: u64,
}

/// Which keys sign and verify tokens. A key follows from its number and the namespace's secret.
#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct SigningKeys {
    pub current: u64,
    /// Each with the time by which all that it signed has expired.
    pub retired: Vec<(u64, Time)>,
}

impl SigningKeys {
    /// The current one first.
    pub fn trusted(&self, now: Time) -> impl Iterator<Item = u64> {
        let retired = self.retired.iter().filter(move |(_, until)| now < *until).map(|(number, _)| *number);
        std::iter::once(self.current).chain(retired)
    }

    pub fn rotated(&self, now: Time, keeps_previous: bool) -> SigningKeys {
        let latest = (self.current, now.plus(limits::TOKEN_SECONDS * crate::time::SECOND_MS));
        let retired = std::iter::once(latest).chain(self.retired.iter().copied());
        let kept = retired.filter(|(_, until)| keeps_previous && now < *until).take(limits::RETIRED_SIGNING_KEYS);
        SigningKeys { current: self.current + 1, retired: kept.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retired_key_is_trusted_for_as_long_as_a_token_lives() {
        let keys = SigningKeys::default().rotated(Time(0), true).rotated(Time(1_000), true);
        let trusted = |now_ms| keys.trusted(Time(now_ms)).collect::<Vec<_>>();
        assert_eq!([299_999, 300_000, 301_000].map(trusted), [vec![2, 1, 0], vec![2, 1], vec![2]]);
    }
}
