//! Compaction inside a job with `compact = true`: when each partition is merged, and how much at a
//! time. A round ends after a moment, so that markers and other views are not kept waiting.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

use logferry_partition::PartitionTime;
use logferry_record::Timestamp;

use super::compactor::{Compactor, Partition};
use super::groups::Effort;
use super::{minimum_period_warning, rewrite_warning};
use crate::error::TableError;
use crate::ledger::{Action, LiveObject, ObjectLedger, Origin};
use crate::replace::Replaced;

/// A round starts no further batch after this long.
const ROUND: Duration = Duration::from_secs(2);
/// A partition is quiet once it has had no new object for two intervals, and at least this long.
const QUIET_AFTER_MIN: Duration = Duration::from_secs(10);
/// So many partitions are weighed for each batch, which keeps a large backlog's cost linear.
const PAGE_PARTITIONS: usize = 256;

enum Step {
    Merged,
    /// There was nothing to merge.
    Idle,
    /// It has to wait for a later round.
    Postponed,
}

pub(crate) struct BackgroundCompaction {
    compactor: Compactor,
    /// The partition at which the last round ended.
    resume_from: String,
    memory_bytes: usize,
    /// Held while a job of this process compacts, so that they share one allowance of memory.
    turn: Arc<Mutex<()>>,
}

impl BackgroundCompaction {
    pub fn new(memory_bytes: usize, turn: Arc<Mutex<()>>) -> Self {
        Self {
            compactor: Compactor::of_present_place(),
            resume_from: String::new(),
            memory_bytes,
            turn,
        }
    }

    /// Merges what is due. Returns how soon more will be, if no object is shipped meanwhile.
    pub fn run(
        &mut self,
        ledger: &mut ObjectLedger,
        has_ended: bool,
    ) -> Result<Option<Duration>, TableError> {
        let (mut started, mut next) = (None, None);
        let mut is_whole_pass = self.resume_from.is_empty();
        loop {
            self.compactor.refresh(ledger)?;
            let (mut names, mut finished) = (Vec::new(), BTreeSet::new());
            for name in self.compactor.due.range(self.resume_from.clone()..).take(PAGE_PARTITIONS) {
                let (effort, change) =
                    effort_for(ledger, &self.compactor.partitions[name], has_ended)?;
                names.push((name.clone(), effort));
                finished.extend(change.is_none().then_some(name.clone()));
                next = next.into_iter().chain(change).min();
            }
            let after_page = names.get(PAGE_PARTITIONS - 1).map(|(last, _)| format!("{last}\0"));
            let mut idle = Vec::new();
            let step =
                self.step(ledger, names, &mut started, |name| idle.extend(finished.take(name)))?;
            idle.iter().for_each(|name| _ = self.compactor.due.remove(name));
            match (step, after_page) {
                (Step::Merged, _) => {}
                (Step::Postponed, _) => return Ok(Some(Duration::ZERO)),
                (Step::Idle, Some(after_page)) => self.resume_from = after_page,
                (Step::Idle, None) => {
                    self.resume_from.clear();
                    if std::mem::replace(&mut is_whole_pass, true) {
                        return Ok(next);
                    }
                }
            }
        }
    }

    /// Merges as far as it can the partitions under each of `directories`, which are URLs that end
    /// with a slash. Returns those that it has finished.
    pub fn finish(
        &mut self,
        ledger: &mut ObjectLedger,
        directories: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, TableError> {
        let mut started = None;
        self.compactor.refresh(ledger)?;
        let inside = |compactor: &Compactor, directory: &String| {
            let from = compactor.partitions.range(directory.clone()..);
            let inside = from.take_while(|(name, _)| name.starts_with(directory));
            Vec::from_iter(inside.filter(|it| it.1.objects.len() > 1).map(|it| it.0.clone()))
        };
        let mut left =
            BTreeSet::from_iter(directories.iter().flat_map(|it| inside(&self.compactor, it)));
        while !left.is_empty() {
            let names = left.iter().take(PAGE_PARTITIONS).map(|name| (name.clone(), Effort::Full));
            match self.step(ledger, names.collect(), &mut started, |name| _ = left.remove(name))? {
                Step::Merged => self.compactor.refresh(ledger)?,
                Step::Idle => {}
                Step::Postponed => break,
            }
        }
        let is_finished = |directory: &String| {
            left.range(directory.clone()..).next().is_none_or(|it| !it.starts_with(directory))
        };
        Ok(directories.into_iter().filter(is_finished).collect())
    }

    /// Merges one batch, in a round whose first batch `started` then.
    fn step(
        &mut self,
        ledger: &mut ObjectLedger,
        names: Vec<(String, Effort)>,
        started: &mut Option<Instant>,
        on_idle: impl FnMut(&str),
    ) -> Result<Step, TableError> {
        let Some(batch) = self.compactor.next_batch(ledger, names.into_iter(), on_idle)? else {
            return Ok(Step::Idle);
        };
        let clock = ledger.ship_job.home.clock();
        let is_late = clock.elapsed(*started.get_or_insert_with(|| clock.instant())) > ROUND;
        if is_late || ledger.amendments.status().plan.is_some() {
            return Ok(Step::Postponed);
        }
        let _turn = match self.turn.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(Step::Postponed),
            taken => taken,
        };
        let (purpose, replacements) =
            self.compactor.encode(ledger, batch, self.memory_bytes, &|_| ())?;
        Ok(match ledger.replace_when(purpose, replacements, |_| Ok(false))? {
            Replaced::Done(_) => Step::Merged,
            Replaced::Lost => Step::Postponed,
        })
    }

    /// What the user should know.
    pub fn notice(&self, ledger: &ObjectLedger) -> Result<Option<String>, TableError> {
        let spec = ledger.ship_job.spec(ledger.ship_job.job().version())?;
        let Compactor { faults, archived, .. } = &self.compactor;
        let fault = faults.first().map(|fault| format!("an object is not compacted: {fault}"));
        let archived = (*archived > 0).then(|| "archived objects are not compacted".to_owned());
        let notices = [fault, archived, rewrite_warning(ledger), minimum_period_warning(&spec)];
        Ok(notices.into_iter().flatten().reduce(|all, next| all + "; " + &next))
    }
}

/// How hard to merge a partition now, and how soon that may change by itself.
fn effort_for(
    ledger: &ObjectLedger,
    partition: &Partition,
    has_ended: bool,
) -> Result<(Effort, Option<Duration>), TableError> {
    /// The clock is all that is waited for, and it need not be followed closely.
    const RECHECK: Duration = Duration::from_secs(60);

    let (ship_job, home) = (&ledger.ship_job, &ledger.ship_job.home);
    let quiet_after = QUIET_AFTER_MIN.max(2 * ship_job.spec(ship_job.job().version())?.interval);
    let until_quiet = quiet_after.saturating_sub(home.clock().elapsed(partition.grown));
    let Some(newest) = partition.objects.values().next_back() else {
        return Ok((Effort::Quiet, None));
    };
    let was_finished = |live: &LiveObject| {
        matches!(live.origin, Origin::Amendment(Action::Merge { is_final: true, .. }, _))
    };
    Ok(if partition.is_finishing {
        (Effort::Full, None)
    } else if !has_ended && !until_quiet.is_zero() {
        (Effort::Busy, Some(until_quiet))
    } else if partition.objects.len() < 2 || partition.objects.values().any(was_finished) {
        (Effort::Quiet, None)
    } else {
        match is_over(ledger, newest, home.now())? {
            Some(true) => (Effort::Full, None),
            Some(false) => (Effort::Quiet, Some(RECHECK)),
            None => (Effort::Quiet, None),
        }
    })
}

/// Whether the time in the name of a partition that holds `live` has passed, if that can be told.
fn is_over(
    ledger: &ObjectLedger,
    live: &LiveObject,
    now: Timestamp,
) -> Result<Option<bool>, TableError> {
    let (spec, plan) = (ledger.ship_job.spec(live.version)?, ledger.ship_job.plan(live.version)?);
    let is_by_event = spec.layout.partition_time == PartitionTime::Event;
    let grace = if is_by_event { spec.grace } else { Duration::ZERO };
    let time = plan.layout.time_of_key(&live.object.key);
    Ok(time.map(|time| time.end + grace + spec.delay <= now))
}
