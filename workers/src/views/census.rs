//! Counts that are kept up as things come and go, so that reading one scans nothing.

use std::hash::Hash;

use weir_schemas::Name;

use super::Owner;
use crate::HashMap;

/// How many of each `Kind` there are, in each tenant and in all.
pub struct Census<Kind = ()>(HashMap<(Owner, Kind), usize>);

impl<Kind> Default for Census<Kind> {
    fn default() -> Self {
        Census(HashMap::default())
    }
}

impl<Kind: Copy + Eq + Hash> Census<Kind> {
    pub fn add(&mut self, tenant: Option<&Name>, kind: Kind) {
        for owner in [Owner::All, Owner::tenant(tenant)] {
            *self.0.entry((owner, kind)).or_default() += 1;
        }
    }

    pub fn remove(&mut self, tenant: Option<&Name>, kind: Kind) {
        for owner in [Owner::All, Owner::tenant(tenant)] {
            let key = (owner, kind);
            if let Some(count @ 2..) = self.0.remove(&key) {
                self.0.insert(key, count - 1);
            }
        }
    }

    pub fn count(&self, owner: &Owner, kind: Kind) -> usize {
        self.0.get(&(owner.clone(), kind)).copied().unwrap_or(0)
    }
}
