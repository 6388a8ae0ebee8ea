//! Everything that one seed's run consists of. It belongs to its thread, where the product's hooks
//! find it.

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
use crate::process::Process;
use crate::scenario::Weather;
use crate::store::FaultyStore;
use crate::users::Users;

/// 2026-03-01T00:00:00Z.
pub const FIRST_MOMENT: Timestamp = Timestamp::from_nanos(1_772_323_200_000_000_000);

thread_local!(static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) });

/// This thread's world.
pub fn world() -> Rc<World> {
    WORLD.with_borrow(Clone::clone).expect("the product stays on the simulation's thread")
}

/// What the home is kept in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Directory,
    /// It has no faults of its own, but it gives up an expired entry at once.
    Objects,
}

/// What has happened.
#[derive(Default)]
pub struct Story {
    pub lines: Vec<String>,
    pub counts: BTreeMap<&'static str, u64>,
}

pub struct World {
    random: RefCell<fastrand::Rng>,
    story: RefCell<Story>,
    began: Instant,
    elapsed: Cell<Duration>,
    clock: Cell<Timestamp>,
    pub weather: Cell<Weather>,
    pub backend: Backend,
    /// Its outages end the processes on either back end.
    pub disk: SimulatedDisk,
    objects: Arc<InMemory>,
    pub buckets: Buckets,
    pub users: Users,
    pub processes: RefCell<Vec<Rc<Process>>>,
    /// The process whose worker is being stepped.
    pub stepping: RefCell<Option<Rc<Process>>>,
    /// How many calls of storage are stalled.
    pub stalls: Cell<u32>,
}

impl World {
    pub fn begin(seed: u64, backend: Backend) -> Rc<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        logferry_sequence::seed_nonces(random.u64(..));
        let world = Rc::new(Self {
            backend,
            objects: Arc::default(),
            disk: SimulatedDisk::new(random.u64(..)),
            users: Users::new(&mut random),
            random: random.into(),
            story: RefCell::default(),
            began: SystemClock.instant(),
            elapsed: Cell::default(),
            clock: FIRST_MOMENT.into(),
            weather: Cell::default(),
            buckets: Buckets::default(),
            processes: RefCell::default(),
            stepping: RefCell::default(),
            stalls: Cell::default(),
        });
        WORLD.set(Some(world.clone()));
        world
    }

    pub fn end(&self) -> Story {
        WORLD.take();
        self.story.take()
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

    /// Counts an event, and adds it to the story.
    pub fn tell(&self, what: &'static str, detail: impl Display) {
        let (seconds, calls) = (self.elapsed.get().as_secs_f64(), self.disk.calls());
        let line = format!("{seconds:7.3} s, disk call {calls:5}: {what} {detail}");
        self.story.borrow_mut().lines.push(line);
        self.count(what, 1);
    }

    pub fn count(&self, what: &'static str, times: u64) {
        if times > 0 {
            *self.story.borrow_mut().counts.entry(what).or_default() += times;
        }
    }

    /// How often `what` has happened.
    pub fn times(&self, what: &str) -> u64 {
        self.story.borrow().counts.get(what).copied().unwrap_or_default()
    }

    pub fn instant(&self) -> Instant {
        self.began + self.elapsed.get()
    }

    pub fn pass(&self, time: Duration) {
        self.elapsed.update(|elapsed| elapsed + time);
        self.clock.update(|clock| clock + time);
    }

    pub fn set_clock_back(&self, by: Duration) {
        self.tell("clock steps back", format_args!("by {by:?}"));
        self.clock.update(|clock| clock - by);
    }

    fn open_store(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self.backend {
            Backend::Directory => self.disk.open(),
            Backend::Objects => {
                open_objects_on(self.objects.clone(), "home".into(), "s3://home", Duration::ZERO)
            }
        }
    }

    /// The home as a new process would open it, with a clock that is a little off.
    pub fn open_home(&self, owner: String) -> Result<Home, HomeError> {
        let behind = Duration::from_millis(self.pick(&[0, 0, 300, 4000]));
        let store = FaultyStore::new(self.open_store()?, owner);
        Home::with_buckets(Arc::new(store), Arc::new(WorldClock(behind)), crate::bucket::open)
    }

    /// The home as it is, for the oracle.
    pub fn observe(&self) -> Home {
        Home::on(self.open_store().unwrap(), Arc::new(WorldClock(Duration::ZERO))).unwrap()
    }
}

/// The world's clock, as a process whose wall clock is this far behind sees it.
struct WorldClock(Duration);

impl Clock for WorldClock {
    fn now(&self) -> Timestamp {
        world().clock.get() - self.0
    }

    fn instant(&self) -> Instant {
        world().instant()
    }
}
