//! Searches of random logstores, whose results must be those of the plain evaluator and a sort.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use logferry_home::{Home, Logstore, Name, TargetShard};
use logferry_record::{Batch, ShardId, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use serde_json::{Value as Json, json};

use super::plain::{PlainRecord, text_of};
use super::random::{query, records, stored};
use crate::*;

const NOW: i64 = 10_000;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_parts(seconds, 0).unwrap()
}

struct TestClock(AtomicI64, Instant);

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        at(self.0.load(Relaxed))
    }

    fn instant(&self) -> Instant {
        self.1 + self.now().since(at(0))
    }
}

/// A logstore of six shards, and a list of its records. Each has its index there as the field `id`.
struct Fixture {
    _directory: tempfile::TempDir,
    clock: Arc<TestClock>,
    home: Home,
    name: Name,
    records: Vec<(Timestamp, PlainRecord)>,
    versions: BTreeSet<u8>,
}

impl Fixture {
    fn new() -> Self {
        let (directory, name) = (tempfile::tempdir().unwrap(), "logs".parse::<Name>().unwrap());
        let clock = Arc::new(TestClock(NOW.into(), SystemClock.instant()));
        let store = logferry_sequence::open_directory(directory.path()).unwrap();
        let home = Home::on(store, clock.clone()).unwrap();
        let ttl = Some(Duration::from_secs(1000));
        home.create_logstore(Logstore::new(name.clone(), 6, ttl, at(0)).unwrap()).unwrap();
        let (records, versions) = Default::default();
        Self { _directory: directory, clock, home, name, records, versions }
    }

    fn logstore(&self) -> Arc<Logstore> {
        self.home.refresh().unwrap().logstore(&self.name).unwrap().clone()
    }

    /// Appends one batch, a second after the last, so that ties in time fall in the order of ids.
    fn write(&mut self, shard: usize, records: impl IntoIterator<Item = (Timestamp, PlainRecord)>) {
        let first = self.records.len();
        for (time, mut record) in records {
            record.fields.push(("id".to_owned(), format!("id{}", self.records.len()).into()));
            self.records.push((time, record));
        }
        let batch = stored(self.records[first..].iter().map(|(time, record)| (*time, record)));
        self.versions.insert(batch.version());
        self.clock.0.fetch_add(1, Relaxed);
        let logstore = self.logstore();
        let target = TargetShard::at(&logstore, &logstore.shards[shard], None);
        self.home.append(&target, vec![batch].into(), None, None).unwrap();
    }

    /// Appends a batch with a record for each `(second, v)`.
    fn write_values(&mut self, shard: usize, values: impl IntoIterator<Item = (i64, Json)>) {
        let record = |(second, value)| {
            let fields = vec![("v".to_owned(), value)];
            (at(second), PlainRecord { topic: String::new(), pod: None, fields })
        };
        self.write(shard, values.into_iter().map(record));
    }

    fn scan(&self, search: Search) -> Scan {
        search.plan(&self.home, &self.logstore()).unwrap()
    }
}

fn id_of(text: &str) -> usize {
    text.trim().strip_prefix("id").unwrap().parse().unwrap()
}

fn ids(hits: &[Hit]) -> Vec<usize> {
    hits.iter().map(|hit| id_of(&hit.fields.last().unwrap().1.text())).collect()
}

fn all(scan: &Scan) -> Vec<Hit> {
    scan.page(&PageRequest { limit: usize::MAX, ..PageRequest::default() }).unwrap().hits
}

/// The ids in the order of a merge that has `memory`.
fn merged(scan: &Scan, memory: usize) -> Vec<usize> {
    let render = |batch: &Batch, out: &mut Vec<u8>| {
        batch.for_each_record(|it| out.extend([it.get("id").unwrap().bytes, b"\n"].concat()));
    };
    let (spans, mut merger, mut ids) =
        (scan.spans(Order::OldestFirst), Merger::new(memory), vec![]);
    for (rank, span) in spans.iter().enumerate() {
        merger.add(scan.run(span, None, &render).unwrap()).unwrap();
        let next_start = spans.get(rank + 1).map(|next| next.start(Order::OldestFirst));
        while let Some(line) = merger.pop_before(next_start).unwrap() {
            ids.push(id_of(str::from_utf8(line).unwrap()));
        }
    }
    ids
}

/// Times mostly rise. Some batches are late, and a few records are far in the future.
fn random_logstore(rng: &mut Rng) -> Fixture {
    let mut fixture = Fixture::new();
    for batch in 0..16 {
        let count = [1, 6, 40][rng.usize(..3)];
        let second = if rng.usize(..4) == 0 { rng.i64(0..160) } else { 10 * batch };
        let timed = records(rng, count).into_iter().map(|record| {
            let second = if rng.usize(..200) == 0 { 1_000_000 } else { second + rng.i64(0..15) };
            (at(second) + Duration::from_millis(rng.u64(..2) * 500), record)
        });
        let timed = Vec::from_iter(timed);
        fixture.write(rng.usize(..6).saturating_sub(1), timed);
    }
    fixture
}

#[test]
fn pages_merges_and_counts_agree_with_a_plain_evaluator() {
    let (mut versions, mut spans_max, mut skipped, mut matched) = (BTreeSet::new(), 0, 0, 0);
    for seed in 0..6 {
        let rng = &mut Rng::with_seed(seed);
        let fixture = random_logstore(rng);
        versions.extend(fixture.versions.iter().copied());
        for _ in 0..12 {
            let plain = query(rng, 1);
            let from = rng.bool().then(|| at(rng.i64(0..150)));
            let to =
                rng.bool().then(|| from.unwrap_or(at(0)) + Duration::from_secs(rng.u64(1..90)));
            let case = format!("seed {seed}: {} from {from:?} to {to:?}", plain.text());
            let mut expected = Vec::from_iter((0..fixture.records.len()).filter(|&id| {
                let (time, record) = &fixture.records[id];
                from <= Some(*time) && to.is_none_or(|to| *time < to) && plain.matches(record)
            }));
            expected.sort_by_key(|&id| fixture.records[id].0);
            let filter = Filter::new(&Query::parse(&plain.text()).unwrap());
            let scan = fixture.scan(Search { from, to, ..Search::new(filter) });
            spans_max = spans_max.max(scan.spans(Order::OldestFirst).len());
            skipped += fixture.records.len() as u64 - scan.record_count();
            matched += expected.len();

            assert_eq!(merged(&scan, rng.usize(..2) << 20), expected, "{case}");
            let mut counts = BTreeMap::new();
            for (time, record) in expected.iter().map(|&id| &fixture.records[id]) {
                let value = record.values("k").pop().filter(|it| !it.is_null());
                let key = (Some(time.seconds() / 60 * 60), value.as_ref().map(text_of));
                *counts.entry(key).or_insert(0) += 1;
            }
            let grouping = Grouping { by: vec![Field::new("k")], ..Grouping::histogram(60, 0) };
            let groups = scan.count(&grouping).unwrap().groups.into_iter().map(|group| {
                (
                    (group.time, group.values[0].as_ref().map(|it| it.text().into_owned())),
                    group.count,
                )
            });
            assert_eq!(BTreeMap::from_iter(groups), counts, "{case}");

            let (order, limit) = ([Order::OldestFirst, Order::NewestFirst][rng.usize(..2)], 40);
            if order == Order::NewestFirst {
                expected.reverse();
            }
            let mut after = None;
            for (page, wanted) in expected.chunks(limit).chain([&[][..]]).enumerate() {
                let by_offset = PageRequest { order, offset: page * limit, limit, after: None };
                let hits = scan.page(&by_offset).unwrap().hits;
                assert_eq!(ids(&hits), wanted, "{case}");
                let by_place = PageRequest { offset: 0, after, ..by_offset };
                assert_eq!(scan.page(&by_place).unwrap().hits, hits, "{case}");
                after = hits.last().map(|hit| hit.place.to_string().parse().unwrap());
            }
        }
    }
    assert_eq!(Vec::from_iter(versions), [1, 2]);
    assert!(spans_max > 3 && skipped > 2000 && matched > 1000, "{spans_max} {skipped} {matched}");
}

#[test]
fn old_entries_are_passed_over_without_missing_a_late_or_future_event() {
    let mut fixture = Fixture::new();
    for second in [1, 2, 2_000_000, 3, 4, 5, 6, 7, 50, 8, 51] {
        fixture.write_values(0, [(second, json!(0))]);
    }
    let logstore = fixture.logstore();
    let shard = fixture.home.shard(&logstore, ShardId(0)).unwrap();
    let (floor, end) = (logstore.shards[0].floor, shard.tail().unwrap().end);
    let (begin, after) = shard.events_before(floor, end, at(20)).unwrap();
    assert_eq!((begin.0, after.cursor.0), (3, 8));
    let scan = fixture.scan(Search { from: Some(at(20)), ..Search::default() });
    assert_eq!((ids(&all(&scan)), scan.record_count()), (vec![8, 10, 2], 3));
    assert_eq!((scan.spans(Order::OldestFirst).len(), scan.progress().records), (1, 3));
}

#[test]
fn a_page_reads_no_further_than_it_must() {
    let mut fixture = Fixture::new();
    fixture.write_values(0, (0..50).map(|second| (second, json!(0))));
    fixture.write_values(1, (50..60).map(|second| (second, json!(0))));
    let scan = fixture.scan(Search::default());
    let request = PageRequest { order: Order::NewestFirst, limit: 2, ..PageRequest::default() };
    let found = scan.page(&request).unwrap();
    assert_eq!((ids(&found.hits), found.progress.records), (vec![59, 58], 10));
}

#[test]
fn expiry_and_writes_go_on_under_a_search() {
    let mut fixture = Fixture::new();
    fixture.write_values(0, [(1, json!(0))]);
    fixture.clock.0.fetch_add(600, Relaxed);
    fixture.write_values(0, [(2, json!(0))]);
    let (stale, scan) = (fixture.logstore(), fixture.scan(Search::default()));
    fixture.clock.0.fetch_add(600, Relaxed);
    fixture.write_values(1, [(3, json!(0))]);
    fixture.home.expire(&fixture.name).unwrap();
    assert_eq!(fixture.logstore().shards[0].floor.records, 1);
    assert_eq!(ids(&all(&scan)), [1]);
    assert_eq!(ids(&all(&Search::default().plan(&fixture.home, &stale).unwrap())), [1, 2]);
    assert_eq!(ids(&all(&fixture.scan(Search { after: scan.ends(), ..Search::default() }))), [2]);
}

#[test]
fn a_search_that_is_cut_off_says_so() {
    let mut fixture = Fixture::new();
    (0..2).for_each(|shard| fixture.write_values(shard, (0..50).map(|it| (it, json!(it)))));
    let limited = |time, memory| {
        fixture.scan(Search { limits: Limits { time, memory }, ..Search::default() })
    };
    let by_id = Grouping { by: vec![Field::new("id")], ..Grouping::default() };
    let cut_offs = |scan: &Scan| {
        let page = scan.page(&PageRequest { limit: 100, ..PageRequest::default() }).unwrap();
        [page.progress.cut_off, scan.count(&by_id).unwrap().progress.cut_off]
    };
    assert_eq!(cut_offs(&limited(None, Some(5000))), [Some(CutOff::Memory); 2]);
    let scan = limited(Some(Duration::from_secs(5)), Some(1 << 20));
    assert_eq!(cut_offs(&scan), [None; 2]);
    fixture.clock.0.fetch_add(5, Relaxed);
    assert_eq!(cut_offs(&scan), [Some(CutOff::Time); 2]);
}

#[test]
fn statistics_are_exact_and_percentiles_within_their_bound() {
    let (rng, mut fixture) = (&mut Rng::with_seed(1), Fixture::new());
    let mut numbers = Vec::from_iter((0..1000).map(|_| (rng.f64() * 20.0).exp() as i64 - 3000));
    for (shard, half) in numbers.chunks(500).enumerate() {
        let value =
            |&number: &i64| if number % 2 == 0 { json!(number) } else { json!(number.to_string()) };
        fixture.write_values(shard, half.iter().map(value).chain([json!("-")]).map(|it| (0, it)));
    }
    numbers.sort_unstable();
    let names =
        ["sum:v", "min:v", "max:v", "avg:v", "p10:v", "p50:v", "p99:v", "p99.9:v", "sum:id"];
    let statistics = names.iter().map(|name| name.parse().unwrap()).collect();
    let (grouping, scan) =
        (Grouping { statistics, ..Grouping::default() }, fixture.scan(Search::default()));
    let mut total = Counter::default();
    for span in scan.spans(Order::OldestFirst) {
        let mut part = Counter::default();
        scan.count_span(&span, &grouping, &mut part).unwrap();
        total.merge(part);
    }
    let groups = total.finish(&grouping);
    assert_eq!(groups, scan.count(&grouping).unwrap().groups);
    let found = Vec::from_iter(groups[0].statistics.iter().flatten().flat_map(|it| it.as_f64()));
    let sum = numbers.iter().sum::<i64>() as f64;
    assert_eq!((groups[0].count, found.len()), (1002, 8));
    assert_eq!(found[..4], [sum, numbers[0] as f64, numbers[999] as f64, sum / 1000.0]);
    for (found, rank) in found[4..].iter().zip([100, 500, 990, 999]) {
        let exact = numbers[rank - 1] as f64;
        assert!((exact..=exact + exact.abs() / 256.0).contains(found), "{found} for {exact}");
    }
}

#[test]
fn top_values_and_neighbours_come_from_the_right_records() {
    let mut fixture = Fixture::new();
    fixture.write_values(0, (0..40).map(|it| (it, json!(["a", "b", "a", "c"][it as usize % 4]))));
    fixture.write_values(0, [(40, json!("a")), (41, json!(null))]);
    let scan = fixture.scan(Search::new(Filter::new(&"not v:c".parse().unwrap())));
    let top = scan.top_values(1000, 2).unwrap();
    let values = vec![("a".to_owned(), 21), ("b".to_owned(), 10)];
    assert_eq!(top.sampled, 32);
    assert_eq!(top.fields[1], FieldValues { name: "v".to_owned(), records: 31, values });

    let place = all(&scan)[30].place;
    let around = |before, after| {
        ids(&neighbours(&fixture.home, &fixture.logstore(), place, before, after).unwrap())
    };
    assert_eq!((around(2, 5), around(0, 0)), (vec![38, 39, 40, 41], vec![40]));
}
