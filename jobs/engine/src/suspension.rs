//! Keeping idle jobs out of memory. A dataflow takes over 100 KiB on each worker, so beyond a few
//! dozen jobs, one that has nothing to do has no dataflow until its source grows or it is edited.
//!
//! Only the first worker decides this, from the journals. A wrong decision costs only time: ending a
//! dataflow is as safe as a crash, and a job is suspended only while its shards are being watched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use logferry_dataflow::{Process, Subscription};
use logferry_home::{Bookmark, Catalog, Home, HomeError, Id, Job, Logstore};
use logferry_record::ShardId;

/// This many jobs keep their dataflows even while they are idle.
const RESIDENT_MAX: usize = 32;
/// A running job is suspended once two checks this far apart have found it idle at the same place.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// Where each shard ends that could give an idle job more work.
type Ends = Vec<(ShardId, Bookmark)>;

enum State {
    /// It has no dataflow, and a check is under way.
    Checking,
    /// It has no dataflow, and has work.
    Due,
    /// It has no dataflow until one of the subscriptions fires.
    Suspended(#[expect(dead_code, reason = "dropping them cancels them")] Vec<Subscription>),
    /// It has a dataflow. If its last check found it idle, this is where.
    Running(Option<Ends>),
    /// Its dataflow has been told to end.
    Ending,
}

struct Entry {
    job: Arc<Job>,
    source: Arc<Logstore>,
    state: State,
    /// Tells replies from those to earlier checks.
    check: u64,
}

enum Reply {
    /// Where the job is idle, if it is.
    Checked(Option<Ends>),
    HasGrown,
}

/// Sends replies from any thread, and wakes the first worker.
#[derive(Clone)]
struct Replies(Sender<(Id, u64, Reply)>, Thread);

impl Replies {
    fn send(&self, job: Id, check: u64, reply: Reply) {
        self.0.send((job, check, reply)).ok();
        self.1.unpark();
    }
}

/// What the runner is to do.
#[derive(Default)]
pub(crate) struct Changes {
    /// Whether a job that was refused may start now.
    pub is_any_due: bool,
    /// The jobs whose dataflows are to end.
    pub suspended: BTreeSet<Id>,
}

/// The state of each job that reads a logstore.
pub(crate) struct Suspensions {
    process: Arc<Process>,
    entries: BTreeMap<Id, Entry>,
    running: usize,
    checks: u64,
    has_logged: bool,
    last_round: Instant,
    replies: Replies,
    receiver: Receiver<(Id, u64, Reply)>,
}

impl Suspensions {
    pub fn new(process: Arc<Process>) -> Self {
        let ((sender, receiver), last_round) = (channel(), process.home.clock().instant());
        let replies = Replies(sender, thread::current());
        Self {
            process,
            entries: BTreeMap::new(),
            running: 0,
            checks: 0,
            has_logged: false,
            last_round,
            replies,
            receiver,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Forgets the jobs that have been deleted or are no longer `selected`.
    pub fn retain(&mut self, catalog: &Catalog, selected: &BTreeSet<Id>) {
        self.entries.retain(|id, Entry { job, .. }| {
            selected.contains(id) && catalog.jobs.get(&job.name).is_some_and(|it| it.id == *id)
        });
        self.running =
            self.entries.values().filter(|it| matches!(it.state, State::Running(_))).count();
    }

    /// Whether `job`, which has no dataflow, is to get one now.
    pub fn may_start(
        &mut self,
        job: &Arc<Job>,
        source: &Arc<Logstore>,
        can_suspend: impl Fn(&Job) -> bool,
    ) -> bool {
        let known = self.entries.get(&job.id);
        let is_unchanged =
            known.is_some_and(|it| Arc::ptr_eq(&it.job, job) && Arc::ptr_eq(&it.source, source));
        let starts = match known.map(|entry| &entry.state) {
            Some(State::Checking | State::Suspended(_)) if is_unchanged => return false,
            _ if !can_suspend(job) => true,
            None | Some(State::Running(_)) => self.running < RESIDENT_MAX,
            Some(State::Due) => true,
            Some(_) => false,
        };
        let state = if starts { State::Running(None) } else { State::Checking };
        self.entries
            .insert(job.id, Entry { job: job.clone(), source: source.clone(), state, check: 0 });
        if starts {
            self.running += 1;
        } else {
            self.check(job.id);
        }
        starts
    }

    /// Takes in the replies, and checks the running jobs if there are many. `can_suspend` is asked
    /// about the latest version of a job before its dataflow is ended.
    pub fn poll(&mut self, can_suspend: impl Fn(&Job) -> bool) -> Changes {
        let mut changes = Changes::default();
        while let Ok((id, check, reply)) = self.receiver.try_recv() {
            let Some(entry) = self.entries.get_mut(&id).filter(|it| it.check == check) else {
                continue;
            };
            match (reply, &mut entry.state) {
                (Reply::HasGrown, state) => {
                    *state = State::Checking;
                    self.check(id);
                }
                (Reply::Checked(ends), State::Running(last)) => {
                    let is_idle = std::mem::replace(last, ends) == *last && last.is_some();
                    if is_idle && self.running > RESIDENT_MAX && can_suspend(&entry.job) {
                        (entry.state, self.running) = (State::Ending, self.running - 1);
                        changes.suspended.insert(id);
                        if !std::mem::replace(&mut self.has_logged, true) {
                            tracing::info!(
                                "suspending idle jobs, which resume when they have work"
                            );
                        }
                    }
                }
                (Reply::Checked(None), state) => (*state, changes.is_any_due) = (State::Due, true),
                (Reply::Checked(Some(ends)), state) => {
                    let subscriptions = ends.into_iter().map(|(shard, end)| {
                        let handle = self
                            .process
                            .home
                            .shard(&entry.source, shard)
                            .expect("it was just read");
                        let replies = self.replies.clone();
                        let notify = Box::new(move || replies.send(id, check, Reply::HasGrown));
                        self.process.watcher.subscribe(
                            (entry.source.id, shard),
                            &handle,
                            end,
                            notify,
                        )
                    });
                    *state = State::Suspended(subscriptions.collect());
                }
            }
        }
        let clock = self.process.home.clock();
        if self.running > RESIDENT_MAX && clock.elapsed(self.last_round) >= CHECK_INTERVAL {
            self.last_round = clock.instant();
            self.check_running_jobs();
        }
        changes
    }

    fn check_running_jobs(&mut self) {
        let (catalog, mut ids) = (self.process.home.catalog(), Vec::new());
        for (&id, entry) in
            self.entries.iter_mut().filter(|(_, it)| matches!(it.state, State::Running(_)))
        {
            if let Some((job, source)) =
                catalog.jobs.get(&entry.job.name).zip(catalog.logstores.get(&entry.source.name))
            {
                (entry.job, entry.source) = (job.clone(), source.clone());
                ids.push(id);
            }
        }
        ids.into_iter().for_each(|id| self.check(id));
    }

    fn check(&mut self, id: Id) {
        let entry = self.entries.get_mut(&id).expect("the job has an entry");
        self.checks += 1;
        entry.check = self.checks;
        let (job, source, check) = (entry.job.clone(), entry.source.clone(), entry.check);
        let (home, replies) = (self.process.home.clone(), self.replies.clone());
        self.process.executor.spawn_blocking(Box::new(move || {
            // After an error the job's own dataflow reports it.
            replies.send(id, check, Reply::Checked(idle_at(&home, &job, &source).ok().flatten()));
        }));
    }
}

/// Where `job` waits for more records, if it has nothing to do.
fn idle_at(home: &Home, job: &Job, source: &Logstore) -> Result<Option<Ends>, HomeError> {
    let mut ends = Vec::new();
    for shard in source.shards.iter().filter(|_| !job.stopped) {
        let backlog = home.backlog(job, source, shard.id)?;
        if backlog.done_to.cursor < backlog.end.cursor {
            return Ok(None);
        } else if !backlog.tail.sealed && !backlog.is_finished() {
            ends.push((shard.id, backlog.tail.end));
        }
    }
    Ok(Some(ends))
}
