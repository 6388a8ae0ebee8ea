//! A job's `where`: which records of its logstore one version of the job takes.
//!
//! The answer depends on the version, the record and its place alone, so every attempt at a cut
//! gets the same rows. A version can carry earlier queries for the records before given cursors,
//! which lets several jobs change their queries at the same record.

use std::collections::BTreeMap;

use logferry_record::{BatchBuilder, BatchError, Cursor, ShardId, StoredBatch};
use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::query::Query;

/// A cursor in each shard. In a shard that it lacks, it is before every record.
pub type Boundary = BTreeMap<ShardId, Cursor>;

/// The stored form. The default takes every record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilterSpec {
    /// The job's `where`.
    pub query: Option<Query>,
    /// What applies in its place to older records, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<EarlierQuery>,
}

/// A query that has been replaced, and still applies to the records before a boundary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierQuery {
    /// The job's `where` at the time.
    pub query: Option<Query>,
    /// Until this has been chosen, the query applies to all records.
    pub until: Option<Boundary>,
}

impl FilterSpec {
    /// Whether the job has no `where`, and no earlier one that still applies.
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the place at which its query takes over has yet to be chosen.
    pub fn awaits_boundary(&self) -> bool {
        self.earlier.iter().any(|earlier| earlier.until.is_none())
    }
}

/// A [`FilterSpec`], compiled. It always has the default delimiters, so that an edit of an index
/// cannot change the rows of a cut.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    earlier: Vec<(Option<Filter>, Option<Boundary>)>,
    present: Option<Filter>,
}

impl JobFilter {
    /// Compiles `spec`.
    pub fn new(spec: &FilterSpec) -> Self {
        let compile =
            |query: &Option<Query>| query.as_ref().filter(|it| !it.matches_all()).map(Filter::new);
        Self {
            earlier: spec.earlier.iter().map(|it| (compile(&it.query), it.until.clone())).collect(),
            present: compile(&spec.query),
        }
    }

    /// Whether it leaves out no record, wherever that is.
    pub fn takes_all(&self) -> bool {
        self.present.is_none() && self.earlier.iter().all(|(filter, _)| filter.is_none())
    }

    fn at(&self, shard: ShardId, cursor: Cursor) -> Option<&Filter> {
        let applies = |until: &Boundary| until.get(&shard).is_some_and(|&end| cursor < end);
        let earlier = self.earlier.iter().find(|(_, until)| until.as_ref().is_none_or(applies));
        earlier.map_or(&self.present, |(filter, _)| filter).as_ref()
    }

    /// How many records it takes of the batch at `cursor`.
    pub fn count(
        &self,
        shard: ShardId,
        cursor: Cursor,
        batch: &StoredBatch,
    ) -> Result<u64, BatchError> {
        let Some(filter) = self.at(shard, cursor) else { return Ok(batch.size.records.into()) };
        Ok(matching_rows(filter, batch)?.into_iter().map(u64::from).sum())
    }

    /// The records that it takes of the batch at `cursor`, if there are any.
    pub fn select(
        &self,
        shard: ShardId,
        cursor: Cursor,
        batch: StoredBatch,
    ) -> Result<Option<StoredBatch>, BatchError> {
        match self.at(shard, cursor) {
            Some(filter) => filter.select(batch),
            None => Ok(Some(batch)),
        }
    }
}

fn matching_rows(filter: &Filter, batch: &StoredBatch) -> Result<Vec<bool>, BatchError> {
    Ok(filter.rows(&batch.decode_keys(&|key| filter.needs(key))?))
}

impl Filter {
    /// The records of `batch` that match, if any do. Only a batch that matches in part is decoded
    /// whole.
    pub fn select(&self, batch: StoredBatch) -> Result<Option<StoredBatch>, BatchError> {
        let rows = matching_rows(self, &batch)?;
        if !rows.contains(&true) {
            return Ok(None);
        } else if !rows.contains(&false) {
            return Ok(Some(batch));
        }
        let mut builder = BatchBuilder::default();
        batch.decode()?.for_each_record(|record| {
            if rows[record.row] {
                builder.push_record(record);
            }
        });
        Ok(builder.finish().map(|part| StoredBatch { default_time: batch.default_time, ..part }))
    }
}
