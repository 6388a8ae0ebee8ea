//! The handle through which a process reaches a home. Clones share one view of the catalog, and
//! one writer for each shard, so that concurrent appends share an fsync.
//!
//! | Name in the store | Content |
//! |---|---|
//! | `catalog` | logstores and jobs |
//! | `logstores/ID/SHARD` | a shard |
//! | `jobs/ID/…` | a job's journals and staged output |
//! | `backup` | a backup's request that jobs pause |
//! | `activity`, `logstores/ID/activity` | in a bucket, notes that change before a shard grows |
//! | `presence/ID` | a heartbeat from each running process |

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use logferry_bucket::{Bucket, BucketError, BucketSpec};
use logferry_record::{ShardId, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use logferry_sequence::{Maintenance, Store, StoreError};

use crate::activity::ActivityWriter;
use crate::free_space::FreeSpaceState;
use crate::migration;
use crate::retention::RetentionState;
use crate::store::HomeStore;
use crate::{Catalog, Change, HomeError, Id, Ledger, Logstore, Shard, State};

/// Opens the bucket of a job, with a directory for temporary files.
pub type BucketOpener = fn(&BucketSpec, &Path) -> Result<Bucket, BucketError>;

/// An open home.
#[derive(Clone)]
pub struct Home(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    unmigrated_store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    open_bucket: BucketOpener,
    retention: RetentionState,
    free_space: FreeSpaceState,
    ledger: Mutex<Ledger<Arc<Catalog>>>,
    /// A copy of the ledger's state that can be read while the ledger waits for storage.
    catalog: Mutex<Arc<Catalog>>,
    shards: Mutex<HashMap<(Id, ShardId), Arc<Shard>>>,
    activity: Mutex<HashMap<Id, Arc<ActivityWriter>>>,
}

/// A panic ends the process, so a poisoned lock has nothing left to protect.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn open_store(place: &str) -> Result<Arc<dyn Store>, HomeError> {
    let store = match place.contains("://") {
        true => logferry_sequence::open_objects(place),
        false => logferry_sequence::open_directory(Path::new(place)),
    };
    store.map_err(|error| match error {
        StoreError::Unusable(reason) => HomeError::Refused(reason),
        other => other.into(),
    })
}

impl Home {
    /// Opens the directory or the `s3://` URL. A missing directory is made by the first write.
    pub fn open(place: &str) -> Result<Self, HomeError> {
        Self::on(open_store(place)?, Arc::new(SystemClock))
    }

    /// A home on any store, with any clock.
    pub fn on(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Result<Self, HomeError> {
        Self::with_buckets(store, clock, Bucket::open)
    }

    /// As [`Self::on`], with any buckets for its jobs.
    pub fn with_buckets(
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        open_bucket: BucketOpener,
    ) -> Result<Self, HomeError> {
        let home = Self::unread(store, clock, open_bucket);
        home.refresh()?;
        Ok(home)
    }

    /// A home whose catalog has not been read yet.
    pub(crate) fn unread(
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        open_bucket: BucketOpener,
    ) -> Self {
        let unguarded = Self::new(HomeStore::new(store.clone(), None), clock.clone(), open_bucket);
        let migration = Box::new(move || migration::migrate(&unguarded));
        Self::new(HomeStore::new(store, Some(migration)), clock, open_bucket)
    }

    fn new(home_store: HomeStore, clock: Arc<dyn Clock>, open_bucket: BucketOpener) -> Self {
        Self(Arc::new(Shared {
            store: Arc::new(home_store.clone()),
            ledger: Mutex::new(Ledger::new(home_store.sequence("catalog"))),
            unmigrated_store: home_store.inner,
            retention: RetentionState::new(&*clock),
            clock,
            open_bucket,
            free_space: FreeSpaceState::default(),
            catalog: Mutex::default(),
            shards: Mutex::default(),
            activity: Mutex::default(),
        }))
    }

    /// What to tell the user if deleting from this home does not remove the bytes.
    pub fn versioning_warning(&self) -> Option<String> {
        self.store().maintenance()?.keeps_deleted_versions().then(|| {
            format!(
                "the home {self} is in a versioned bucket, so expired and deleted records stay \
                 there as old versions; give its prefix a lifecycle rule with \
                 NoncurrentVersionExpiration and ExpiredObjectDeleteMarker"
            )
        })
    }

    /// The clock's time.
    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// The clock for everything that is done in this home.
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.0.clock
    }

    /// The bucket that a job writes to. This contacts nothing.
    pub fn bucket(&self, spec: &BucketSpec) -> Result<Bucket, BucketError> {
        (self.0.open_bucket)(spec, self.0.store.scratch())
    }

    pub(crate) fn retention(&self) -> &RetentionState {
        &self.0.retention
    }

    pub(crate) fn free_space(&self) -> &FreeSpaceState {
        &self.0.free_space
    }

    pub(crate) fn maintenance(&self) -> Result<&dyn Maintenance, HomeError> {
        let refused = || HomeError::Refused(format!("{self} cannot be checked or copied"));
        self.store().maintenance().ok_or_else(refused)
    }

    /// The store, for a write that means the same to every release.
    pub(crate) fn unmigrated_store(&self) -> &dyn Store {
        &*self.0.unmigrated_store
    }

    /// The directory or object store that holds the home.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// A fresh view of the ledger `name`. Folders of jobs and logstores go when those are deleted.
    pub fn ledger<S: State>(&self, name: &str) -> Ledger<S> {
        Ledger::new(self.0.store.sequence(name))
    }

    /// The catalog as last seen. This never waits for storage.
    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.0.catalog).clone()
    }

    /// The catalog as it is now.
    pub fn refresh(&self) -> Result<Arc<Catalog>, HomeError> {
        self.update(|_| Ok(Vec::new()))
    }

    /// Makes the changes that `decide` wants of the latest catalog, all or none, and returns the
    /// result. `decide` runs again if another process changes the catalog first. It must not
    /// itself refresh or update.
    pub fn update<E: From<HomeError>>(
        &self,
        mut decide: impl FnMut(&Catalog) -> Result<Vec<Change>, E>,
    ) -> Result<Arc<Catalog>, E> {
        let named = |error: HomeError| error.at(format_args!("the catalog of {self}"));
        let mut ledger = lock(&self.0.ledger);
        ledger.refresh().map_err(named)?;
        loop {
            let changes = decide(&self.publish(ledger.state()))?;
            let snapshot_at = ledger.snapshot_at();
            if changes.is_empty() || ledger.append(changes).map_err(named)? {
                if ledger.snapshot_at() > snapshot_at {
                    // A failure only leaves space in use, and the next snapshot tries again.
                    ledger.trim(snapshot_at).ok();
                }
                return Ok(self.publish(ledger.state()));
            }
        }
    }

    fn publish(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        *lock(&self.0.catalog) = catalog.clone();
        catalog.clone()
    }

    /// The shard `id` of `logstore`. This touches no storage.
    pub fn shard(&self, logstore: &Logstore, id: ShardId) -> Result<Arc<Shard>, HomeError> {
        let info = logstore.shard(id)?;
        if let Some(shard) = lock(&self.0.shards).get(&(logstore.id, id)) {
            shard.learn_of_losses(&info.lost);
            return Ok(shard.clone());
        }
        let parents = info.parents.iter().map(|&id| self.shard(logstore, id));
        let shard = Shard::new(
            logstore,
            info,
            self.0.store.sequence(&format!("{}/{id}", logstore.folder())),
            parents.collect::<Result<_, _>>()?,
            self.0.clock.clone(),
            self.polls_are_requests().then(|| self.activity_writer(logstore.id)),
        );
        Ok(lock(&self.0.shards).entry((logstore.id, id)).or_insert(Arc::new(shard)).clone())
    }

    fn activity_writer(&self, logstore: Id) -> Arc<ActivityWriter> {
        let new = || Arc::new(ActivityWriter::new(self, logstore));
        lock(&self.0.activity).entry(logstore).or_insert_with(new).clone()
    }

    pub(crate) fn forget_shards(&self, logstore: Id) {
        lock(&self.0.activity).remove(&logstore);
        lock(&self.0.shards).retain(|(id, _), _| *id != logstore);
    }
}

impl fmt::Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.store.fmt(f)
    }
}
