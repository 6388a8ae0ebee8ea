//! A running `logferry`: timely workers with the real operators of its jobs, which are stepped in a
//! seeded order, and their background work, which is done in any order and after any delay.

use std::cell::{Cell, RefCell};
use std::mem::take;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use logferry_dataflow::{JobMetrics, Metrics, Outcome, ShardWatcher};
use logferry_engine::{Jobs, Runner, Selection};
use logferry_home::HomeError;
use logferry_runtime::{Executor, Work};
use timely::WorkerConfig;
use timely::communication::Allocator;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::bytes_slab::BytesRefill;

use crate::jobs::name;
use crate::world::{World, world};

/// Workers that are not idle after this many steps never will be.
const STEPS_MAX: usize = 10_000;

/// Background work and timers, which wait until the simulation runs them.
#[derive(Default)]
struct SimulatedExecutor {
    queue: Mutex<Vec<Work>>,
    timers: Mutex<Vec<(Instant, Work)>>,
}

impl Executor for SimulatedExecutor {
    fn spawn_blocking(&self, work: Work) {
        self.queue.lock().unwrap().push(work);
    }

    fn spawn_long(&self, work: Work) {
        self.spawn_blocking(work);
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.spawn_blocking(Box::new(|| logferry_runtime::runtime().block_on(future)));
    }

    fn call_after(&self, delay: Duration, work: Work) {
        self.timers.lock().unwrap().push((world().instant() + delay, work));
    }
}

/// The command that a process runs. A drain or replay gives up after retrying for this long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Run,
    Drain(Duration),
    Replay(Duration),
}

struct Worker {
    timely: timely::worker::Worker,
    runner: Runner,
    is_running: bool,
}

pub struct Process {
    pub name: String,
    pub mode: Mode,
    shared: Arc<logferry_dataflow::Process>,
    executor: Arc<SimulatedExecutor>,
    workers: RefCell<Vec<Worker>>,
    is_running: Cell<bool>,
    /// The disk's outages before it started. It does not outlive the next.
    outages: u64,
    /// Whether it is in the middle of a turn, which a stall has interrupted.
    is_busy: Cell<bool>,
}

impl Process {
    /// Adds a process to the world, if it can open the home.
    pub fn start(world: &World, mode: Mode) -> Result<Rc<Self>, HomeError> {
        let (label, outages) = (format!("process {}", world.draw(100..1000)), world.disk.outages());
        let (home, executor) = (world.open_home(&label)?, Arc::<SimulatedExecutor>::default());
        let (jobs, drain) = match mode {
            Mode::Run => (Jobs::All, None),
            Mode::Drain(limit) => (Jobs::All, Some(limit)),
            Mode::Replay(limit) => {
                (Jobs::Replay(home.catalog().job(&name("parse"))?.clone()), Some(limit))
            }
        };
        let selection = Selection::new(&home, jobs)?;
        let workers = world.draw(1..=world.features.workers_max) as usize;
        let shared = Arc::new(logferry_dataflow::Process {
            watcher: ShardWatcher::new(&home, executor.clone()),
            executor: executor.clone(),
            home,
            index: 0,
            // An ingest job reads on this many threads, whose timing no seed controls.
            workers: if world.features.has("files") { 1 } else { workers },
            memory_bytes: 64 << 20,
            compaction_turn: Arc::default(),
            drain,
            metrics: Metrics::default(),
        });
        world.log("start", format_args!("of {label}: {mode:?} with {workers} workers"));
        world.count("process with several workers", u64::from(workers > 1));
        let workers = connected_allocators(workers).into_iter().map(|allocator| {
            let (config, now) = (WorkerConfig::default(), Some(world.instant()));
            let mut timely = timely::worker::Worker::new(config, allocator, now);
            let runner = Runner::new(&mut timely, shared.clone(), selection.clone());
            Worker { timely, runner, is_running: true }
        });
        let process = Rc::new(Self {
            workers: Vec::from_iter(workers).into(),
            name: label,
            mode,
            shared,
            executor,
            is_running: Cell::new(true),
            outages,
            is_busy: Cell::new(false),
        });
        world.processes.borrow_mut().push(process.clone());
        Ok(process)
    }

    /// What `collect` finds in the metrics of all its jobs.
    fn gather<T>(&self, collect: impl Fn(&JobMetrics) -> Vec<T>) -> Vec<T> {
        let catalog = self.shared.home.catalog();
        let jobs = catalog.jobs.values();
        jobs.flat_map(|job| self.shared.metrics.with(job.id, |metrics| collect(metrics))).collect()
    }

    /// The errors that its jobs show now.
    pub fn errors(&self) -> Vec<String> {
        self.gather(|metrics| metrics.errors.values().map(|(_, error)| error.clone()).collect())
    }

    /// How work has ended wherever it did not finish.
    pub fn unfinished(&self) -> Vec<Outcome> {
        let is_unfinished = |outcome: &&Outcome| **outcome != Outcome::Finished;
        self.gather(|metrics| metrics.outcomes.values().filter(is_unfinished).cloned().collect())
    }

    /// Whether it has died with its disk, or has finished a drain.
    pub fn has_ended(&self, world: &World) -> bool {
        self.outages != world.disk.outages() || !self.is_running.get()
    }

    /// Does its housekeeping, and then up to `passes` times steps the workers and does their
    /// background work.
    pub fn take_turn(&self, world: &World, passes: u64) {
        if self.is_busy.replace(true) {
            return;
        }
        self.do_housekeeping(world);
        for _ in 0..passes {
            if self.has_ended(world) {
                break;
            }
            let is_idle = self.step_workers(world);
            let mut queue = take(&mut *self.executor.queue.lock().unwrap());
            if is_idle && queue.is_empty() {
                break;
            }
            while !queue.is_empty() {
                let work = queue.swap_remove(world.draw(..queue.len() as u64) as usize);
                match world.chance(world.rates.get().delays) {
                    true => self.executor.spawn_blocking(work),
                    false => work(),
                }
            }
        }
        self.is_busy.set(false);
    }

    fn do_housekeeping(&self, world: &World) {
        let home = &self.shared.home;
        if world.chance(500) {
            home.refresh().ok();
        }
        for logstore in home.catalog().logstores.values() {
            if logstore.ttl.is_some() && world.chance(250) {
                home.expire(&logstore.name).ok();
            }
        }
    }

    /// Fires the timers that are due, and steps the workers until they are idle. False if one was
    /// delayed instead, so that messages to it and from it are still on their way.
    fn step_workers(&self, world: &World) -> bool {
        let now = world.instant();
        let mut timers = self.executor.timers.lock().unwrap();
        let due = Vec::from_iter(timers.extract_if(.., |(due, _)| *due <= now));
        drop(timers);
        due.into_iter().for_each(|(_, work)| work());

        let mut workers = self.workers.borrow_mut();
        let count = workers.len();
        let delayed = (count > 1 && world.chance(world.rates.get().delays))
            .then(|| world.draw(..count as u64) as usize);
        let runnable = Vec::from_iter((0..count).filter(|&index| Some(index) != delayed));
        // A worker that did something may have sent a message to any other.
        let mut pending = runnable.clone();
        for step in 0.. {
            assert!(step < STEPS_MAX, "the workers of {} spin", self.name);
            if pending.is_empty() {
                break;
            }
            let index = pending.swap_remove(world.draw(..pending.len() as u64) as usize);
            if self.step(world, &mut workers[index]) {
                pending.clone_from(&runnable);
            }
        }
        if workers.iter().all(|worker| !worker.is_running) {
            self.is_running.set(false);
            let unfinished = self.unfinished();
            world.log("exit", format_args!("of {}, leaving {unfinished:?}", self.name));
            let gave_up = unfinished.iter().any(|it| matches!(it, Outcome::GaveUp(_)));
            world.count("drain gives up", u64::from(gave_up));
        }
        delayed.is_none()
    }

    /// Steps one worker as the engine does, and checks its watermarks. True if an operator ran.
    fn step(&self, world: &World, Worker { timely, runner, is_running }: &mut Worker) -> bool {
        world.is_stepping.set(true);
        *is_running = *is_running && runner.update(timely);
        timely.step();
        world.is_stepping.set(false);
        let is_replay = matches!(self.mode, Mode::Replay(_));
        for (job, time) in runner.watermarks() {
            world.history.claim(world, job, is_replay, (time.epoch, time.received), &self.name);
        }
        timely.activations().borrow().empty_for().is_some()
    }
}

impl Drop for Process {
    /// Waiting work refers to the executor that holds it, and would never be freed.
    fn drop(&mut self) {
        self.workers.take();
        let queue = take(&mut *self.executor.queue.lock().unwrap());
        let timers = take(&mut *self.executor.timers.lock().unwrap());
        drop((queue, timers));
    }
}

/// The allocators of `count` workers that exchange messages, all for use on this thread.
fn connected_allocators(count: usize) -> Vec<Allocator> {
    struct Fresh(Allocator);
    // SAFETY: an allocator is not `Send` because of one `Rc`, its event queue. Until a channel is
    // allocated nothing else refers to that, so the whole of it moves between threads.
    #[expect(unsafe_code, reason = "timely can only connect workers on separate threads")]
    unsafe impl Send for Fresh {}

    let refill = BytesRefill { logic: Arc::new(|size| Box::new(vec![0; size])), limit: None };
    let mut builders = ProcessBuilder::new_typed_vector(count, refill, None).into_iter();
    let build = |builder: ProcessBuilder| Fresh(Allocator::Process(builder.build()));
    // Each build waits until all its peers have begun theirs.
    thread::scope(|scope| {
        let first = builders.next().unwrap();
        let others = Vec::from_iter(builders.map(|builder| scope.spawn(move || build(builder))));
        let all = [build(first)].into_iter().chain(others.into_iter().map(|it| it.join().unwrap()));
        all.map(|Fresh(allocator)| allocator).collect()
    })
}
