//! The promises, checked against what was sent, what the home has held and what the buckets hold.
//!
//! 1. An acknowledged record is in each job's output exactly once, and a key's records in order.
//! 2. A job leaves out only what its settings or `job skip` have told it to.
//! 3. What a job holds does not grow with its backlog: a shard has only so many unfinished tasks.

mod journals;
pub mod markers;

use std::collections::BTreeMap;
use std::time::Duration;

use logferry_home::{Catalog, Home, Job, Logstore};
use logferry_record::Timestamp;
use logferry_table::{Mode, verify};

use crate::features::YEAR;
use crate::filters;
use crate::history::Batch;
use crate::jobs::name;
use crate::producer::is_parsable;
use crate::world::World;

/// Whether `job` has to deliver `batch`.
fn is_owed(world: &World, job: &Job, source: &Logstore, batch: &Batch) -> bool {
    // A stamp that is far ahead cannot pass for a true one, so it keeps nothing out. But if every
    // clock was wrong, the job may have ended by it and let records expire, and once its end has
    // truly passed nothing shows that.
    let may_have_ended = world.features.all_clocks_jump
        && source.shards[batch.shard.0 as usize].floor.records > 0
        && job.end_time.is_some_and(|end| end < world.true_time() + Duration::from_secs(60));
    let is_misdated = batch.received > batch.written_by + YEAR / 2 && !may_have_ended;
    let time = if is_misdated { batch.written_by } else { batch.received };
    batch.is_after_start(job)
        && job.end_time.is_none_or(|end| time < end)
        && !is_skipped(job, batch)
}

fn is_skipped(job: &Job, batch: &Batch) -> bool {
    job.gaps.iter().any(|gap| gap.shard == batch.shard && gap.contains(batch.begin.cursor))
}

/// Each job that reads a logstore, with that logstore.
fn readers(catalog: &Catalog) -> impl Iterator<Item = (&Job, &Logstore)> {
    catalog
        .jobs
        .values()
        .filter_map(|job| Some((&**job, &**catalog.logstore_by_id(job.source?).ok()?)))
}

/// Whether every job has committed all that it has to deliver.
pub fn has_caught_up(world: &World) -> bool {
    let catalog = world.history.refresh(world);
    let raw = records(world, catalog.logstore(&name("raw")).unwrap());
    let is_stored = |line: &u64| raw.iter().any(|(n, _)| n == line);
    world.log_files.numbers.borrow().iter().all(is_stored)
        && readers(&catalog).all(|(job, source)| {
            source.shards.iter().all(|shard| {
                let done_to = world.history.done_to(job, source, shard.id).cursor;
                let is_open =
                    |it: &Batch| it.begin.cursor >= done_to && is_owed(world, job, source, it);
                !world.history.batches(source, shard.id).iter().any(is_open)
            })
        })
}

/// Checks a world whose last drain, which `started` then, has finished.
pub fn check(world: &World, started: Timestamp) {
    let catalog = world.history.refresh(world);
    world.history.mirror.check_is_in(&*world.open_store().unwrap());
    assert!(has_caught_up(world), "a drain has finished and left records");

    let raw = records(world, catalog.logstore(&name("raw")).unwrap());
    check_input(world, &raw);
    check_key_order(world, "raw", &raw, |_| true);
    if let Some(job) = catalog.jobs.get(&name("parse")) {
        check_etl(world, &catalog, job, &raw);
    }
    let home = world.open_home("the oracle").unwrap();
    for (job, source) in readers(&catalog) {
        for shard in &source.shards {
            let backlog = home.backlog(job, source, shard.id).unwrap();
            let lag = backlog.end.records - backlog.done_to.records;
            assert_eq!(lag, 0, "{} shows lag in shard {} after a drain", job.name, shard.id);
            check_output(world, job, source, &world.history.batches(source, shard.id));
        }
        if job.outputs.is_empty()
            && (world.features.restores || world.features.replaces || world.chance(100))
        {
            check_audit(world, &home, job);
        }
        world.replaces.check_final(world, job.name.name());
        journals::check(world, &catalog, job, source, started);
    }
    world.buckets.check_duplicates();
    for logstore in catalog.logstores.values() {
        let expired = logstore.shards.iter().filter(|shard| shard.floor.records > 0);
        world.count("shard with expired records", expired.count() as u64);
    }
}

/// `verify` finds the table sound and counts its objects, after a restore once it has adopted them.
fn check_audit(world: &World, home: &Home, job: &Job) {
    let audit = match world.features.restores {
        true => crate::admin::adopt(world, home, job.name.name()).unwrap(),
        false => verify(home, &job.name, Mode::Check, &|_, _| ()).unwrap(),
    };
    if !world.buckets.is_overridden(job.name.name()) {
        assert!(audit.faults.is_empty(), "verify finds faults: {:?}", audit.faults);
        let objects = world.buckets.objects_of(job.name.name()).len() as u64;
        assert_eq!(audit.objects, objects, "the ledger of {} and its buckets differ", job.name);
    }
}

/// The number and event time of every record that `logstore` has held. Children have higher ids
/// than their parents, so a key's records are in the order that a reader gets them.
fn records(world: &World, logstore: &Logstore) -> Vec<(u64, Timestamp)> {
    let mut records = Vec::new();
    for shard in &logstore.shards {
        let batches = world.history.batches(logstore, shard.id);
        records.extend(batches.iter().flat_map(|batch| &batch.records));
    }
    records
}

/// An acknowledged write is stored once, and any other once or not at all.
fn check_input(world: &World, raw: &[(u64, Timestamp)]) {
    let mut stored = BTreeMap::new();
    for &(n, time) in raw {
        assert!(stored.insert(n, time).is_none(), "record {n} is stored twice");
    }
    for write in world.producer.writes.borrow().iter() {
        let (numbers, found) = (&write.numbers, stored.range(write.numbers.clone()).count());
        let is_whole = found as u64 == numbers.end - numbers.start;
        assert!(is_whole || !write.is_acknowledged, "acknowledged records {numbers:?} are lost");
        assert!(is_whole || found == 0, "only a part of the write {numbers:?} was stored");
    }
    world.count("record", stored.len() as u64);
}

fn check_key_order(
    world: &World,
    logstore: &str,
    records: &[(u64, Timestamp)],
    is_ordered: impl Fn(u64) -> bool,
) {
    let (writes, mut latest) = (world.producer.writes.borrow(), BTreeMap::new());
    for &(n, _) in records.iter().filter(|&&(n, _)| is_ordered(n)) {
        let Some(write) = writes.iter().find(|write| write.numbers.contains(&n)) else { continue };
        let before = latest.insert(write.key, n);
        assert!(before < Some(n), "record {before:?} has overtaken {n} in {logstore}");
    }
}

/// Each record is either in the target or a dead letter that has yet to be replayed.
fn check_etl(world: &World, catalog: &Catalog, job: &Job, raw: &[(u64, Timestamp)]) {
    let [clean, dead] = ["clean", "dead"].map(|it| catalog.logstore(&name(it)).unwrap());
    let mut output = records(world, clean);
    if world.features.routes_by_key {
        check_key_order(world, "clean", &output, |n| is_parsable(n) || !world.features.replays);
    }
    for shard in &dead.shards {
        let replayed_to = world.history.done_to(job, dead, shard.id).cursor;
        for batch in world.history.batches(dead, shard.id).iter() {
            let is_replayed = batch.begin.cursor < replayed_to;
            let what = if is_replayed { "replayed letter" } else { "dead letter" };
            world.count(what, batch.records.len() as u64);
            output.extend(batch.records.iter().filter(|_| !is_replayed));
        }
    }
    let mut input = raw.to_vec();
    input.sort_unstable();
    output.sort_unstable();
    assert_eq!(output, input, "the ETL job's output is not its input, once");
}

/// A job has shipped all that it had to of one shard, and nothing that its settings rule out.
fn check_output(world: &World, job: &Job, source: &Logstore, batches: &[Batch]) {
    let (first_end, last_end) = match job.name.name() {
        "late" => world.history.end_times.get(),
        _ => (Timestamp::MAX, Timestamp::MAX),
    };
    for batch in batches {
        let (name, records) = (&job.name, &batch.records);
        let could_expire = batch.received >= first_end || !batch.is_after_start(job);
        assert!(could_expire || !is_skipped(job, batch), "{name} had to skip {records:?}");
        let is_discredited = source.clock_of(batch.shard).is_discredited(batch.received);
        let is_allowed = batch.is_after_start(job) && (batch.received < last_end || is_discredited);
        for &(n, _) in records.iter().filter(|_| job.outputs.is_empty()) {
            let is_left_out = filters::leaves_out(world, name.name(), n);
            match world.buckets.has_copy(name.name(), n) {
                true if is_left_out => panic!("{name} has shipped record {n}, against the filters"),
                false if is_left_out || world.replaces.may_be_assumed(n, batch.received) => {}
                true => assert!(is_allowed, "{name} has shipped record {n}, outside its range"),
                false => assert!(!is_owed(world, job, source, batch), "{name} has lost record {n}"),
            }
        }
    }
}
