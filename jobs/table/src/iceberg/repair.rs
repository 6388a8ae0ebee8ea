//! Makes a table agree with the ledger again, in one snapshot.
//!
//! A table that has only the job's files is compared with the ledger file by file. Another engine's
//! files may hold rows of the job's, so there only what the table provably never had is added.

use std::collections::BTreeSet;

use logferry_home::{Home, Name};
use logferry_record::{Timestamp, parse_time_in};

use super::audit::Contents;
use super::error::{IcebergError, Result};
use super::metadata::{COMPLETE_TO, Metadata, position_in};
use super::plan::{Backlog, Step};
use super::storage::{url_of, without_attempt};
use super::view::Occasion;
use super::writer::{Hold, Loaded, TRIES_MAX, TableWriter};
use crate::error::TableError;
use crate::ledger::Cause;

/// Commits whatever the table of `job` lacks of the ledger, and builds it again if it is lost.
pub(crate) fn repair(home: &Home, job: &Name) -> std::result::Result<(), TableError> {
    let run = || TableWriter::open(home, job)?.map_or(Ok(()), |mut writer| writer.repair());
    run().map_err(|error| error.of_job(job))
}

/// Commits what has just been adopted. True if the table had commits that the home lacked.
pub(crate) fn adopt(home: &Home, job: &Name) -> std::result::Result<bool, TableError> {
    let run = || TableWriter::open(home, job)?.map_or(Ok(false), |mut writer| writer.adopt());
    match run() {
        // The audit that follows reports this.
        Err(IcebergError::Damaged(_)) => Ok(false),
        result => result.map_err(|error| error.of_job(job)),
    }
}

impl TableWriter {
    fn repair(&mut self) -> Result<()> {
        let mut sent = None;
        for _ in 0..TRIES_MAX {
            let loaded = self.settle()?;
            match (self.hold(&loaded), &loaded.table) {
                (Some(hold @ (Hold::Foreign | Hold::Upgraded | Hold::Ahead)), _) => {
                    return Err(IcebergError::Failed(self.explain(hold)));
                }
                (None, Some(table)) if sent.is_some_and(|it| table.last_commit() >= it) => {
                    return Ok(());
                }
                (_, None) if let Some(catalog) = &self.catalog => self.create(catalog)?,
                (hold, table) => {
                    let readable = table.as_ref().filter(|_| hold != Some(Hold::Moved));
                    let damaged =
                        readable.map(|table| self.damaged_snapshots(table)).transpose()?;
                    let damaged = Vec::from_iter(damaged.into_iter().flatten().map(|(id, _)| id));
                    sent = self.mend(loaded, &damaged)?;
                }
            }
        }
        Err(self.overtaken())
    }

    fn adopt(&mut self) -> Result<bool> {
        let mut was_ahead = false;
        for _ in 0..TRIES_MAX {
            let loaded = self.settle()?;
            match self.hold(&loaded) {
                Some(Hold::Ahead) => {
                    was_ahead = true;
                    self.mend(loaded, &[])?;
                }
                None | Some(Hold::Moved) => {
                    return self.update(Occasion::End, &mut None).map(|_| was_ahead);
                }
                Some(_) => return Ok(was_ahead),
            }
        }
        Err(self.overtaken())
    }

    /// Sends a commit that gives the table the ledger's objects and expires the `damaged` snapshots.
    /// Returns its number, unless another process came first.
    pub fn mend(&mut self, loaded: Loaded, damaged: &[i64]) -> Result<Option<u64>> {
        let (hold, complete_to) = (self.hold(&loaded), Some(self.frontier()?));
        let has_sound_files = |table: &&Metadata| {
            let has_moved = self.catalog.is_none() && table.location != self.storage.location();
            !has_moved
                && loaded.version >= self.journal.state().last_version
                && table.current_id().is_none_or(|id| !damaged.contains(&id))
        };
        let sound = loaded.table.as_ref().filter(has_sound_files);
        let mut fresh = None;
        let table = match (sound, &loaded.table) {
            (Some(table), _) => table,
            (None, Some(table)) if self.catalog.is_some() => {
                if !table.snapshots.iter().all(|snapshot| snapshot.is_ours()) {
                    return Err(self.cannot_tell("its current snapshot cannot be read"));
                }
                table
            }
            (None, _) => &*fresh.insert(self.empty_table()),
        };
        let (contents, changed) = match sound.map(|table| self.contents(table)) {
            Some(Ok(contents)) => (contents, self.misdescribed(table)?),
            Some(Err(IcebergError::Failed(why))) => return Err(IcebergError::Failed(why)),
            Some(Err(IcebergError::Damaged(why)))
                if damaged.is_empty() && hold == Some(Hold::Ahead) =>
            {
                return Err(IcebergError::Damaged(why));
            }
            Some(Err(_)) => {
                let all = Vec::from_iter(damaged.iter().copied().chain(table.current_id()));
                return self.mend(loaded, &all);
            }
            None => Default::default(),
        };
        let mut backlog = self.lacking(table, hold, &contents)?;
        let kept = changed.into_iter().filter(|url| !backlog.urls().contains(url.as_str()));
        let again =
            Step { cause: Some(Cause::Adoption), removed: Vec::new(), added: kept.collect() };
        backlog.steps.push(again);
        backlog.complete_to = complete_to;

        let mut draft = self.draft(table, loaded.version)?;
        let last_commit = loaded.table.as_ref().map_or(0, Metadata::last_commit);
        draft.commit.number = draft.commit.number.max(last_commit + 1);
        let manifests = self.storage.manifests(sound.and_then(Metadata::current))?;
        self.add_snapshot(&mut draft, (table, manifests), &backlog)?;
        let expired = BTreeSet::from_iter(draft.commit.expired.iter().chain(damaged).copied());
        draft.commit.expired = expired.into_iter().collect();
        (draft.commit.fresh, draft.commit.is_repair) = (fresh, true);
        let number = draft.commit.number;
        Ok(self.submit(draft, loaded)?.then_some(number))
    }

    /// The steps that take `table`, which has `contents`, to the end of the ledger.
    fn lacking(
        &mut self,
        table: &Metadata,
        hold: Option<Hold>,
        contents: &Contents,
    ) -> Result<Backlog> {
        if !contents.foreign.is_empty() && hold != Some(Hold::Ahead) {
            let ancestry = table.ancestry();
            let holder = match ancestry.iter().find(|snapshot| snapshot.is_ours()) {
                Some(snapshot) => &snapshot.summary,
                None if !table.is_rolled_back() => &table.properties,
                None => {
                    return Err(
                        self.cannot_tell("it descends from no snapshot of the job that is kept")
                    );
                }
            };
            let mut backlog = Backlog::at(position_in(holder)?);
            self.read_backlog(&mut backlog)?;
            return Ok(backlog);
        }
        let (live, position) = self.live_urls()?;
        let mut added = Vec::from_iter(live.difference(&contents.own).cloned());
        let mut removed = Vec::from_iter(contents.own.difference(&live).cloned());
        if !contents.foreign.is_empty() {
            (added, removed) = (self.never_committed(table, added)?, Vec::new());
        }
        let steps = vec![Step { cause: Some(Cause::Adoption), removed, added }];
        Ok(Backlog { steps, ..Backlog::at(position) })
    }

    /// Those of `urls` whose window began after the time up to which `table` is complete, and that
    /// none of its snapshots has.
    fn never_committed(&self, table: &Metadata, mut urls: Vec<String>) -> Result<Vec<String>> {
        let complete_to =
            table.properties.get(COMPLETE_TO).and_then(|it| parse_time_in(it.as_bytes(), None));
        let (job, plan) = (self.storage.job, self.ledger.ship_job.plan(self.job_version)?);
        let is_later = |time: Timestamp| complete_to.is_none_or(|complete_to| time >= complete_to);
        urls.retain(|url| plan.window_of(url).is_some_and(|window| is_later(window.first_time)));
        let mut seen = BTreeSet::new();
        for snapshot in table.ancestry() {
            for manifest in self.storage.manifests(Some(snapshot))? {
                if !urls.is_empty() && seen.insert(manifest.path.clone()) {
                    let held = Vec::from_iter(
                        self.storage.entries(&manifest)?.iter().map(|it| url_of(&it.file.path)),
                    );
                    let held =
                        BTreeSet::from_iter(held.iter().map(|url| without_attempt(url, job)));
                    urls.retain(|url| !held.contains(without_attempt(url, job)));
                }
            }
        }
        Ok(urls)
    }

    fn cannot_tell(&self, why: &str) -> IcebergError {
        IcebergError::Failed(format!(
            "another engine has written to the Iceberg table and {why}, so the rows that it lacks \
             are not known; drop it without purging its files, and repair again"
        ))
    }
}
