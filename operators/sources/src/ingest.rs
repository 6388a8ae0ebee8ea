//! An `[[ingest]]` job: rounds of looking, recognising, reading and storing.
//!
//! Each round is planned from the stored registry and ends with all that it read delivered. After
//! any interruption the next round starts from the registry again, so memory carries nothing that
//! exactly-once depends on.

mod journal;
mod names;
mod newcomers;
mod probe;
mod reading;
mod recognise;
mod registry;
mod storing;
mod watch;
mod watched;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use logferry_home::{Home, HomeError, Job, Logstore};
use logferry_parse::{Counts, Reader};
use logferry_record::Timestamp;
use logferry_runtime::{Clock, SystemClock};

pub use journal::{IngestStatus, status};

use crate::IngestSpec;
use crate::conveyor::Conveyor;
use crate::news::{News, Teller, refusal, summarise};
use crate::source::Slot;
use crate::spread::{Spread, ranges_of};
use journal::{Halt, Journal};
use reading::{Reading, bytes_left};
use recognise::{Recogniser, Work};
use storing::Storing;
use watch::Watch;
use watched::Outcome;

/// The pause between looks, and the longest that a request to stop goes unheard in a wait.
const TICK: Duration = Duration::from_millis(200);
const RETRY_PAUSE_MIN: Duration = Duration::from_millis(10);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(5);
const NOTE_RENEWAL: Duration = Duration::from_secs(2);
/// How long a run that does not follow waits for files that will not keep still.
const RESTLESS_WAIT: Duration = Duration::from_secs(3);

/// One run of one job.
pub struct Ingest {
    /// The home.
    pub home: Home,
    /// The job, whose first output is the logstore.
    pub job: Arc<Job>,
    /// Its definition.
    pub spec: IngestSpec,
    /// Whether to go on watching the files once all that is in them is stored.
    pub follow: bool,
    /// How many threads parse.
    pub threads: usize,
    /// About how much memory reading may use.
    pub memory_bytes: usize,
    /// Without `follow`, how long an unavailable home or bucket is tried again.
    pub patience: Duration,
}

impl Ingest {
    /// Blocks until `should_stop`, or without `follow` until all present input is stored. An error
    /// then has a line for each file that failed or had lines refused.
    pub fn run(
        &self,
        should_stop: &(dyn Fn() -> bool + Sync),
        tell: &(dyn Fn(News) + Sync),
    ) -> Result<(), String> {
        self.spec.validate().map_err(|error| error.to_string())?;
        let reader = Reader::new(&self.spec.options, || SystemClock.now())
            .map_err(|error| error.to_string())?;
        let store = Storing {
            ingest: self,
            should_stop,
            teller: Teller::new(tell),
            journal: Journal::new(&self.home, &self.job),
            spread: Spread::new(self.spec.options.key_field.clone()),
            refused: BTreeMap::new(),
        };
        let watch = Watch::new(&self.spec, &self.home, self.follow);
        let run = Run { reader, store, watch, is_first: true, is_recovered: false, noted_at: None };
        if self.follow { run.follow() } else { run.drain() }
    }

    fn logstore(&self) -> Result<Arc<Logstore>, HomeError> {
        let missing = || {
            HomeError::NotFound(
                format!("job {} has no logstore", self.job.name),
                logferry_home::Missing::Other,
            )
        };
        let id = *self.job.outputs.first().ok_or_else(missing)?;
        self.home.refresh()?.logstore_by_id(id).cloned()
    }
}

struct Run<'a> {
    reader: Reader,
    store: Storing<'a>,
    watch: Watch<'a>,
    /// Whether no plan has been carried out yet.
    is_first: bool,
    /// False while a task may be journaled but not delivered.
    is_recovered: bool,
    noted_at: Option<Instant>,
}

impl Run<'_> {
    fn follow(mut self) -> Result<(), String> {
        let mut pause = TICK;
        loop {
            let (mut failures, was_first) = (Vec::new(), self.is_first);
            match self.round().and_then(|()| self.renew_note()) {
                Ok(()) | Err(Halt::Overtaken) => pause = TICK,
                Err(Halt::Stopped) => return Ok(()),
                Err(Halt::Home(error)) => {
                    failures.push(error.to_string());
                    pause = RETRY_PAUSE_MAX.min(pause * 2);
                }
            }
            if failures.is_empty() {
                failures = self.watch.failures();
            }
            if let Some(lack) = self.lack_of_files().filter(|_| was_first && failures.is_empty()) {
                self.store.teller.notice(format_args!("{lack}; waiting for one"));
            }
            self.store.teller.trouble(summarise(&failures));
            if self.sleep(pause).is_err() {
                return Ok(());
            }
        }
    }

    fn drain(mut self) -> Result<(), String> {
        let ingest = self.store.ingest;
        let (mut stuck_since, mut tasks_done) = (None, 0);
        let mut failures = loop {
            let (mut failures, patience) = match self.round() {
                Ok(()) if self.watch.is_bucket_unavailable() => {
                    (self.watch.failures(), ingest.patience)
                }
                Ok(()) if self.watch.has_losses || self.watch.pending().next().is_some() => {
                    (Vec::new(), RESTLESS_WAIT)
                }
                Ok(()) => match self.store.journal.publish(Some(Timestamp::MAX)) {
                    Ok(()) => break self.watch.failures(),
                    Err(error) => (vec![error.to_string()], ingest.patience),
                },
                Err(Halt::Stopped) => return Ok(()),
                Err(Halt::Overtaken) => continue,
                Err(Halt::Home(HomeError::Unavailable(cause))) => (vec![cause], ingest.patience),
                Err(Halt::Home(error)) => return Err(error.to_string()),
            };
            self.store.teller.trouble(summarise(&failures));
            if tasks_done != self.store.journal.tasks_done {
                (stuck_since, tasks_done) = (None, self.store.journal.tasks_done);
            }
            let stuck_for = stuck_since.get_or_insert_with(Instant::now).elapsed();
            if stuck_for >= patience {
                if failures.is_empty() {
                    failures = self.watch.failures();
                    failures.extend(self.watch.pending().map(|watched| {
                        let cause = "it keeps changing, or is a copy of a file that failed";
                        format!("{}: not read, as {cause}", watched.source.name)
                    }));
                }
                break failures;
            }
            let pause = stuck_for.clamp(RETRY_PAUSE_MIN, RETRY_PAUSE_MAX);
            if self.sleep(pause.min(patience - stuck_for)).is_err() {
                return Ok(());
            }
        };
        if failures.is_empty() {
            failures.extend(self.lack_of_files().map(|lack| format!("{lack}; check `paths`")));
        }
        self.store.teller.trouble(summarise(&failures));
        failures.extend(self.store.refused.iter().map(|(name, lines)| refusal(name, *lines)));
        summarise(&failures).map_or(Ok(()), Err)
    }

    /// Says so if nothing matches, and nothing ever has.
    fn lack_of_files(&self) -> Option<String> {
        let spec = &self.store.ingest.spec;
        (self.watch.files.is_empty() && self.store.journal.is_empty()).then(|| {
            let is_relative = spec.local_paths().any(|path| !path.starts_with('/'));
            let place = is_relative.then(|| format!(" in {}", spec.directory.display()));
            format!("no file matches {}{}", spec.paths.join(", "), place.unwrap_or_default())
        })
    }

    fn sleep(&self, pause: Duration) -> Result<(), Halt> {
        let end = Instant::now() + pause;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.store.check_for_stop()?;
            thread::sleep(left.min(TICK));
        }
        Ok(())
    }

    fn renew_note(&mut self) -> Result<(), Halt> {
        if self.noted_at.is_none_or(|at| at.elapsed() >= NOTE_RENEWAL) {
            // The note of a deleted job would bring its folder back.
            self.store.check_for_stop()?;
            let caught_up = self.watch.caught_up();
            self.store.journal.publish(caught_up)?;
            self.noted_at = caught_up.map(|_| Instant::now());
        }
        Ok(())
    }

    fn round(&mut self) -> Result<(), Halt> {
        self.store.check_for_stop()?;
        if self.is_first && !self.is_recovered {
            // What an earlier run promised does not hold for the input that has come since.
            self.store.journal.publish(None)?;
        }
        self.watch.look();
        if self.is_recovered && !self.watch.has_losses && self.watch.due().next().is_none() {
            return Ok(());
        }
        let result = self.work();
        self.is_recovered = result.is_ok();
        self.watch.has_losses |= result.is_err();
        self.store.teller.read_the_rest();
        result
    }

    fn work(&mut self) -> Result<(), Halt> {
        let Storing { ingest, should_stop, teller, journal, .. } = &mut self.store;
        journal.recover(teller)?;
        let (files, now) = (&journal.registry().files, ingest.home.now());
        let recogniser = Recogniser { files, should_stop, now, is_first: self.is_first };
        let plan = recogniser.plan(&mut self.watch)?;
        journal.commit(plan.changes, Counts::default(), Vec::new(), teller)?;
        self.is_first &= self.watch.has_losses;
        plan.notices.iter().for_each(|notice| teller.notice(notice));
        plan.outcomes.into_iter().for_each(|(slot, outcome)| self.watch.settle(slot, outcome));
        if plan.works.is_empty() {
            return Ok(());
        }
        self.announce(&plan.works);
        let mut outcomes = Vec::new();
        let result = self.read(&plan.works, &mut outcomes);
        outcomes.into_iter().for_each(|(slot, outcome)| self.watch.settle(slot, outcome));
        result
    }

    fn announce(&mut self, works: &[Work]) {
        let (mut files, mut bytes) = (0, 0);
        for work in works {
            let Some(watched) = self.watch.files.get_mut(&work.slot) else { continue };
            let left = bytes_left(watched, &work.known);
            if left > 0 && !std::mem::replace(&mut watched.is_announced, true) {
                files += 1;
            }
            bytes += left;
        }
        self.store.teller.planned(files, bytes);
    }

    /// Reads on other threads while this one stores. `outcomes` gets those that are durable.
    fn read(&mut self, works: &[Work], outcomes: &mut Vec<(Slot, Outcome)>) -> Result<(), Halt> {
        let Self { reader, store, watch, .. } = self;
        let (ingest, files) = (store.ingest, &watch.files);
        let ranges = &ranges_of(&*ingest.logstore()?);
        let conveyor = &Conveyor::new(works.len(), ingest.threads, ingest.memory_bytes);
        let reading = Reading { reader, ranges, conveyor, follow: ingest.follow };
        let has_downloads = works.iter().any(|work| files[&work.slot].source.is_object());
        thread::scope(|scope| {
            for _ in 0..conveyor.readers(has_downloads) {
                scope.spawn(|| {
                    while let Some(index) = conveyor.claim() {
                        reading.read(index, &files[&works[index].slot], &works[index]);
                    }
                });
            }
            let result = std::iter::from_fn(|| conveyor.take(TICK)).try_for_each(|load| {
                store.check_for_stop()?;
                outcomes.extend(store.store(load, works, ranges)?);
                Ok(())
            });
            conveyor.stop();
            result
        })
    }
}
