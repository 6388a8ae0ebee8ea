//! The keys that a replace writes.
//!
//! ```text
//! PARTITION_<first receive time>_<job: 15>99999<attempt: 15><index: 6>SUFFIX
//! _logferry/_job<job>-plan-<attempt>
//! _logferry/_job<job>-replace-<number>
//! ```
//!
//! No window's key has 21 digits after its shard, so a new object is never taken for a window's.
//! Readers skip the hidden names, and no pattern for objects matches them: none has `_` and a digit.

use logferry_home::Id;
use logferry_objects::ShipPlan;
use logferry_record::Timestamp;

use crate::ship_job::root_of;

const NO_SHARD: &str = "99999";
const ATTEMPT_DIGITS: usize = 15;
const INDEX_DIGITS: usize = 6;

/// What comes before the time in a key or URL of `job`, and that time.
fn split(job: Id, path: &str) -> Option<(&str, Timestamp)> {
    let (before, after) = path.rsplit_once(&format!("_{job}")).filter(|it| !it.1.contains('/'))?;
    let (partition, time) = before.rsplit_once('_')?;
    let time = time.parse().ok().filter(|_| after.starts_with(|c: char| c.is_ascii_digit()))?;
    Some((partition, Timestamp::from_nanos(time)))
}

/// What the keys or URLs of one partition start with. An object that was renamed by hand has none.
pub(crate) fn partition_of(job: Id, path: &str) -> Option<&str> {
    split(job, path).map(|(partition, _)| partition)
}

/// When the first record of the object at this key or URL was received.
pub(crate) fn time_of(job: Id, path: &str) -> Option<Timestamp> {
    split(job, path).map(|(_, time)| time)
}

/// The key of a plan's `index`th output, in the partition of the old object at `path` below the
/// prefix.
pub(super) fn replacement_key(
    plan: &ShipPlan,
    job: Id,
    path: &str,
    attempt: Id,
    index: usize,
) -> String {
    let renamed = format!("{}part", &path[..path.rfind('/').map_or(0, |slash| slash + 1)]);
    let (partition, time) = split(job, path).unwrap_or((&renamed, Timestamp::default()));
    plan.layout.key(partition, time, &format!("{job}{NO_SHARD}{attempt}{index:0INDEX_DIGITS$}"))
}

fn id_in(digits: &str) -> Option<Id> {
    serde_json::from_str(digits).ok()
}

/// The attempt that wrote the object at this key or URL, if a replace did.
pub(crate) fn attempt_of(job: Id, path: &str) -> Option<Id> {
    let (_, digits) = path.rsplit('/').next()?.rsplit_once(&format!("_{job}{NO_SHARD}"))?;
    id_in(digits.get(..ATTEMPT_DIGITS)?)
}

/// A file of the job that readers skip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hidden {
    /// It exists for a moment, to test the job's rights.
    Probe,
    /// While this exists, the attempt has deleted no object.
    Plan(Id),
    /// The record of the replace with this number.
    Record(u64),
}

impl Hidden {
    /// What the keys of all of them start with.
    pub fn prefix(plan: &ShipPlan, job: Id) -> String {
        format!("{}_logferry/_job{job}-", root_of(plan))
    }

    pub fn key(self, plan: &ShipPlan, job: Id) -> String {
        let prefix = Self::prefix(plan, job);
        match self {
            Self::Probe => format!("{prefix}probe"),
            Self::Plan(attempt) => format!("{prefix}plan-{attempt}"),
            Self::Record(number) => format!("{prefix}replace-{number:010}"),
        }
    }

    /// Reads what follows [`Self::prefix`] in a key.
    pub fn parse(name: &str) -> Option<Self> {
        match name.split_once('-')? {
            ("plan", attempt) => id_in(attempt).map(Self::Plan),
            ("replace", number) => number.parse().ok().map(Self::Record),
            _ => None,
        }
    }
}
