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
const EXPIRY_PAUSE: Duration = Duration::from_secs(60);
/// Applying a TTL takes requests for each shard of a home in a bucket. Once nothing has expired for
/// longer than deleting takes, a pause that grows with the shards keeps their rate the same.
const EXPIRY_IDLE_AFTER: Duration = Duration::from_secs(300);
const EXPIRY_PAUSE_PER_SHARD: Duration = Duration::from_secs(15);
const EXPIRY_PAUSE_MIN: Duration = Duration::from_secs(1);
/// An unreachable home must not keep a process from exiting.
const WITHDRAWAL_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Housekeeping {
    process: Arc<Process>,
    selection: Arc<Selection>,
    /// The heartbeat as last written, and when. There is none after withdrawal, or for a replay.
    heartbeat: Mutex<Option<(Heartbeat, Option<Instant>)>>,
    expiries: Mutex<BTreeMap<Name, Expiry>>,
}

/// How a logstore's TTL has been applied.
struct Expiry {
    applied: Instant,
    /// The sum of its shards' floors, and when that last changed.
    floors: u64,
    floors_moved: Instant,
    error: Option<String>,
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
            let now = clock.instant();
            let new = Expiry { applied: now, floors: 0, floors_moved: now, error: None };
            let expiry = expiries.entry(logstore.name.clone()).or_insert(new);
            let floors = logstore.shards.iter().map(|shard| shard.floor.position).sum();
            if std::mem::replace(&mut expiry.floors, floors) != floors {
                expiry.floors_moved = now;
            }
            let is_idle = clock.elapsed(expiry.floors_moved) >= EXPIRY_IDLE_AFTER;
            let shards =
                if is_idle && home.polls_are_requests() { logstore.shards.len() } else { 0 };
            let pause = EXPIRY_PAUSE.max(EXPIRY_PAUSE_PER_SHARD * shards as u32);
            if all || clock.elapsed(expiry.applied) >= pause.min(ttl / 4) {
                let error = home.expire(&logstore.name).err().map(|error| error.to_string());
                if let Some(error) = error.as_ref().filter(|_| error != expiry.error) {
                    tracing::warn!(logstore = %logstore.name, "expired records stay for now: {error}");
                }
                (expiry.applied, expiry.error) = (clock.instant(), error);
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
