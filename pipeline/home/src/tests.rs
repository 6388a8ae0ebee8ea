use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use logferry_record::{
    BatchBuilder, Cursor, HashKey, Origin, ShardId, StoredBatch, Timestamp, Value,
};

use logferry_runtime::{Clock, SystemClock};

use crate::journal::{Cut, Done, Event};
use crate::*;

struct Fixture {
    directory: tempfile::TempDir,
    seconds: Arc<AtomicI64>,
    home: Home,
    name: Name,
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_parts(seconds, 0).unwrap()
}

/// Both clocks move when the seconds are set, so no leap is seen.
struct TestClock(Arc<AtomicI64>, Instant);

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        at(self.0.load(Ordering::SeqCst))
    }

    fn instant(&self) -> Instant {
        self.1 + self.now().since(at(0))
    }
}

fn open(directory: &tempfile::TempDir, seconds: &Arc<AtomicI64>) -> Home {
    let seconds = seconds.clone();
    let store = logferry_sequence::open_directory(directory.path()).unwrap();
    Home::on(store, Arc::new(TestClock(seconds, SystemClock.instant()))).unwrap()
}

fn batch(numbers: impl IntoIterator<Item = u64>) -> StoredBatch {
    let mut builder = BatchBuilder::default();
    for n in numbers {
        builder.push(None, &Origin::default(), [("n", Value::text(&n.to_string()))]);
    }
    builder.finish().unwrap()
}

impl Fixture {
    fn new(shards: u32, ttl: Option<Duration>) -> Self {
        let (directory, seconds) = (tempfile::tempdir().unwrap(), Arc::new(AtomicI64::new(1000)));
        let (home, name) = (open(&directory, &seconds), "logs".parse::<Name>().unwrap());
        home.create_logstore(Logstore::new(name.clone(), shards, ttl, at(0)).unwrap()).unwrap();
        Self { directory, seconds, home, name }
    }

    /// The same home as another process would see it.
    fn other(&self) -> Home {
        open(&self.directory, &self.seconds)
    }

    fn logstore(&self) -> Arc<Logstore> {
        self.home.refresh().unwrap().logstore(&self.name).unwrap().clone()
    }

    fn target(&self, key_field: Option<&str>) -> TargetShard {
        let logstore = self.logstore();
        TargetShard::at(&logstore, &logstore.shards[0], key_field)
    }

    fn write_at(&self, seconds: i64, n: u64) {
        self.seconds.store(seconds, Ordering::SeqCst);
        self.home.append(&self.target(None), vec![batch([n])].into(), None, None).unwrap();
    }

    fn numbers_in(&self, id: u32) -> Vec<u64> {
        let logstore = self.logstore();
        let shard = self.other().shard(&logstore, ShardId(id)).unwrap();
        let mut numbers = Vec::new();
        for read in
            shard.batches(logstore.shards[id as usize].floor, shard.tail().unwrap().end.cursor)
        {
            read.unwrap().1.decode().unwrap().for_each_record(|record| {
                numbers
                    .push(str::from_utf8(record.get("n").unwrap().bytes).unwrap().parse().unwrap());
            });
        }
        numbers
    }

    fn all_numbers(&self) -> Vec<u64> {
        let shards = 0..self.logstore().shards.len() as u32;
        let mut numbers: Vec<_> = shards.flat_map(|id| self.numbers_in(id)).collect();
        numbers.sort_unstable();
        numbers
    }

    fn add_job(&self, end_time: Option<Timestamp>) -> Job {
        let logstore = self.logstore();
        let job = Job {
            source: Some(logstore.id),
            start: self.home.starts(&logstore, StartAt::Begin).unwrap(),
            end_time,
            stopped: true,
            specs: vec![Arc::default()],
            ..Job::new("job".parse().unwrap(), at(0))
        };
        self.home.update(|_| Ok::<_, HomeError>(vec![Change::PutJob(job.clone().into())])).unwrap();
        job
    }

    fn finish_up_to(&self, job: &Job, cursor: u64) {
        let shard = self.home.shard(&self.logstore(), ShardId(0)).unwrap();
        let (begin, version) = (Bookmark::default(), SpecVersion(0));
        let end = shard.seek_cursor(begin, Cursor(cursor)).unwrap();
        let cut = Cut {
            task: 0,
            begin,
            end,
            first_time: at(0),
            last_time: at(0),
            version,
            key_format: Default::default(),
            endpoint: None,
        };
        let done = Done { cut, output: Default::default(), finished: at(0) };
        let events = vec![Event::Cut(cut), Event::Done(done.into())];
        assert!(self.home.journal(&job.shard_folder(ShardId(0))).append(events).unwrap());
    }
}

#[test]
fn writers_in_many_threads_and_processes_lose_nothing_and_keep_their_order() {
    let fixture = Fixture::new(1, None);
    let (target, homes) = (fixture.target(None), [fixture.other(), fixture.other()]);
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let (target, home) = (&target, &homes[writer as usize % 2]);
            scope.spawn(move || {
                for n in writer * 25..(writer + 1) * 25 {
                    home.append(target, vec![batch([n])].into(), None, None).unwrap();
                }
            });
        }
    });
    let mut numbers = fixture.numbers_in(0);
    numbers.sort_by_key(|n| n / 25);
    assert_eq!(numbers, Vec::from_iter(0..200));
}

#[test]
fn receive_time_never_goes_back_and_finds_its_cursor() {
    let fixture = Fixture::new(1, None);
    for (n, seconds) in [1000, 1010, 1005, 1020].into_iter().enumerate() {
        fixture.write_at(seconds, n as u64);
    }
    let shard = fixture.other().shard(&fixture.logstore(), ShardId(0)).unwrap();
    let headers = shard.page(Bookmark::default()).unwrap().headers;
    // A write behind the shard's time is stamped just after it.
    let is_just_after = |time, last| last < time && time <= last + Duration::from_micros(1);
    assert_eq!([0, 1, 3].map(|index| headers[index].time), [1000, 1010, 1020].map(at));
    assert!(is_just_after(headers[2].time, at(1010)));
    for (seconds, cursor) in [(0, 0), (1000, 0), (1001, 1), (1010, 1), (1011, 3), (1021, 4)] {
        assert_eq!(
            shard.seek_time(Bookmark::default(), at(seconds)).unwrap().cursor,
            Cursor(cursor)
        );
    }
    shard.promise(at(2000)).unwrap();
    fixture.write_at(1030, 4);
    assert!(is_just_after(shard.next_header(headers[3].end).unwrap().unwrap().time, at(2000)));
    let early =
        fixture.home.append(&fixture.target(None), vec![batch([5])].into(), None, Some(at(1999)));
    assert!(matches!(early, Err(HomeError::Refused(_))), "{early:?}");
}

#[test]
fn a_staged_part_arrives_once_whatever_is_split_or_merged_between_the_tries() {
    for (key_field, delivered_first) in [(None, false), (Some("n"), false), (Some("n"), true)] {
        let fixture = Fixture::new(1, None);
        let (home, name) = (&fixture.home, &fixture.name);
        let staged =
            home.stage_batches("p", 0, &[(fixture.target(key_field), batch(0..50))]).unwrap();
        if delivered_first {
            home.deliver("p", 0, &staged).unwrap();
        }
        fixture.other().split_shard(name, ShardId(0), &[]).unwrap();
        home.deliver("p", 0, &staged).unwrap();
        fixture.other().merge_shard(name, ShardId(1)).unwrap();
        fixture.other().deliver("p", 0, &staged).unwrap();
        assert_eq!(fixture.all_numbers(), Vec::from_iter(0..50));

        if key_field.is_some() && !delivered_first {
            let is_low = |n: &u64| HashKey::of(n.to_string().as_bytes()) < HashKey(1 << 127);
            assert_eq!(fixture.numbers_in(1), Vec::from_iter((0..50).filter(is_low)));
        }
        // Both halves of this one end in the merged shard.
        let next =
            home.stage_batches("p", 1, &[(fixture.target(key_field), batch(50..99))]).unwrap();
        home.deliver("p", 1, &next).unwrap();
        fixture.other().deliver("p", 0, &staged).unwrap();
        home.sweep_staged("p", 2).unwrap();
        assert_eq!(fixture.all_numbers(), Vec::from_iter(0..99));
        assert_eq!(home.store().list("p/staged").unwrap(), []);
    }
}

#[test]
fn expiry_waits_for_a_stopped_job_and_keeps_sequences() {
    let fixture = Fixture::new(1, Some(Duration::from_secs(100)));
    let (home, name) = (&fixture.home, &fixture.name);
    let staged = home.stage_batches("p", 0, &[(fixture.target(None), batch([0]))]).unwrap();
    home.deliver("p", 0, &staged).unwrap();
    (1..100).for_each(|n| fixture.write_at(1000 + n, n as u64));
    let job = fixture.add_job(None);
    fixture.seconds.store(1190, Ordering::SeqCst);

    home.expire(name).unwrap();
    assert_eq!(fixture.numbers_in(0).len(), 100);
    fixture.finish_up_to(&job, 40);
    home.expire(name).unwrap();
    assert_eq!(fixture.numbers_in(0), Vec::from_iter(40..100));
    assert!(matches!(home.delete_logstore(name), Err(HomeError::Refused(_))));
    home.delete_job(&job.name).unwrap();
    home.expire(name).unwrap();
    assert_eq!(fixture.numbers_in(0), Vec::from_iter(90..100));

    fixture.seconds.store(9000, Ordering::SeqCst);
    home.expire(name).unwrap();
    let sequence = home.store().sequence(&format!("{}/0", fixture.logstore().folder()));
    assert!(sequence.floor().unwrap() >= 100, "a quiet shard gives back all its space");
    fixture.other().deliver("p", 0, &staged).unwrap();
    fixture.write_at(9000, 100);
    assert_eq!(fixture.numbers_in(0), [100]);
}

#[test]
fn a_job_that_has_reached_its_end_time_holds_nothing_back() {
    let fixture = Fixture::new(1, Some(Duration::from_secs(100)));
    (0..10).for_each(|n| fixture.write_at(1000 + n, n as u64));
    let job = fixture.add_job(Some(at(1005)));
    fixture.seconds.store(1108, Ordering::SeqCst);
    fixture.home.expire(&fixture.name).unwrap();
    assert_eq!(fixture.numbers_in(0).len(), 10);
    fixture.finish_up_to(&job, 5);
    fixture.home.expire(&fixture.name).unwrap();
    assert_eq!(fixture.numbers_in(0), [8, 9]);
    assert_eq!(fixture.home.backlog(&job, &fixture.logstore(), ShardId(0)).unwrap().oldest, None);
}

#[test]
fn a_view_that_fell_behind_the_catalogs_trimming_catches_up() {
    let fixture = Fixture::new(1, None);
    let stale = fixture.other();
    for n in 0..300 {
        fixture.home.ensure_logstore(&format!("p/{n}").parse().unwrap()).unwrap();
    }
    stale.ensure_logstore(&"last".parse().unwrap()).unwrap();
    assert_eq!(fixture.other().catalog().logstores.len(), 302);
}

#[test]
fn names_that_could_be_paths_are_refused() {
    for name in ["", "../x", "a/b/c", "/a", "a/", ".a", "a b"] {
        assert!(name.parse::<Name>().is_err(), "{name:?}");
    }
    assert_eq!("default/a".parse::<Name>().unwrap().to_string(), "a");
    assert_eq!("p/a".parse::<Name>().unwrap().to_string(), "p/a");
}
