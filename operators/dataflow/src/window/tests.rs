use std::sync::LazyLock;
use std::time::{Duration, Instant};

use logferry_home::journal::{Event, Progress};
use logferry_home::{
    BatchHead, BatchHeader, Bookmark, Page, ShardTail, SpecVersion, Staged, State, TaskError,
};
use logferry_record::{BatchSize, ShardId, Timestamp};
use logferry_runtime::{Clock, SystemClock};

use super::cutter::{Cutter, Limits};
use super::schedule::Now;
use super::tasks::Tasks;
use crate::config::{CutRule, ReplanRule, RetryPolicy, TaskPolicy};
use crate::messages::{Attempt, AttemptOutput, AttemptResult};
use crate::read::PageEnd;

fn instant(seconds: i64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(|| SystemClock.instant());
    *START + Duration::from_secs(seconds as u64)
}

fn limits(rule: &CutRule, now: i64) -> Limits<'_> {
    Limits { rule, clock: Default::default(), now: at(now) }
}

fn add_page(cutter: &mut Cutter, from: Bookmark, read_at: Timestamp, page: Page) {
    let end = PageEnd { reached: page.reached, caught_up_at: page.is_last.then_some(read_at) };
    cutter.add_page(from, page.headers, end);
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_parts(seconds, 0).unwrap()
}

pub(super) fn rule(size: u64, interval: u64) -> CutRule {
    let (interval, delay) = (Duration::from_secs(interval), Duration::ZERO);
    CutRule { size, interval, delay, start_time: None, end_time: None, layout: None }
}

pub(super) fn policy(retry: RetryPolicy) -> TaskPolicy {
    TaskPolicy {
        version: SpecVersion(0),
        open_max: 4,
        running_max: 4,
        retry,
        replan: ReplanRule::default(),
    }
}

/// A whole shard of one-record batches, each with a receive time and a size.
fn page(batches: &[(i64, u64)]) -> Page {
    let mut tail = ShardTail::default();
    let headers = batches.iter().map(|&(seconds, raw_bytes)| {
        let size = BatchSize { groups: 1, records: 1, raw_bytes, ..Default::default() };
        let head = BatchHead { size, default_time: None, stored_bytes: 1 };
        let header = BatchHeader::detached(tail.end, head, at(seconds));
        (tail.end, tail.time) = (header.end, header.time);
        header
    });
    Page { headers: headers.collect(), reached: Some(tail), is_last: true }
}

fn cutter(batches: &[(i64, u64)], read_at: i64) -> Cutter {
    let mut cutter = Cutter::default();
    add_page(&mut cutter, Bookmark::default(), at(read_at), page(batches));
    cutter
}

fn windows(cutter: &mut Cutter, rule: &CutRule, now: i64) -> Vec<(u64, u64)> {
    let next = || cutter.complete_window(limits(rule, now)).inspect(|_| cutter.remove_window());
    std::iter::from_fn(next).map(|window| (window.begin.cursor.0, window.end.cursor.0)).collect()
}

#[test]
fn a_window_closes_at_its_size_and_a_larger_batch_goes_alone() {
    let mut cutter = cutter(&[(0, 40), (0, 60), (0, 70), (0, 40), (0, 500), (0, 1)], 0);
    assert_eq!(windows(&mut cutter, &rule(100, 60), 0), [(0, 2), (2, 3), (3, 4), (4, 5)]);
}

#[test]
fn the_clock_closes_a_window_only_after_a_read_that_began_late_enough() {
    let (batches, rule) = ([(0, 1), (59, 1), (60, 1)], rule(100, 60));
    let mut cutter = cutter(&batches, 119);
    assert_eq!(windows(&mut cutter, &rule, 500), [(0, 2)]);
    assert_eq!((cutter.low_watermark(), cutter.awaits_read(at(500))), (at(60), true));
    let from = cutter.next_read().unwrap();
    add_page(&mut cutter, from, at(120), Page { is_last: true, ..Page::default() });
    assert_eq!(windows(&mut cutter, &rule, 500), [(2, 3)]);
}

#[test]
fn a_drain_flushes_what_the_limits_allow_and_counts_what_delay_withholds() {
    let batches = [(5, 1), (10, 1), (20, 1), (95, 1), (99, 1)];
    let end = page(&batches).reached.unwrap();
    let delayed = CutRule { delay: Duration::from_secs(10), ..rule(100, 900) };
    let bounded = CutRule { start_time: Some(at(10)), end_time: Some(at(95)), ..rule(100, 900) };
    for (rule, window, withheld) in
        [(rule(100, 900), (0, 5), 0), (delayed, (0, 3), 2), (bounded, (1, 3), 0)]
    {
        let mut cutter = cutter(&batches, 100);
        cutter.drain_to(end);
        assert_eq!(
            cutter.withheld_at_end(limits(&rule, 100)).filter(|_| rule.end_time.is_none()),
            None
        );
        assert_eq!(windows(&mut cutter, &rule, 100), [window]);
        assert_eq!(cutter.withheld_at_end(limits(&rule, 100)), Some(withheld));
    }
}

/// One process's view of a journal that others may also append to.
struct Owner {
    tasks: Tasks,
    seen: usize,
    running: Vec<Attempt>,
}

fn replayed(journal: &[Vec<Event>]) -> Progress {
    let mut progress = Progress::default();
    journal.iter().for_each(|events| progress.apply(0, events.clone()));
    progress
}

impl Owner {
    fn new(journal: &[Vec<Event>]) -> Self {
        Self {
            tasks: Tasks::new(replayed(journal), Bookmark::default()),
            seen: journal.len(),
            running: vec![],
        }
    }

    fn cut(&mut self, shard: &Page, rule: &CutRule, policy: &TaskPolicy) {
        let cutter = &mut self.tasks.cutter;
        cutter.drain_to(shard.reached.unwrap());
        if let Some(from) = cutter.next_read() {
            let headers = shard.headers.iter().filter(|h| h.begin >= from).copied().collect();
            add_page(cutter, from, at(0), Page { headers, ..*shard });
        }
        self.tasks.cut(limits(rule, 0), policy, true);
    }

    fn append(&mut self, journal: &mut Vec<Vec<Event>>, policy: &TaskPolicy) {
        let events = self.tasks.schedule.events(policy, at(0));
        if self.seen == journal.len() && !events.is_empty() {
            journal.push(events);
        }
        self.seen = journal.len();
        self.tasks.adopt(replayed(journal));
    }

    fn record_result(
        &mut self,
        attempt: Attempt,
        result: Result<AttemptOutput, TaskError>,
        policy: &TaskPolicy,
        now: i64,
    ) {
        self.tasks.schedule.record_result(
            AttemptResult { attempt, started: at(now), result },
            policy,
            Now { wall: at(now), instant: instant(now) },
        );
    }
}

#[test]
fn rivals_that_crash_and_fail_still_finish_each_batch_once_and_in_order() {
    let policy = policy(RetryPolicy::Until(Duration::MAX));
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let shard = page(&Vec::from_iter((0..30).map(|n| (n, random.u64(1..50)))));
        let staged = random.bool().then(Staged::default);
        let mut journal = Vec::new();
        let mut owners = [Owner::new(&journal), Owner::new(&journal)];
        let is_finished =
            |journal: &[_]| replayed(journal).done_to().is_some_and(|to| to.cursor.0 == 30);
        for now in 0.. {
            assert!(now < 20_000, "seed {seed} makes no progress");
            let which = random.usize(..2);
            let owner = &mut owners[which];
            match random.u8(..41) {
                0..10 => owner.cut(&shard, &rule(60 + 45 * which as u64, 10), &policy),
                10..20 => owner.append(&mut journal, &policy),
                20..30 => {
                    let attempts =
                        owner.tasks.schedule.start_attempts(ShardId(0), 0, &policy, instant(now));
                    let is_durable =
                        |o: &Attempt| journal.iter().flatten().any(|e| *e == Event::Cut(o.cut));
                    assert!(attempts.iter().all(is_durable), "seed {seed}");
                    owner.running.extend(attempts);
                }
                30..40 if !owner.running.is_empty() => {
                    let attempt = owner.running.swap_remove(random.usize(..owner.running.len()));
                    let made = AttemptOutput { staged: staged.clone(), ..AttemptOutput::default() };
                    let result = if random.u8(..4) == 0 {
                        Err(TaskError::transient("no"))
                    } else {
                        Ok(made)
                    };
                    owner.record_result(attempt, result, &policy, now);
                }
                40 => *owner = Owner::new(&journal),
                _ if is_finished(&journal) => break,
                _ => {}
            }
        }
        let (mut cursor, mut results) = (0, Vec::new());
        for event in journal.iter().flatten() {
            match event {
                Event::Result(task, _) => results.push(*task),
                Event::Done(done) => {
                    assert_eq!(done.cut.begin.cursor.0, cursor, "seed {seed}");
                    let won = results.iter().filter(|&&task| task == done.cut.task).count();
                    assert_eq!(won, usize::from(staged.is_some()), "seed {seed}");
                    cursor = done.cut.end.cursor.0;
                }
                _ => {}
            }
        }
        assert_eq!(cursor, 30, "seed {seed}");
    }
}

#[test]
fn a_round_of_retries_backs_off_isolates_last_and_then_waits_an_interval() {
    let policy =
        policy(RetryPolicy::Rounds { retries: 2, pause: Duration::from_secs(60), isolates: true });
    let mut journal = Vec::new();
    let mut owner = Owner::new(&journal);
    owner.cut(&page(&[(0, 1)]), &rule(100, 10), &policy);
    owner.append(&mut journal, &policy);
    let mut seen = Vec::new();
    for now in (0..30).map(|round| round * 100) {
        let [attempt] =
            owner.tasks.schedule.start_attempts(ShardId(0), 0, &policy, instant(now))[..]
        else {
            panic!()
        };
        owner.record_result(attempt, Err(TaskError::transient("no")), &policy, now);
        owner.append(&mut journal, &policy);
        let schedule = &owner.tasks.schedule;
        let pause = schedule.next_retry(instant(now)).unwrap().as_millis();
        seen.push((
            attempt.number,
            attempt.isolates,
            pause,
            schedule.should_give_up(&policy, instant(now)),
        ));
    }
    assert_eq!(
        seen[..4],
        [
            (1, false, 100, false),
            (2, false, 200, false),
            (3, true, 60_000, true),
            (4, false, 100, true)
        ]
    );
    assert_eq!(replayed(&journal).totals.failures, 20);

    let replan = ReplanRule { allowed_before: SpecVersion(1), ..ReplanRule::default() };
    let edited = TaskPolicy { version: SpecVersion(1), replan, ..policy };
    owner.append(&mut journal, &edited);
    let [attempt] = owner.tasks.schedule.start_attempts(ShardId(0), 0, &edited, instant(2900))[..]
    else {
        panic!()
    };
    assert_eq!((attempt.cut.task, attempt.cut.version), (0, SpecVersion(1)));
}
