//! The figures worked out from a whole history, with loops and sorting and none of the crate's code.

use logferry_home::journal::{Done, Event};
use logferry_record::{ShardId, Timestamp};

use crate::{Report, StatsQuery, Totals, Windows};

type History = [(ShardId, Event)];

fn finished(history: &History) -> impl Iterator<Item = &Done> {
    history.iter().filter_map(|(_, event)| match event {
        Event::Done(done) => Some(&**done),
        _ => None,
    })
}

/// Compares with the attempts that ended in a second that is `wanted`.
fn check_totals(got: Totals, history: &History, wanted: impl Fn(i64) -> bool, place: (u64, u32)) {
    let tasks = Vec::from_iter(finished(history).filter(|done| wanted(done.finished.seconds())));
    let sum = |of: fn(&Done) -> u64| tasks.iter().map(|done| of(done)).sum();
    let has_failed =
        |event: &Event| matches!(event, Event::Failed(f) if wanted(f.finished.seconds()));
    let expected = Totals {
        tasks: tasks.len() as u64,
        records_in: sum(|done| done.cut.end.records),
        bytes_in: sum(|done| done.cut.end.raw_bytes),
        records_out: sum(|done| done.output.records),
        bytes_out: sum(|done| done.output.bytes),
        objects: sum(|done| done.output.objects.len() as u64),
        dead_letters: sum(|done| done.output.dead_letters),
        failures: history.iter().filter(|(_, event)| has_failed(event)).count() as u64,
        retries: sum(|done| u64::from(done.output.attempt) - 1),
        duration_ms: got.duration_ms,
    };
    assert_eq!(got, expected, "{place:?}");
    assert_eq!(got.duration_ms.is_none(), tasks.is_empty(), "{place:?}");
    let Some(shown) = got.duration_ms else { return };
    let took = |done: &&Done| done.finished.since(done.output.started).as_millis() as u64;
    let mut durations = Vec::from_iter(tasks.iter().map(took));
    durations.sort_unstable();
    for (percent, shown) in [(50, shown.p50), (90, shown.p90), (99, shown.p99), (100, shown.max)] {
        let exact = durations[(durations.len() * percent).div_ceil(100) - 1];
        assert!(
            shown.abs_diff(exact) <= exact / 32,
            "{place:?}: p{percent} is {exact}, not {shown}"
        );
    }
}

fn check_windows(got: Windows, history: &History, now: i64, place: (u64, u32)) {
    for (totals, step, steps) in
        [(got.last_5_minutes, 10, 30), (got.last_hour, 60, 60), (got.last_day, 60, 1440)]
    {
        check_totals(totals, history, |second| now / step - second / step < steps, place);
    }
}

pub fn check(got: &Report, query: &StatsQuery, all: &History, now: Timestamp, place: (u64, u32)) {
    let of = |only: Option<ShardId>| {
        Vec::from_iter(all.iter().filter(|(id, _)| only.is_none_or(|only| only == *id)).cloned())
    };
    let history = of(query.shard);
    check_windows(got.windows, &history, now.seconds(), place);
    assert_eq!(got.shards.len() as u32, query.shard.map_or(super::SHARDS, |_| 1));
    for shard in &got.shards {
        check_windows(shard.windows, &of(Some(shard.shard)), now.seconds(), place);
    }

    let (last, count) = (now.seconds() / 60, i64::from(query.minutes.min(1440)));
    let first = (last + 1 - count).max(query.job.created.seconds() / 60);
    assert_eq!(got.minutes.len(), (first..=last).count(), "{place:?}");
    let lag = finished(&history).map(|done| (done.cut.first_time, done.finished));
    let lag = Vec::from_iter(lag.chain([(now - query.lag, now)]));
    for (number, minute) in (first..).zip(&got.minutes) {
        let [begin, end] = [number, number + 1].map(|n| Timestamp::from_parts(n * 60, 0).unwrap());
        assert_eq!(minute.minute, begin);
        check_totals(minute.totals, &history, |second| second / 60 == number, place);
        let ages = lag.iter().filter(|(_, left)| *left >= begin);
        let peak = ages.map(|&(came, left)| left.min(end).since(came)).max().unwrap_or_default();
        assert_eq!(minute.lag_seconds, peak.as_secs(), "{place:?}, minute {begin}");
    }
}
