//! Real files and real homes. Every line carries a number, and each number must arrive once.

mod backfill;
mod clock;
mod containers;
mod crashes;
mod faulty;
mod following;
mod prefixes;
mod random;
mod rotation;
mod status;
mod two_processes;
mod write;

use std::fs::{self, File};
use std::io::Write as _;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use logferry_home::{Change, Home, HomeError, Id, Job, Logstore};
use logferry_parse::{Counts, Format, ReadOptions};
use logferry_record::{Record, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use tempfile::TempDir;

use crate::{Driver, FileSource, IngestEvent, IngestRun, IngestSettings, IngestSpec, Step};
use clock::TestClock;

/// Tells a second process of the test binary which fixture to work in.
const ROOT_VARIABLE: &str = "LOGFERRY_TEST_ROOT";
const LOGSTORE: &str = "logs";

/// A folder of logs, a home, and one job from the one to the other.
struct Fixture {
    root: PathBuf,
    _owned: Option<TempDir>,
    paths: Vec<String>,
    exclude: Vec<String>,
    options: ReadOptions,
    memory_bytes: usize,
    clock: Arc<TestClock>,
    events: Mutex<Vec<IngestEvent>>,
}

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{n} is the number of this line\n")).collect()
}

/// Small enough that a few megabytes make many tasks.
fn low_memory() -> Fixture {
    Fixture { memory_bytes: 1 << 20, ..Fixture::new("app.log*") }
}

/// Lines that do not compress away.
fn noisy_lines(count: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = || String::from_iter((0..8).map(|_| format!("{:032x}", rng.u128(..))));
    (0..count).map(|n| format!("{n} {}\n", noise())).collect()
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn text_of(record: Record<'_>) -> String {
    let values = record.fields().map(|(_, value)| String::from_utf8_lossy(value.bytes));
    values.collect::<Vec<_>>().join(",")
}

fn wait_for(what: &str, is_so: impl Fn() -> bool) {
    let began = SystemClock.instant();
    while !is_so() {
        assert!(SystemClock.elapsed(began) < Duration::from_secs(60), "never happened: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

impl Fixture {
    fn new(pattern: &str) -> Self {
        let owned = std::env::var_os(ROOT_VARIABLE).is_none().then(|| tempfile::tempdir().unwrap());
        let root = owned.as_ref().map(|directory| directory.path().to_owned());
        let root = root.unwrap_or_else(|| std::env::var_os(ROOT_VARIABLE).unwrap().into());
        fs::create_dir_all(root.join("logs [1]")).unwrap();
        let options = ReadOptions { format: Some(Format::Text), ..ReadOptions::default() };
        let (paths, events) = (vec![pattern.to_owned()], Mutex::default());
        Self {
            root,
            _owned: owned,
            paths,
            exclude: Vec::new(),
            options,
            memory_bytes: 64 << 20,
            clock: Arc::default(),
            events,
        }
    }

    /// Whether this is the process that [`Self::second_process`] started.
    fn is_second_process(&self) -> bool {
        self._owned.is_none()
    }

    /// Runs the calling test again, in this fixture.
    fn second_process(&self) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        command.env(ROOT_VARIABLE, &self.root).stdout(std::process::Stdio::null());
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join("logs [1]").join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    fn content(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn set_modified(&self, name: &str, time: std::time::SystemTime) {
        File::options().write(true).open(self.path(name)).unwrap().set_modified(time).unwrap();
    }

    /// Ends as gzip does: the archive gets the file's time, and the file goes.
    fn retire(&self, name: &str, archive: &str) {
        self.set_modified(archive, fs::metadata(self.path(name)).unwrap().modified().unwrap());
        self.remove(name);
    }

    fn home(&self) -> Home {
        let store = logferry_sequence::open_directory(&self.root.join("home")).unwrap();
        Home::on(store, self.clock.clone()).unwrap()
    }

    fn logstore(&self) -> Arc<Logstore> {
        self.home().ensure_logstore(&LOGSTORE.parse().unwrap()).unwrap()
    }

    fn job(&self) -> Arc<Job> {
        let job = Arc::new(Job {
            outputs: vec![self.logstore().id],
            specs: vec![Arc::default()],
            ..Job::new("job".parse().unwrap(), SystemClock.now())
        });
        let catalog = self.home().update(|catalog| {
            let change = catalog.jobs.is_empty().then(|| Change::PutJob(job.clone()));
            Ok::<_, HomeError>(Vec::from_iter(change))
        });
        catalog.unwrap().job(&job.name).unwrap().clone()
    }

    fn spec(&self) -> IngestSpec {
        let (paths, options) = (self.paths.clone(), self.options.clone());
        let logstore = LOGSTORE.parse().unwrap();
        IngestSpec {
            logstore,
            directory: self.path(""),
            paths,
            exclude: self.exclude.clone(),
            options,
            ..IngestSpec::default()
        }
    }

    /// A run that has made no step. A drain retries for `drain`.
    fn run_in(&self, home: &Home, drain: Option<Duration>) -> TestRun<'_> {
        let settings = IngestSettings { drain, threads: 2, memory_bytes: self.memory_bytes };
        let (job, key_field) = (self.job(), self.options.key_field.clone());
        home.refresh().unwrap();
        let source = FileSource::new(home, self.spec(), settings).unwrap();
        TestRun { fixture: self, driver: Driver::new(home, job, source, key_field, settings) }
    }

    fn follow(&self) -> TestRun<'_> {
        self.run_in(&self.home(), None)
    }

    fn start_drain(&self) -> TestRun<'_> {
        self.events.lock().unwrap().clear();
        self.run_in(&self.home(), Some(Duration::from_millis(300)))
    }

    fn record(&self, event: IngestEvent) {
        self.events.lock().unwrap().push(event);
    }

    /// One run, which starts with nothing but the home.
    fn try_drain(&self) -> Result<(), String> {
        self.start_drain().finish()
    }

    #[track_caller]
    fn drain(&self) {
        self.try_drain().unwrap();
    }

    fn status(&self) -> crate::IngestStatus {
        crate::status(&self.home(), &self.job()).unwrap()
    }

    /// Waits until the file system gives a write a later time than all before.
    fn wait_for_file_time_to_advance(&self) {
        let touch = || {
            fs::write(self.root.join("tick"), "x").unwrap();
            fs::metadata(self.root.join("tick")).unwrap().modified().unwrap()
        };
        let before = touch();
        wait_for("a later file time", || touch() > before);
    }

    /// The files and bytes planned, the bytes read, and the lines stored.
    fn totals(&self) -> (u64, u64, u64, Counts) {
        let mut totals = (0, 0, 0, Counts::default());
        for event in self.events.lock().unwrap().iter() {
            match event {
                IngestEvent::Planned { files, bytes } => {
                    (totals.0, totals.1) = (totals.0 + files, totals.1 + bytes)
                }
                IngestEvent::Read { bytes } => totals.2 += bytes,
                IngestEvent::Stored(counts) => totals.3 += counts,
                _ => {}
            }
        }
        totals
    }

    fn error(&self) -> Option<String> {
        let error = |event: &IngestEvent| {
            if let IngestEvent::Error(it) = event { Some(it.clone()) } else { None }
        };
        self.events.lock().unwrap().iter().rev().find_map(error).flatten()
    }

    fn notices(&self) -> Vec<String> {
        let notice = |event: &IngestEvent| {
            if let IngestEvent::Notice(it) = event { Some(it.clone()) } else { None }
        };
        self.events.lock().unwrap().iter().filter_map(notice).collect()
    }

    fn by_shard<T>(&self, view: impl Fn(Record<'_>) -> T) -> Vec<Vec<T>> {
        let (logstore, home) = (self.logstore(), self.home());
        let read = |info: &logferry_home::ShardInfo| {
            let (shard, mut found) = (home.shard(&logstore, info.id).unwrap(), Vec::new());
            for batch in shard.batches(info.floor, shard.tail().unwrap().end.cursor) {
                batch.unwrap().1.decode().unwrap().for_each_record(|it| found.push(view(it)));
            }
            found
        };
        logstore.shards.iter().map(read).collect()
    }

    fn numbers_by_shard(&self) -> Vec<Vec<u64>> {
        self.by_shard(|record| text_of(record).split([' ', ',']).next().unwrap().parse().unwrap())
    }

    fn stored(&self) -> Vec<String> {
        let mut stored = self.by_shard(text_of).concat();
        stored.sort_unstable();
        stored
    }

    /// The logstore holds the lines of `text`, each as often as it is there, and nothing else.
    #[track_caller]
    fn assert_holds(&self, text: &str) {
        let mut surplus = std::collections::BTreeMap::<&str, i32>::new();
        let stored = self.stored();
        stored.iter().for_each(|line| *surplus.entry(line).or_default() += 1);
        text.lines().for_each(|line| *surplus.entry(line).or_default() -= 1);
        surplus.retain(|_, count| *count != 0);
        let first = Vec::from_iter(surplus.iter().take(5));
        assert!(surplus.is_empty(), "{} lines too many or too few: {first:?}", surplus.len());
    }
}

/// A run of the fixture's job on the calling thread. Its pauses only move the fixture's clock.
struct TestRun<'a> {
    fixture: &'a Fixture,
    driver: Driver<FileSource>,
}

impl TestRun<'_> {
    fn step(&mut self) -> Step {
        let step = self.driver.step(&|event| self.fixture.record(event));
        if let Step::After(pause) = step {
            self.fixture.clock.advance(pause);
        }
        step
    }

    #[track_caller]
    fn until(&mut self, what: &str, is_so: impl Fn() -> bool) {
        let began = self.fixture.clock.instant();
        while !is_so() {
            assert!(self.fixture.clock.elapsed(began).as_secs() < 300, "never happened: {what}");
            let step = self.step();
            assert!(matches!(step, Step::After(_)), "{step:?} before {what}");
        }
    }

    #[track_caller]
    fn run_for(&mut self, seconds: f64) {
        let clock = self.fixture.clock.clone();
        let began = clock.instant();
        self.until("the time is up", || clock.elapsed(began).as_secs_f64() >= seconds);
    }

    #[track_caller]
    fn until_first_batch(&mut self) {
        let fixture = self.fixture;
        self.until("a batch is stored", || fixture.totals().3.records > 0);
    }

    /// Follows until the job's watermark covers all that has been written.
    #[track_caller]
    fn catch_up(&mut self) {
        let (home, job) = (self.fixture.home(), self.fixture.job());
        let now = home.now();
        let is_past = |time: Timestamp| now <= time && time < Timestamp::MAX;
        let caught_up = || crate::status(&home, &job).unwrap().caught_up;
        self.until("catching up", || caught_up().is_some_and(is_past));
    }

    fn finish(mut self) -> Result<(), String> {
        loop {
            match self.step() {
                Step::After(_) => {}
                Step::Finished => return Ok(()),
                Step::Failed(error) => return Err(error),
                Step::Stopped => panic!("the job was deleted"),
            }
        }
    }
}
