//! Reading Kafka through librdkafka.
//!
//! ```text
//! survey ─ partitions and their ends ─▶ connection ─ messages ─▶ source ─ batches ─▶ driver
//! ```

mod client;
mod connection;
mod group;
mod lag;
mod messages;
mod partition;
mod source;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use logferry_home::{Home, Job};
use logferry_record::{HashRange, reserved};
use logferry_runtime::{Clock, SystemClock};

pub use self::client::check_options;
use self::messages::PARTITION_TAG;
use self::source::KafkaSource;
use super::{ClientOption, KafkaSample, KafkaStart, Offsets};
use crate::events::{IngestEvent, ProgressReporter};
use crate::{Driver, IngestRun, IngestSettings, IngestSpec, Poll, Position, Share, Source};

const SAMPLE_MEMORY_BYTES: usize = 1 << 20;
/// How long a sample waits for a first message.
const SAMPLE_WAIT: Duration = Duration::from_secs(20);

/// A run of `job` that reads the partitions in `share`. It contacts no broker yet.
pub fn open(
    home: &Home,
    job: &Arc<Job>,
    spec: &IngestSpec,
    options: Vec<ClientOption>,
    settings: IngestSettings,
    share: Share,
) -> Result<Box<dyn IngestRun>, String> {
    let source = KafkaSource::new(&job.name, spec, options, settings, share)?;
    // A partition stays in order only if it stays in one shard.
    let by_partition = || format!("{}{PARTITION_TAG}", reserved::TAG_PREFIX);
    let key_field = spec.options.key_field.clone().unwrap_or_else(by_partition);
    Ok(Box::new(Driver::new(home, job.clone(), source, Some(key_field), settings)))
}

/// Counts the messages that a new job would read, and parses a few. It commits no offset.
pub fn sample(
    job: &Job,
    spec: &IngestSpec,
    options: Vec<ClientOption>,
) -> Result<KafkaSample, String> {
    // Records from before the start still show what the job will make of later ones.
    let mut spec = spec.clone();
    let at_end = spec.kafka.as_mut().filter(|kafka| kafka.start_at == KafkaStart::End);
    let starts_at_end = at_end.map(|kafka| kafka.start_at = KafkaStart::Begin).is_some();
    let settings =
        IngestSettings { drain: Some(SAMPLE_WAIT), threads: 1, memory_bytes: SAMPLE_MEMORY_BYTES };
    let mut source = KafkaSource::new(&job.name, &spec, options, settings, Share::default())?;
    source.commits = None;

    let (mut sample, mut offsets) = (KafkaSample::default(), Offsets::default());
    let mut reporter = ProgressReporter::new(Arc::new(SystemClock));
    let began = SystemClock.instant();
    while sample.batches.is_empty() {
        match source.poll(&offsets, &HashRange::evenly(1), &mut reporter) {
            Poll::Batch(batch) => {
                sample.batches.extend(batch.batches.into_iter().map(|(_, batch)| batch));
                batch.changes.into_iter().for_each(|change| offsets.set(change));
                source.acknowledge(&mut reporter);
                sample.partitions = offsets.inputs();
                if sample.batches.is_empty() && !starts_at_end {
                    sample.messages = source.status(&offsets).unread_records;
                }
            }
            Poll::End(Ok(())) => break,
            Poll::End(Err(error)) => return Err(error),
            _ if SystemClock.elapsed(began) > SAMPLE_WAIT => {
                let silent = || format!("no message came from Kafka in {SAMPLE_WAIT:?}");
                return Err(source.error().unwrap_or_else(silent));
            }
            _ => {}
        }
        if let Some(error) = source.error() {
            return Err(error);
        }
    }
    sample.notices.extend(reporter.take().filter_map(|event| match event {
        IngestEvent::Notice(text) => Some(text),
        _ => None,
    }));
    Ok(sample)
}
