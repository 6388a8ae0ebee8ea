//! Looks beside a window's keys for objects of the same job that the home knows nothing of.
//!
//! A home that was restored from a backup cuts again where the backup ended, and the bucket may
//! hold a window that starts there and ends elsewhere. It begins at one of the new window's batches,
//! so listing one key prefix in the first batch's partitions finds it, however large the bucket is.
//!
//! With a filter, a window that has no match leaves no object. So the other window may begin at any
//! batch up to the first match, and it is in that match's partitions, even if this window ends sooner.
//!
//! If another job feeds the logstore, that one is restored too, and stores its records again at the
//! same cursors but at later times. Finding their first copies takes a wider listing.

use std::collections::BTreeSet;
use std::sync::Arc;

use logferry_home::journal::{Cut, OpenTask, Progress};
use logferry_home::{
    BatchHeader, Catalog, ErrorKind, Home, HomeError, Job, Logstore, Name, SpecVersion, TaskError,
};
use logferry_partition::partitions_of;
use logferry_record::{Cursor, ShardId, StoredBatch, Timestamp};

use crate::plan::ShipPlan;
use crate::window_id::WindowId;

/// One partition would do, unless the other window's upload was interrupted.
const PARTITIONS_MAX: usize = 8;
/// The other window may have been cut under any version since the last finished task's.
const VERSIONS_MAX: u32 = 8;

/// Compiles a version of a shipping job.
pub type ShipPlanner = fn(&Home, &Job, SpecVersion) -> Result<ShipPlan, TaskError>;

/// The listings to make for one open task.
pub struct KeyCheck {
    window: WindowId,
    /// The task may itself have left objects under an earlier version.
    is_replanned: bool,
    /// If set, a window that starts at the same cursor and was received from then on conflicts too.
    refilled_since: Option<Timestamp>,
    /// The cursor and receive time of each of the window's batches.
    batches: BTreeSet<(Cursor, Timestamp)>,
    listings: Vec<Listing>,
    is_filtered: bool,
    writes_objects: bool,
}

struct Listing {
    plan: Arc<ShipPlan>,
    partition: String,
    prefix: String,
    /// Whether `plan` is the task's own version.
    is_own_version: bool,
    /// The URL that the task would write for this partition. Another version's partition for the
    /// first batch can be the task's own for a later one.
    own_url: String,
}

/// What lies beside a window's keys.
#[derive(Default)]
pub struct Neighbours {
    /// Whether an object of this very window is there already.
    pub has_own: bool,
    /// The URLs of objects that hold some of the same records under other keys.
    pub conflicts: Vec<String>,
    /// Whether one of them holds records that an upstream job has since stored again.
    is_refilled: bool,
}

impl KeyCheck {
    /// Works out where to look for one of the open tasks in `progress`. This may read the home.
    pub fn prepare(
        home: &Home,
        job: &Job,
        shard: ShardId,
        (progress, task): (&Progress, &OpenTask),
        planner: ShipPlanner,
    ) -> Result<Self, TaskError> {
        let (cut, latest) = (&task.cut, job.version().0);
        let window = WindowId::of(shard, cut);
        let oldest = progress.done_version.0.max(latest.saturating_sub(VERSIONS_MAX));
        let others = (oldest..=latest).map(SpecVersion).filter(|&it| it != cut.version);
        let mut plans = vec![Arc::new(planner(home, job, cut.version)?)];
        plans.extend(others.filter_map(|version| planner(home, job, version).ok().map(Arc::new)));

        let whole = |plan: &ShipPlan| plan.layout.partition_of_window(cut.first_time);
        let (catalog, is_filtered) =
            (home.catalog(), plans.iter().any(|it| !it.filter.takes_all()));
        let source = catalog.logstore_by_id(job.source.expect("a shipping job has a source"))?;
        let (mut listings, mut seen, mut writes_objects) = (Vec::new(), BTreeSet::new(), true);
        for (index, plan) in plans.iter().enumerate() {
            let mut batch = None;
            if whole(plan).is_none() || index == 0 && !plan.filter.takes_all() {
                batch = first_batch(home, job, (source, shard), cut, plan)?;
                let is_inside = batch.as_ref().is_some_and(|(cursor, _)| *cursor < cut.end.cursor);
                writes_objects &= is_inside || index > 0 || plan.filter.takes_all();
            }
            let partitions = match (whole(plan), &batch) {
                (Some(partition), _) => [partition.text].into(),
                (None, Some((_, batch))) => {
                    partitions_of(&plan.layout, cut.first_time, batch).unwrap_or_default()
                }
                (None, None) => BTreeSet::new(),
            };
            for partition in partitions.iter().take(PARTITIONS_MAX) {
                let last = WindowId { first_time: cut.last_time, ..window };
                let later = plan.layout.partition_of_window(cut.last_time).filter(|_| is_filtered);
                let prefix = shared_start(
                    &plan.key_prefix(window, partition),
                    &plan.key_prefix(last, later.as_ref().map_or(partition, |it| &it.text)),
                );
                let own_url = plans[0].url_of(&plans[0].key(window, partition));
                if seen.insert(plan.url_of(&prefix)) {
                    listings.push(Listing {
                        plan: plan.clone(),
                        partition: partition.clone(),
                        prefix,
                        is_own_version: index == 0,
                        own_url,
                    });
                }
            }
        }
        let batches = batch_starts(home, source, shard, task)?;
        Ok(Self {
            window,
            is_replanned: task.is_replanned,
            refilled_since: None,
            batches,
            listings,
            is_filtered,
            writes_objects,
        })
    }

    /// False if the job's filter leaves nothing of the window. Then the bucket would have nothing of
    /// it even if it had been shipped before.
    pub fn writes_objects(&self) -> bool {
        self.writes_objects
    }

    /// Also looks for an earlier window at the same cursor, if another job feeds this one. It lists
    /// all partitions since the job's last task, so it is meant for the first window after a start.
    pub fn widen(&mut self, catalog: &Catalog, job: &Job, progress: &Progress) {
        let feeds = |other: &Arc<Job>| job.source.is_some_and(|id| other.outputs.contains(&id));
        if !catalog.jobs.values().any(feeds) {
            return;
        }
        let since = progress.last_done.max(job.adopted_at).unwrap_or(job.created);
        self.refilled_since = Some(since);
        for Listing { plan, partition, prefix, .. } in &mut self.listings {
            let then = plan.layout.partition_of_window(since);
            let earliest =
                plan.layout.key(then.as_ref().map_or(partition, |it| &it.text), since, "");
            *prefix = shared_start(prefix, &earliest);
        }
    }

    fn conflicts_with(&self, other: WindowId) -> bool {
        let WindowId { shard, begin, first_time, .. } = self.window;
        let is_first_copy = self
            .refilled_since
            .is_some_and(|since| (since..first_time).contains(&other.first_time));
        other.shard == shard
            && (other.begin == begin && (other.first_time == first_time || is_first_copy)
                || self.is_filtered && is_first_copy && other.begin > begin
                || self.batches.contains(&(other.begin, other.first_time)))
    }

    /// Makes the listings. A job that may not list finds nothing.
    pub async fn run(&self) -> Result<Neighbours, TaskError> {
        let mut found = Neighbours::default();
        for Listing { plan, partition, prefix, is_own_version, own_url } in &self.listings {
            let keys = match plan.bucket.list(prefix).await {
                Ok(keys) => keys,
                // Another version's bucket may be gone, and must not stop this one.
                Err(error) if !is_own_version || error.is_denied() || error.is_missing_bucket() => {
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            for key in keys {
                let window = plan.window_of(&key);
                // A wide listing also has this window's objects in its other partitions.
                let may_be_elsewhere =
                    self.is_replanned || !key.starts_with(&plan.key_prefix(self.window, partition));
                if *own_url == plan.url_of(&plan.without_attempt(&key))
                    || window == Some(self.window) && may_be_elsewhere
                {
                    found.has_own = true;
                } else if window.is_some_and(|it| self.conflicts_with(it)) {
                    found.conflicts.push(plan.url_of(&key));
                    found.is_refilled |=
                        window.is_some_and(|it| it.first_time < self.window.first_time);
                }
            }
        }
        Ok(found)
    }
}

impl Neighbours {
    /// The error that holds `job`, if there is a conflict.
    pub fn error(&self, job: &Name) -> Option<TaskError> {
        let mut message = format!(
            "{} already holds records that this home has yet to ship, as when a home is restored \
             from a backup; nothing was written. Run `logferry verify {job} --adopt` to take in \
             what the bucket has",
            self.conflicts.first()?
        );
        if self.is_refilled {
            message += &format!(
                ". The job upstream has stored those records again, so they are then shipped twice. If \
                 its input is still whole, move away instead the objects that `logferry verify {job}` \
                 calls stray"
            );
        }
        Some(TaskError::new(ErrorKind::Conflict, message))
    }
}

fn shared_start(one: &str, other: &str) -> String {
    one.chars().zip(other.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect()
}

/// The window before the one in the bucket may never have arrived, so that one can start at any
/// batch of this task.
fn batch_starts(
    home: &Home,
    source: &Logstore,
    shard: ShardId,
    OpenTask { cut, .. }: &OpenTask,
) -> Result<BTreeSet<(Cursor, Timestamp)>, HomeError> {
    let (shard, mut from, mut starts) = (home.shard(source, shard)?, cut.begin, BTreeSet::new());
    while from.cursor < cut.end.cursor {
        let page = match shard.page(from) {
            // The attempt will fail there before it completes an object, and name the fix.
            Err(HomeError::Damaged(_) | HomeError::Expired(_)) => break,
            page => page?,
        };
        let inside = page.headers.iter().filter(|header| header.begin.cursor < cut.end.cursor);
        starts.extend(inside.map(|header| (header.begin.cursor, header.time)));
        let Some(reached) = page.reached else { break };
        from = reached.end;
    }
    Ok(starts)
}

/// The first records that `plan` takes from the start of `cut` on, and their batch's cursor.
fn first_batch(
    home: &Home,
    job: &Job,
    (source, id): (&Logstore, ShardId),
    cut: &Cut,
    plan: &ShipPlan,
) -> Result<Option<(Cursor, StoredBatch)>, HomeError> {
    let (shard, (size, interval)) = (home.shard(source, id)?, plan.window_limits);
    let looks_ahead =
        !plan.filter.takes_all() && plan.layout.partition_of_window(cut.first_time).is_none();
    let end = if looks_ahead { shard.tail()?.end } else { cut.end };
    for read in shard.batches(cut.begin, end.cursor).skipping(&job.gaps_in(source, id)) {
        let (BatchHeader { begin, time, .. }, batch) = match read {
            // The attempt will fail on the same batch before it writes anything, and name the fix.
            Err(HomeError::Damaged(_) | HomeError::Expired(_)) => break,
            read => read?,
        };
        // No window that starts in this one reaches so far.
        if begin.raw_bytes > cut.end.raw_bytes + size || time > cut.last_time + interval {
            break;
        } else if let Ok(Some(batch)) = plan.filter.select(id, begin.cursor, batch) {
            return Ok(Some((begin.cursor, batch)));
        }
    }
    Ok(None)
}
