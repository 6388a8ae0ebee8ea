//! Every batch that the home has ever held and every job's progress, kept up to date from the
//! [`Mirror`]. It checks at each step that the watermarks are true: nothing that a job takes and
//! that was received before its watermark is uncommitted, then or at any later time.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_home::journal::Journal;
use logferry_home::{Bookmark, Catalog, Home, Id, Job, Logstore};
use logferry_record::{ShardId, Timestamp};

use crate::jobs::name;
use crate::mirror::Mirror;
use crate::world::{START, World};

/// An epoch of a logstore, and a receive time in it.
pub type Watermark = (u32, Timestamp);

pub struct Batch {
    pub shard: ShardId,
    pub begin: Bookmark,
    pub received: Timestamp,
    /// The true time by which it had been written, whatever its writer's clock said.
    pub written_by: Timestamp,
    /// The number and the event time of each record that the producer made.
    pub records: Vec<(u64, Timestamp)>,
}

impl Batch {
    /// Whether it lies after the place and the time at which `job` starts.
    pub fn is_after_start(&self, job: &Job) -> bool {
        self.begin.cursor >= job.start_in(self.shard).cursor
            && job.start_time.is_none_or(|start| start <= self.received)
    }
}

#[derive(Default)]
struct ShardHistory {
    batches: Vec<Batch>,
    end: Bookmark,
}

/// A job's own run over its source, or its replays of dead letters.
type Run = (Id, bool);

pub struct History {
    pub mirror: Arc<Mirror>,
    /// The home in the mirror.
    home: RefCell<Home>,
    shards: RefCell<BTreeMap<(Id, ShardId), ShardHistory>>,
    journals: RefCell<BTreeMap<(Run, ShardId), Journal>>,
    /// The highest watermark that each run has had, and who had it.
    watermarks: RefCell<BTreeMap<Run, (Watermark, String)>>,
    /// The earliest and the latest `end_at` that anyone has tried to give `late`.
    pub end_times: Cell<(Timestamp, Timestamp)>,
}

fn open(mirror: &Arc<Mirror>) -> Home {
    Home::on(mirror.clone(), Arc::new(|| START)).unwrap()
}

impl History {
    pub fn new() -> Self {
        let mirror = Arc::<Mirror>::default();
        Self {
            home: open(&mirror).into(),
            mirror,
            shards: RefCell::default(),
            journals: RefCell::default(),
            watermarks: RefCell::default(),
            end_times: Cell::new((Timestamp::MAX, START)),
        }
    }

    pub fn home(&self) -> Ref<'_, Home> {
        self.home.borrow()
    }

    /// Starts again from the mirror, which has been rewound.
    pub fn forget(&self) {
        self.home.replace(open(&self.mirror));
        self.shards.take();
        self.journals.take();
        self.watermarks.take();
    }

    /// Takes in what has been appended, and checks the watermarks against it.
    pub fn refresh(&self, world: &World) -> Arc<Catalog> {
        if self.mirror.take_growth() {
            let catalog = self.home().refresh().unwrap();
            for logstore in catalog.logstores.values() {
                logstore.shards.iter().for_each(|shard| self.read_shard(world, logstore, shard.id));
            }
            self.watermarks.borrow().keys().for_each(|&run| self.check_watermark(&catalog, run));
        }
        self.home().catalog()
    }

    fn read_shard(&self, world: &World, logstore: &Logstore, id: ShardId) {
        let (shard, mut shards) =
            (self.home().shard(logstore, id).unwrap(), self.shards.borrow_mut());
        let ShardHistory { batches, end } = shards.entry((logstore.id, id)).or_default();
        while let Some(tail) = shard.page(*end).unwrap().reached {
            for read in shard.batches(*end, tail.end.cursor) {
                let ((header, batch), mut records) = (read.unwrap(), Vec::new());
                batch.decode().unwrap().for_each_record(|record| {
                    let number = record.get("n").map(|n| str::from_utf8(n.bytes).unwrap().parse());
                    records.extend(number.map(|number| (number.unwrap(), record.time)));
                });
                let is_in_order = batches.last().is_none_or(|last| last.received <= header.time);
                assert!(is_in_order, "time goes back in {}, shard {id}", logstore.name);
                let (begin, received, written_by) = (header.begin, header.time, world.true_time());
                batches.push(Batch { shard: id, begin, received, written_by, records });
            }
            *end = tail.end;
        }
    }

    /// The batches of one shard as of the last refresh, with those that have expired.
    pub fn batches(&self, logstore: &Logstore, shard: ShardId) -> Ref<'_, [Batch]> {
        Ref::map(self.shards.borrow(), |shards| &shards[&(logstore.id, shard)].batches[..])
    }

    /// The place in `source` before which `job`, or its replays, have committed everything.
    pub fn done_to(&self, job: &Job, source: &Logstore, shard: ShardId) -> Bookmark {
        let (run, mut journals) =
            ((job.id, job.source != Some(source.id)), self.journals.borrow_mut());
        let journal =
            journals.entry((run, shard)).or_insert_with(|| self.journal(job, source, shard));
        journal.refresh().unwrap().done_to().unwrap_or_default()
    }

    /// The numbers of the records that `job` has committed.
    pub fn committed(&self, world: &World, job: &str) -> Vec<u64> {
        let (catalog, mut numbers) = (self.refresh(world), Vec::new());
        let Some(job) = catalog.jobs.get(&name(job)) else { return numbers };
        let source = catalog.logstore_by_id(job.source.unwrap()).unwrap();
        for shard in &source.shards {
            let (batches, end) =
                (self.batches(source, shard.id), self.done_to(job, source, shard.id));
            let done = batches.iter().filter(|batch| batch.begin.cursor < end.cursor);
            numbers.extend(done.flat_map(|batch| &batch.records).map(|&(n, _)| n));
        }
        numbers
    }

    /// The latest receive time of any batch.
    pub fn latest_time(&self, world: &World) -> Timestamp {
        self.refresh(world);
        let shards = self.shards.borrow();
        shards.values().flat_map(|it| &it.batches).map(|it| it.received).max().unwrap_or_default()
    }

    /// A fresh view of the journal of `job`, or of its replays, in one shard of `source`.
    pub fn journal(&self, job: &Job, source: &Logstore, shard: ShardId) -> Journal {
        self.home().journal(&match job.source == Some(source.id) {
            true => job.shard_folder(shard),
            false => job.replay_folder(source.id, shard),
        })
    }

    /// Checks, now and from now on, the claim that `job` has committed all before `watermark`.
    pub fn claim(&self, world: &World, job: Id, is_replay: bool, watermark: Watermark, by: &str) {
        let run = (job, is_replay);
        let is_news = self.watermarks.borrow().get(&run).is_none_or(|(old, _)| *old < watermark);
        let catalog = self.refresh(world);
        if is_news {
            world.count("watermark advances", 1);
            self.watermarks.borrow_mut().insert(run, (watermark, by.to_owned()));
            self.check_watermark(&catalog, run);
        }
    }

    fn check_watermark(&self, catalog: &Catalog, run @ (id, is_replay): Run) {
        let job = catalog.jobs.values().find(|job| job.id == id).unwrap();
        let source = match job.source {
            _ if is_replay => catalog.logstore(&name("dead")).unwrap(),
            Some(source) => catalog.logstore_by_id(source).unwrap(),
            None => return,
        };
        let (watermark, by) = &self.watermarks.borrow()[&run];
        for shard in &source.shards {
            let (batches, done_to) =
                (self.batches(source, shard.id), self.done_to(job, source, shard.id));
            let open = &batches[batches.partition_point(|it| it.begin.cursor < done_to.cursor)..];
            // A later end can still take a batch that is past the present one, until it expires.
            let is_gone = |batch: &Batch| {
                batch.begin.cursor < shard.floor.cursor
                    && job.end_time.is_some_and(|end| end <= batch.received)
            };
            let is_taken =
                |batch: &&Batch| is_replay || batch.is_after_start(job) && !is_gone(batch);
            if let Some(oldest) = open.iter().find(is_taken) {
                assert!(
                    (shard.epoch, oldest.received) >= *watermark,
                    "the watermark of {} has passed an uncommitted batch: {by} had {} in epoch {}, \
                     and cursor {} of {}, shard {}, was received at {} in epoch {}",
                    job.name,
                    watermark.1,
                    watermark.0,
                    oldest.begin.cursor,
                    source.name,
                    shard.id,
                    oldest.received,
                    shard.epoch
                );
            }
        }
    }
}
