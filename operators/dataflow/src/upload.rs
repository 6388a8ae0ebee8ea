//! The upload operator, which is the sink of a shipping job. It collects each object in a local
//! spool, and publishes it whole.
//!
//! A window's result is sent only when all its uploads have ended, so that within one process a
//! retry never races an earlier attempt.
//!
//! ```ignore
//! windows.attempts.encode(env, ship_plan).compress().upload(env).connect_loop(results_handle);
//! ```

use std::collections::BTreeMap;

use logferry_bucket::{BucketError, Spool, Stored};
use logferry_encode::Encoded;
use logferry_home::journal::{Object, Output};
use logferry_home::{ErrorKind, TaskError, fault_point};
use logferry_objects::{ObjectChunk, ShipPlan};
use logferry_partition::Period;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use crate::encode::messages::{Event, UploadPermit, WindowEvent, WindowStart};
use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::{AttemptOutput, AttemptResult};
use crate::time::{Capability, JobStream, VecBuilder};

/// Adds [`Self::upload`] to a stream of encoded windows.
pub trait Upload<'scope> {
    /// Puts objects in the bucket, and says how each attempt ended.
    fn upload(self, env: &JobEnv) -> JobStream<'scope, AttemptResult>;
}

impl<'scope> Upload<'scope> for JobStream<'scope, WindowEvent> {
    fn upload(self, env: &JobEnv) -> JobStream<'scope, AttemptResult> {
        let scope = self.scope();
        self.unary::<VecBuilder<AttemptResult>, _, _, _>(Pipeline, "Upload", |_, info| {
            let mailbox = Mailbox::new(&env.process, scope, &info);
            let mut sink =
                Sink { mailbox, windows: BTreeMap::new(), window_count: 0, object: None };
            move |input, output| {
                input.for_each(|time, events| {
                    events
                        .drain(..)
                        .for_each(|event| sink.handle(event.0, || time.retain_least(0)));
                });
                while let Some(uploaded) = sink.mailbox.receive() {
                    let window = sink.windows.get_mut(&uploaded.window);
                    window.expect("a window stays until its uploads have ended").record(uploaded);
                }
                for (_, window) in sink.windows.extract_if(.., |_, window| window.is_complete()) {
                    let capability = window.capability.clone();
                    output.session(&capability).give(window.into_result());
                }
            }
        })
    }
}

struct Sink {
    mailbox: Mailbox<Uploaded>,
    /// By the order in which they began. Events belong to the last.
    windows: BTreeMap<u64, Window>,
    window_count: u64,
    object: Option<OpenObject>,
}

struct Window {
    start: WindowStart,
    capability: Capability,
    /// The uploads that are under way, by key.
    uploads: BTreeMap<String, Option<UploadPermit>>,
    has_ended: bool,
    /// Whether any upload has ended other than with "no such bucket".
    may_have_written: bool,
    result: Result<Output, TaskError>,
}

struct OpenObject {
    key: String,
    period: Option<Period>,
    spool: Spool,
    bytes: u64,
    permit: Option<UploadPermit>,
}

struct Uploaded {
    window: u64,
    key: String,
    period: Option<Period>,
    encoded: Encoded,
    result: Result<Stored, BucketError>,
}

impl Sink {
    fn handle(&mut self, event: Event, retain: impl FnOnce() -> Option<Capability>) {
        match event {
            Event::Begin(start) => {
                let capability = retain().expect("events have a time");
                let (uploads, result) = (BTreeMap::new(), Ok(Output::default()));
                self.window_count += 1;
                let window = Window {
                    start,
                    capability,
                    uploads,
                    has_ended: false,
                    may_have_written: false,
                    result,
                };
                self.windows.insert(self.window_count, window);
            }
            Event::Chunk(_) | Event::Permit(_) if self.window().result.is_err() => {}
            Event::Chunk(chunk) => {
                self.write(chunk).unwrap_or_else(|e| self.window().fail(e.into()))
            }
            Event::Permit(permit) => {
                self.object.as_mut().expect("it is open").permit = Some(permit)
            }
            Event::RestFields(fields) => {
                if let Ok(output) = &mut self.window().result {
                    output.rest_fields = fields;
                }
            }
            Event::Failed(error) => self.window().fail(error),
            Event::End => (self.window().has_ended, self.object) = (true, None),
        }
    }

    fn window(&mut self) -> &mut Window {
        self.windows.get_mut(&self.window_count).expect("a window stays until it has ended")
    }

    fn write(&mut self, chunk: ObjectChunk) -> Result<(), BucketError> {
        let WindowStart { plan: Some(plan), attempt, .. } = &self.window().start else {
            return Ok(());
        };
        let (plan, is_retry) = (plan.clone(), attempt.is_retry);
        match (chunk, &mut self.object) {
            (ObjectChunk::Open { key, period }, object) => {
                let spool = plan.bucket.spool()?;
                *object = Some(OpenObject { key, period, spool, bytes: 0, permit: None });
            }
            (ObjectChunk::Bytes(bytes), Some(object)) => {
                object.bytes += bytes.len() as u64;
                object.spool.write(&bytes)?;
            }
            (ObjectChunk::Patch(bytes), Some(object)) => object.spool.overwrite_start(&bytes)?,
            (ObjectChunk::Close(encoded), object) => {
                let OpenObject { key, period, spool, bytes, mut permit } =
                    object.take().expect("it is open");
                let key = plan.attempt_key(key, &spool);
                permit.iter_mut().for_each(|permit| permit.add_bytes(bytes));
                self.window().uploads.insert(key.clone(), permit);
                let window = self.window_count;
                self.mailbox.spawn(async move {
                    let result = publish(&plan, &key, spool, encoded.digest, is_retry).await;
                    Uploaded { window, key, period, encoded, result }
                });
            }
            (_, None) => unreachable!("an object's bytes follow its opening"),
        }
        Ok(())
    }
}

impl Window {
    fn fail(&mut self, error: TaskError) {
        self.start.is_cancelled.set(true);
        if self.result.is_ok() {
            self.result = Err(error);
        }
    }

    fn record(&mut self, Uploaded { key, period, encoded, result, .. }: Uploaded) {
        self.uploads.remove(&key);
        self.may_have_written |= !result.as_ref().is_err_and(BucketError::is_missing_bucket);
        match (result, &mut self.result) {
            (Ok(Stored { bytes, checksum }), Ok(output)) => {
                let Encoded { rows, digest, misfits, repeated_keys, invalid_utf8 } = encoded;
                let period = period.map(|period| (period.directory, period.end));
                output.objects.push(Object { key, rows, bytes, checksum, digest, period });
                output.records += rows;
                output.bytes += bytes;
                output.repeated_keys += repeated_keys;
                output.invalid_utf8 += invalid_utf8;
                for (column, count) in misfits {
                    *output.misfits.entry(column).or_default() += count;
                }
            }
            (Ok(_), Err(_)) => {}
            (Err(error), _) => self.fail(error.into()),
        }
    }

    fn is_complete(&self) -> bool {
        self.has_ended && self.uploads.is_empty()
    }

    fn into_result(self) -> AttemptResult {
        let WindowStart { attempt, started, left_out, .. } = self.start;
        let result = self.result.map(|mut output| {
            (output.skipped, output.filtered) = (left_out.skipped, left_out.filtered());
            assert_eq!(
                output.records + output.skipped + output.filtered,
                attempt.cut.records(),
                "every record is accounted for"
            );
            output.objects.sort_by(|a, b| a.key.cmp(&b.key));
            AttemptOutput { output, staged: None }
        });
        // A bucket that appeared during the attempt has some of its objects.
        let result = result.map_err(|error| match error.kind {
            ErrorKind::NoBucket if self.may_have_written => TaskError::transient(error),
            _ => error,
        });
        AttemptResult { attempt, started, result }
    }
}

async fn publish(
    plan: &ShipPlan,
    key: &str,
    spool: Spool,
    digest: u64,
    is_retry: bool,
) -> Result<Stored, BucketError> {
    fault_point("before-upload");
    let result = plan.publish(key, spool, digest).await;
    fault_point("after-upload");
    if is_retry && result.is_ok() {
        // Readers cannot see what a killed attempt left, so a failure here only wastes space.
        plan.bucket.sweep(key).await.ok();
    }
    result
}
