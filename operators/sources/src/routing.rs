//! Chooses each batch's shard: by its records' key, or else round-robin.

use logferry_home::{Home, HomeError, Logstore, ShardInfo, TargetShard};
use logferry_record::{HashRange, Routing, ShardId, StoredBatch};

/// A batch and, if its records are keyed, the index of the range that it was read for.
pub(crate) type KeyedBatch = (Option<usize>, StoredBatch);

pub(crate) struct ShardRouter {
    key_field: Option<String>,
    /// The writable shards in round-robin order, starting with the one that was least filled.
    order: Vec<ShardId>,
    next: usize,
    /// How many shards the logstore had ever had when the order was set.
    shards_seen: usize,
}

/// The writable shards' ranges, ascending.
pub(crate) fn ranges_of(logstore: &Logstore) -> Vec<HashRange> {
    in_key_order(logstore).iter().map(|shard| shard.range).collect()
}

fn in_key_order(logstore: &Logstore) -> Vec<&ShardInfo> {
    let mut shards: Vec<_> = logstore.writable().collect();
    shards.sort_unstable_by_key(|shard| shard.range.begin);
    shards
}

impl ShardRouter {
    pub fn new(key_field: Option<String>) -> Self {
        Self { key_field, order: Vec::new(), next: 0, shards_seen: 0 }
    }

    /// Routes `batches`, which were read for `ranges`, to the shards that `logstore` has now.
    pub fn route(
        &mut self,
        home: &Home,
        logstore: &Logstore,
        ranges: &[HashRange],
        batches: &[KeyedBatch],
    ) -> Result<Vec<(TargetShard, StoredBatch)>, HomeError> {
        let Some(key_field) = &self.key_field else {
            let route = |(_, batch): &KeyedBatch| {
                let shard = self.next_shard(home, logstore)?;
                Ok((TargetShard::at(logstore, shard, None), batch.clone()))
            };
            return batches.iter().map(route).collect();
        };
        let shards = in_key_order(logstore);
        let routing = Routing { key_field: key_field.clone(), ranges: ranges_of(logstore) };
        let is_as_read = routing.ranges == ranges;
        let mut routed = Vec::new();
        for (index, batch) in batches {
            let pieces = match *index {
                Some(index) if is_as_read => vec![(index, batch.clone())],
                // A split or a merge has come in between.
                _ => routing.split(batch).map_err(|e| HomeError::Damaged(e.to_string()))?,
            };
            let target = |index: usize| TargetShard::at(logstore, shards[index], Some(key_field));
            routed.extend(pieces.into_iter().map(|(index, piece)| (target(index), piece)));
        }
        Ok(routed)
    }

    fn next_shard<'a>(
        &mut self,
        home: &Home,
        logstore: &'a Logstore,
    ) -> Result<&'a ShardInfo, HomeError> {
        if self.shards_seen != logstore.shards.len() {
            let fill = |shard: &ShardInfo| {
                Ok((home.shard(logstore, shard.id)?.tail()?.end.raw_bytes, shard.id))
            };
            let mut fills = logstore.writable().map(fill).collect::<Result<Vec<_>, HomeError>>()?;
            fills.sort_unstable();
            self.order = fills.into_iter().map(|(_, id)| id).collect();
            (self.next, self.shards_seen) = (0, logstore.shards.len());
        }
        let id = self.order[self.next];
        self.next = (self.next + 1) % self.order.len();
        logstore.shard(id)
    }
}
