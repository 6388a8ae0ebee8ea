//! Everything that one seed's run consists of. It belongs to its thread, where the simulated
//! clocks, stores and buckets find it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeBounds;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::{Home, HomeError};
use logferry_record::Timestamp;
use logferry_runtime::{Clock, SystemClock};
use logferry_sequence::{SimulatedDisk, Store, StoreError, open_objects_on};
use object_store::memory::InMemory;

use crate::bucket::Buckets;
use crate::faults::FaultRates;
use crate::features::Features;
use crate::history::History;
use crate::log_files::LogFiles;
use crate::process::Process;
use crate::producer::Producer;
use crate::replaces::Replaces;
use crate::store::FaultyStore;
use crate::table::{self, Lake};

/// 2020-03-01T00:00:54Z. A minute ends while the faults last, and even a clock that is a year ahead
/// is behind the times of real files.
pub const START: Timestamp = Timestamp::from_nanos(1_583_020_854_000_000_000);

thread_local!(static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) });

/// This thread's world.
pub fn world() -> Rc<World> {
    WORLD.with_borrow(Clone::clone).expect("the product stays on the simulation's thread")
}

/// What the home is kept in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Directory,
    /// It has no faults of its own, but it removes an expired entry at once.
    Objects,
}

/// What has happened.
#[derive(Default)]
pub struct Trace {
    /// A line for each event, if anyone is going to read them.
    pub lines: Option<Vec<String>>,
    pub counts: BTreeMap<&'static str, u64>,
}

pub struct World {
    random: RefCell<fastrand::Rng>,
    trace: RefCell<Trace>,
    began: Instant,
    elapsed: Cell<Duration>,
    /// How far the wall clocks have stepped back in all, and how far they are ahead for now.
    clock_behind: Cell<Duration>,
    pub clock_ahead: Cell<Duration>,
    pub features: Features,
    pub rates: Cell<FaultRates>,
    pub backend: Backend,
    /// Its outages end the processes on either back end.
    pub disk: SimulatedDisk,
    objects: Arc<InMemory>,
    pub buckets: Buckets,
    pub replaces: Replaces,
    pub lake: Lake,
    pub producer: Producer,
    pub log_files: LogFiles,
    pub history: History,
    pub processes: RefCell<Vec<Rc<Process>>>,
    /// Whether a timely worker is being stepped, and so must not call storage.
    pub is_stepping: Cell<bool>,
    /// How many calls of storage are stalled.
    pub stalls: Cell<u32>,
}

impl World {
    pub fn begin(seed: u64, backend: Backend, has_table: bool, keeps_lines: bool) -> Rc<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        logferry_sequence::seed_nonces(random.u64(..));
        let world = Rc::new(Self {
            backend,
            objects: Arc::default(),
            disk: SimulatedDisk::new(random.u64(..)),
            features: match Features::draw(&mut random, backend == Backend::Directory, seed) {
                features if has_table => table::features(features),
                features => features,
            },
            random: random.into(),
            trace: Trace { lines: keeps_lines.then(Vec::new), ..Trace::default() }.into(),
            began: SystemClock.instant(),
            elapsed: Cell::default(),
            clock_behind: Cell::default(),
            clock_ahead: Cell::default(),
            rates: Cell::default(),
            buckets: Buckets::default(),
            replaces: Replaces::default(),
            lake: Lake::default(),
            producer: Producer::default(),
            log_files: LogFiles::default(),
            history: History::new(),
            processes: RefCell::default(),
            is_stepping: Cell::default(),
            stalls: Cell::default(),
        });
        WORLD.set(Some(world.clone()));
        world
    }

    pub fn end(&self) -> Trace {
        self.processes.take();
        WORLD.take();
        self.trace.take()
    }

    /// True `per_mille` times in a thousand.
    pub fn chance(&self, per_mille: u64) -> bool {
        per_mille > 0 && self.draw(..1000) < per_mille
    }

    pub fn draw(&self, range: impl RangeBounds<u64>) -> u64 {
        self.random.borrow_mut().u64(range)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.draw(..choices.len() as u64) as usize].clone()
    }

    /// Counts an event, and adds it to the trace.
    pub fn log(&self, what: &'static str, detail: impl Display) {
        if let Some(lines) = &mut self.trace.borrow_mut().lines {
            let (seconds, calls) = (self.elapsed.get().as_secs_f64(), self.disk.calls());
            lines.push(format!("{seconds:7.3} s, disk call {calls:5}: {what} {detail}"));
        }
        self.count(what, 1);
    }

    pub fn count(&self, what: &'static str, times: u64) {
        if times > 0 {
            *self.trace.borrow_mut().counts.entry(what).or_default() += times;
        }
    }

    /// How often `what` has happened.
    pub fn times(&self, what: &str) -> u64 {
        self.trace.borrow().counts.get(what).copied().unwrap_or_default()
    }

    pub fn instant(&self) -> Instant {
        self.began + self.elapsed.get()
    }

    /// The time by a clock that has never been wrong.
    pub fn true_time(&self) -> Timestamp {
        START + self.elapsed.get()
    }

    pub fn advance_time(&self, by: Duration) {
        self.elapsed.update(|elapsed| elapsed + by);
    }

    pub fn set_clock_back(&self, by: Duration) {
        self.log("clock steps back", format_args!("by {by:?}"));
        self.clock_behind.update(|behind| behind + by);
    }

    /// The back end, with no faults in its calls.
    pub fn open_store(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self.backend {
            Backend::Directory => self.disk.open(),
            Backend::Objects => {
                open_objects_on(self.objects.clone(), "home".into(), "s3://home", Duration::ZERO)
            }
        }
    }

    /// The home as a new process would open it, with a clock that is a little off.
    pub fn open_home(&self, owner: &str) -> Result<Home, HomeError> {
        let clock = ProcessClock { behind: Duration::from_millis(self.pick(&[0, 0, 300, 4000])) };
        let store = FaultyStore::new(self.open_store()?, owner);
        Home::with_buckets(Arc::new(store), Arc::new(clock), crate::bucket::open)
    }
}

/// The world's clocks, as one process sees them.
struct ProcessClock {
    behind: Duration,
}

impl Clock for ProcessClock {
    fn now(&self) -> Timestamp {
        let world = world();
        world.true_time() + world.clock_ahead.get() - world.clock_behind.get() - self.behind
    }

    fn instant(&self) -> Instant {
        world().instant()
    }
}
