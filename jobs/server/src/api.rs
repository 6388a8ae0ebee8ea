//! The state that all routes share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logferry_home::{Catalog, Change, Home, HomeError};
use logferry_record::Timestamp;
use logferry_spec::Named;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::access::{Access, Principal};
use crate::budget::MemoryBudget;
use crate::fresh::{FreshView, lock};
use crate::permits::KeyedSemaphore;
use crate::quotas::{QuotaError, Quotas};
use crate::search::SearchPermits;

/// Handlers mostly wait for an fsync, which they share. The runtime's other threads stay free for
/// jobs.
const HANDLERS_AT_ONCE: usize = 320;
const HANDLERS_AT_ONCE_PER_KEY: usize = 256;
/// A request for several shards appends to them side by side, each on a thread.
const APPEND_THREADS_MAX: usize = 256;
const KEY_LOOKUPS_AT_ONCE: usize = 32;

/// The operator's settings.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What keys other than root may create.
    pub quotas: Quotas,
    /// The server's own host names. A label in front of one of them is a project.
    pub domains: Vec<String>,
    /// The most bytes of requests in memory.
    pub in_flight_bytes: usize,
    /// How long a client may stay silent, or leave a reply unread.
    pub client_timeout: Duration,
    /// How long a search may run before it is cut off.
    pub search_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            quotas: Quotas::DEFAULT,
            domains: Vec::new(),
            in_flight_bytes: 128 << 20,
            client_timeout: Duration::from_secs(30),
            search_timeout: Duration::from_secs(30),
        }
    }
}

/// The HTTP API of one home. Clones share everything.
#[derive(Clone)]
pub struct Api(Arc<Shared>);

/// What is behind an [`Api`].
pub struct Shared {
    /// The home.
    pub home: Home,
    /// The operator's settings.
    pub settings: Settings,
    access: Access,
    named: Mutex<Arc<Named>>,
    append_threads: Semaphore,
    catalog: FreshView<()>,
    /// Held while a request changes the catalog. So concurrent requests cannot pass a quota together,
    /// and writes, which refresh the catalog, never wait behind more than one change.
    pub(crate) catalog_changes: Mutex<()>,
    pub(crate) decode_permits: KeyedSemaphore,
    pub(crate) budget: Arc<MemoryBudget>,
    pub(crate) handlers: KeyedSemaphore,
    pub(crate) searches: SearchPermits,
    pub(crate) key_lookups: Arc<Semaphore>,
    pub(crate) started: Timestamp,
    states: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Api {
    /// The API of `home`, for the holders of the keys in `access`.
    pub fn new(home: &Home, access: Access, settings: Settings) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Shared {
            home: home.clone(),
            access,
            named: Mutex::default(),
            catalog_changes: Mutex::default(),
            append_threads: Semaphore::new(APPEND_THREADS_MAX),
            catalog: FreshView::new(()),
            decode_permits: KeyedSemaphore::new(cores + 2, cores + 1),
            budget: MemoryBudget::new(settings.in_flight_bytes),
            handlers: KeyedSemaphore::new(HANDLERS_AT_ONCE, HANDLERS_AT_ONCE_PER_KEY),
            searches: SearchPermits::new(cores),
            key_lookups: Semaphore::new(KEY_LOOKUPS_AT_ONCE).into(),
            started: home.now(),
            states: Mutex::default(),
            settings,
        }))
    }

    /// The keys that it accepts.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The buckets and functions that callers may name.
    pub fn named(&self) -> Arc<Named> {
        lock(&self.named).clone()
    }

    /// Replaces them, from the next request on.
    pub fn set_named(&self, named: Named) {
        *lock(&self.named) = named.into();
    }

    /// Refuses `changes` if they pass a quota that applies to `principal`.
    pub(crate) fn check_quotas(
        &self,
        principal: &Principal,
        catalog: &Catalog,
        changes: &[Change],
    ) -> Result<(), QuotaError> {
        if principal.is_root() { Ok(()) } else { self.settings.quotas.check(catalog, changes) }
    }

    /// Runs `append` once there is room for the extra threads that so many `parts` take.
    pub(crate) fn with_append_threads<T>(&self, parts: usize, append: impl FnOnce() -> T) -> T {
        let threads = parts.min(self.home.store().appends_at_once()).clamp(1, APPEND_THREADS_MAX);
        let _permits =
            Handle::current().block_on(self.append_threads.acquire_many(threads as u32 - 1));
        append()
    }

    /// This server's one `T`, made on first use. A protocol keeps its own state here.
    pub(crate) fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = lock(&self.states);
        let state = states.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        state.clone().downcast().expect("it is stored under its own type")
    }

    /// The catalog as it is now. A write to a logstore that another process has since deleted and
    /// made again would otherwise be acknowledged and lost.
    pub(crate) fn catalog(&self) -> Result<Arc<Catalog>, HomeError> {
        self.catalog.read(|()| self.home.refresh().map(drop), |()| self.home.catalog())
    }
}
