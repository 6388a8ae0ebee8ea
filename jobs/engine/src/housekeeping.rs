//! What a process does beside its dataflows: follow the catalog, show itself to `status`, and
//! apply TTLs. A failure here is logged and tried again; it never stops a job.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use logferry_dataflow::Process;
use logferry_home::{ActiveError, Heartbeat, HomeError};

use crate::jobs::Selection;

const CATALOG_POLL_MIN: Duration = Duration::from_millis(250);
const EXPIRY_PAUSE_MAX: Duration = Duration::from_secs(60);
const EXPIRY_PAUSE_MIN: Duration = Duration::from_secs(1);
/// An unreachable home must not keep a process from exiting.
const WITHDRAWAL_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Housekeeping {
    process: Arc<Process>,
    selection: Arc<Selection>,
    /// The note as last written, and when. There is none after withdrawal, or for a replay.
    note: Mutex<Option<(Heartbeat, Option<Instant>)>>,
}

impl Housekeeping {
    pub fn new(process: &Arc<Process>, selection: &Arc<Selection>) -> Self {
        let note =
            Mutex::new(selection.replay.is_none().then(|| (Heartbeat::of_this_process(), None)));
        Self { process: process.clone(), selection: selection.clone(), note }
    }

    /// Starts the threads, which end when this is dropped.
    pub fn start(self: &Arc<Self>) {
        let weak = Arc::downgrade(self);
        thread::spawn(move || {
            let mut was_failing = false;
            while let Some(this) = weak.upgrade() {
                let result = this.process.home.refresh().and_then(|_| this.announce());
                if let (Err(error), false) = (&result, was_failing) {
                    tracing::warn!("{error}");
                }
                was_failing = result.is_err();
                let pause = this.process.home.store().idle_poll().max(CATALOG_POLL_MIN);
                drop(this);
                thread::sleep(pause);
            }
        });
        let (weak, clock) = (Arc::downgrade(self), self.process.home.clock().clone());
        thread::spawn(move || {
            let mut last = clock.instant();
            loop {
                thread::sleep(EXPIRY_PAUSE_MIN);
                let Some(this) = weak.upgrade() else { return };
                let catalog = this.process.home.catalog();
                let shortest = catalog.logstores.values().filter_map(|logstore| logstore.ttl).min();
                if shortest.is_some_and(|ttl| clock.elapsed(last) >= EXPIRY_PAUSE_MAX.min(ttl / 4))
                {
                    this.expire();
                    last = clock.instant();
                }
            }
        });
    }

    fn announce(&self) -> Result<(), HomeError> {
        let home = &self.process.home;
        let mut note = self.note.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((last, written)) = &mut *note else { return Ok(()) };
        let jobs = Vec::from_iter(self.selection.jobs(&home.catalog()).iter().map(|job| job.id));
        let errors = jobs.iter().flat_map(|&job| {
            let errors = self.process.metrics.with(job, |metrics| metrics.errors.clone());
            errors.into_iter().map(move |(shard, (since, error))| ActiveError {
                job,
                shard,
                since,
                error,
            })
        });
        let heartbeat = Heartbeat { errors: errors.collect(), jobs, ..last.clone() };
        if heartbeat != *last
            || written.is_none_or(|at| home.clock().elapsed(at) >= Heartbeat::RENEWAL)
        {
            home.announce(&heartbeat)?;
            (*last, *written) = (heartbeat, Some(home.clock().instant()));
        }
        Ok(())
    }

    pub fn withdraw(self: &Arc<Self>) {
        let (this, (done, wait)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            let note = this.note.lock().unwrap_or_else(PoisonError::into_inner).take();
            done.send(note.map(|(heartbeat, _)| this.process.home.withdraw(heartbeat.id)))
        });
        // A note that stays is no longer believed once its process is gone.
        wait.recv_timeout(WITHDRAWAL_DEADLINE).ok();
    }

    /// Applies every logstore's TTL, if this is the first process.
    pub fn expire(&self) {
        let home = &self.process.home;
        let catalog = home.catalog();
        for logstore in
            catalog.logstores.values().filter(|l| l.ttl.is_some() && self.process.index == 0)
        {
            if let Err(error) = home.expire(&logstore.name) {
                tracing::warn!(logstore = %logstore.name, "expired records stay for now: {error}");
            }
        }
    }
}
