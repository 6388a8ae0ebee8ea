//! Shares the sandbox children among tenants. A child is used only with a slot, so the slots bound
//! their number and their memory.
//!
//! A logstore's jobs may hold only a part of their project's slots, and a project only a part of
//! all. So a key for one logstore or one project cannot take them all. Waiting is first come, first
//! served at each level, and holds no thread. Previews have slots of their own, so that a job that
//! is stuck can still be edited.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Instant;

use logferry_runtime::{Clock, SystemClock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Whom a function from the API is counted against: the logstore that its job reads, on which its
/// author's key has the admin right.
#[derive(Clone, Debug)]
pub struct Tenant {
    /// The logstore's project.
    pub project: String,
    /// Its name within the project.
    pub logstore: String,
}

pub(crate) struct Slots {
    all: Arc<Semaphore>,
    per_project: usize,
    per_logstore: usize,
    /// The CPU time for one batch, which bounds how long a slot is held without a break.
    cpu_seconds: u64,
    /// The shares that are in use, by project and by project and logstore.
    shares: Mutex<HashMap<ShareKey, Weak<Semaphore>>>,
}

type ShareKey = (String, Option<String>);

/// For running jobs. One job alone can use every core.
pub(crate) static JOBS: LazyLock<Slots> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get).max(2);
    Slots::new([2 * cores, cores + cores / 2, cores], 60)
});

/// For previews, and for compiling a job that is being saved.
pub(crate) static PREVIEWS: LazyLock<Slots> = LazyLock::new(|| Slots::new([3, 2, 1], 5));

/// How many more children may be in use.
pub(super) fn free() -> usize {
    JOBS.all.available_permits() + PREVIEWS.all.available_permits()
}

/// The right to use one child.
pub(crate) struct Slot {
    logstore: OwnedSemaphorePermit,
    project_and_all: [OwnedSemaphorePermit; 2],
    pub cpu_seconds: u64,
    pub acquired: Instant,
}

impl Slots {
    fn new([all, per_project, per_logstore]: [usize; 3], cpu_seconds: u64) -> Self {
        let all = Arc::new(Semaphore::new(all));
        Self { all, per_project, per_logstore, cpu_seconds, shares: Mutex::default() }
    }

    pub async fn acquire(&self, tenant: &Tenant) -> Slot {
        // The narrowest first, so that a tenant has no more than its share in the wider queues.
        let key = (tenant.project.clone(), Some(tenant.logstore.clone()));
        self.complete(take(self.share(key, self.per_logstore)).await, tenant).await
    }

    /// Lets other logstores' jobs go first. It keeps its place in its own logstore's share, which
    /// so bounds the attempts that have begun, each with a thread and buffers.
    pub async fn requeue(&self, slot: Slot, tenant: &Tenant) -> Slot {
        drop(slot.project_and_all);
        self.complete(slot.logstore, tenant).await
    }

    async fn complete(&self, logstore: OwnedSemaphorePermit, tenant: &Tenant) -> Slot {
        let project = take(self.share((tenant.project.clone(), None), self.per_project)).await;
        let project_and_all = [project, take(self.all.clone()).await];
        let (cpu_seconds, acquired) = (self.cpu_seconds, SystemClock.instant());
        Slot { logstore, project_and_all, cpu_seconds, acquired }
    }

    fn share(&self, key: ShareKey, size: usize) -> Arc<Semaphore> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        shares.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(size));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(key, Arc::downgrade(&share));
            share
        })
    }
}

async fn take(share: Arc<Semaphore>) -> OwnedSemaphorePermit {
    share.acquire_owned().await.expect("the semaphore is never closed")
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn neither_a_logstore_nor_a_project_can_take_every_slot() {
        let slots = Slots::new([4, 3, 2], 1);
        let take_all = |project: &str, logstore: &str| {
            let tenant = Tenant { project: project.into(), logstore: logstore.into() };
            Vec::from_iter(std::iter::from_fn(|| slots.acquire(&tenant).now_or_never()))
        };
        let held = [("a", "x"), ("a", "y"), ("a", "z"), ("b", "x"), ("c", "x")];
        let held = held.map(|(project, logstore)| take_all(project, logstore));
        assert_eq!(held.each_ref().map(Vec::len), [2, 1, 0, 1, 0]);
        drop(held);
        assert_eq!(take_all("c", "x").len(), 2);
    }
}
