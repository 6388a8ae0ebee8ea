//! `compact` and `rewrite` as people run them, and what they promise of the buckets: no row is ever
//! missing, an erased one stays erased, a function meets a row once, and in the end none is doubled.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use logferry_home::Home;
use logferry_objects::RowChange;
use logferry_record::{BatchBuilder, Origin, StoredBatch, Timestamp, Value};
use logferry_table::{CompactOptions, Repeat, RewriteRequest, TableError, compact, rewrite};

use crate::bucket::{Location, job_of};
use crate::jobs::name;
use crate::world::World;

const MEMORY_BYTES: usize = 16 << 20;

/// A job, and the number of a record.
type Row = (String, u64);

#[derive(Default)]
pub struct Replaces {
    /// The rows that someone has asked to erase.
    requested: RefCell<BTreeSet<Row>>,
    /// Those that were in the bucket when an erase began that went on to succeed.
    erased: RefCell<BTreeSet<Row>>,
    /// For each job, how many functions have been applied in full. The next adds a mark of its own.
    functions: RefCell<BTreeMap<String, u64>>,
    /// The functions that have been tried, by job.
    tried: RefCell<BTreeSet<(String, u64)>>,
    /// The rows that were committed by each one's first try.
    owed: RefCell<BTreeSet<(Row, u64)>>,
    /// If a lost home had begun a rewrite: the first record since, and that home's latest time.
    lost: Cell<Option<(u64, Timestamp)>>,
}

fn mark(function: u64) -> String {
    format!("<{function}>")
}

/// Runs `compact` or `rewrite` on a shipping job.
pub fn run_random_command(world: &World) {
    let jobs = world.features.jobs.iter().filter(|job| !["parse", "files"].contains(job));
    let jobs = Vec::from_iter(jobs.copied());
    let (false, Ok(home)) = (jobs.is_empty(), world.open_home("a command")) else { return };
    let job = world.pick(&jobs);
    if world.buckets.shipped_by(job).is_empty() {
        return;
    }
    let result = match world.draw(..5) {
        0 => compact_now(world, &home, job),
        1..3 => erase(world, &home, job),
        // The home that is lost takes with it which rows an unfinished function had met.
        _ if world.features.restores => Ok(()),
        _ => apply_function(world, &home, job),
    };
    if let Err(error) = result {
        world.log("failed command", format_args!("on {job}: {error}"));
    }
}

fn compact_now(world: &World, home: &Home, job: &str) -> Result<(), TableError> {
    world.log("compact", job);
    let options =
        CompactOptions { memory_bytes: MEMORY_BYTES, select: &|_, _| true, progress: &|_, _| () };
    compact(home, &name(job), options).map(drop)
}

/// True if it is complete.
fn run_rewrite(
    home: &Home,
    job: &str,
    query: &str,
    (change, function_text): (RowChange, &str),
) -> Result<bool, TableError> {
    let request = RewriteRequest {
        range: Default::default(),
        query: &query.parse().unwrap(),
        change,
        function_text,
        repeat: Repeat::Never,
        is_dry_run: false,
        memory_bytes: MEMORY_BYTES,
        threads: 1,
        progress: &|_, _| (),
        wait: &|| false,
    };
    Ok(rewrite(home, &name(job), &request)?.faults.is_empty())
}

fn erase(world: &World, home: &Home, job: &str) -> Result<(), TableError> {
    let in_bucket = world.buckets.objects_of(job).into_values().flatten();
    let first = world.pick(&Vec::from_iter(in_bucket.chain([0])));
    let numbers = first..first + world.draw(1..5);
    world.log("erase", format_args!("of {numbers:?} from {job}"));
    let rows = numbers.clone().map(|n| (job.to_owned(), n));
    world.replaces.requested.borrow_mut().extend(rows.clone());
    let shipped = Vec::from_iter(rows.filter(|(job, n)| world.buckets.has_copy(job, *n)));
    let query = format!("n >= {} and n < {}", numbers.start, numbers.end);
    match run_rewrite(home, job, &query, (RowChange::Delete, "")) {
        Ok(true) => {
            world.count("erased row", shipped.len() as u64);
            world.replaces.erased.borrow_mut().extend(shipped);
        }
        Ok(false) => {}
        // An erase that was interrupted is in the way, and its query is forgotten.
        Err(error) if error.to_string().contains("another rewrite (delete") => {
            logferry_table::abandon_rewrite(home, &name(job))?;
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Goes on with the job's last function until that is complete.
fn apply_function(world: &World, home: &Home, job: &str) -> Result<(), TableError> {
    let number = world.replaces.functions.borrow().get(job).copied().unwrap_or_default();
    let text = mark(number);
    world.log("function", format_args!("{text} on {job}"));
    let function = |batch: StoredBatch| {
        let mut builder = BatchBuilder::default();
        batch.decode().unwrap().for_each_record(|record| {
            let padding = [record.get("padding").unwrap().bytes, text.as_bytes()].concat();
            let fields = record.fields().map(|(key, value)| match key {
                "padding" => (key, Value::text_or_bytes(&padding)),
                _ => (key, value),
            });
            builder.push(Some(record.time), &Origin::default(), fields);
        });
        Ok(Vec::from_iter(builder.finish()))
    };
    // An earlier try may have begun it, when fewer rows were committed.
    let is_first_try = world.replaces.tried.borrow_mut().insert((job.to_owned(), number));
    if is_first_try {
        let rows = world.history.committed(world, job).into_iter().map(|n| (job.to_owned(), n));
        world.replaces.owed.borrow_mut().extend(rows.map(|row| (row, number)));
    }
    if run_rewrite(home, job, "*", (RowChange::Function(&function), &text))? {
        world.count("function applied", 1);
        let mut functions = world.replaces.functions.borrow_mut();
        let applied = functions.entry(job.to_owned()).or_default();
        *applied = (number + 1).max(*applied);
    }
    Ok(())
}

impl Replaces {
    pub fn was_requested(&self, job: &str, number: u64) -> bool {
        self.requested.borrow().contains(&(job.to_owned(), number))
    }

    /// Notes a restore, before the history is rewound. The lost home's clock had `reached` that time.
    pub fn restore(&self, world: &World, reached: Timestamp) {
        let first = world.producer.take_numbers(0).start;
        self.lost.set((world.times("erase") > 0).then_some((first, reached)));
    }

    /// Whether a record is from after a restore, and has a time that a rewritten window may claim.
    pub fn may_be_assumed(&self, number: u64, received: Timestamp) -> bool {
        self.lost.get().is_some_and(|(first, reached)| number >= first && received <= reached)
    }

    /// No function has met a row of this object twice.
    pub fn check_marks(&self, key: &str, content: &str) {
        for line in content.lines() {
            let marks = Vec::from_iter(line.split('<').skip(1).map(|it| it.split('>').next()));
            let distinct = BTreeSet::from_iter(&marks).len();
            assert_eq!(distinct, marks.len(), "a function has met a row of {key} twice");
        }
    }

    /// Each row of an object that has just been deleted is in another, or was to be erased.
    pub fn check_deleted(&self, world: &World, (_, key): &Location, rows: &[u64]) {
        let job = job_of(key);
        let others = BTreeSet::from_iter(world.buckets.objects_of(job).into_values().flatten());
        for &n in rows {
            let is_kept = others.contains(&n) || self.was_requested(job, n);
            assert!(is_kept, "record {n} is in no object once {key} is deleted");
        }
    }

    /// What is wrong with the rows in the buckets of `job`, which must pass once the faults end.
    pub fn surplus(&self, world: &World, job: &str) -> Option<String> {
        let (mut seen, erased) = (BTreeMap::new(), self.erased.borrow());
        for (key, rows) in world.buckets.objects_of(job) {
            for n in rows.into_iter().filter(|_| !world.buckets.is_overridden(job)) {
                if erased.contains(&(job.to_owned(), n)) {
                    return Some(format!("record {n} was erased, and is in {key}"));
                } else if let Some(first) = seen.insert(n, key.clone()) {
                    return Some(format!("record {n} is in {first} and in {key}"));
                }
            }
        }
        None
    }

    /// The buckets of `job` hold each surviving row once, with the mark of each complete function.
    pub fn check_final(&self, world: &World, job: &str) {
        assert_eq!(self.surplus(world, job), None);
        let applied = self.functions.borrow().get(job).copied().unwrap_or_default();
        for (n, line) in world.buckets.lines_of(job) {
            for function in (0..applied).filter(|_| !world.buckets.is_overridden(job)) {
                let is_owed = self.owed.borrow().contains(&((job.to_owned(), n), function));
                assert!(!is_owed || line.contains(&mark(function)), "{function} has missed {n}");
            }
        }
    }
}
