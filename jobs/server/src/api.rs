//! The state that all routes share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logferry_home::{Catalog, Home, HomeError};
use logferry_record::Timestamp;
use logferry_spec::Named;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::access::Access;
use crate::fresh::{FreshView, lock};
use crate::limits::MemoryBudget;

/// Handlers mostly wait for an fsync, which they share. The runtime's other threads stay free for
/// jobs.
const HANDLERS_AT_ONCE: usize = 256;
const KEY_LOOKUPS_AT_ONCE: usize = 32;

/// The operator's settings.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The buckets and functions that callers may name.
    pub named: Named,
    /// The server's own host names. A label in front of one of them is a project.
    pub domains: Vec<String>,
    /// The most bytes of requests in memory.
    pub in_flight_bytes: usize,
    /// How long a client may stay silent, or leave a reply unread.
    pub client_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let (named, domains) = Default::default();
        Self { named, domains, in_flight_bytes: 128 << 20, client_timeout: Duration::from_secs(30) }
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
    catalog: FreshView<()>,
    decode_permits: Semaphore,
    pub(crate) budget: Arc<MemoryBudget>,
    pub(crate) handlers: Arc<Semaphore>,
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
            catalog: FreshView::new(()),
            decode_permits: Semaphore::new(cores + 1),
            budget: MemoryBudget::new(settings.in_flight_bytes),
            handlers: Semaphore::new(HANDLERS_AT_ONCE).into(),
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

    /// Runs `work` once a permit is free. There are few, since each may hold a decompressed body.
    pub(crate) fn with_decode_permit<T>(&self, work: impl FnOnce() -> T) -> T {
        let _permit = Handle::current().block_on(self.decode_permits.acquire());
        work()
    }
}
