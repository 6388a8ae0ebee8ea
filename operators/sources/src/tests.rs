//! Real files and real homes. Every line carries a number, and each number must arrive once.

mod backfill;
mod crashes;
mod faulty;
mod following;
mod prefixes;
mod random;
mod rotation;
mod write;

use std::fs::{self, File};
use std::io::Write as _;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use logferry_home::{Change, Home, HomeError, Id, Job, Logstore};
use logferry_parse::{Counts, Format, ReadOptions};
use logferry_record::{Record, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use tempfile::TempDir;

use crate::{Ingest, IngestSpec, News};

/// Tells a second process of the test binary which fixture to work in.
const ROOT_VARIABLE: &str = "LOGFERRY_TEST_ROOT";
const LOGSTORE: &str = "logs";

/// A folder of logs, a home, and one job from the one to the other.
struct Fixture {
    root: PathBuf,
    _owned: Option<TempDir>,
    paths: Vec<String>,
    options: ReadOptions,
    memory_bytes: usize,
    news: Mutex<Vec<News>>,
}

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{n} is the number of this line\n")).collect()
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
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

impl Fixture {
    fn new(pattern: &str) -> Self {
        let owned = std::env::var_os(ROOT_VARIABLE).is_none().then(|| tempfile::tempdir().unwrap());
        let root = owned.as_ref().map(|directory| directory.path().to_owned());
        let root = root.unwrap_or_else(|| std::env::var_os(ROOT_VARIABLE).unwrap().into());
        fs::create_dir_all(root.join("logs [1]")).unwrap();
        let options = ReadOptions { format: Some(Format::Text), ..ReadOptions::default() };
        let (paths, news) = (vec![pattern.to_owned()], Mutex::default());
        Self { root, _owned: owned, paths, options, memory_bytes: 64 << 20, news }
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
        Home::open(self.root.join("home").to_str().unwrap()).unwrap()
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
        IngestSpec { logstore, directory: self.path(""), paths, options, process: 0 }
    }

    fn ingest(&self, follow: bool) -> Ingest {
        let (job, spec, patience) = (self.job(), self.spec(), Duration::from_millis(300));
        let memory_bytes = self.memory_bytes;
        Ingest { home: self.home(), job, spec, follow, threads: 2, memory_bytes, patience }
    }

    fn hear(&self, news: News) {
        self.news.lock().unwrap().push(news);
    }

    /// One run, which starts with nothing but the home.
    fn try_drain(&self) -> Result<(), String> {
        self.news.lock().unwrap().clear();
        self.ingest(false).run(&|| false, &|news| self.hear(news))
    }

    #[track_caller]
    fn drain(&self) {
        self.try_drain().unwrap();
    }

    fn while_following(&self, act: impl FnOnce()) {
        struct SetOnDrop<'a>(&'a AtomicBool);
        impl Drop for SetOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::SeqCst);
            }
        }
        let (ingest, stop) = (self.ingest(true), AtomicBool::new(false));
        thread::scope(|scope| {
            let _stop = SetOnDrop(&stop);
            scope.spawn(|| {
                ingest.run(&|| stop.load(Ordering::SeqCst), &|news| self.hear(news)).unwrap()
            });
            act();
        });
    }

    fn status(&self) -> crate::IngestStatus {
        crate::status(&self.home(), &self.job()).unwrap()
    }

    /// Waits until a following job vouches for all that has been written.
    fn catch_up(&self) {
        let now = SystemClock.now();
        let is_past = |time: Timestamp| now <= time && time < Timestamp::MAX;
        wait_for("catching up", || self.status().caught_up.is_some_and(is_past));
    }

    /// The files and bytes planned, the bytes read, and the lines stored.
    fn totals(&self) -> (u64, u64, u64, Counts) {
        let mut totals = (0, 0, 0, Counts::default());
        for news in self.news.lock().unwrap().iter() {
            match news {
                News::Planned { files, bytes } => {
                    (totals.0, totals.1) = (totals.0 + files, totals.1 + bytes)
                }
                News::Read { bytes } => totals.2 += bytes,
                News::Stored(counts) => totals.3 += counts,
                _ => {}
            }
        }
        totals
    }

    fn trouble(&self) -> Option<String> {
        let trouble =
            |news: &News| if let News::Trouble(it) = news { Some(it.clone()) } else { None };
        self.news.lock().unwrap().iter().rev().find_map(trouble).flatten()
    }

    fn notices(&self) -> Vec<String> {
        let notice =
            |news: &News| if let News::Notice(it) = news { Some(it.clone()) } else { None };
        self.news.lock().unwrap().iter().filter_map(notice).collect()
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
