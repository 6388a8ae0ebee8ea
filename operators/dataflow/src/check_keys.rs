//! The operator that keeps a restored home from shipping records twice. It holds an attempt back
//! until a [`KeyCheck`] has found no other window of the job that starts at the same batch.
//!
//! A replace deletes the objects that this looks for, so a [`RestoreCheck`] looks for its record.
//!
//! It checks every retry, and a shard's first windows after a start. Once enough of those in a row
//! have nothing beside them, the home is ahead of the bucket and attempts pass straight through.
//!
//! ```ignore
//! let (attempts, held) = windows.attempts.check_keys(env, ship_plan, check_not_restored, open_max);
//! attempts.encode(env, ship_plan).compress().upload(env).concat(held).connect_loop(handle);
//! ```

use std::collections::{BTreeMap, VecDeque};

use logferry_home::{ErrorKind, Home, Id, Name, SpecVersion, TaskError};
use logferry_objects::{KeyCheck, ShipPlanner};
use logferry_record::ShardId;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::operate::FrontierInterest;

use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::{Attempt, AttemptResult};
use crate::time::{Capability, JobStream};

const WIDE_CHECKS_MAX: usize = 4;

/// Fails if a job's objects, of this version or a later one, have been replaced by a lost home.
pub type RestoreCheck = fn(&Home, &Name, SpecVersion) -> Result<(), TaskError>;

/// Adds [`Self::check_keys`] to a stream of attempts.
pub trait CheckKeys<'scope>: Sized {
    /// The attempts that may go on, and the results of those that may not. Up to `open_max` windows
    /// are uploaded at once, in any order, so that many must be clear before checking stops.
    fn check_keys(
        self,
        env: &JobEnv,
        planner: ShipPlanner,
        restore_check: RestoreCheck,
        open_max: usize,
    ) -> (Self, JobStream<'scope, AttemptResult>);
}

impl<'scope> CheckKeys<'scope> for JobStream<'scope, Attempt> {
    fn check_keys(
        self,
        env: &JobEnv,
        planner: ShipPlanner,
        restore_check: RestoreCheck,
        open_max: usize,
    ) -> (Self, JobStream<'scope, AttemptResult>) {
        let (scope, env) = (self.scope(), env.clone());
        let mut builder = OperatorBuilder::new("CheckKeys".to_owned(), scope);
        let (mut passed_output, passed) = builder.new_output::<Vec<Attempt>>();
        let (mut held_output, held) = builder.new_output::<Vec<AttemptResult>>();
        let mut input = builder.new_input(self, Pipeline);
        builder.set_notify_for(0, FrontierInterest::Never);
        let mailbox = Mailbox::new(&env.process, scope, &builder.operator_info());
        let mut shards = BTreeMap::<ShardId, ShardChecks>::new();
        builder.build(move |_| {
            move |_| {
                input.for_each(|time, attempts| {
                    let capabilities =
                        [0, 1].map(|port| time.retain_least(port).expect("attempts have a time"));
                    for attempt in attempts.drain(..) {
                        let is_early = shards.len() < WIDE_CHECKS_MAX;
                        let shard = shards
                            .entry(attempt.shard)
                            .or_insert_with(|| ShardChecks { is_early, ..ShardChecks::default() });
                        shard.queue.push_back((attempt, capabilities.clone()));
                    }
                });
                while let Some((id, reply)) = mailbox.receive() {
                    let shard = shards.get_mut(&id).expect("it asked for the check");
                    let result = match reply {
                        Reply::Prepared(checks) => {
                            let name = env.name.clone();
                            mailbox
                                .spawn(async move { (id, Reply::Done(run(checks, &name).await)) });
                            continue;
                        }
                        Reply::Done(result) => result,
                    };
                    let (attempt, [for_passed, for_held]) = shard.finish_check(&result);
                    match result {
                        Ok(_) => passed_output.activate().give(&for_passed, &mut vec![attempt]),
                        Err(error) => {
                            let (started, result) = (env.home().now(), Err(error));
                            let result = AttemptResult { attempt, started, result };
                            held_output.activate().give(&for_held, &mut vec![result]);
                        }
                    }
                }
                for shard in shards.values_mut().filter(|shard| !shard.is_checking) {
                    while let Some(&(attempt, _)) = shard.queue.front() {
                        if attempt.is_retry || shard.clear_windows < open_max {
                            shard.is_checking = true;
                            // The wide listing is the same for many shards, so only a few make it.
                            let is_wide = shard.is_early && shard.checked_to == 0;
                            let (load, from) = (
                                Loader::of(&env, planner, restore_check, is_wide),
                                shard.checked_to,
                            );
                            mailbox.spawn_blocking(move || {
                                (attempt.shard, load.prepare(attempt, from))
                            });
                            break;
                        }
                        let (_, [capability, _]) = shard.queue.pop_front().expect("it is there");
                        shard.checked_to = attempt.cut.task + 1;
                        passed_output.activate().give(&capability, &mut vec![attempt]);
                    }
                }
            }
        });
        (passed, held)
    }
}

enum Reply {
    Prepared(Vec<KeyCheck>),
    /// Whether the bucket has nothing of the windows that were checked, though they have rows.
    Done(Result<bool, TaskError>),
}

/// A shard's attempts are checked one at a time, in the order that they came.
#[derive(Default)]
struct ShardChecks {
    /// With a capability for each output.
    queue: VecDeque<(Attempt, [Capability; 2])>,
    is_checking: bool,
    /// Whether it was among the first shards with an attempt on this worker.
    is_early: bool,
    /// A task is held while an earlier one is, so each check starts from this task.
    checked_to: u64,
    /// How many windows in a row had nothing beside them.
    clear_windows: usize,
}

impl ShardChecks {
    fn finish_check(&mut self, result: &Result<bool, TaskError>) -> (Attempt, [Capability; 2]) {
        let (attempt, capabilities) = self.queue.pop_front().expect("it was being checked");
        let (task, is_new) = (attempt.cut.task, attempt.cut.task >= self.checked_to);
        self.is_checking = false;
        match result {
            Ok(true) => self.clear_windows += usize::from(is_new),
            Ok(false) | Err(_) => self.clear_windows = 0,
        }
        self.checked_to = match result {
            Ok(_) => self.checked_to.max(task + 1),
            Err(_) => self.checked_to.min(task),
        };
        (attempt, capabilities)
    }
}

/// Reads what a check needs from the home, off the worker.
struct Loader {
    home: Home,
    job: Id,
    name: Name,
    planner: ShipPlanner,
    restore_check: RestoreCheck,
    is_wide: bool,
}

impl Loader {
    fn of(env: &JobEnv, planner: ShipPlanner, restore_check: RestoreCheck, is_wide: bool) -> Self {
        Self {
            home: env.home().clone(),
            job: env.id,
            name: env.name.clone(),
            planner,
            restore_check,
            is_wide,
        }
    }

    fn prepare(&self, attempt: Attempt, from_task: u64) -> Reply {
        self.checks(attempt, from_task)
            .map_or_else(|error| Reply::Done(Err(error)), Reply::Prepared)
    }

    /// The checks for the open tasks from `from_task` up to the attempt's own.
    fn checks(&self, attempt: Attempt, from_task: u64) -> Result<Vec<KeyCheck>, TaskError> {
        let (Self { home, planner, .. }, Attempt { shard, cut, .. }) = (self, attempt);
        let catalog = home.refresh()?;
        let job = catalog.jobs.get(&self.name).filter(|job| job.id == self.job);
        let job = job.ok_or_else(|| TaskError::permanent("the job has been deleted"))?;
        let mut journal = home.journal(&job.shard_folder(shard));
        let mut progress = journal.refresh().map_err(|error| error.at("its journal"))?;
        if from_task == 0 || attempt.is_retry {
            (self.restore_check)(home, &job.name, progress.done_version.min(cut.version))?;
            // The check may pass because an adoption has just finished this window.
            progress = journal.refresh().map_err(|error| error.at("its journal"))?;
        }
        if !progress.open.iter().any(|open| open.cut == cut) {
            let message = "another process has finished or replanned this window";
            return Err(TaskError::new(ErrorKind::Superseded, message));
        }
        let tasks = from_task.min(cut.task)..=cut.task;
        let open = progress.open.iter().filter(|open| tasks.contains(&open.cut.task));
        let checks =
            open.map(|open| KeyCheck::prepare(home, job, shard, (progress, open), *planner));
        let mut checks = checks.collect::<Result<Vec<_>, _>>()?;
        if let Some(oldest) = checks.first_mut().filter(|_| self.is_wide) {
            oldest.widen(&catalog, job, progress);
        }
        Ok(checks)
    }
}

async fn run(checks: Vec<KeyCheck>, job: &Name) -> Result<bool, TaskError> {
    let mut is_clear = true;
    for check in checks {
        let found = check.run().await?;
        found.error(job).map_or(Ok(()), Err)?;
        is_clear &= !found.has_own && check.writes_objects();
    }
    Ok(is_clear)
}
