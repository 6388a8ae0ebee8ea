//! Deletes the job's files that no snapshot refers to.
//!
//! Each commit journals the files that it does without, and they go as soon as the snapshots before
//! it have expired. A sweep of the table's directory finds the rest, such as what a killed process
//! left. It reads everything, so it runs less often as the table grows.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashSet;
use logferry_home::fault_point;

use super::directory::{VERSIONS_KEPT, version_of};
use super::error::Result;
use super::journal::CommitEvent;
use super::metadata::{Metadata, position_in};
use super::plan::Backlog;
use super::storage::{url_of, without_attempt};
use super::view::Updated;
use super::writer::TableWriter;
use crate::ledger::{LedgerChange, LedgerPosition};

const SWEEP_PERIOD_PER_FILE: Duration = Duration::from_millis(100);
/// A small table is swept as often as its snapshots expire, or this often.
const SWEEP_PERIOD: Duration = Duration::from_secs(3600);
const SWEEP_PERIOD_MAX: Duration = Duration::from_secs(86_400);

impl TableWriter {
    /// Cleans up after [`Self::update`], with the journal as that left it.
    pub fn clean_up(&mut self, updated: &Updated, must_sweep: bool) -> Result<()> {
        let (known, now) = (self.journal.state(), self.home.now());
        // Files of later commits than this may be about to be journaled.
        let settled_to = known.last_number;
        let is_sweep_due = known.swept.is_none_or(|(last, files)| {
            let by_size = SWEEP_PERIOD_PER_FILE * u32::try_from(files).unwrap_or(u32::MAX);
            let period =
                self.spec.keep_snapshots.min(SWEEP_PERIOD).max(by_size).min(SWEEP_PERIOD_MAX);
            !(last - period..last + period).contains(&now)
        });
        self.delete_retired(&updated.table)?;
        if must_sweep || is_sweep_due {
            let files = self.sweep(updated, settled_to)?;
            self.journal.append(CommitEvent::Swept(now, files))?;
        }
        Ok(())
    }

    fn delete_retired(&mut self, table: &Metadata) -> Result<()> {
        let (ancestry, retired) = (table.ancestry(), &self.journal.state().retired);
        let oldest = ancestry.last().map_or(0, |snapshot| snapshot.sequence_number);
        let due = retired.iter().take_while(|it| it.before <= oldest).count();
        if due == 0 {
            return Ok(());
        }
        // A tag or a branch may refer to any of them, which only the sweep can tell.
        if ancestry.len() == table.snapshots.len() {
            let mut urls = Vec::from_iter(retired.iter().take(due).flat_map(|it| it.urls.clone()));
            if urls.iter().any(|url| self.storage.owns_data(url)) {
                self.ledger.refresh()?;
                urls.retain(|url| !self.storage.owns_data(url) || self.ledger.is_replaced(url));
            }
            fault_point("before-table-delete");
            self.storage.delete(&urls)?;
        }
        self.journal.append(CommitEvent::Cleared(due))?;
        Ok(())
    }

    /// Returns how many files the table's directory had.
    fn sweep(&mut self, Updated { table, version, .. }: &Updated, settled_to: u64) -> Result<u64> {
        let (storage, listed) = (&self.storage, self.storage.list("")?);
        let count = listed.len() as u64;
        let mut unused = BTreeSet::from_iter(listed.into_iter().filter(|url| {
            storage.owns_data(url)
                || storage.commit_of(url).is_some_and(|number| number <= settled_to)
                || version_of(storage, url).is_some_and(|it| it + VERSIONS_KEPT <= *version)
        }));
        let mut seen = HashSet::default();
        for snapshot in &table.snapshots {
            unused.remove(&url_of(&snapshot.manifest_list));
            for manifest in storage.manifests(Some(snapshot))? {
                unused.remove(&url_of(&manifest.path));
                if seen.insert(manifest.path.clone()) {
                    for entry in storage.entries(&manifest)? {
                        unused.remove(&url_of(&entry.file.path));
                    }
                }
            }
        }
        let (data, mut urls): (Vec<_>, Vec<_>) =
            unused.into_iter().partition(|it| storage.owns_data(it));
        if !data.is_empty() {
            urls.extend(self.surplus(table, data)?);
        }
        self.storage.delete(&urls)?;
        Ok(count)
    }

    /// Of data files that no snapshot has, those that the ledger proves to be of no use: they were
    /// replaced, or another attempt at their rows won. Any other may be the only copy of its rows.
    fn surplus(&mut self, table: &Metadata, mut urls: Vec<String>) -> Result<Vec<String>> {
        let job = self.storage.job;
        let wanted =
            HashSet::from_iter(urls.iter().map(|url| without_attempt(url, job).to_owned()));
        let mut winners = HashSet::default();
        self.ledger.changes(&mut LedgerPosition::default(), |change| {
            let objects = match change {
                LedgerChange::Shipped(live) => vec![live],
                LedgerChange::Amended { added, .. } => added,
            };
            let objects = objects.into_iter().map(|live| live.url);
            winners.extend(objects.filter(|url| wanted.contains(without_attempt(url, job))));
            Ok(())
        })?;
        let won = HashSet::from_iter(winners.iter().map(|url| without_attempt(url, job)));
        urls.retain(|url| {
            self.ledger.is_replaced(url)
                || !winners.contains(url) && won.contains(without_attempt(url, job))
        });
        // A replaced object still enters the table, if that cannot take its replacement.
        let mut backlog = Backlog::at(position_in(&table.properties)?);
        self.read_backlog(&mut backlog)?;
        let awaited = backlog.urls();
        urls.retain(|url| !awaited.contains(url.as_str()));
        Ok(urls)
    }
}
