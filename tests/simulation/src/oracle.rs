//! The three promises, checked against what was sent and what the buckets hold.
//!
//! 1. An acknowledged record is in each job's output exactly once, and a key's records in order.
//! 2. A fault downstream shows as lag and an error, and the job catches up when it ends.
//! 3. What a job holds does not grow with its backlog: a shard has only so many unfinished tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use logferry_dataflow::Outcome;
use logferry_home::journal::{Event, Progress};
use logferry_home::{Home, Job, Logstore, State};
use logferry_record::{ShardId, Timestamp};

use crate::process::Process;
use crate::users::{CONCURRENCY_MAX, name};
use crate::world::World;

const OPEN_TASKS_MAX: usize = 2 * CONCURRENCY_MAX as usize + 1;

/// The records that `job` has yet to finish.
fn lag(home: &Home, job: &Job) -> u64 {
    let catalog = home.refresh().unwrap();
    let source = catalog.logstore_by_id(job.source.unwrap()).unwrap();
    let backlogs = source.shards.iter().map(|shard| home.backlog(job, source, shard.id).unwrap());
    backlogs.map(|backlog| backlog.end.records - backlog.done_to.records).sum()
}

pub fn has_caught_up(home: &Home) -> bool {
    home.catalog().jobs.values().all(|job| lag(home, job) == 0)
}

pub fn shows_refusal(home: &Home, processes: &[Rc<Process>]) -> bool {
    let job = home.catalog().job(&name("archive")).unwrap().clone();
    let mut troubles = processes.iter().flat_map(|it| it.board(&job).errors.into_values());
    troubles.any(|(_, error)| error.contains("403")) && lag(home, &job) > 0
}

pub fn shows_no_trouble(home: &Home, processes: &[Rc<Process>]) -> bool {
    let is_clear = |job: &Job| processes.iter().all(|it| it.board(job).errors.is_empty());
    home.catalog().jobs.values().all(|job| is_clear(job))
}

pub fn check_drained(home: &Home, process: &Process) {
    for job in home.catalog().jobs.values() {
        let endings = process.board(job).outcomes;
        let has_finished = endings.values().all(|ending| *ending == Outcome::Finished);
        assert!(has_finished, "the last drain of {} ended so: {endings:?}", job.name);
        assert_eq!(lag(home, job), 0, "a drain of {} has left records", job.name);
    }
}

/// Checks a world whose jobs have drained.
pub fn check(world: &World) {
    let home = world.observe();
    let catalog = home.catalog();
    let shipped = |job| world.buckets.objects_of(job).into_values().flatten();
    let archived = BTreeSet::from_iter(shipped("archive"));
    for write in world.users.writes.borrow().iter() {
        let (numbers, found) = (&write.numbers, archived.range(write.numbers.clone()).count());
        let is_whole = found as u64 == numbers.end - numbers.start;
        assert!(is_whole || !write.is_acknowledged, "acknowledged records {numbers:?} are lost");
        assert!(is_whole || found == 0, "only a part of the write {numbers:?} was stored");
    }
    world.count("record", archived.len() as u64);

    let dead = read(&home, catalog.logstore(&name("dead")).unwrap(), "n");
    world.count("dead letter", dead.len() as u64);
    let mut parsed = Vec::from_iter(shipped("tidy").chain(dead.iter().map(|n| n.parse().unwrap())));
    parsed.sort_unstable();
    assert_eq!(parsed, Vec::from_iter(archived), "the ETL job's output is not its input, once");

    check_order(world, "archive");
    if world.users.routes_by_key {
        check_order(world, "tidy");
    }
    catalog.jobs.get(&name("late")).inspect(|late| check_span(world, late));
    for job in catalog.jobs.values() {
        check_job(world, &home, job);
    }
    for logstore in catalog.logstores.values() {
        check_times(&home, logstore);
        let expired = logstore.shards.iter().filter(|shard| shard.floor.records > 0);
        world.count("shard with expired records", expired.count() as u64);
    }
}

/// `field` of each unexpired record that has it.
fn read(home: &Home, logstore: &Logstore, field: &str) -> Vec<String> {
    let mut values = Vec::new();
    for info in &logstore.shards {
        let shard = home.shard(logstore, info.id).unwrap();
        for batch in shard.batches(info.floor, shard.tail().unwrap().end.cursor) {
            batch.unwrap().1.decode().unwrap().for_each_record(|record| {
                values.extend(record.get(field).map(|it| String::from_utf8_lossy(it.bytes).into()));
            });
        }
    }
    values
}

/// The shard and the first cursor in an object's key.
fn window_of(key: &str) -> (ShardId, u64) {
    let digits = key.rsplit('_').next().unwrap().split('.').next().unwrap();
    (ShardId(digits[15..20].parse().unwrap()), digits[20..].parse().unwrap())
}

/// A job that began later, or has an end, has shipped just that part of what `archive` has.
fn check_span(world: &World, job: &Job) {
    let mut shards = BTreeMap::<ShardId, BTreeSet<u64>>::new();
    for (key, rows) in world.buckets.objects_of("archive") {
        shards.entry(window_of(&key).0).or_default().extend(rows);
    }
    let span = job.start_time.map_or(0, Timestamp::seconds)
        ..job.end_time.map_or(i64::MAX, Timestamp::seconds);
    let received = world.buckets.received.borrow();
    let expected = shards
        .into_iter()
        .flat_map(|(id, rows)| rows.into_iter().skip(job.start_in(id).records as usize))
        .filter(|n| span.contains(&received[n]));
    let shipped = world.buckets.objects_of(job.name.name()).into_values().flatten();
    let (shipped, expected) = (BTreeSet::from_iter(shipped), BTreeSet::from_iter(expected));
    assert_eq!(shipped, expected, "{} has not shipped its span, {span:?}", job.name);
}

/// Children have higher numbers than their parents, so shard and cursor order a key's windows.
fn check_order(world: &World, job: &str) {
    let mut places = BTreeMap::new();
    for (object, rows) in world.buckets.objects_of(job) {
        let window = window_of(&object);
        places.extend((0..).zip(rows).map(|(row, n)| (n, (window, object.clone(), row))));
    }
    let mut latest = BTreeMap::new();
    for write in world.users.writes.borrow().iter() {
        for (n, place @ (window, object, row)) in places.range(write.numbers.clone()) {
            let Some((before, other, earlier)) = latest.insert(write.key, place) else { continue };
            let is_in_order = if object == other { earlier < row } else { before <= window };
            assert!(is_in_order, "record {n} in {object} has overtaken its key's last, in {other}");
        }
    }
}

/// Receive times never go back in a shard, whatever the clocks did.
fn check_times(home: &Home, logstore: &Logstore) {
    for info in &logstore.shards {
        let shard = home.shard(logstore, info.id).unwrap();
        let batches = shard.batches(info.floor, shard.tail().unwrap().end.cursor);
        let times: Vec<Timestamp> = batches.map(|batch| batch.unwrap().0.time).collect();
        assert!(times.is_sorted(), "time goes back in {}, shard {}", logstore.name, info.id);
    }
}

/// A job's journals tell of tasks with no gap or overlap, and of exactly its objects.
fn check_job(world: &World, home: &Home, job: &Job) {
    let catalog = home.catalog();
    let source = catalog.logstore_by_id(job.source.unwrap()).unwrap();
    let (mut journaled, mut tasks) = (BTreeMap::new(), 0);
    for info in &source.shards {
        tasks += replay_journal(world, home, job, info.id, &mut journaled).totals.tasks;
    }
    world.count("task", tasks);
    if job.outputs.is_empty() {
        let objects = world.buckets.objects_of(job.name.name());
        let found = objects.into_iter().map(|(key, rows)| (key, rows.len() as u64)).collect();
        assert_eq!(journaled, found, "the journals of {} and its buckets differ", job.name);
    } else if world.users.logs_triggers {
        let statuses = read(home, catalog.logstore(&name("triggers")).unwrap(), "task_status");
        let logged = statuses.iter().filter(|status| *status == "Success").count();
        assert_eq!(logged as u64, tasks, "a finished task is not in the trigger log once");
    }
}

fn replay_journal(
    world: &World,
    home: &Home,
    job: &Job,
    shard: ShardId,
    objects: &mut BTreeMap<String, u64>,
) -> Progress {
    let (place, mut progress) = (format!("{}, shard {shard}", job.name), Progress::default());
    let history = home.journal(&job.shard_folder(shard)).history(0, usize::MAX).unwrap();
    for event in history.into_iter().flat_map(|logged| logged.event) {
        match &event {
            Event::Cut(cut) => {
                let expected = progress.cut_to.unwrap_or(cut.begin).cursor;
                assert_eq!(cut.begin.cursor, expected, "{place}: a gap or an overlap at {cut:?}");
                assert_eq!(cut.task, progress.next_task, "{place}: a task's number is out of turn");
                assert!(progress.open.len() < OPEN_TASKS_MAX, "{place}: too many unfinished tasks");
                world.count("full lane", u64::from(progress.open.len() >= 3));
            }
            Event::Done(done) => {
                let oldest = progress.open.front().map(|open| open.cut);
                assert_eq!(Some(done.cut), oldest, "{place}: a task is done out of turn");
                objects.extend(done.output.objects.iter().map(|it| (it.key.clone(), it.rows)));
            }
            Event::Result(task, _) => {
                let open = progress.open.iter().find(|open| open.cut.task == *task);
                assert!(
                    open.is_some_and(|it| it.result.is_none()),
                    "{place}: task {task} wins twice"
                );
            }
            Event::Replan(..) => world.count("replan", 1),
            Event::Failed(_) | Event::Redirect(_) => {}
        }
        progress.apply(0, vec![event]);
    }
    progress
}
