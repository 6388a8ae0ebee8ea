//! Creating and resharding logstores within the quotas. The Log Service routes, the agents' routes
//! and the console all use this. The caller has checked the key's rights.
//!
//! Servers that share a home can each pass a quota by one request.

use std::sync::Arc;

use logferry_home::{Change, HomeError, Logstore, Name, ShardInfo};
use logferry_record::{HashKey, ShardId};

use crate::access::Principal;
use crate::api::Api;
use crate::fresh::lock;
use crate::quotas::QuotaError;

type Changed = Result<Arc<Logstore>, QuotaError>;

impl Api {
    /// Adds a logstore, unless its name is taken.
    pub fn create_logstore(&self, principal: &Principal, new: Logstore) -> Changed {
        self.within_quotas(principal, new, |new| self.home.create_logstore(new))
    }

    /// Splits a shard at `keys`, or in the middle if there are none.
    pub fn split_shard(
        &self,
        principal: &Principal,
        name: &Name,
        shard: ShardId,
        keys: &[HashKey],
    ) -> Changed {
        let split = || self.home.split_shard(name, shard, keys);
        self.reshard(principal, name, shard, keys.len().max(1) + 1, split)
    }

    /// Merges a shard with its right-hand neighbour.
    pub fn merge_shard(&self, principal: &Principal, name: &Name, shard: ShardId) -> Changed {
        self.reshard(principal, name, shard, 1, || self.home.merge_shard(name, shard))
    }

    /// Calls `create` if the quotas have room for `new`.
    pub(crate) fn within_quotas(
        &self,
        principal: &Principal,
        new: Logstore,
        create: impl FnOnce(Logstore) -> Result<Arc<Logstore>, HomeError>,
    ) -> Changed {
        let _guard = lock(&self.catalog_changes);
        let catalog = self.catalog()?;
        if !catalog.logstores.contains_key(&new.name) {
            self.check_quotas(principal, &catalog, &[Change::PutLogstore(new.clone().into())])?;
        }
        Ok(create(new)?)
    }

    fn reshard(
        &self,
        principal: &Principal,
        name: &Name,
        shard: ShardId,
        children: usize,
        reshard: impl FnOnce() -> Result<Arc<Logstore>, HomeError>,
    ) -> Changed {
        let _guard = lock(&self.catalog_changes);
        let catalog = self.catalog()?;
        // The quotas look only at how many shards there will be, and at their ancestors.
        let mut after = Logstore::clone(catalog.logstore(name)?);
        let parent = after.shard(shard)?;
        let is_merged = |other: &&ShardInfo| children == 1 && other.range.begin == parent.range.end;
        let parents = after.writable().filter(is_merged).map(|other| other.id).chain([shard]);
        let child = ShardInfo { parents: parents.collect(), ..parent.clone() };
        after.shards.extend(vec![child; children]);
        self.check_quotas(principal, &catalog, &[Change::PutLogstore(after.into())])?;
        Ok(reshard()?)
    }
}
