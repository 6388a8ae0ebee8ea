//! Which objects a rewrite reads, and by which version each is written again. What cannot work for
//! one of them is refused here, before anything is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logferry_encode::Encoding;
use logferry_home::SpecVersion;
use logferry_objects::{Input, RowChange, ShipPlan, check_query};
use logferry_partition::LayoutSpec;
use logferry_record::Timestamp;
use logferry_spec::ShipSpec;

use super::request::RewriteRequest;
use crate::error::TableError;
use crate::ledger::LiveObject;
use crate::ship_job::{ShipJob, destination};

/// Whole partitions, by the time in their names.
#[derive(Clone, Copy, Debug, Default)]
pub struct PartitionRange {
    /// The earliest such time.
    pub from: Option<Timestamp>,
    /// The time must be before this.
    pub to: Option<Timestamp>,
}

impl PartitionRange {
    /// Whether it has the partition of `key`. `None` if that depends on a time which the key lacks.
    pub fn includes(&self, plan: &ShipPlan, key: &str) -> Option<bool> {
        if self.from.or(self.to).is_none() {
            return Some(true);
        }
        let time = plan.layout.time_of_key(key)?.start;
        Some(self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time < to))
    }

    /// Why [`Self::includes`] has no answer for the object at `url`.
    pub fn no_time_in(url: &str) -> TableError {
        TableError::Refused(format!(
            "the partition of {url} does not name one span of time, so --from and --to cannot \
             choose it; leave them out"
        ))
    }
}

/// An object that is to be read.
pub(super) struct Chosen {
    pub live: LiveObject,
    pub input: Input,
    /// The version of what replaces it.
    pub version: SpecVersion,
    pub output: Arc<ShipPlan>,
}

pub(super) struct Selection<'a> {
    request: &'a RewriteRequest<'a>,
    /// For each version, the one that gives its objects their present columns.
    successors: BTreeMap<SpecVersion, SpecVersion>,
    /// Whether any object has been seen outside the range, and any inside it.
    has_seen: (bool, bool),
    warnings: BTreeSet<String>,
}

impl<'a> Selection<'a> {
    pub fn new(request: &'a RewriteRequest<'a>) -> Self {
        Self {
            request,
            successors: BTreeMap::new(),
            has_seen: (false, false),
            warnings: BTreeSet::new(),
        }
    }

    pub fn choose<'b>(
        &mut self,
        ship_job: &ShipJob,
        objects: impl Iterator<Item = &'b LiveObject>,
    ) -> Result<Vec<Chosen>, TableError> {
        let RewriteRequest { range, query, change, .. } = self.request;
        let mut chosen = Vec::new();
        // Objects come in the order of their keys, so those of one partition are together.
        let mut last: Option<(SpecVersion, String, bool)> = None;
        for live in objects {
            let (plan, key) = (ship_job.plan(live.version)?, &live.object.key);
            let partition = plan.layout.partition_of_key(key).unwrap_or(key);
            let is_included = match &last {
                Some((version, text, answer))
                    if (*version, &text[..]) == (live.version, partition) =>
                {
                    *answer
                }
                _ => {
                    let answer = range
                        .includes(&plan, key)
                        .ok_or_else(|| PartitionRange::no_time_in(&live.url))?;
                    self.note_divided_partition(&plan, key, answer);
                    last.insert((live.version, partition.to_owned(), answer)).2
                }
            };
            *(if is_included { &mut self.has_seen.1 } else { &mut self.has_seen.0 }) = true;
            if !is_included {
                continue;
            }
            let version = match change {
                RowChange::Columns => self.successor(ship_job, live.version)?,
                _ => live.version,
            };
            let output = ship_job.plan(version)?;
            if matches!(change, RowChange::Columns)
                && is_stored_alike(&plan.encoding, &output.encoding)
            {
                continue;
            }
            let refuse = |what: &str, why| {
                TableError::Refused(format!("{what} objects such as {}: {why}", live.url))
            };
            check_query(query, &plan, key)
                .map_err(|why| refuse("--where cannot be applied to", why))?;
            if version != live.version {
                let checked = output.encoding.check_conversion_from(&plan.encoding);
                checked.map_err(|why| refuse("the present columns cannot be given to", why))?;
            }
            self.note_limits(&plan.encoding);
            self.note_values_in_keys(&plan);
            let input = Input { plan, object: live.object.clone() };
            chosen.push(Chosen { live: live.clone(), input, version, output });
        }
        Ok(chosen)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let is_empty = self.has_seen == (true, false);
        let empty = is_empty.then(|| "no partition has a time in that range".to_owned());
        self.warnings.iter().cloned().chain(empty)
    }

    fn note_divided_partition(&mut self, plan: &ShipPlan, key: &str, is_included: bool) {
        let PartitionRange { from, to } = self.request.range;
        let Some(span) = from.or(to).and_then(|_| plan.layout.time_of_key(key)) else { return };
        for (flag, time) in [("--from", from), ("--to", to)] {
            if time.is_some_and(|time| span.start < time && time < span.end) {
                let (start, end) = (span.start, span.end);
                let fate = if is_included { "is taken whole" } else { "is left out" };
                self.warnings.insert(format!(
                    "{flag} lies inside the partition from {start} to {end}, which {fate}"
                ));
            }
        }
    }

    /// Keys are never rewritten, so a value that is in one is not erased with its rows.
    fn note_values_in_keys(&mut self, plan: &ShipPlan) {
        let RewriteRequest { query, change, .. } = self.request;
        for name in plan.layout.field_names().filter(|_| matches!(change, RowChange::Delete)) {
            if query.fields().iter().any(|field| field.name() == name) {
                self.warnings.insert(format!(
                    "`{name}` is part of the objects' keys, which stay in the job's journals and in \
                     the records under _logferry in the bucket"
                ));
            }
        }
    }

    /// Says what objects without a rest column cannot give back.
    fn note_limits(&mut self, encoding: &Encoding) {
        if encoding.columns.is_empty() || encoding.rest.is_some() {
            return;
        }
        let RewriteRequest { query, change, .. } = self.request;
        if query.comparisons().iter().any(|(field, _)| field.is_none()) {
            let text = "some objects have no rest column, so a term without a field is looked for only in their columns";
            self.warnings.insert(text.to_owned());
        }
        let dotted = encoding.columns.iter().map(|it| &it.name).find(|name| name.contains('.'));
        self.warnings.extend(match change {
            RowChange::Columns => Some("some objects have no rest column, so their new columns are null".to_owned()),
            RowChange::Function(_) => dotted.map(|name| {
                format!("some objects have no rest column, so the function gets `{name}` as one field, which VRL writes .\"{name}\"")
            }),
            RowChange::Delete => None,
        });
    }

    /// The latest version with the same partitions in the same place, since an object stays where it is.
    fn successor(
        &mut self,
        ship_job: &ShipJob,
        version: SpecVersion,
    ) -> Result<SpecVersion, TableError> {
        if let Some(found) = self.successors.get(&version) {
            return Ok(*found);
        }
        let place = |spec: &ShipSpec| {
            (
                destination(spec),
                LayoutSpec { prefix: String::new(), suffix: None, ..spec.layout.clone() },
            )
        };
        let (own, mut found) = (place(&*ship_job.spec(version)?), version);
        for later in ship_job.versions().take_while(|&later| later > version) {
            let spec = ship_job.spec(later)?;
            if place(&spec) == own && !spec.awaits_inference() {
                found = later;
                break;
            }
        }
        let present = ship_job.spec(ship_job.job().version())?;
        if !is_stored_alike(&ship_job.spec(found)?.full_encoding(), &present.full_encoding()) {
            self.warnings.insert(format!(
                "the objects in {} with partition = {:?} get the columns that the job last had there, \
                 which are not its present ones",
                own.0, own.1.partition
            ));
        }
        Ok(*self.successors.entry(version).or_insert(found))
    }
}

fn is_stored_alike(one: &Encoding, other: &Encoding) -> bool {
    one.has_same_rows(other)
        && (one.compression, &one.parquet) == (other.compression, &other.parquet)
}
