//! Searching a logstore. There is no index: batches are skipped by their event-time bounds, and the
//! rest are scanned.
//!
//! A search only reads. It takes no lock and holds nothing back from expiry, and records that expire
//! under it are left out. Damage is an error, unless it has been accepted, and is then counted.

pub(crate) mod count;
pub(crate) mod hits;
pub(crate) mod merge;
pub(crate) mod place;
pub(crate) mod plan;
pub(crate) mod scan;
pub(crate) mod statistics;
pub(crate) mod top_values;

use std::collections::BTreeMap;
use std::time::Duration;

use logferry_record::{Cursor, ShardId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::filter::Filter;

/// Where each shard ended when it was searched.
pub type Ends = BTreeMap<ShardId, Cursor>;

/// What to look for, and where.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Which records match.
    pub filter: Filter,
    /// Only events from this time on.
    pub from: Option<Timestamp>,
    /// Only events before this time.
    pub to: Option<Timestamp>,
    /// Only this shard.
    pub shard: Option<ShardId>,
    /// Only what was written after an earlier search, which ended here.
    pub after: Ends,
    /// When to give up.
    pub limits: Limits,
}

impl Search {
    /// A search of everything, without limits.
    pub fn new(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    fn covers(&self, earliest: Timestamp, latest: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= latest) && self.to.is_none_or(|to| earliest < to)
    }
}

/// What a search may use before it is cut off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Counted from [`Search::plan`], and checked between batches.
    pub time: Option<Duration>,
    /// The bytes of one result, beside the batch that is being scanned.
    pub memory: Option<usize>,
}

/// Which limit ended a search early.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutOff {
    /// [`Limits::time`]
    Time,
    /// [`Limits::memory`]
    Memory,
}

/// How much was searched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// If there is one, the result may lack matches.
    pub cut_off: Option<CutOff>,
    /// The records that were tested.
    pub records: u64,
    /// Their keys' and values' bytes.
    pub raw_bytes: u64,
    /// Records that may be in the time range, but lie in accepted damage.
    pub lost: u64,
}
