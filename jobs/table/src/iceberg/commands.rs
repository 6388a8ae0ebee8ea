//! What commands need of a job's table. Each call does nothing for a job that has none.

use logferry_home::{Home, Name};
use logferry_spec::ShipSpec;

use super::directory::version_name;
use super::error::{IcebergError, Result};
use super::journal::Commits;
use super::metadata::{JOB, Metadata};
use super::rest::RestCatalog;
use super::view::{Occasion, SKIPPED_REPLACE};
use super::writer::{Hold, TableWriter};
use crate::error::TableError;
use crate::ship_job::ShipJob;

/// Fails unless a rewrite of the objects of `job` would reach every row of its table.
pub(crate) fn check_rewrite(home: &Home, job: &Name) -> std::result::Result<(), TableError> {
    let run = || {
        let Some(mut writer) = TableWriter::open(home, job)? else { return Ok(()) };
        let loaded = writer.load()?;
        match (writer.hold(&loaded), &loaded.table) {
            (Some(Hold::Moved), _) | (None, None) => Ok(()),
            (Some(hold), _) => Err(IcebergError::Failed(writer.explain(hold))),
            (None, Some(table)) => writer.check_reach(table, "nothing was changed"),
        }
    };
    run().map_err(|error| error.of_job(job))
}

/// Commits now what a compaction or a rewrite has done, and returns what the user should know. After
/// a rewrite it fails if the table has rows that the rewrite did not reach.
pub(crate) fn commit_table(
    home: &Home,
    job: &Name,
    is_rewrite: bool,
) -> std::result::Result<Vec<String>, TableError> {
    let run = || {
        let Some(mut writer) = TableWriter::open(home, job)? else { return Ok(Vec::new()) };
        let occasion = if is_rewrite { Occasion::EndOfRewrite } else { Occasion::End };
        let updated = writer.update(occasion, &mut None)?;
        // An attempt that lost has the same rows as the object that was rewritten.
        writer.clean_up(&updated, is_rewrite)?;
        let (table, mut notes) = (&updated.table, Vec::new());
        if !is_rewrite {
            return Ok(Vec::from_iter(updated.skips_replace.then(|| SKIPPED_REPLACE.to_owned())));
        }
        writer.check_reach(table, "the job's own objects were rewritten")?;
        let expiry_times = table.expiry_times(writer.spec.keep_snapshots);
        let what = "the rows as they were";
        notes.extend(expiry_times.iter().map(|&(_, time)| time).max().map(|time| {
            format!(
                "earlier snapshots of the Iceberg table hold {what} until {time}; the job deletes \
                 them then, or when it next runs"
            )
        }));
        let mut kept =
            Vec::from_iter(table.other_refs().map(|(name, _)| format!("the branch or tag {name}")));
        if kept.is_empty() && expiry_times.len() + 1 < table.snapshots.len() {
            kept.push("a snapshot that another engine has staged".to_owned());
        }
        notes.extend(kept.iter().map(|it| format!("{it} may hold {what} until it is removed")));
        Ok(notes)
    };
    run().map_err(|error: IcebergError| error.of_job(job))
}

impl TableWriter {
    fn check_reach(&mut self, table: &Metadata, outcome: &str) -> Result<()> {
        let contents = self.contents(table)?;
        let differences = self.compare(table, &contents)?;
        let problem = if let Some(url) = contents.foreign.first() {
            format!(
                "the Iceberg table has files that another engine wrote, such as {url}, and only the \
                 job's own are ever rewritten or deleted; {outcome}. Change the rows with that \
                 engine, and expire the table's snapshots there"
            )
        } else if let Some(url) = differences.extra.first().or(differences.absent.first()) {
            format!(
                "the Iceberg table and the job's objects differ, as in {url}; {outcome}. `logferry \
                 verify {}` shows how",
                self.name
            )
        } else {
            return Ok(());
        };
        Err(IcebergError::Failed(problem))
    }
}

/// The name of the last metadata file of a table without a catalog, by the home alone.
pub(crate) fn metadata_file(ship_job: &ShipJob) -> std::result::Result<String, TableError> {
    let version = Commits::of(&ship_job.home, &ship_job.job()).refresh()?.version.max(1);
    Ok(version_name(version))
}

/// Reads the table of the job `name` from its catalog, if `spec` has one, and says what it found.
/// It changes nothing.
pub fn test_catalog(
    home: &Home,
    name: &Name,
    spec: &ShipSpec,
) -> Option<std::result::Result<String, TableError>> {
    let catalog = spec.catalog.as_ref()?;
    let run = || {
        let (bucket, table) = (home.bucket(&spec.bucket)?, &catalog.table);
        let Some(found) = RestCatalog::new(catalog, &bucket, &spec.bucket)?.load()? else {
            return Ok(format!("the catalog answers, and has no table {table} yet"));
        };
        let own = home.catalog().jobs.get(name).map(|job| job.id.to_string());
        if own.is_some() && own.as_ref() == found.properties.get(JOB) {
            return Ok(format!("the catalog has the job's table {table}"));
        }
        Err(IcebergError::Failed(format!(
            "the catalog has a table {table} that this job did not make; give `catalog.table` \
             another name"
        )))
    };
    Some(run().map_err(|error| error.of_job(name)))
}
