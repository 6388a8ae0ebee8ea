//! The invoke operator. It puts an attempt's range through the job's function and stages what comes
//! out. Nothing reaches a logstore from here: `cut_windows` delivers the attempt that wins.
//!
//! VRL and templates from a job file run on the worker, in time slices. A command, a URL or a
//! sandboxed function gets a thread of its own, once it is admitted.
//!
//! ```ignore
//! windows.attempts.invoke(env, etl_plan).connect_loop(results_handle);
//! ```

mod staging;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::task::Poll;
use std::time::{Duration, Instant};

use logferry_home::{TaskError, task_id};
use logferry_invoke::{Call, Canceller, InProcessCall};
use logferry_record::Timestamp;
use logferry_runtime::MemoryPermit;
use timely::dataflow::operators::Operator;

use self::staging::Destination;
pub use self::staging::EtlPlan;
use crate::attempts::{AttemptQueue, Planned, Planner, spread_attempts};
use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::{Attempt, AttemptOutput, AttemptResult};
use crate::prefetch::{Prefetch, Range};
use crate::time::{Capability, JobStream, VecBuilder};

/// The most attempts of one job that are under way on a worker and its threads.
const RUNNING_MAX: usize = 16;
/// How long the attempts of a stopped or deleted job get to finish before they are cancelled.
const CANCEL_DELAY: Duration = Duration::from_secs(1);

/// Gets each attempt's result, with its key in [`Invoker::running`].
type Results = Mailbox<(u64, Result<AttemptOutput, TaskError>)>;

/// Adds [`Self::invoke`] to a stream of attempts.
pub trait Invoke<'scope> {
    /// Calls the function that `planner` makes of the version in each attempt's cut.
    fn invoke(self, env: &JobEnv, planner: Planner<EtlPlan>) -> JobStream<'scope, AttemptResult>;
}

impl<'scope> Invoke<'scope> for JobStream<'scope, Attempt> {
    fn invoke(self, env: &JobEnv, planner: Planner<EtlPlan>) -> JobStream<'scope, AttemptResult> {
        let scope = self.scope();
        self.unary::<VecBuilder<AttemptResult>, _, _, _>(
            spread_attempts(env),
            "Invoke",
            |_, info| {
                let mailbox = Results::new(&env.process, scope, &info);
                let mut invoker = Invoker {
                    env: env.clone(),
                    queue: AttemptQueue::new(planner),
                    running: HashMap::new(),
                    begun: 0,
                    memory: None,
                    on_worker: None,
                    uses_threads: false,
                    canceller: Canceller::default(),
                    stopped_since: None,
                };
                move |input, output| {
                    input.for_each(|time, attempts| {
                        invoker.queue.push(attempts, time.retain_least(0))
                    });
                    while let Some((key, result)) = mailbox.receive() {
                        let (attempt, started, capability) =
                            invoker.running.remove(&key).expect("it was begun");
                        output.session(&capability).give(AttemptResult {
                            attempt,
                            started,
                            result,
                        });
                    }
                    mailbox.run_time_slice(|| invoker.step(&mailbox));
                    invoker.cancel_if_stopped(&mailbox);
                }
            },
        )
    }
}

struct Invoker {
    env: JobEnv,
    queue: AttemptQueue<EtlPlan>,
    /// By the order in which they began.
    running: HashMap<u64, (Attempt, Timestamp, Capability)>,
    begun: u64,
    memory: Option<MemoryPermit>,
    /// The attempt that began last, while it runs on the worker itself.
    on_worker: Option<(Prefetch, InProcessCall, Destination)>,
    /// Whether any attempt has run off the worker. Only those can be cancelled.
    uses_threads: bool,
    canceller: Canceller,
    stopped_since: Option<Instant>,
}

impl Invoker {
    /// Does a little. `None` means that it has to wait.
    fn step(&mut self, mailbox: &Results) -> Option<()> {
        let Some((input, run, _)) = &mut self.on_worker else { return self.begin(mailbox) };
        let read = match input.poll() {
            Poll::Pending => return None,
            Poll::Ready(Some(Ok((cursor, batch)))) => match run.push(cursor, batch) {
                ControlFlow::Continue(()) => return Some(()),
                ControlFlow::Break(()) => Ok(()),
            },
            Poll::Ready(Some(Err(error))) => Err(error),
            Poll::Ready(None) => Ok(()),
        };
        let (key, (_, run, destination)) = (self.begun, self.on_worker.take()?);
        self.memory = None;
        mailbox.spawn_blocking(move || (key, read.and_then(|()| destination.stage(run.finish()))));
        Some(())
    }

    /// Watches the catalog while attempts are running, and ends their sandbox children with the job.
    fn cancel_if_stopped(&mut self, mailbox: &Results) {
        if self.running.is_empty() || !self.uses_threads {
            self.stopped_since = None;
            return;
        }
        mailbox.wake_within(CANCEL_DELAY);
        let (catalog, clock) = (self.env.home().catalog(), self.env.home().clock());
        if self.env.job(&catalog).is_some_and(|job| !job.stopped) {
            self.stopped_since = None;
        } else if clock.elapsed(*self.stopped_since.get_or_insert(clock.instant())) >= CANCEL_DELAY
        {
            self.canceller.cancel();
        }
    }

    fn begin(&mut self, mailbox: &Results) -> Option<()> {
        if self.running.len() >= RUNNING_MAX {
            return None;
        }
        let planned = self.queue.plan_next(&self.env, mailbox)?;
        if planned.as_ref().is_ok_and(|planned| planned.plan.function.is_in_process()) {
            let memory =
                self.memory.get_or_insert_with(|| mailbox.request_memory(&self.env.permits));
            memory.is_granted().then_some(())?;
        }
        let (attempt, capability) = self.queue.pop();
        self.begun += 1;
        self.running.insert(self.begun, (attempt, self.env.home().now(), capability));
        if let Err(error) = planned.and_then(|planned| self.start(mailbox, &attempt, planned)) {
            mailbox.sender().send((self.begun, Err(error)));
        }
        if self.on_worker.is_none() {
            self.memory = None;
        }
        Some(())
    }

    fn start(
        &mut self,
        mailbox: &Results,
        attempt: &Attempt,
        planned: Planned<EtlPlan>,
    ) -> Result<(), TaskError> {
        let (env, Planned { plan, job, source }) = (&self.env, planned);
        let (range, Attempt { shard, cut, .. }) =
            (Range::of(env, &job, &source, attempt, &plan.filter)?, *attempt);
        // Every record of a replay has failed before, so many failures are no sign of an outage.
        let limit = |(_, max): &(_, usize)| if env.replay.is_some() { usize::MAX } else { *max };
        let call = Call {
            job: env.name.to_string(),
            project: source.name.project().to_owned(),
            logstore: source.name.name().to_owned(),
            shard,
            cursors: cut.begin.cursor..cut.end.cursor,
            task_id: task_id(env.id, source.id, shard, cut.task),
            first_time: cut.first_time,
            last_time: cut.last_time,
            timeout: plan.timeout,
            keeps_output: plan.target.is_some(),
            dead_letters_max: plan.dead_letters.as_ref().filter(|_| attempt.isolates).map(limit),
            scratch: env.home().store().scratch().to_owned(),
        };
        let destination = Destination {
            home: env.home().clone(),
            plan: plan.clone(),
            folder: env.folder(&job, shard),
            task: cut.task,
            left_out: range.left_out.clone(),
            keys: source.shard(shard)?.range,
        };
        if plan.function.is_in_process() {
            let input = Prefetch::start(&range, env.process.executor.clone(), mailbox.waker());
            self.on_worker = Some((input, plan.function.begin(call), destination));
        } else {
            self.uses_threads = true;
            let (key, results, cancel) = (self.begun, mailbox.sender(), self.canceller.token());
            let executor = env.process.executor.clone();
            env.process.executor.spawn(Box::pin(async move {
                let admission = plan.function.admit(cancel).await;
                executor.spawn_long(Box::new(move || {
                    if range.is_all_filtered() {
                        return results.send((key, destination.stage_nothing()));
                    }
                    let input = || Box::new(range.read().map(|it| it.map_err(|e| e.message))) as _;
                    let result = plan.function.call(call, admission, &input);
                    results.send((key, destination.stage(result)));
                }));
            }));
        }
        Ok(())
    }
}
