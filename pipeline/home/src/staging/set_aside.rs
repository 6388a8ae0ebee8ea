//! Finding damaged batches in staged output, and leaving them out of its delivery.
//!
//! The offsets of the batches that a repair has set aside are kept beside the blob, in `BLOB.lost`,
//! which is removed with it.

use logferry_record::ShardId;
use logferry_sequence::{Position, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Part, Staged};
use crate::{Home, HomeError, Logstore, Payload, ProducerSequence, Route, State, TargetShard};

/// An undelivered batch that cannot be read.
pub(crate) struct DamagedBatch {
    pub target: TargetShard,
    pub records: u64,
    pub problem: String,
    offset: u64,
}

/// Every [`Staged`] in a ledger's newest snapshot and later events, whatever their types.
#[derive(Default, Serialize, Deserialize)]
#[serde(from = "Value")]
struct Mentions(Vec<Staged>);

impl From<Value> for Mentions {
    fn from(state: Value) -> Self {
        let mut mentions = Self::default();
        mentions.collect(state);
        mentions
    }
}

impl State for Mentions {
    type Event = Value;

    fn apply(&mut self, _: Position, event: Value) {
        self.collect(event);
    }
}

impl Mentions {
    fn collect(&mut self, value: Value) {
        match (Staged::deserialize(&value), value) {
            (Ok(staged), Value::Object(_)) => self.0.push(staged),
            (_, Value::Object(fields)) => fields.into_iter().for_each(|(_, it)| self.collect(it)),
            (_, Value::Array(items)) => items.into_iter().for_each(|it| self.collect(it)),
            _ => {}
        }
    }
}

/// The staged output that the journal `name` may have yet to deliver.
pub(crate) fn staged_in(home: &Home, name: &str) -> Result<Vec<Staged>, HomeError> {
    Ok(home.ledger::<Mentions>(name).refresh()?.0.clone())
}

impl Staged {
    fn lost_name(&self) -> String {
        format!("{}.lost", self.blob)
    }

    fn producer_sequence(&self) -> Option<ProducerSequence> {
        let (folder, file) = self.blob.rsplit_once("/staged/")?;
        let number = file.split('-').next()?.parse().ok()?;
        Some(ProducerSequence { key: folder.to_owned(), number, expires: None })
    }
}

impl Home {
    fn lost_offsets(&self, staged: &Staged) -> Result<Vec<u64>, HomeError> {
        let note = self.store().note(&staged.lost_name())?;
        Ok(note.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }

    /// `staged` without the batches that a repair has set aside, if there are any.
    pub(super) fn without_lost(&self, staged: &Staged) -> Result<Option<Staged>, HomeError> {
        let (lost, mut rest) = (self.lost_offsets(staged)?, staged.clone());
        rest.parts.iter_mut().for_each(|part| part.batches.retain(|(at, _)| !lost.contains(at)));
        Ok((rest != *staged).then_some(rest))
    }

    /// The batches of `staged` that are damaged, undelivered, and not yet set aside.
    pub(crate) fn damaged_staged_batches(
        &self,
        staged: &Staged,
    ) -> Result<Vec<DamagedBatch>, HomeError> {
        let Some(sequence) = staged.producer_sequence() else { return Ok(Vec::new()) };
        let (staged, mut damaged) =
            (self.without_lost(staged)?.unwrap_or(staged.clone()), Vec::new());
        for Part { target, batches } in &staged.parts {
            for &(offset, head) in batches {
                let payload = Payload::in_blob(
                    self.store().clone(),
                    staged.blob.clone(),
                    vec![(offset, head)],
                );
                let error = match payload.batches().next() {
                    Some(Err(error @ (StoreError::Damaged { .. } | StoreError::Missing(_)))) => {
                        error
                    }
                    Some(Err(error)) => return Err(error.into()),
                    _ => continue,
                };
                // A blob is removed once it is delivered, and by then some child may have no share.
                let needs_all = matches!(
                    (&target.route, &error),
                    (Route::Field(_), StoreError::Damaged { .. })
                );
                let logstore = self.refresh()?.logstore_by_id(target.logstore)?.clone();
                if self.is_delivered(&logstore, target.shard, &sequence, needs_all)? {
                    break;
                }
                let (target, records) = (target.clone(), head.size.records.into());
                damaged.push(DamagedBatch { target, records, problem: error.to_string(), offset });
            }
        }
        Ok(damaged)
    }

    /// Whether `shard` has taken `sequence`, or its children have: one of them, or `all`.
    fn is_delivered(
        &self,
        logstore: &Logstore,
        shard: ShardId,
        sequence: &ProducerSequence,
        all: bool,
    ) -> Result<bool, HomeError> {
        if self.shard(logstore, shard)?.has_taken(sequence)? {
            return Ok(true);
        }
        let passed_on = ProducerSequence { key: format!("{}>{shard}", sequence.key), ..*sequence };
        let children = logstore.shard(shard)?.children.iter();
        let taken = children.map(|&child| self.is_delivered(logstore, child, &passed_on, all));
        let taken = taken.collect::<Result<Vec<_>, _>>()?;
        Ok(taken.contains(&true) && !(all && taken.contains(&false)))
    }

    /// Makes the delivery of `staged` leave out `batches`.
    pub(crate) fn set_aside_staged(
        &self,
        staged: &Staged,
        batches: &[DamagedBatch],
    ) -> Result<(), HomeError> {
        let mut lost = self.lost_offsets(staged)?;
        lost.extend(batches.iter().map(|batch| batch.offset));
        let json = serde_json::to_vec(&lost).expect("plain data serialises");
        Ok(self.store().put_blob(&staged.lost_name(), &vec![json.into()])?)
    }
}
