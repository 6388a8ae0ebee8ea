//! Journals are written to a real home under a clock that the tests move.

mod plain;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use differential_dataflow::logging::{DifferentialEvent, DifferentialEventBuilder};
use fastrand::Rng;
use logferry_home::journal::{Cut, Done, Event, FailedAttempt, Journal, Object, Output};
use logferry_home::{Bookmark, Change, Home, HomeError, Id, Job, Logstore, SpecVersion};
use logferry_record::{ShardId, Timestamp};

use crate::computation::{Attempt, Computation, DAY, MINUTE, single_thread_worker};
use crate::follower::JournalFollower;
use crate::sums::Sums;
use crate::{Statistics, StatsQuery, Tracker};

const SHARDS: u32 = 3;
const START: Timestamp = Timestamp::from_nanos(1_772_323_207_000_000_000);

struct Fixture {
    _folder: tempfile::TempDir,
    clock: Arc<AtomicI64>,
    home: Home,
    jobs: Vec<Arc<Job>>,
}

impl Fixture {
    fn new() -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(START.nanos().into()));
        let (store, time) = (logferry_sequence::open_directory(folder.path()), Arc::clone(&clock));
        let now = move || Timestamp::from_nanos(AtomicI64::load(&time, Ordering::Relaxed));
        let home = Home::on(store.unwrap(), Arc::new(now)).unwrap();
        let logstore = Logstore::new("web".parse().unwrap(), SHARDS, None, START).unwrap();
        let source = home.create_logstore(logstore).unwrap().id;
        let job =
            |name: &str| Job { source: Some(source), ..Job::new(name.parse().unwrap(), START) };
        let jobs = vec![Arc::new(job("a")), Arc::new(job("b"))];
        let changes = Vec::from_iter(jobs.iter().cloned().map(Change::PutJob));
        home.update(|_| Ok::<_, HomeError>(changes.clone())).unwrap();
        Self { _folder: folder, clock, home, jobs }
    }

    fn set_clock(&self, time: Timestamp) {
        self.clock.store(time.nanos(), Ordering::Relaxed);
    }

    fn journal(&self, job: usize, shard: u32) -> Journal {
        let mut journal = self.home.journal(&self.jobs[job].shard_folder(ShardId(shard)));
        journal.refresh().unwrap();
        journal
    }

    fn query(&self, job: usize) -> StatsQuery {
        StatsQuery { job: self.jobs[job].clone(), shard: None, minutes: 5, lag: Duration::ZERO }
    }
}

fn done(rng: &mut Rng, finished: Timestamp) -> Done {
    let (records, raw_bytes) = (rng.u64(..5000), rng.u64(..1 << 30));
    let (took_bits, wait_bits) = (rng.u32(..20), rng.u32(..16));
    let started = finished - Duration::from_millis(rng.u64(..1 << took_bits));
    let first_time = started - Duration::from_secs(rng.u64(..1 << wait_bits));
    let (begin, end) = (Bookmark::default(), Bookmark { records, raw_bytes, ..Default::default() });
    let object =
        Object { key: String::new(), rows: 0, bytes: 0, checksum: 0, digest: 0, period: None };
    let output = Output {
        started,
        attempt: rng.u32(1..4),
        records: rng.u64(..=records),
        bytes: rng.u64(..=raw_bytes),
        objects: vec![object; rng.usize(..3)],
        dead_letters: rng.u64(..3),
        ..Output::default()
    };
    let cut = Cut {
        task: 0,
        begin,
        end,
        first_time,
        last_time: started,
        version: SpecVersion(0),
        key_format: Default::default(),
        endpoint: None,
    };
    Done { cut, output, finished }
}

fn event(rng: &mut Rng, finished: Timestamp) -> Event {
    let done = done(rng, finished);
    let (cut, started, (error, log)) = (done.cut, done.output.started, Default::default());
    match rng.u32(..6) {
        0 => Event::Cut(cut),
        1 => Event::Failed(FailedAttempt { cut, attempt: 1, started, finished, error, log }.into()),
        _ => Event::Done(done.into()),
    }
}

#[test]
fn reports_equal_a_plain_recomputation_as_time_passes_and_after_a_restart() {
    for seed in 0..6 {
        let (fixture, mut rng) = (Fixture::new(), Rng::with_seed(seed));
        let (mut tracker, mut histories) = (Tracker::new(fixture.home.clone()), [vec![], vec![]]);
        for step in 0..100 {
            let longest = [1, 20, 20, 400, 400, 4000, 40_000][rng.usize(..7)];
            let mut now = fixture.home.now() + Duration::from_millis(rng.u64(..longest * 1000));
            if step % 30 == 29 {
                now = now + DAY / 2;
            }
            if rng.bool() {
                // Expiry falls on such times.
                now = Timestamp::from_parts(now.seconds() / 10 * 10 + 10, 0).unwrap();
            }
            fixture.set_clock(now);
            let (job, shard) = (rng.usize(..2), rng.u32(..SHARDS));
            let events = Vec::from_iter((0..rng.u32(1..12)).map(|_| event(&mut rng, now)));
            histories[job].extend(events.iter().map(|event| (ShardId(shard), event.clone())));
            assert!(fixture.journal(job, shard).append(events).unwrap());

            let job = rng.usize(..2);
            let query = StatsQuery {
                shard: rng.bool().then(|| ShardId(rng.u32(..SHARDS))),
                minutes: if step % 25 == 24 { 2000 } else { rng.u32(..70) },
                lag: Duration::from_secs([0, 0, 100, 5000][rng.usize(..4)]),
                ..fixture.query(job)
            };
            let (report, place) = (tracker.report(&query).unwrap(), (seed, step));
            plain::check(&report, &query, &histories[job], now, place);
            if step % 10 == 9 {
                let restarted = Tracker::new(fixture.home.clone()).report(&query).unwrap();
                assert_eq!(restarted, report, "{place:?}");
            }
        }
        assert!(fixture.home.now() > START + 2 * DAY, "seed {seed} lets too little expire");
    }
}

#[test]
fn memory_follows_minutes_and_not_tasks_or_uptime() {
    let (worker, held) = (single_thread_worker(), Rc::new(Cell::new(0)));
    let counter = held.clone();
    worker.log_register().unwrap().insert::<DifferentialEventBuilder, _>(
        "differential/arrange",
        move |_, events| {
            for (_, event) in events.iter().flatten() {
                counter.set(match event {
                    DifferentialEvent::Batch(batch) => counter.get() + batch.length,
                    DifferentialEvent::Merge(merge) => merge.complete.map_or(counter.get(), |n| {
                        counter.get() + n - merge.length1 - merge.length2
                    }),
                    _ => counter.get(),
                });
            }
        },
    );
    let (mut computation, mut rng, job) =
        (Computation::new(worker), Rng::with_seed(0), Id::random());
    let mut peak = 0;
    // Thirty days of four tasks in every thirtieth minute.
    for now in (0..30 * 48).map(|step| START + step * 30 * MINUTE) {
        let attempt = Attempt { job, shard: ShardId(0), ended: now };
        let tallies = (0..4).map(|_| (attempt, Sums::of_done(&done(&mut rng, now))));
        computation.advance(now, tallies.collect());
        peak = peak.max(held.get());
    }
    let rows = 2 * (48 + 3);
    assert_eq!(computation.row_count(), rows);
    assert!((rows..10 * rows).contains(&peak), "the arrangement held {peak} updates");
    computation.advance(START + 32 * DAY, Vec::new());
    assert_eq!(computation.row_count(), 0);
}

#[test]
fn a_first_look_goes_back_a_day_and_a_later_one_reads_what_is_new() {
    let (fixture, mut rng) = (Fixture::new(), Rng::with_seed(0));
    let mut journal = fixture.journal(0, 0);
    let mut append = |time| journal.append(vec![Event::Done(done(&mut rng, time).into())]).unwrap();
    (0..900).for_each(|step| _ = append(START + step * 5 * MINUTE));
    let (mut follower, now) =
        (JournalFollower::new(fixture.journal(0, 0)), START + 900 * 5 * MINUTE);
    let mut look = || {
        let mut count = 0;
        follower.catch_up(now - DAY, |events| count += events.len()).unwrap();
        count
    };
    assert_eq!(look(), 512, "the two pages that hold the day's 288");
    assert_eq!(look(), 0);
    append(now);
    assert_eq!(look(), 1);
}

#[test]
fn the_thread_sees_other_writers_and_outlives_a_clock_that_was_wrong() {
    let (fixture, mut rng) = (Fixture::new(), Rng::with_seed(0));
    let statistics = Statistics::start(fixture.home.clone());
    let tasks = || statistics.report(fixture.query(0)).unwrap().windows.last_5_minutes.tasks;
    assert_eq!(tasks(), 0);
    fixture.journal(0, 2).append(vec![Event::Done(done(&mut rng, START).into())]).unwrap();
    assert_eq!(tasks(), 1);
    fixture.set_clock(START + 365 * DAY);
    assert_eq!(tasks(), 0);
    fixture.set_clock(START + MINUTE);
    assert_eq!(tasks(), 1);
    let no_such_shard = StatsQuery { shard: Some(ShardId(SHARDS)), ..fixture.query(0) };
    assert!(matches!(statistics.report(no_such_shard), Err(HomeError::NotFound(..))));
}
