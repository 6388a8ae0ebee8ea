//! A job's journals hold tasks with no gap or overlap, and account for exactly its output.

use std::collections::BTreeMap;

use logferry_home::journal::{Done, Event, Progress};
use logferry_home::{Catalog, Job, Logstore, State};
use logferry_record::{ShardId, Timestamp};

use crate::jobs::{CONCURRENCY_MAX, name};
use crate::oracle::markers;
use crate::world::World;

/// The last drain `started` at that time.
pub fn check(world: &World, catalog: &Catalog, job: &Job, source: &Logstore, started: Timestamp) {
    let mut tasks = finished_tasks(world, job, source);
    world.count("task", tasks.len() as u64);
    if job.outputs.is_empty() {
        // After a restore the ledger also has adopted objects, which no journal accounts for.
        if world.times("restore") == 0 {
            check_objects(world, job, source, &tasks);
        }
        let objects = tasks.iter().flat_map(|(_, done)| &done.output.objects);
        markers::check_final(world, job, objects, started);
    } else if let Ok(triggers) = catalog.logstore(&name("triggers")) {
        tasks.extend(finished_tasks(world, job, catalog.logstore(&name("dead")).unwrap()));
        let logged = count_successes(world, triggers);
        assert_eq!(logged, tasks.len(), "a finished task is not in the trigger log once");
    }
}

fn finished_tasks(world: &World, job: &Job, source: &Logstore) -> Vec<(ShardId, Done)> {
    let open_max = match job.outputs.is_empty() {
        true => (2 * world.features.workers_max).max(4),
        false => 2 * CONCURRENCY_MAX + 1,
    };
    let mut finished = Vec::new();
    for shard in source.shards.iter().map(|shard| shard.id) {
        let (place, mut progress) = (format!("{}, shard {shard}", job.name), Progress::default());
        let history = world.history.journal(job, source, shard).history(0, usize::MAX).unwrap();
        for event in history.into_iter().flat_map(|logged| logged.event) {
            match &event {
                Event::Cut(cut) => {
                    let (expected, open) =
                        (progress.cut_to.unwrap_or(cut.begin), progress.open.len());
                    assert_eq!(cut.begin.cursor, expected.cursor, "{place}: a gap or an overlap");
                    assert_eq!(cut.task, progress.next_task, "{place}: a task is cut out of turn");
                    assert!((open as u64) < open_max, "{place}: too many unfinished tasks");
                    world.count("shard with many open tasks", u64::from(open >= 3));
                }
                Event::Done(done) => {
                    let oldest = progress.open.front().map(|open| open.cut);
                    assert_eq!(Some(done.cut), oldest, "{place}: a task is done out of turn");
                    finished.push((shard, Done::clone(done)));
                }
                Event::Result(task, _) => {
                    let open = progress.open.iter().find(|open| open.cut.task == *task);
                    assert!(
                        open.is_some_and(|it| it.result.is_none()),
                        "{place}: {task} wins twice"
                    );
                }
                Event::Replan(..) => {
                    world.count("automatic replan", u64::from(job.replan_to.0 == 0))
                }
                Event::Fence(_) => world.count("fence", 1),
                Event::Failed(_) | Event::Redirect(_) => {}
            }
            progress.apply(0, vec![event]);
        }
    }
    finished
}

/// The job has shipped just the journaled objects, and each has records of its own window, in order.
fn check_objects(world: &World, job: &Job, source: &Logstore, tasks: &[(ShardId, Done)]) {
    let mut stored = world.buckets.shipped_by(job.name.name());
    for (shard, Done { cut, output, .. }) in tasks {
        let batches = world.history.batches(source, *shard);
        let cursors = cut.begin.cursor..cut.end.cursor;
        let window = batches.iter().filter(|batch| cursors.contains(&batch.begin.cursor));
        let indexes: BTreeMap<_, _> =
            window.flat_map(|it| &it.records).map(|it| it.0).zip(0..).collect();
        for object in &output.objects {
            let key = &object.key;
            let rows = stored.remove(key).unwrap_or_else(|| panic!("{key} is not in a bucket"));
            assert_eq!(
                rows.len() as u64,
                object.rows,
                "{key} has other rows than its journal says"
            );
            let indexes: Option<Vec<&u64>> = rows.iter().map(|n| indexes.get(n)).collect();
            assert!(indexes.is_some_and(|it| it.is_sorted()), "{key} is not its window, in order");
        }
    }
    let may_have_strays = world.buckets.is_overridden(job.name.name());
    assert!(stored.is_empty() || may_have_strays, "the journals of {} lack {stored:?}", job.name);
}

fn count_successes(world: &World, triggers: &Logstore) -> usize {
    let mut count = 0;
    for info in &triggers.shards {
        let shard = world.history.home().shard(triggers, info.id).unwrap();
        for batch in shard.batches(info.floor, shard.tail().unwrap().end.cursor) {
            batch.unwrap().1.decode().unwrap().for_each_record(|record| {
                count += usize::from(record.get("task_status").unwrap().bytes == b"Success");
            });
        }
    }
    count
}
