//! Plans commits: from what has happened in the ledger to a snapshot and its manifests.

use std::collections::{BTreeMap, BTreeSet};

use logferry_record::Timestamp;
use serde_json::json;

use super::data_file::describe;
use super::error::{IcebergError, Result};
use super::journal::Commit;
use super::manifest::Manifest;
use super::metadata::{
    COMMIT, COMPLETE_TO, JOB, Metadata, POSITION, Properties, SEQUENCE, SNAPSHOT, Schema,
    milliseconds,
};
use super::rest::RestCatalog;
use super::schema::evolve;
use super::snapshot::SnapshotWriter;
use super::storage::{random, uuid};
use super::writer::{Loaded, TableWriter};
use crate::ledger::{Cause, LedgerChange, LedgerPosition, LiveObject};
use crate::markers::journaled_frontier;

/// This many footers are in memory at once.
const FILES_AT_ONCE: usize = 256;

/// One step of the ledger, by URLs.
pub(super) struct Step {
    /// `None` for an object that was shipped.
    pub cause: Option<Cause>,
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

/// What a table lacks of the ledger.
#[derive(Default)]
pub(super) struct Backlog {
    pub steps: Vec<Step>,
    /// Where the steps end.
    pub position: LedgerPosition,
    /// With the steps, the table has every record that was received before this.
    pub complete_to: Option<Timestamp>,
    /// Whether it leaves out a rewrite that has not ended, so that all of that is one snapshot.
    pub awaits_rewrite: bool,
}

impl Backlog {
    pub fn at(position: LedgerPosition) -> Self {
        Self { position, ..Self::default() }
    }

    /// Every URL that a step names.
    pub fn urls(&self) -> BTreeSet<&str> {
        let urls = self.steps.iter().flat_map(|step| step.removed.iter().chain(&step.added));
        urls.map(String::as_str).collect()
    }
}

/// A commit that is not journaled yet.
pub(super) struct Draft {
    pub commit: Commit,
    /// The URLs of the files that were written for it.
    written: Vec<String>,
    /// Whether it leaves out a compaction or a rewrite, whose files another engine has changed.
    pub skips_replace: bool,
}

/// What some steps come to.
#[derive(Default)]
struct NetChange<'a> {
    /// With the paths of their manifests.
    removed: BTreeMap<String, String>,
    added: BTreeSet<&'a str>,
    /// Objects that no later snapshot needs, whether or not an earlier one had them.
    dropped: Vec<&'a str>,
    skips_replace: bool,
}

fn net_change<'a>(steps: &'a [Step], snapshot: &SnapshotWriter<'_>) -> Result<NetChange<'a>> {
    // An adopted object may be in the table already, with other bytes.
    let outgoing = |step: &'a Step| {
        let adopted = step.added.iter().filter(|_| step.cause == Some(Cause::Adoption));
        step.removed.iter().chain(adopted).map(String::as_str)
    };
    let mut earlier = BTreeSet::from_iter(steps.iter().flat_map(outgoing));
    for step in steps.iter().filter(|step| step.cause != Some(Cause::Adoption)) {
        step.added.iter().for_each(|url| _ = earlier.remove(url.as_str()));
    }
    let (mut held, mut net) = (snapshot.find(&earlier)?, NetChange::default());
    for step in steps {
        // The rows of an input that has left the table are in another engine's files or were
        // deleted, so adding the output would repeat them or bring them back.
        let has = |url: &String| net.added.contains(url.as_str()) || held.contains_key(url);
        if matches!(step.cause, Some(Cause::Compaction | Cause::Rewrite))
            && (snapshot.has_delete_files() || !step.removed.iter().all(has))
        {
            net.skips_replace = true;
            continue;
        }
        for url in outgoing(step) {
            net.added.remove(url);
            net.removed.extend(held.remove_entry(url));
        }
        net.dropped.extend(step.removed.iter().map(String::as_str));
        net.added.extend(step.added.iter().map(String::as_str));
    }
    Ok(net)
}

impl TableWriter {
    /// Whether `live` belongs in the table. Before it had one, the job may have shipped elsewhere.
    pub fn takes(&self, live: &LiveObject) -> Result<bool> {
        Ok(self.ledger.ship_job.spec(live.version)?.is_iceberg())
    }

    /// Adds what has happened in the ledger since the end of `backlog`.
    pub fn read_backlog(&mut self, backlog: &mut Backlog) -> Result<()> {
        let (mut changes, mut position) = (Vec::new(), backlog.position.clone());
        let collect = |change| {
            changes.push(change);
            Ok(())
        };
        match backlog.awaits_rewrite {
            true => self.ledger.changes_outside_rewrite(&mut position, collect)?,
            false => self.ledger.changes(&mut position, collect)?,
        }
        let mut steps = Vec::new();
        for change in changes {
            let (cause, mut removed, objects) = match change {
                LedgerChange::Shipped(live) => (None, Vec::new(), vec![live]),
                LedgerChange::Amended { cause, removed, added } => (Some(cause), removed, added),
            };
            let mut added = Vec::new();
            for live in objects {
                added.extend(self.takes(&live)?.then_some(live.url));
            }
            removed.retain(|url| self.storage.owns_data(url));
            if !removed.is_empty() || !added.is_empty() {
                steps.push(Step { cause, removed, added });
            }
        }
        backlog.steps.append(&mut steps);
        backlog.position = position;
        Ok(())
    }

    /// The receive time before which every record is in the ledger. It is true of any later read.
    pub fn frontier(&self) -> Result<Timestamp> {
        let (source, now) = (self.ledger.ship_job.source()?, self.home.now());
        for shard in source.writable() {
            // An idle shard's time stands still otherwise. A full home must not keep rows out of
            // the table, and without this entry the frontier is only earlier.
            self.home.shard(&source, shard.id)?.promise(now).ok();
        }
        let frontier = journaled_frontier(&self.home, &self.ledger.ship_job.job(), &self.spec)?;
        Ok(frontier.min(now).min(self.spec.end_at.unwrap_or(Timestamp::MAX)))
    }

    /// A new table of the job's.
    pub fn empty_table(&self) -> Metadata {
        // The bits that say that it is a random UUID.
        let bits = random() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
        let properties = Properties::from([(JOB.to_owned(), self.storage.job.to_string())]);
        Metadata::new(uuid(bits), self.storage.location(), Schema::of(&self.encoding), properties)
    }

    /// Makes the table in `catalog`, which has none. The caller loads it again.
    pub fn create(&self, catalog: &RestCatalog) -> Result<()> {
        let table = self.empty_table();
        catalog.create(&table.location, table.schema()?, table.properties.clone())
    }

    /// A commit that brings the schema of `table` up to date and expires its old snapshots.
    pub fn draft(&self, table: &Metadata, version: u64) -> Result<Draft> {
        let (known, now) = (self.journal.state(), self.home.now());
        let expiry_times = table.expiry_times(self.spec.keep_snapshots).into_iter();
        let schema = evolve(table, &self.encoding, &self.name)?;
        let commit = Commit {
            number: known.last_number.max(table.last_commit()) + 1,
            version: if self.catalog.is_some() { 0 } else { known.last_version.max(version) + 1 },
            // Readers refuse a table whose times go backwards.
            time_ms: milliseconds(now).max(table.last_updated_ms + 1),
            fresh: None,
            uuid: table.table_uuid.clone(),
            parent: table.current_id(),
            schema: schema.map(|schema| (table.current_schema_id, schema)),
            snapshot: None,
            properties: Properties::new(),
            expired: expiry_times.filter(|&(_, time)| time <= now).map(|(id, _)| id).collect(),
            retired: Vec::new(),
            is_repair: false,
        };
        Ok(Draft { commit, written: Vec::new(), skips_replace: false })
    }

    /// Adds to `draft` the snapshot that `backlog` makes of the files in `manifests`.
    pub fn add_snapshot(
        &self,
        draft: &mut Draft,
        (table, manifests): (&Metadata, Vec<Manifest>),
        backlog: &Backlog,
    ) -> Result<()> {
        let commit = &mut draft.commit;
        let schema =
            commit.schema.as_ref().map_or_else(|| table.schema(), |(_, it)| Ok(it))?.clone();
        let mut snapshot =
            SnapshotWriter::new(&self.storage, (table, &schema), commit.number, manifests)?;
        let mut properties = Properties::from([
            (COMMIT.to_owned(), commit.number.to_string()),
            (POSITION.to_owned(), json!(backlog.position).to_string()),
        ]);
        properties
            .extend(backlog.complete_to.map(|time| (COMPLETE_TO.to_owned(), time.to_string())));
        let keeps_rows = backlog.steps.iter().all(|step| step.cause == Some(Cause::Compaction));
        let mut write = || {
            let net = net_change(&backlog.steps, &snapshot)?;
            snapshot.remove(&net.removed)?;
            for urls in Vec::from_iter(net.added.iter().copied()).chunks(FILES_AT_ONCE) {
                for (url, file) in urls.iter().zip(describe(&self.storage, &self.encoding, urls)?) {
                    snapshot.add(file.map_err(|why| self.unusable(url, &why))?)?;
                }
            }
            Ok((snapshot.finish(commit.time_ms, keeps_rows, &properties)?, net))
        };
        // A hold can last for days, and each try would leave its files.
        let (finished, net) =
            write().inspect_err(|_: &IcebergError| _ = self.storage.delete(&snapshot.written))?;
        properties.insert(SNAPSHOT.to_owned(), finished.snapshot_id.to_string());
        properties.insert(SEQUENCE.to_owned(), finished.sequence_number.to_string());
        let replaced = net.dropped.into_iter().filter(|url| self.ledger.is_replaced(url));
        commit.retired = replaced.map(str::to_owned).chain(snapshot.retired).collect();
        (commit.snapshot, commit.properties) = (Some(finished), properties);
        (draft.written, draft.skips_replace) = (snapshot.written, net.skips_replace);
        Ok(())
    }

    fn unusable(&self, url: &str, why: &str) -> IcebergError {
        IcebergError::Failed(format!(
            "{url} {why}, so it cannot enter the table; `logferry verify {} --repair` writes it \
             again, or move it away and use --adopt",
            self.name
        ))
    }

    /// Journals and sends a draft. False if another process came first.
    pub fn submit(&mut self, Draft { commit, written, .. }: Draft, loaded: Loaded) -> Result<bool> {
        let has_begun = self.begin(commit, loaded)?;
        if !has_begun {
            self.storage.delete(&written)?;
        }
        Ok(has_begun)
    }
}
