//! The attempts that wait on one worker, and the plans that they are made by. `encode` and `invoke`
//! both start from here.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use logferry_home::{Home, Job, Logstore, SpecVersion, TaskError};
use timely::dataflow::channels::pact::{Exchange, ParallelizationContract};

use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::Attempt;
use crate::time::{Capability, Time};

/// How often an attempt that is ahead of this process's catalog looks at the catalog again.
const CATALOG_WAIT: Duration = Duration::from_millis(50);

/// Compiles one version of a job into an operator's settings.
pub(crate) type Planner<Plan> = fn(&Home, &Job, SpecVersion) -> Result<Plan, TaskError>;

/// Sends a shard's successive tasks to successive workers.
pub(crate) fn spread_attempts(
    env: &JobEnv,
) -> impl ParallelizationContract<Time, Vec<Attempt>> + use<> {
    let first = env.worker_for(0) as u64;
    Exchange::new(move |attempt: &Attempt| first + u64::from(attempt.shard.0) + attempt.cut.task)
}

/// What it takes to make an attempt.
pub(crate) struct Planned<Plan> {
    /// The version of the job that the attempt's cut names.
    pub plan: Arc<Plan>,
    pub job: Arc<Job>,
    pub source: Arc<Logstore>,
}

pub(crate) struct AttemptQueue<Plan> {
    planner: Planner<Plan>,
    attempts: VecDeque<(Attempt, Capability)>,
    plans: BTreeMap<SpecVersion, Arc<Plan>>,
    /// The job's latest version when `plans` were made. An edit can fix an earlier version's keys.
    planned_at: SpecVersion,
}

impl<Plan> AttemptQueue<Plan> {
    pub fn new(planner: Planner<Plan>) -> Self {
        let (attempts, plans, planned_at) = Default::default();
        Self { planner, attempts, plans, planned_at }
    }

    pub fn push(&mut self, attempts: &mut Vec<Attempt>, capability: Option<Capability>) {
        let capability = capability.expect("attempts are sent at a time");
        self.attempts.extend(attempts.drain(..).map(|attempt| (attempt, capability.clone())));
    }

    /// The next attempt's plan. Its sender may know of an edit or a shard that this process has yet
    /// to see; the attempt then waits, and the operator is scheduled again.
    pub fn plan_next<Message: Send + 'static>(
        &mut self,
        env: &JobEnv,
        mailbox: &Mailbox<Message>,
    ) -> Option<Result<Planned<Plan>, TaskError>> {
        let (attempt, _) = self.attempts.front()?;
        let catalog = env.home().catalog();
        let Some((job, source)) = env.job(&catalog).zip(env.source(&catalog)) else {
            return Some(Err(TaskError::permanent("the job has been deleted")));
        };
        let version = attempt.cut.version;
        if job.version() < version || source.shard(attempt.shard).is_err() {
            mailbox.wake_within(CATALOG_WAIT);
            return None;
        }
        if std::mem::replace(&mut self.planned_at, job.version()) != job.version() {
            self.plans.clear();
        }
        let plan = match self.plans.get(&version) {
            Some(plan) => Ok(plan.clone()),
            None => (self.planner)(env.home(), job, version).map(Arc::new),
        };
        Some(plan.map(|plan| {
            self.plans.insert(version, plan.clone());
            Planned { plan, job: job.clone(), source: source.clone() }
        }))
    }

    /// Takes the attempt that was last planned.
    pub fn pop(&mut self) -> (Attempt, Capability) {
        self.attempts.pop_front().expect("it has been planned")
    }
}
