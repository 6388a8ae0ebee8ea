//! What the rest of logferry asks about a job, whatever its kind.
//!
//! The defaults describe a job that reads no logstore, writes nothing and allows any edit.

use std::any::Any;
use std::time::Duration;

use logferry_bucket::BucketSpec;
use logferry_home::{Job, Name, StartAt};
use logferry_query::FilterSpec;
use logferry_record::{Rule, Timestamp};

use crate::detail::Detail;
use crate::named::{Named, Reference};
use crate::reader::{Read, Table};
use crate::sampling::Samples;
use crate::settings::{Context, Visitor};

/// How long a job's settings let a record wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowTiming {
    /// How long a window stays open after its first batch was received.
    pub interval: Duration,
    /// How old a batch must be before it is read.
    pub delay: Duration,
}

/// A job's definition, of any kind.
pub trait JobKind: Any {
    /// The name of its table in a job file.
    fn kind(&self) -> &'static str;

    /// Whether only a job file may define it, because it names files of the machine.
    fn is_file_only(&self) -> bool {
        false
    }

    /// Lists every setting but `name`.
    fn settings(&mut self, visitor: &mut Visitor<'_>) -> Read<()>;

    /// Checks the settings against each other, once all have been read from `table`.
    fn validate(&self, table: &Table<'_>, context: &Context<'_>) -> Read<()>;

    /// The logstore that it reads.
    fn source(&self) -> Option<&Name> {
        None
    }

    /// Whether it reads Kafka.
    fn reads_kafka(&self) -> bool {
        false
    }

    /// Which records of that it takes.
    fn filter(&self) -> Option<&FilterSpec> {
        None
    }

    /// The same, to be changed.
    fn filter_mut(&mut self) -> Option<&mut FilterSpec> {
        None
    }

    /// The logstores that it writes, each with the key that names it.
    fn outputs_by_key(&self) -> Vec<(&'static str, &Name)> {
        Vec::new()
    }

    /// The logstores that it writes.
    fn outputs(&self) -> Vec<&Name> {
        self.outputs_by_key().into_iter().map(|(_, logstore)| logstore).collect()
    }

    /// The logstore that gets the records on which it fails.
    fn dead_letter(&self) -> Option<&Name> {
        None
    }

    /// The bucket that it writes, and the prefix there.
    fn bucket(&self) -> Option<(&BucketSpec, &str)> {
        None
    }

    /// Its uses of buckets and functions that only a job file can define.
    fn references(&self, _named: &Named) -> Vec<Reference> {
        Vec::new()
    }

    /// What it reads and what it writes, in words.
    fn ends(&self) -> (String, Option<String>);

    /// Its `start_at` and `end_at`.
    fn time_range(&self) -> (StartAt, Option<Timestamp>) {
        (StartAt::Begin, None)
    }

    /// How long records wait, if it reads in windows.
    fn timing(&self) -> Option<WindowTiming> {
        None
    }

    /// Whether a shard waits until its parents are finished, which keeps each key in order.
    fn waits_for_parent_shards(&self) -> bool {
        false
    }

    /// Whether its function has `rule`, which an earlier version may have counted.
    fn has_rule(&self, _rule: &Rule) -> bool {
        false
    }

    /// The process of a cluster that runs it, if only one does.
    fn process(&self) -> Option<usize> {
        None
    }

    /// Warnings to give whenever it is applied.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Takes over what an edit keeps from the `earlier` versions, latest first. Returns warnings.
    fn inherit(&mut self, _earlier: &[&dyn JobKind]) -> Vec<String> {
        Vec::new()
    }

    /// Refuses an edit that does not fit the `earlier` versions, latest first.
    fn check_edit(&self, _earlier: &[&dyn JobKind]) -> Read<()> {
        Ok(())
    }

    /// Refuses to share a home with the job `other`.
    fn check_conflict(&self, _other_name: &Name, _other: &dyn JobKind) -> Read<()> {
        Ok(())
    }

    /// What this job and `other` both do, in words, if that would duplicate records.
    fn duplicated_work(&self, other: &dyn JobKind) -> Option<String>;

    /// Shows what it would do with `samples`, and adds its own output to them.
    fn preview(
        &self,
        job: &Job,
        samples: &mut Samples<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Detail, String>;
}

impl dyn JobKind {
    /// The definition itself, if it is a `T`.
    pub fn downcast<T: JobKind>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}
