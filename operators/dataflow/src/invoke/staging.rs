//! Choosing a shard for each batch that a function returned, and staging them all in one step.
//!
//! With a `key_field`, a record goes by its key. Without, output stays within the source shard's
//! range of keys, so logstores with the same shards keep each key's records together and in order.

use std::sync::Arc;
use std::time::Duration;

use logferry_home::journal::Output;
use logferry_home::{BatchHead, Home, Logstore, Name, TargetShard, TaskError, fault_point};
use logferry_invoke::{CallOutput, CallResult, Function, SpillBuffer};
use logferry_query::JobFilter;
use logferry_record::{HashRange, Routing};

use crate::messages::AttemptOutput;
use crate::prefetch::LeftOut;

/// One version of an ETL job, compiled for use.
pub struct EtlPlan {
    /// What it calls.
    pub function: Function,
    /// Which records it is called with.
    pub filter: Arc<JobFilter>,
    /// How long a call may take.
    pub timeout: Duration,
    /// Where returned records go.
    pub target: Option<Name>,
    /// The field whose hash picks their shard there.
    pub key_field: Option<String>,
    /// Where failing records are set aside, and the most of them in one task.
    pub dead_letters: Option<(Name, usize)>,
}

/// Where one attempt's output goes.
pub(super) struct Destination {
    pub home: Home,
    pub plan: Arc<EtlPlan>,
    pub folder: String,
    pub task: u64,
    /// The records of the task that the function is not given.
    pub left_out: LeftOut,
    /// The source shard's range.
    pub keys: HashRange,
}

impl Destination {
    pub fn stage(
        &self,
        CallResult { result, log }: CallResult,
    ) -> Result<AttemptOutput, TaskError> {
        match result.map_err(TaskError::transient).and_then(|outcome| self.stage_outcome(outcome)) {
            Ok(AttemptOutput { output, staged }) => {
                Ok(AttemptOutput { output: Output { log, ..output }, staged })
            }
            Err(error) => Err(TaskError { log, ..error }),
        }
    }

    /// For a task that has no record to call the function with.
    pub fn stage_nothing(&self) -> Result<AttemptOutput, TaskError> {
        let read = |_| unreachable!("there is no batch to read");
        let staged = self.home.stage(&self.folder, self.task, &[], &read)?;
        Ok(AttemptOutput { output: self.empty_output(), staged: Some(staged) })
    }

    fn empty_output(&self) -> Output {
        let (skipped, filtered) = (self.left_out.skipped, self.left_out.filtered());
        Output { skipped, filtered, ..Output::default() }
    }

    fn stage_outcome(
        &self,
        CallOutput { output: mut records, dead_letters, rules }: CallOutput,
    ) -> Result<AttemptOutput, TaskError> {
        let (plan, catalog) = (&self.plan, self.home.catalog());
        let mut targets = Vec::new();
        if let Some(target) = &plan.target {
            let target = catalog.logstore(target)?;
            match &plan.key_field {
                Some(key_field) => {
                    (records, targets) = self.route_by_key(target, key_field, &records)?
                }
                None => targets = self.spread(target, records.sizes().len()),
            }
        }
        let returned = targets.len();
        if let Some((logstore, _)) = &plan.dead_letters {
            targets.extend(self.spread(catalog.logstore(logstore)?, dead_letters.sizes().len()));
        }
        let sizes = records.sizes().into_iter().take(returned).chain(dead_letters.sizes());
        let heads = sizes.map(|(size, default_time, stored_bytes)| BatchHead {
            size,
            default_time,
            stored_bytes,
        });
        let batches: Vec<_> = targets.into_iter().zip(heads).collect();

        let mut output = self.empty_output();
        for (_, head) in &batches[..returned] {
            output.records += u64::from(head.size.records);
            output.bytes += head.size.raw_bytes;
        }
        output.rules = rules;
        output.dead_letters =
            batches[returned..].iter().map(|(_, head)| u64::from(head.size.records)).sum();
        let read = |index: usize| {
            let batch = index
                .checked_sub(returned)
                .map_or_else(|| records.get(index), |n| dead_letters.get(n));
            Ok(batch?.bytes)
        };
        let staged = self.home.stage(&self.folder, self.task, &batches, &read)?;
        fault_point("after-stage");
        Ok(AttemptOutput { output, staged: Some(staged) })
    }

    /// A target shard for each of `batches`, in turn at the shards that share keys with the source's.
    fn spread(&self, logstore: &Logstore, batches: usize) -> Vec<TargetShard> {
        let HashRange { begin, end } = self.keys;
        let shared =
            logstore.writable().filter(|shard| shard.range.begin < end && begin < shard.range.end);
        let targets: Vec<_> = shared
            .map(|shard| TargetShard::by_key(logstore, shard.range.begin.max(begin)))
            .collect();
        targets
            .iter()
            .cycle()
            .skip(self.task as usize % targets.len())
            .take(batches)
            .cloned()
            .collect()
    }

    fn route_by_key(
        &self,
        target: &Logstore,
        key_field: &str,
        records: &SpillBuffer,
    ) -> Result<(SpillBuffer, Vec<TargetShard>), TaskError> {
        let shards: Vec<_> = target.writable().collect();
        let routing = Routing {
            key_field: key_field.to_owned(),
            ranges: shards.iter().map(|s| s.range).collect(),
        };
        let (routed, ranges) = records.route(&routing).map_err(TaskError::transient)?;
        let targets =
            ranges.into_iter().map(|range| TargetShard::at(target, shards[range], Some(key_field)));
        Ok((routed, targets.collect()))
    }
}
