//! Chooses each batch's shard: by the key that it was sorted on, or else in turn.

use logferry_home::{Home, HomeError, Logstore, ShardInfo, TargetShard};
use logferry_record::{HashRange, Routing, ShardId, StoredBatch};

/// A batch, with its index in the ranges that it was read for if its records are keyed.
pub(crate) type Sorted = (Option<usize>, StoredBatch);

pub(crate) struct Spread {
    key_field: Option<String>,
    /// The writable shards, starting with the one that was least filled.
    turns: Vec<ShardId>,
    next_turn: usize,
    /// How many shards the logstore had ever had when the turns were set.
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

impl Spread {
    pub fn new(key_field: Option<String>) -> Self {
        Self { key_field, turns: Vec::new(), next_turn: 0, shards_seen: 0 }
    }

    /// Aims `batches`, which were read for `ranges`, at the shards that `logstore` has now.
    pub fn aim(
        &mut self,
        home: &Home,
        logstore: &Logstore,
        ranges: &[HashRange],
        batches: Vec<Sorted>,
    ) -> Result<Vec<(TargetShard, StoredBatch)>, HomeError> {
        let Some(key_field) = &self.key_field else {
            let aim = |(_, batch)| {
                Ok((TargetShard::at(logstore, self.turn(home, logstore)?, None), batch))
            };
            return batches.into_iter().map(aim).collect();
        };
        let shards = in_key_order(logstore);
        let routing = Routing { key_field: key_field.clone(), ranges: ranges_of(logstore) };
        let is_as_read = routing.ranges == ranges;
        let mut aimed = Vec::new();
        for (index, batch) in batches {
            let pieces = match index {
                Some(index) if is_as_read => vec![(index, batch)],
                _ => routing.split(&batch).map_err(|e| HomeError::Damaged(e.to_string()))?,
            };
            let aim = |index: usize| TargetShard::at(logstore, shards[index], Some(key_field));
            aimed.extend(pieces.into_iter().map(|(index, piece)| (aim(index), piece)));
        }
        Ok(aimed)
    }

    fn turn<'a>(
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
            self.turns = fills.into_iter().map(|(_, id)| id).collect();
            (self.next_turn, self.shards_seen) = (0, logstore.shards.len());
        }
        let id = self.turns[self.next_turn];
        self.next_turn = (self.next_turn + 1) % self.turns.len();
        logstore.shard(id)
    }
}
