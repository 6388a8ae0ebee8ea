//! Compares a table with the ledger of the job's objects, and with the objects themselves. It changes
//! nothing, and the job may be running.

use std::collections::BTreeSet;

use foldhash::HashSet;
use logferry_home::{Home, Name};

use super::data_file::describe;
use super::error::{IcebergError, Result};
use super::metadata::{Metadata, Snapshot, position_in};
use super::plan::Backlog;
use super::storage::url_of;
use super::writer::{Loaded, TRIES_MAX, TableWriter};
use crate::error::TableError;
use crate::ledger::{LedgerPosition, LiveObjects};

/// What an audit of a table found.
#[derive(Default)]
pub(crate) struct TableAudit {
    /// What each fault concerns, and what is wrong.
    pub faults: Vec<(String, String)>,
    pub notes: Vec<String>,
}

/// The files of a table's current snapshot, by their URLs.
#[derive(Default)]
pub(super) struct Contents {
    pub own: BTreeSet<String>,
    /// Data files and delete files that the job did not write.
    pub foreign: Vec<String>,
}

/// How a table differs from the ledger, apart from what has yet to be committed.
pub(super) struct Differences {
    /// Objects in the ledger that the table lacks.
    pub absent: Vec<String>,
    /// Files of the job in the table that the ledger lacks.
    pub extra: Vec<String>,
    /// How many steps of the ledger have yet to be committed.
    pub waiting: usize,
}

/// Audits the table of `job`, if it has one.
pub(crate) fn audit(home: &Home, job: &Name) -> std::result::Result<TableAudit, TableError> {
    let run = || match TableWriter::open(home, job)? {
        Some(mut writer) => writer.audit(),
        None => Ok(TableAudit::default()),
    };
    run().map_err(|error| error.of_job(job))
}

/// The objects in the ledger of `job` that have left its table, if another engine has written files
/// of its own there. That engine may have deleted them since.
pub(crate) fn taken_over(home: &Home, job: &Name) -> std::result::Result<Vec<String>, TableError> {
    let run = || {
        let writer = TableWriter::open(home, job)?;
        let Some(mut writer) = writer.filter(|it| it.catalog.is_some()) else {
            return Ok(Vec::new());
        };
        let loaded = writer.load()?;
        let Some(table) = loaded.table.as_ref().filter(|_| writer.hold(&loaded).is_none()) else {
            return Ok(Vec::new());
        };
        let contents = writer.contents(table)?;
        let absent = writer.compare(table, &contents)?.absent;
        Ok(if contents.foreign.is_empty() { Vec::new() } else { absent })
    };
    match run() {
        // The audit of the table reports this.
        Err(IcebergError::Damaged(_)) => Ok(Vec::new()),
        result => result.map_err(|error| error.of_job(job)),
    }
}

impl TableWriter {
    pub fn contents(&self, table: &Metadata) -> Result<Contents> {
        let mut contents = Contents::default();
        for manifest in self.storage.manifests(table.current())? {
            for url in self.storage.entries(&manifest)?.iter().map(|it| url_of(&it.file.path)) {
                match !manifest.holds_deletes && self.storage.owns_data(&url) {
                    true if contents.own.contains(&url) => {
                        return Err(IcebergError::Damaged(format!("it lists {url} twice")));
                    }
                    true => drop(contents.own.insert(url)),
                    false => contents.foreign.push(url),
                }
            }
        }
        Ok(contents)
    }

    /// The URLs of the objects that belong in the table, and the position of the ledger that has them.
    pub fn live_urls(&mut self) -> Result<(BTreeSet<String>, LedgerPosition)> {
        let (mut objects, mut urls) = (LiveObjects::default(), BTreeSet::new());
        objects.refresh(&mut self.ledger)?;
        for live in objects.by_url.values() {
            urls.extend(self.takes(live)?.then(|| live.url.clone()));
        }
        Ok((urls, objects.position))
    }

    pub fn compare(&mut self, table: &Metadata, contents: &Contents) -> Result<Differences> {
        let (live, _) = self.live_urls()?;
        let mut backlog = Backlog::at(position_in(&table.properties)?);
        self.read_backlog(&mut backlog)?;
        let awaited = backlog.urls();
        let lacking = |one: &BTreeSet<String>, other| {
            one.difference(other).filter(|url| !awaited.contains(url.as_str())).cloned().collect()
        };
        Ok(Differences {
            absent: lacking(&live, &contents.own),
            extra: lacking(&contents.own, &live),
            waiting: backlog.steps.len(),
        })
    }

    /// The job's files whose size or statistics in the table are not those of the file. One that is
    /// missing or unreadable is left to the audit of objects.
    pub fn misdescribed(&self, table: &Metadata) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for manifest in self.storage.manifests(table.current())? {
            let files = self
                .storage
                .entries(&manifest)?
                .into_iter()
                .map(|it| (url_of(&it.file.path), it.file));
            let files = Vec::from_iter(files.filter(|(url, _)| self.storage.owns_data(url)));
            let urls = Vec::from_iter(files.iter().map(|(url, _)| url.as_str()));
            for ((url, listed), actual) in
                files.iter().zip(describe(&self.storage, &self.encoding, &urls)?)
            {
                // Another engine that merges manifests may put the columns in another order.
                fn is_within<T: PartialEq>(listed: &[T], actual: &[T]) -> bool {
                    listed == actual || listed.iter().all(|it| actual.contains(it))
                }
                let is_wrong = actual.is_ok_and(|actual| {
                    (listed.rows, listed.bytes) != (actual.rows, actual.bytes)
                        || !is_within(&listed.nulls, &actual.nulls)
                        || !is_within(&listed.lower, &actual.lower)
                        || !is_within(&listed.upper, &actual.upper)
                });
                found.extend(is_wrong.then(|| url.clone()));
            }
        }
        Ok(found)
    }

    /// The snapshots that cannot be read, each with the reason.
    pub fn damaged_snapshots(&self, table: &Metadata) -> Result<Vec<(i64, String)>> {
        let (mut sound, mut damaged) = (HashSet::default(), Vec::new());
        let mut read = |snapshot: &Snapshot| {
            for manifest in self.storage.manifests(Some(snapshot))? {
                if !sound.contains(&manifest.path) {
                    self.storage.entries(&manifest)?;
                    sound.insert(manifest.path);
                }
            }
            Ok(())
        };
        for snapshot in &table.snapshots {
            match read(snapshot) {
                Err(IcebergError::Damaged(why)) => damaged.push((snapshot.snapshot_id, why)),
                other => other?,
            }
        }
        Ok(damaged)
    }

    fn audit(&mut self) -> Result<TableAudit> {
        let mut loaded = self.load()?;
        for _ in 0..TRIES_MAX {
            let found = match self.audit_loaded(&loaded) {
                Err(IcebergError::Damaged(why)) => TableAudit {
                    faults: vec![(
                        self.storage.url.clone(),
                        format!("is a damaged Iceberg table: {why}"),
                    )],
                    notes: Vec::new(),
                },
                found => found?,
            };
            // Files go when a snapshot expires, so faults count only if none has done so meanwhile.
            let (earlier, later) = (loaded.table, self.load()?);
            let is_kept = |it: &Snapshot| {
                later.table.iter().any(|now| now.snapshot(it.snapshot_id).is_some())
            };
            if found.faults.is_empty() || earlier.iter().flat_map(|it| &it.snapshots).all(is_kept) {
                return Ok(found);
            }
            loaded = later;
        }
        Err(self.overtaken())
    }

    fn audit_loaded(&mut self, loaded: &Loaded) -> Result<TableAudit> {
        let (mut audit, url) = (TableAudit::default(), self.storage.url.clone());
        if let Some(hold) = self.hold(loaded) {
            audit.faults.push((url, format!("is held: {}", self.explain(hold))));
            return Ok(audit);
        } else if !loaded.has_true_hint && self.journal.state().pending.is_none() {
            let message =
                format!("has a version hint that does not name version {}", loaded.version);
            audit.faults.push((url.clone(), message));
        }
        let empty = self.empty_table();
        let table = loaded.table.as_ref().unwrap_or(&empty);
        let damaged = self.damaged_snapshots(table)?;
        for why in BTreeSet::from_iter(damaged.iter().map(|(_, why)| why)) {
            audit.faults.push((url.clone(), format!("is a damaged Iceberg table: {why}")));
        }
        if damaged.iter().any(|&(id, _)| Some(id) == table.current_id()) {
            return Ok(audit);
        }
        let contents = self.contents(table)?;
        let Differences { absent, extra, waiting } = self.compare(table, &contents)?;
        let mut report = |urls: Vec<String>, message: &str| {
            audit.faults.extend(urls.into_iter().map(|url| (url, message.to_owned())));
        };
        report(
            self.misdescribed(table)?,
            "has another size or other statistics than the Iceberg table says",
        );
        if contents.foreign.is_empty() {
            report(
                absent,
                "is not in the Iceberg table, so readers lack its rows; --repair adds it",
            );
            report(extra, "is in the Iceberg table, but is no longer one of the job's objects");
        } else {
            audit.notes.push(format!(
                "the Iceberg table has {} files of another engine and lacks {} of the job's objects, \
                 so its rows were not compared with the job's",
                contents.foreign.len(),
                absent.len()
            ));
        }
        if waiting > 0 {
            audit.notes.push(format!(
                "the Iceberg table has yet to take {waiting} changes to the job's objects; the job \
                 commits them when it runs"
            ));
        }
        Ok(audit)
    }
}
