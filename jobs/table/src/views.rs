//! All that a running shipping job does with its committed objects. Each round cleans up after
//! replaces, compacts for a moment, and brings the markers and any other views up to date.
//!
//! It runs in the background, and nothing in the job's dataflow waits for it but the end of a drain.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use logferry_home::{Home, Job, Name, TaskError};
use logferry_objects::{Published, Table, Watermark};
use logferry_spec::ShipSpec;

use crate::compact::BackgroundCompaction;
use crate::iceberg::IcebergView;
use crate::ledger::ObjectLedger;
use crate::markers::Markers;
use crate::replace::Cleaner;

/// What the process gives a job's table.
pub struct TableSettings {
    /// Whether the job is drained.
    pub is_drain: bool,
    /// Whether this process or its cluster keeps an ingest job running.
    pub is_followed: Box<dyn Fn(&Job) -> bool + Send>,
    /// The memory for compaction.
    pub memory_bytes: usize,
    /// Shared by the process's jobs, which compact one at a time.
    pub compaction_turn: Arc<Mutex<()>>,
}

/// The table of one job. What it keeps between rounds only saves time.
pub struct ShipTable {
    home: Home,
    name: Name,
    ledger: Option<ObjectLedger>,
    cleaner: Cleaner,
    compaction: BackgroundCompaction,
    markers: Markers,
    views: Vec<Box<dyn Table>>,
}

impl ShipTable {
    /// The table of the job `name`, in a run that begins now.
    pub fn new(home: Home, name: Name, settings: TableSettings) -> Self {
        let TableSettings { is_drain, is_followed, memory_bytes, compaction_turn } = settings;
        Self {
            ledger: None,
            cleaner: Cleaner::default(),
            compaction: BackgroundCompaction::new(memory_bytes, compaction_turn),
            markers: Markers::new(home.now(), is_drain, is_followed),
            views: vec![Box::new(IcebergView::new(home.clone(), name.clone()))],
            home,
            name,
        }
    }

    /// Whether `job`, whose present definition is `spec`, has anything to publish.
    pub fn is_needed(job: &Job, spec: &ShipSpec) -> bool {
        spec.markers || spec.compact || spec.is_iceberg() || job.has_replaced
    }
}

impl Table for ShipTable {
    fn publish(&mut self, watermark: Watermark) -> Result<Published, TaskError> {
        let Self { home, name, ledger, cleaner, compaction, markers, views } = self;
        home.refresh()?;
        let ledger = match ledger {
            Some(ledger) => ledger,
            unopened => {
                let ledger = ObjectLedger::open(home, name)?;
                ledger.check_present_place()?;
                unopened.insert(ledger)
            }
        };
        ledger.refresh()?;
        let (job, has_ended) = (ledger.ship_job.job(), watermark == Watermark::Ended);
        let spec = ledger.ship_job.spec(job.version())?;
        let after = |pause: Option<Duration>| Published {
            next_time: pause.map(|pause| home.now() + pause),
            has_more: pause == Some(Duration::ZERO),
            ..Published::default()
        };

        // One step's failure must not hold back the others, so each is tried.
        let mut results = Vec::<Result<Published, TaskError>>::new();
        if spec.compact || job.has_replaced {
            let cleaned = cleaner.run(ledger, has_ended).map(|pause| after(Some(pause)));
            results.push(cleaned.map_err(|error| in_step("cleaning up", error)));
        }
        if spec.compact {
            let compacted = compaction.run(ledger, has_ended).and_then(|pause| {
                Ok(Published { notice: compaction.notice(ledger)?, ..after(pause) })
            });
            results.push(compacted.map_err(|error| in_step("compacting", error)));
        }
        if spec.markers {
            let marked = markers.publish(ledger, watermark, spec.compact.then_some(compaction));
            results.push(marked.map_err(|error| in_step("writing markers", error)));
        }
        results.extend(views.iter_mut().map(|view| view.publish(watermark)));

        results.into_iter().try_fold(Published::default(), |mut all, result| {
            all.add(result?);
            Ok(all)
        })
    }
}

fn in_step(step: &str, error: impl Into<TaskError>) -> TaskError {
    let error = error.into();
    TaskError { message: format!("{step}: {error}"), ..error }
}
