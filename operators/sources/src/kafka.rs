//! The source for Kafka topics.
//!
//! Partitions are assigned, and no consumer group is joined. Each partition's offset is journaled
//! with the records that were read up to it, so the journal alone decides what is read next. Offsets
//! that cannot be read any more are journaled as a gap, which holds its partition until it is skipped.
//!
//! Only `consumer` needs librdkafka. Without the feature `kafka`, a job can still be defined, shown
//! and skipped.

#[cfg(feature = "kafka")]
mod consumer;
mod offsets;
mod spec;

use logferry_home::Job;
use logferry_record::StoredBatch;

#[cfg(feature = "kafka")]
pub use consumer::{check_options, open, sample};
#[cfg(not(feature = "kafka"))]
pub use not_built::{check_options, open, sample};
pub(crate) use offsets::Offsets;
pub use offsets::{SkippedOffsets, skip_gaps};
pub use spec::{ClientOption, KafkaSpec, KafkaStart};

/// Whether `job` is an ingest job that reads Kafka.
pub fn is_source_of(job: &Job) -> bool {
    job.specs.last().is_some_and(|spec| spec.pointer("/ingest/kafka").is_some())
}

/// What a new job would find now.
#[derive(Clone, Debug, Default)]
pub struct KafkaSample {
    /// How many partitions its topics have.
    pub partitions: u64,
    /// How many offsets they have from `start_at` on.
    pub messages: u64,
    /// Some of their records.
    pub batches: Vec<StoredBatch>,
    /// The problems of those, as `TOPIC-PARTITION:OFFSET: CAUSE`, and other remarks.
    pub notices: Vec<String>,
}

#[cfg(not(feature = "kafka"))]
mod not_built {
    use std::sync::Arc;

    use logferry_home::{Home, Job};
    use logferry_record::SettingError;

    use super::{ClientOption, KafkaSample};
    use crate::{IngestRun, IngestSettings, IngestSpec, Share};

    const ADVICE: &str = "this build of logferry cannot read Kafka; install the Debian package, or \
        build it with `cargo install --locked --path . --features kafka`";

    /// Accepts all options, since only librdkafka knows them.
    pub fn check_options(_: &[ClientOption]) -> Result<(), SettingError> {
        Ok(())
    }

    /// Says how to get a build that reads Kafka.
    pub fn open(
        _: &Home,
        _: &Arc<Job>,
        _: &IngestSpec,
        _: Vec<ClientOption>,
        _: IngestSettings,
        _: Share,
    ) -> Result<Box<dyn IngestRun>, String> {
        Err(ADVICE.to_owned())
    }

    /// Says how to get a build that reads Kafka.
    pub fn sample(_: &Job, _: &IngestSpec, _: Vec<ClientOption>) -> Result<KafkaSample, String> {
        Err(ADVICE.to_owned())
    }
}
