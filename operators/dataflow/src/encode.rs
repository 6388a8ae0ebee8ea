//! The encode operator. It reads an attempt's range and sends the bytes of its objects on in
//! bounded chunks. A worker encodes one window at a time, under its memory permit, and in time
//! slices, so that its other operators keep running.
//!
//! ```ignore
//! let results = windows.attempts.encode(env, ship_plan).compress().upload(env);
//! ```

pub(crate) mod messages;

use std::cell::Cell;
use std::rc::Rc;
use std::task::Poll;

use logferry_home::TaskError;
use logferry_objects::{ObjectChunk, Remarks, ShipPlan, WindowEncoder};
use logferry_runtime::MemoryPermit;
use timely::dataflow::operators::Operator;

use self::messages::{Event, UploadPermits, WindowEvent, WindowStart};
use crate::attempts::{AttemptQueue, Planned, Planner, spread_attempts};
use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::Attempt;
use crate::prefetch::{Prefetch, Range};
use crate::time::{Capability, JobStream, VecBuilder};

/// Adds [`Self::encode`] to a stream of attempts.
pub trait Encode<'scope> {
    /// Encodes each attempt's window by the plan that `planner` makes of the version in its cut.
    fn encode(self, env: &JobEnv, planner: Planner<ShipPlan>) -> JobStream<'scope, WindowEvent>;
}

impl<'scope> Encode<'scope> for JobStream<'scope, Attempt> {
    fn encode(self, env: &JobEnv, planner: Planner<ShipPlan>) -> JobStream<'scope, WindowEvent> {
        let scope = self.scope();
        self.unary::<VecBuilder<WindowEvent>, _, _, _>(spread_attempts(env), "Encode", |_, info| {
            let mailbox = Mailbox::new(&env.process, scope, &info);
            let mut encoder = Encoder {
                env: env.clone(),
                queue: AttemptQueue::new(planner),
                uploads: UploadPermits::new(mailbox.activator()),
                memory: None,
                window: None,
            };
            move |input, output| {
                input.for_each(|time, attempts| encoder.queue.push(attempts, time.retain_least(0)));
                mailbox.run_time_slice(|| {
                    let mut events = Vec::new();
                    let capability = encoder.step(&mailbox, &mut events)?;
                    output.session(&capability).give_iterator(events.into_iter().map(WindowEvent));
                    Some(())
                });
            }
        })
    }
}

struct Encoder {
    env: JobEnv,
    queue: AttemptQueue<ShipPlan>,
    uploads: UploadPermits,
    memory: Option<MemoryPermit>,
    window: Option<Window>,
}

/// The window that is being encoded.
struct Window {
    capability: Capability,
    is_cancelled: Rc<Cell<bool>>,
    /// Absent once the whole range has been read.
    input: Option<Prefetch>,
    encoder: WindowEncoder,
}

impl Encoder {
    /// Does a little, and says at what time its events go. `None` means that it has to wait.
    fn step(&mut self, mailbox: &Mailbox<()>, events: &mut Vec<Event>) -> Option<Capability> {
        let Some(window) = &self.window else { return self.begin(mailbox, events) };
        // Between objects little is in memory, so a slow bucket need not hold up other jobs.
        if window.input.is_none() && !window.encoder.is_inside_object() {
            self.reserve(mailbox)?;
        }
        let window = self.window.as_mut()?;
        let (capability, mut chunks) = (window.capability.clone(), Vec::new());
        let has_more = window.advance(&mut chunks)?;
        for chunk in chunks {
            if matches!(chunk, ObjectChunk::Close(_)) {
                events.push(Event::Permit(self.uploads.take()));
            }
            events.push(Event::Chunk(chunk));
        }
        if has_more != Ok(true) {
            let Remarks { warning, rest_fields } = self.window.take()?.encoder.remarks();
            events.push(Event::RestFields(rest_fields));
            if let Some(text) = warning {
                self.env.process.metrics.warn(self.env.id, &self.env.name, &text);
            }
            self.end(has_more.err(), events);
        }
        Some(capability)
    }

    /// Gets room for another object and the worker's memory. It holds no memory while it waits.
    fn reserve(&mut self, mailbox: &Mailbox<()>) -> Option<()> {
        if !self.uploads.has_room() {
            self.memory = None;
            return None;
        }
        let memory = self.memory.get_or_insert_with(|| mailbox.request_memory(&self.env.permits));
        memory.is_granted().then_some(())
    }

    fn begin(&mut self, mailbox: &Mailbox<()>, events: &mut Vec<Event>) -> Option<Capability> {
        let planned = self.queue.plan_next(&self.env, mailbox)?;
        self.reserve(mailbox)?;
        let (env, (attempt, capability)) = (&self.env, self.queue.pop());
        let is_cancelled = Rc::<Cell<bool>>::default();
        let plan = planned.as_ref().ok().map(|planned| planned.plan.clone());
        let input = planned.and_then(|Planned { plan, job, source }| {
            Range::of(env, &job, &source, &attempt, &plan.filter).map(|range| (plan, range))
        });
        events.push(Event::Begin(WindowStart {
            attempt,
            started: env.home().now(),
            plan,
            left_out: input.as_ref().map(|(_, range)| range.left_out.clone()).unwrap_or_default(),
            is_cancelled: is_cancelled.clone(),
        }));
        let window = input.map(|(plan, range)| {
            let process = &env.process;
            // The rest of the budget is for reading ahead, uploads and ingest.
            let memory_bytes = process.memory_bytes / 2 / process.workers;
            let scratch = process.home.store().scratch();
            Window {
                capability: capability.clone(),
                is_cancelled,
                input: Some(Prefetch::start(&range, process.executor.clone(), mailbox.waker())),
                encoder: WindowEncoder::new(
                    plan,
                    attempt.shard,
                    attempt.cut,
                    memory_bytes,
                    scratch,
                ),
            }
        });
        match window {
            Ok(window) => self.window = Some(window),
            Err(error) => self.end(Some(error), events),
        }
        Some(capability)
    }

    fn end(&mut self, error: Option<TaskError>, events: &mut Vec<Event>) {
        events.extend(error.map(Event::Failed).into_iter().chain([Event::End]));
        self.memory = None;
    }
}

impl Window {
    /// Whether there is more to do; `None` while the next batch is being read.
    fn advance(&mut self, chunks: &mut Vec<ObjectChunk>) -> Option<Result<bool, TaskError>> {
        if self.is_cancelled.get() {
            return Some(Ok(false));
        }
        let Some(input) = &mut self.input else { return Some(self.encoder.finish_some(chunks)) };
        Some(match input.poll() {
            Poll::Pending => return None,
            Poll::Ready(Some(read)) => {
                read.and_then(|(_, batch)| self.encoder.push(batch, chunks)).map(|()| true)
            }
            Poll::Ready(None) => {
                self.input = None;
                Ok(true)
            }
        })
    }
}
