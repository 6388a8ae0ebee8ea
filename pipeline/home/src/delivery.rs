//! Getting batches into a logstore whose shards may be split or merged at any moment.
//!
//! Delivery always tries the original target shard first, because it holds the producer's sequence
//! number. That shard has either taken the part, or takes it now, or was sealed without it and
//! passes it to its children. Each hop extends the producer's key, so the pieces of a part that
//! separate at a split and meet again at a merge stay distinct.

use std::sync::{Arc, Mutex};
use std::thread;

use logferry_record::{HashKey, HashRange, Routing, ShardId, StoredBatch, Timestamp};
use logferry_sequence::Body;
use serde::{Deserialize, Serialize};

use crate::free_space::{Reservation, WriteClass};
use crate::home::lock;
use crate::shard::Receipt;
use crate::{Home, HomeError, Id, Logstore, Payload, ProducerSequence, ShardInfo};

/// How a sealed shard chooses among its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Everything goes where this key belongs.
    Key(HashKey),
    /// Each record goes by the hash of this field.
    Field(String),
}

/// Where a part is going.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetShard {
    /// The logstore.
    pub logstore: Id,
    /// The shard that was writable when the part was made.
    pub shard: ShardId,
    /// The way on, should that shard be sealed.
    pub route: Route,
}

impl TargetShard {
    /// At `shard`, for records that are there by `key_field`, or by no rule.
    pub fn at(logstore: &Logstore, shard: &ShardInfo, key_field: Option<&str>) -> Self {
        let route = key_field.map_or(Route::Key(shard.range.begin), |key| Route::Field(key.into()));
        Self { logstore: logstore.id, shard: shard.id, route }
    }

    /// At the shard that takes `key`.
    pub fn by_key(logstore: &Logstore, key: HashKey) -> Self {
        Self { logstore: logstore.id, shard: logstore.shard_of(key).id, route: Route::Key(key) }
    }
}

/// Whether the producer sequence `key` is a job's, which begins with the job's folder.
pub(crate) fn is_job_producer(key: &str) -> bool {
    key.starts_with("jobs/")
}

impl Home {
    /// Makes `payload` durable. With a producer sequence, calling again after any failure adds only what is
    /// missing. `receive_time` stands in for the clock when history is imported.
    pub fn append(
        &self,
        target: &TargetShard,
        payload: Payload,
        sequence: Option<&ProducerSequence>,
        receive_time: Option<Timestamp>,
    ) -> Result<(), HomeError> {
        let _reservation = self.admit([(target, &payload)], sequence)?;
        self.append_admitted(target, payload, sequence, receive_time)
    }

    /// Checks that there is room for all `parts` before any is appended, so that a full logstore
    /// never takes half of a request.
    fn admit<'a>(
        &self,
        parts: impl IntoIterator<Item = (&'a TargetShard, &'a Payload)>,
        sequence: Option<&ProducerSequence>,
    ) -> Result<Reservation<'_>, HomeError> {
        let mut admitted = Vec::new();
        for (target, payload) in parts {
            let logstore = self.logstore_with(target)?;
            self.check_room(&logstore)?;
            admitted.push((logstore, payload));
        }
        let is_delivery = sequence.is_some_and(|sequence| is_job_producer(&sequence.key));
        let class = if is_delivery { WriteClass::Delivery } else { WriteClass::NewRecords };
        let reservation = self.reserve(class, admitted.iter().map(|(_, it)| it.bytes()).sum())?;
        admitted.iter().for_each(|(logstore, payload)| self.use_room(logstore, payload.bytes()));
        Ok(reservation)
    }

    /// The logstore of `target`, in a catalog that is recent enough to have its shard.
    fn logstore_with(&self, target: &TargetShard) -> Result<Arc<Logstore>, HomeError> {
        match self.catalog().logstore_by_id(target.logstore) {
            Ok(logstore) if logstore.shard(target.shard).is_ok() => Ok(logstore.clone()),
            _ => self.refresh()?.logstore_by_id(target.logstore).cloned(),
        }
    }

    fn append_admitted(
        &self,
        target: &TargetShard,
        payload: Payload,
        sequence: Option<&ProducerSequence>,
        receive_time: Option<Timestamp>,
    ) -> Result<(), HomeError> {
        let shard = self.shard(&*self.logstore_with(target)?, target.shard)?;
        if shard.append(payload.clone(), sequence.cloned(), receive_time)? == Receipt::Stored {
            return Ok(());
        }
        let logstore = self.refresh()?.logstore_by_id(target.logstore)?.clone();
        let children = logstore.shard(target.shard)?.children.iter().map(|&id| logstore.shard(id));
        let children = children.collect::<Result<Vec<_>, _>>()?;
        if children.is_empty() {
            let place = format!("logstore {}, shard {}", logstore.name, target.shard);
            return Err(HomeError::Damaged(format!("{place} is sealed but has no children")));
        }
        let sequence = sequence.map(|sequence| ProducerSequence {
            key: format!("{}>{}", sequence.key, target.shard),
            ..*sequence
        });
        for (child, payload) in divide(payload, &target.route, &children)? {
            self.append_admitted(
                &TargetShard { shard: child, ..target.clone() },
                payload,
                sequence.as_ref(),
                receive_time,
            )?;
        }
        Ok(())
    }

    /// Appends each part, side by side, and says how each ended. With a producer sequence, no two parts may
    /// have the same target shard.
    pub fn append_all(
        &self,
        parts: &[(TargetShard, Payload)],
        sequence: Option<&ProducerSequence>,
        receive_time: Option<Timestamp>,
    ) -> Vec<Result<(), HomeError>> {
        let _reservation = match self.admit(parts.iter().map(|(to, it)| (to, it)), sequence) {
            Ok(reservation) => reservation,
            Err(error) => return vec![Err(error); parts.len()],
        };
        let mut results = vec![Ok(()); parts.len()];
        let queue = Mutex::new(parts.iter().zip(&mut results));
        let work = || {
            let next = || lock(&queue).next();
            while let Some(((target, payload), result)) = next() {
                *result = self.append_admitted(target, payload.clone(), sequence, receive_time);
                crate::fault_point("after-part");
            }
        };
        thread::scope(|scope| {
            let threads = parts.len().min(self.store().appends_at_once());
            (1..threads).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        results
    }
}

/// Each child's share. It depends on the records alone, so a retry divides the same way.
fn divide(
    payload: Payload,
    route: &Route,
    children: &[&ShardInfo],
) -> Result<Vec<(ShardId, Payload)>, HomeError> {
    let key_field = match route {
        Route::Field(key_field) if children.len() > 1 => key_field.clone(),
        Route::Field(_) => return Ok(vec![(children[0].id, payload)]),
        Route::Key(key) => {
            let child = children.iter().find(|child| child.range.contains(*key));
            return Ok(vec![(child.unwrap_or(&children[0]).id, payload)]);
        }
    };
    // The outer children reach to the ends of the key space, so that no record is without a place.
    let mut ranges: Vec<HashRange> = children.iter().map(|child| child.range).collect();
    ranges[0].begin = HashKey(0);
    ranges[children.len() - 1].end = HashKey(u128::MAX);
    let routing = Routing { key_field, ranges };
    let mut shares: Vec<Vec<StoredBatch>> = vec![Vec::new(); children.len()];
    for batch in payload.batches() {
        let pieces = routing.split(&batch?).map_err(|e| HomeError::Damaged(e.to_string()))?;
        pieces.into_iter().for_each(|(child, piece)| shares[child].push(piece));
    }
    let shares = children.iter().zip(shares).filter(|(_, share)| !share.is_empty());
    Ok(shares.map(|(child, share)| (child.id, share.into())).collect())
}
