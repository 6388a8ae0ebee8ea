//! Writing a job's output to logstores exactly once: stage, journal, deliver.
//!
//! 1. An attempt stages its batches in one blob, `FOLDER/staged/TASK-ID`, with [`Home::stage`].
//! 2. The job journals the [`Staged`] that it gets back. Only one attempt's entry can win.
//! 3. The job journals that the task is done. [`Home::commit`] first delivers the winning batches,
//!    with producer sequences that make a repeated delivery harmless, and then removes the blobs.

pub(crate) mod set_aside;

use bytes::Bytes;
use logferry_record::StoredBatch;
use logferry_sequence::{Body, StoreError};
use serde::{Deserialize, Serialize};

use crate::{
    BatchHead, Home, HomeError, Id, Ledger, Payload, ProducerSequence, State, TargetShard,
    fault_point,
};

/// Where an attempt's output is, and where it is going.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    blob: String,
    parts: Vec<Part>,
}

/// What goes to one shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Part {
    #[serde(rename = "aim")]
    target: TargetShard,
    /// Each batch's offset in the blob, and its head.
    batches: Vec<(u64, BatchHead)>,
}

/// A journal whose tasks write to logstores. Each kind of job has its own stored events.
pub trait OutputJournal: State {
    /// The name of the fault point between a delivery and the event that records it.
    const AFTER_DELIVERY: &'static str;

    /// The journaled results that `event` would record as delivered, by task and in order.
    fn deliveries(&self, event: &Self::Event) -> Vec<(u64, &Staged)>;
}

type ReadBatch<'a> = dyn Fn(usize) -> std::io::Result<Bytes> + Sync + 'a;

struct Contents<'a> {
    batches: &'a [(TargetShard, BatchHead)],
    read: &'a ReadBatch<'a>,
}

impl Body for Contents<'_> {
    fn bytes(&self) -> u64 {
        self.batches.iter().map(|(_, head)| head.stored_bytes).sum()
    }

    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_> {
        let failed = |error| StoreError::Unavailable(format!("reading a temporary file: {error}"));
        Box::new((0..self.batches.len()).map(move |index| (self.read)(index).map_err(failed)))
    }
}

impl Home {
    /// Durably stages one attempt at `task` of the journal in `folder`. `read` gives each batch's
    /// bytes by its index. Batches for one shard stay in order, and go by the first one's route.
    pub fn stage(
        &self,
        folder: &str,
        task: u64,
        batches: &[(TargetShard, BatchHead)],
        read: &ReadBatch<'_>,
    ) -> Result<Staged, HomeError> {
        if batches.is_empty() {
            return Ok(Staged::default());
        }
        let blob = format!("{folder}/staged/{task}-{}", Id::random());
        self.wait_for_backup();
        let contents = Contents { batches, read };
        let _reservation = self.reserve_to_stage(folder, contents.bytes())?;
        self.store().put_blob(&blob, &contents)?;
        let (mut parts, mut offset) = (Vec::<Part>::new(), 0);
        for (target, head) in batches {
            let same_shard = |p: &&mut Part| {
                (p.target.logstore, p.target.shard) == (target.logstore, target.shard)
            };
            match parts.iter_mut().find(same_shard) {
                Some(part) => part.batches.push((offset, *head)),
                None => parts.push(Part { target: target.clone(), batches: vec![(offset, *head)] }),
            }
            offset += head.stored_bytes;
        }
        Ok(Staged { blob, parts })
    }

    /// As [`Self::stage`], for batches in memory.
    pub fn stage_batches(
        &self,
        folder: &str,
        task: u64,
        batches: &[(TargetShard, StoredBatch)],
    ) -> Result<Staged, HomeError> {
        let heads: Vec<_> =
            batches.iter().map(|(target, b)| (target.clone(), BatchHead::of(b))).collect();
        self.stage(folder, task, &heads, &|index| Ok(batches[index].1.bytes.clone()))
    }

    /// Delivers the results that `event` records as delivered, lets `before_append` complete the
    /// event, and appends it to the `journal` in `folder`. False if another process came first.
    pub fn commit<Journal: OutputJournal>(
        &self,
        folder: &str,
        journal: &mut Ledger<Journal>,
        mut event: Journal::Event,
        before_append: impl FnOnce(&mut Journal::Event) -> Result<(), HomeError>,
    ) -> Result<bool, HomeError> {
        let mut last_delivered = None;
        for (task, staged) in journal.state().deliveries(&event) {
            self.deliver(folder, task, staged)?;
            fault_point(Journal::AFTER_DELIVERY);
            last_delivered = Some(task);
        }
        before_append(&mut event)?;
        let is_appended = journal.append(event).map_err(|error| error.at("its journal"))?;
        if let Some(task) = last_delivered.filter(|_| is_appended) {
            // A failure only leaves space in use, and the next delivery sweeps again.
            self.sweep_staged(folder, task + 1).ok();
        }
        Ok(is_appended)
    }

    /// Appends whichever parts have not arrived yet. `staged` must be journaled as the result of
    /// `task`, and every earlier task of `folder` must have been delivered.
    pub fn deliver(&self, folder: &str, task: u64, staged: &Staged) -> Result<(), HomeError> {
        let sequence = ProducerSequence { key: folder.to_owned(), number: task, expires: None };
        let payload = |part: &Part| {
            Payload::in_blob(self.store().clone(), staged.blob.clone(), part.batches.clone())
        };
        let parts: Vec<_> = staged.parts.iter().map(|p| (p.target.clone(), payload(p))).collect();
        let result: Result<(), _> =
            self.append_all(&parts, Some(&sequence), None).into_iter().collect();
        result.or_else(|error| match self.without_lost(staged) {
            Ok(Some(rest)) => self.deliver(folder, task, &rest),
            _ => Err(error),
        })
    }

    /// Removes what any attempt staged for the tasks before `first_unfinished`.
    pub fn sweep_staged(&self, folder: &str, first_unfinished: u64) -> Result<(), HomeError> {
        for (name, _) in self.store().list(&format!("{folder}/staged"))? {
            let task =
                name.rsplit('/').next().and_then(|file| file.split('-').next()?.parse().ok());
            if task.is_some_and(|task: u64| task < first_unfinished) {
                self.store().remove(&name)?;
            }
        }
        Ok(())
    }
}
