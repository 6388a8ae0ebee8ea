//! What a process does beside its dataflows: follow the catalog, renew its heartbeat, and apply
//! TTLs. A failure here is logged and tried again; it never stops a job.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use logferry_dataflow::Process;
use logferry_home::{Heartbeat, HomeError, Name};

use crate::jobs::Selection;

const CATALOG_POLL_MIN: Duration = Duration::from_millis(250);
const EXPIRY_PAUSE_MAX: Duration = Duration::from_secs(60);
const EXPIRY_PAUSE_MIN: Duration = Duration::from_secs(1);
/// An unreachable home must not keep a process from exiting.
const WITHDRAWAL_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Housekeeping {
    process: Arc<Process>,
    selection: Arc<Selection>,
    /// The heartbeat as last written, and when. There is none after withdrawal, or for a replay.
    heartbeat: Mutex<Option<(Heartbeat, Option<Instant>)>>,
    /// When each logstore's TTL was last applied, and how that failed if it did.
    expiries: Mutex<BTreeMap<Name, (Instant, Option<String>)>>,
}

impl Housekeeping {
    pub fn new(process: &Arc<Process>, selection: &Arc<Selection>) -> Self {
        let heartbeat = selection.replay.is_none().then(|| (Heartbeat::of_this_process(), None));
        Self {
            process: process.clone(),
            selection: selection.clone(),
            heartbeat: heartbeat.into(),
            expiries: Mutex::default(),
        }
    }

    /// Starts the threads, which end when this is dropped.
    pub fn start(self: &Arc<Self>) {
        let (home, mut was_failing) = (self.process.home.clone(), false);
        let pause = home.store().idle_poll().max(CATALOG_POLL_MIN);
        repeat(Arc::downgrade(self), Duration::ZERO, pause, move |this| {
            let result = home.refresh().and_then(|_| this.renew_heartbeat());
            if let (Err(error), false) = (&result, was_failing) {
                tracing::warn!("{error}");
            }
            was_failing = result.is_err();
        });
        repeat(Arc::downgrade(self), EXPIRY_PAUSE_MIN, EXPIRY_PAUSE_MIN, |this| this.expire(false));
    }

    fn renew_heartbeat(&self) -> Result<(), HomeError> {
        let Process { home, metrics, drain, .. } = &*self.process;
        let mut state = self.heartbeat.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((last, written)) = &mut *state else { return Ok(()) };
        let jobs = Vec::from_iter(self.selection.jobs(&home.catalog()).iter().map(|job| job.id));
        if jobs != last.jobs {
            home.note_run(&jobs, drain.is_some())?;
        }
        let heartbeat = Heartbeat {
            errors: metrics.errors(),
            full: home.check_free_space().err().map(|error| error.to_string()),
            jobs,
            host: last.host.clone(),
            ..*last
        };
        let is_due = written.is_none_or(|at| home.clock().elapsed(at) >= Heartbeat::RENEWAL);
        if is_due || heartbeat != *last {
            home.announce(&heartbeat)?;
            (*last, *written) = (heartbeat, Some(home.clock().instant()));
        }
        Ok(())
    }

    pub fn withdraw(self: &Arc<Self>) {
        let (this, (done, wait)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            // A short drain may end before its first heartbeat has noted it.
            if this.process.drain.is_some() {
                this.renew_heartbeat().ok();
            }
            let state = this.heartbeat.lock().unwrap_or_else(PoisonError::into_inner).take();
            done.send(state.map(|(heartbeat, _)| this.process.home.withdraw(heartbeat.id)))
        });
        // A heartbeat that stays is no longer believed once its process is gone.
        wait.recv_timeout(WITHDRAWAL_DEADLINE).ok();
    }

    /// Applies the TTLs that are due, or `all` of them, if this is the first process.
    pub fn expire(&self, all: bool) {
        let home = &self.process.home;
        let (catalog, clock) = (home.catalog(), home.clock());
        let mut expiries = self.expiries.lock().unwrap_or_else(PoisonError::into_inner);
        expiries.retain(|name, _| catalog.logstores.contains_key(name));
        for logstore in catalog.logstores.values().filter(|_| self.process.index == 0) {
            let Some(ttl) = logstore.ttl else { continue };
            let (last, logged) =
                expiries.entry(logstore.name.clone()).or_insert((clock.instant(), None));
            if all || clock.elapsed(*last) >= EXPIRY_PAUSE_MAX.min(ttl / 4) {
                let error = home.expire(&logstore.name).err().map(|error| error.to_string());
                if let Some(error) = error.as_ref().filter(|_| error != *logged) {
                    tracing::warn!(logstore = %logstore.name, "expired records stay for now: {error}");
                }
                (*last, *logged) = (clock.instant(), error);
            }
        }
    }
}

/// Calls `work` on a thread of its own, after `delay` and then after each `pause`.
fn repeat(
    this: Weak<Housekeeping>,
    delay: Duration,
    pause: Duration,
    mut work: impl FnMut(&Housekeeping) + Send + 'static,
) {
    thread::spawn(move || {
        thread::sleep(delay);
        while this.upgrade().map(|this| work(&this)).is_some() {
            thread::sleep(pause);
        }
    });
}
