//! A running `logferry`: one timely worker with the real operators of every job, and the work that
//! it has sent away, which is done in any order and after any delay.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use logferry_dataflow::{JobMetrics, Metrics, ShardWatcher};
use logferry_engine::{Jobs, Runner, Selection};
use logferry_home::{Home, HomeError, Job};
use logferry_runtime::{Executor, Work};
use timely::WorkerConfig;
use timely::communication::Allocator;
use timely::worker::Worker;

use crate::world::{World, world};

/// A worker that has not come to rest after this many steps never will.
const STEPS_MAX: usize = 10_000;
const DRAIN_PATIENCE: Duration = Duration::from_secs(20);

/// Background work and timers, which wait until the simulation runs them.
#[derive(Default)]
struct Background {
    calls: Mutex<Vec<Work>>,
    timers: Mutex<Vec<(Instant, Work)>>,
}

impl Executor for Background {
    fn spawn_blocking(&self, work: Work) {
        self.calls.lock().unwrap().push(work);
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

pub struct Process {
    pub name: String,
    shared: Arc<logferry_dataflow::Process>,
    worker: RefCell<Worker>,
    runner: RefCell<Runner>,
    is_running: Cell<bool>,
    background: Arc<Background>,
    /// The disk's outages before it started. It does not outlive the next.
    outages: u64,
    /// Whether it is in the middle of a turn, which a stall has interrupted.
    is_busy: Cell<bool>,
}

impl Process {
    /// Adds a process to the world, if it can open the home.
    pub fn start(world: &World, drains: bool) -> Result<Rc<Self>, HomeError> {
        let (name, outages) = (format!("process {}", world.draw(100..1000)), world.disk.outages());
        let (home, background) = (world.open_home(name.clone())?, Arc::<Background>::default());
        let selection = Selection::new(&home, Jobs::All)?;
        let shared = Arc::new(logferry_dataflow::Process {
            watcher: ShardWatcher::new(&home, background.clone()),
            executor: background.clone(),
            home,
            index: 0,
            workers: 1,
            memory_bytes: 64 << 20,
            drain: drains.then_some(DRAIN_PATIENCE),
            metrics: Metrics::default(),
        });
        world.tell(if drains { "start of a drain" } else { "start" }, &name);
        let allocator = Allocator::Thread(Default::default());
        let mut worker = Worker::new(WorkerConfig::default(), allocator, Some(world.instant()));
        let runner = Runner::new(&mut worker, shared.clone(), selection);
        let process = Rc::new(Self {
            name,
            shared,
            worker: worker.into(),
            runner: runner.into(),
            is_running: Cell::new(true),
            background,
            outages,
            is_busy: Cell::new(false),
        });
        world.processes.borrow_mut().push(process.clone());
        Ok(process)
    }

    pub fn home(&self) -> &Home {
        &self.shared.home
    }

    pub fn drains(&self) -> bool {
        self.shared.drain.is_some()
    }

    /// What it knows and reports of `job`.
    pub fn board(&self, job: &Job) -> JobMetrics {
        self.shared.metrics.with(job.id, |board| board.clone())
    }

    /// Whether it has died with its disk, or has finished a drain.
    pub fn has_ended(&self, world: &World) -> bool {
        self.outages != world.disk.outages() || !self.is_running.get()
    }

    /// Does its housekeeping, and then up to `waves` times steps the worker and runs errands.
    pub fn take_turn(self: &Rc<Self>, world: &World, waves: u64) {
        if self.is_busy.replace(true) {
            return;
        }
        self.keep_house(world);
        for _ in 0..waves {
            if self.has_ended(world) {
                break;
            }
            self.step_worker(world);
            let mut errands = std::mem::take(&mut *self.background.calls.lock().unwrap());
            if errands.is_empty() {
                break;
            }
            while !errands.is_empty() {
                let errand = errands.swap_remove(world.draw(..errands.len() as u64) as usize);
                match world.chance(world.weather.get().delays) {
                    true => self.background.spawn_blocking(errand),
                    false => errand(),
                }
            }
        }
        self.is_busy.set(false);
    }

    fn keep_house(&self, world: &World) {
        let home = self.home();
        if world.chance(500) {
            home.refresh().ok();
        }
        for logstore in home.catalog().logstores.values() {
            if logstore.ttl.is_some() && world.chance(150) {
                home.expire(&logstore.name).ok();
            }
        }
    }

    fn step_worker(self: &Rc<Self>, world: &World) {
        let now = world.instant();
        let due = Vec::from_iter(
            self.background.timers.lock().unwrap().extract_if(.., |(due, _)| *due <= now),
        );
        due.into_iter().for_each(|(_, work)| work());

        world.stepping.replace(Some(self.clone()));
        let mut worker = self.worker.borrow_mut();
        let comes_to_rest = (0..STEPS_MAX).any(|_| {
            worker.step();
            self.is_running.set(self.runner.borrow_mut().update(&mut worker));
            worker.activations().borrow().empty_for().is_none()
        });
        assert!(comes_to_rest, "the worker of {} spins", self.name);
        world.stepping.take();
    }
}
