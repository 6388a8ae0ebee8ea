//! Reads a job's table, judges it against the journal of commits, and carries commits through.
//!
//! Every decision is appended to the journal at the position that it was made from. So any number of
//! processes may write, and one that has lost a race reads the table again.

use std::sync::Arc;

use logferry_encode::Encoding;
use logferry_home::{Home, Ledger, Name, SpecVersion, fault_point};
use logferry_spec::ShipSpec;

use super::directory;
use super::error::{IcebergError, Result};
use super::journal::{Commit, CommitEvent, Commits};
use super::metadata::{FORMAT_VERSION, JOB, Metadata};
use super::rest::{Answer, RestCatalog};
use super::storage::Storage;
use crate::ledger::ObjectLedger;

/// A call gives up after this many steps that others have overtaken.
pub(super) const TRIES_MAX: usize = 16;

/// One process's view of a job's table, under one version of the job.
pub(super) struct TableWriter {
    pub home: Home,
    pub name: Name,
    pub job_version: SpecVersion,
    pub spec: Arc<ShipSpec>,
    pub encoding: Encoding,
    pub ledger: ObjectLedger,
    pub journal: Ledger<Commits>,
    pub storage: Storage,
    pub catalog: Option<RestCatalog>,
}

/// The table as it was read.
pub(super) struct Loaded {
    /// `None` if there is none, or its metadata cannot be read.
    pub table: Option<Metadata>,
    /// Without a catalog, its version. Otherwise zero.
    pub version: u64,
    pub has_true_hint: bool,
}

/// Why nothing may be committed to a table as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Hold {
    /// The job did not make it.
    Foreign,
    /// Another engine has upgraded it.
    Upgraded,
    /// It has been dropped, or its metadata is unreadable.
    Lost,
    /// It lacks a commit that the journal has.
    RolledBack,
    /// It has a commit that the journal lacks.
    Ahead,
    /// Its directory has moved, so the paths in its metadata are wrong.
    Moved,
}

impl TableWriter {
    /// `None` unless the job ships to an Iceberg table and has its columns. It contacts nothing.
    pub fn open(home: &Home, name: &Name) -> Result<Option<Self>> {
        let ledger = ObjectLedger::open(home, name)?;
        let job = ledger.ship_job.job();
        let spec = ledger.ship_job.spec(job.version())?;
        if !spec.is_iceberg() || spec.awaits_inference() {
            return Ok(None);
        }
        let storage = Storage::new(home, job.id, &spec)?;
        let catalog =
            spec.catalog.as_ref().map(|it| RestCatalog::new(it, &storage.bucket, &spec.bucket));
        Ok(Some(Self {
            home: home.clone(),
            name: name.clone(),
            job_version: job.version(),
            encoding: spec.full_encoding(),
            journal: Commits::of(home, &job),
            catalog: catalog.transpose()?,
            spec,
            ledger,
            storage,
        }))
    }

    /// Takes in any edit of the job that the process has seen. True if there was one.
    pub fn follow_edit(&mut self) -> Result<bool> {
        let is_edited = self.ledger.ship_job.job().version() != self.job_version;
        if is_edited && let Some(writer) = Self::open(&self.home, &self.name)? {
            *self = writer;
        }
        Ok(is_edited)
    }

    pub fn overtaken(&self) -> IcebergError {
        IcebergError::Failed("other writers keep changing the table; try again".to_owned())
    }

    /// Reads the table at a moment when the journal was as it is left.
    pub fn load(&mut self) -> Result<Loaded> {
        self.journal.refresh()?;
        for _ in 0..TRIES_MAX {
            let (position, loaded) = (self.journal.next(), self.read_table()?);
            self.journal.refresh()?;
            if self.journal.next() == position {
                return Ok(loaded);
            }
        }
        Err(self.overtaken())
    }

    fn read_table(&self) -> Result<Loaded> {
        if let Some(catalog) = &self.catalog {
            return Ok(Loaded { table: catalog.load()?, version: 0, has_true_hint: true });
        }
        let directory::Newest { version, content, has_true_hint } =
            directory::newest(&self.storage, self.journal.state().version)?;
        let table = content.and_then(|content| serde_json::from_slice(&content).ok());
        Ok(Loaded { table, version, has_true_hint })
    }

    fn owns(&self, table: &Metadata) -> bool {
        table.properties.get(JOB) == Some(&self.storage.job.to_string())
    }

    /// What keeps the job from committing to the table that has just been loaded.
    pub fn hold(&self, Loaded { table, version, .. }: &Loaded) -> Option<Hold> {
        let known = self.journal.state();
        let Some(table) = table else {
            return match (known.version + known.last_snapshot, version) {
                (0, 0) => None,
                (0, _) if known.last_version == 0 => Some(Hold::Foreign),
                _ => Some(Hold::Lost),
            };
        };
        let commit = table.last_commit();
        Some(if !self.owns(table) {
            Hold::Foreign
        } else if table.format_version != FORMAT_VERSION {
            Hold::Upgraded
        } else if commit > known.last_number || *version > known.last_version {
            Hold::Ahead
        } else if commit < known.last_snapshot
            || *version + u64::from(known.pending.is_some()) < known.last_version
            || table.is_rolled_back()
        {
            Hold::RolledBack
        } else if self.catalog.is_none() && table.location != self.storage.location() {
            Hold::Moved
        } else {
            return None;
        })
    }

    /// What the user is told of `hold`.
    pub fn explain(&self, hold: Hold) -> String {
        let (job, catalog) = (&self.name, self.spec.catalog.as_ref());
        let table =
            catalog.map_or_else(|| format!("at {}", self.storage.url), |it| it.table.clone());
        let repair = format!("`logferry verify {job} --repair`");
        let problem = match hold {
            Hold::Foreign if catalog.is_some() => {
                "was not made by this job, which commits only to its own; give `catalog.table` \
                 another name"
                    .to_owned()
            }
            Hold::Foreign => "was not made by this job, which commits only to its own; move its \
                              metadata directory away, or define a job with another prefix"
                .to_owned(),
            Hold::Upgraded => format!(
                "is not of format version {FORMAT_VERSION}; drop it without purging its files, and \
                 run {repair}"
            ),
            Hold::Lost => format!(
                "is gone or cannot be read; {repair} builds it again from the job's objects"
            ),
            Hold::RolledBack => format!(
                "was rolled back, and lacks rows that the job had committed; make the job's last \
                 snapshot current again, or let {repair} commit those rows again"
            ),
            Hold::Ahead => format!(
                "has commits that this home has no record of, as after a restore from a backup; \
                 `logferry verify {job} --adopt` takes them in"
            ),
            Hold::Moved => "has moved; the job writes its metadata again when it runs".to_owned(),
        };
        format!("the Iceberg table {table} {problem}")
    }

    /// Reads the table once no commit is pending and the hint is true.
    pub fn settle(&mut self) -> Result<Loaded> {
        for _ in 0..TRIES_MAX {
            let loaded = self.load()?;
            let pending = self.journal.state().pending.clone();
            let lacks_hint =
                !loaded.has_true_hint && loaded.table.as_ref().is_some_and(|it| self.owns(it));
            if lacks_hint {
                // It is read again afterwards, since a later version may have come meanwhile.
                fault_point("before-table-hint");
                directory::write_hint(&self.storage, loaded.version)?;
            }
            match pending {
                Some(commit) => self.carry_out(&commit, loaded)?,
                None if lacks_hint => {}
                None => return Ok(loaded),
            }
        }
        Err(self.overtaken())
    }

    /// Journals `commit` and sends it. False if another process has moved the journal first.
    /// The caller settles it.
    pub fn begin(&mut self, commit: Commit, loaded: Loaded) -> Result<bool> {
        let commit = Arc::new(commit);
        fault_point("before-table-journal");
        if !self.journal.append(CommitEvent::Begin(commit.clone()))? {
            return Ok(false);
        }
        // A failure only leaves space in use.
        self.journal.trim(self.journal.next()).ok();
        fault_point("before-table-commit");
        self.carry_out(&commit, loaded).map(|()| true)
    }

    /// Takes the pending commit one step further.
    fn carry_out(&mut self, commit: &Commit, Loaded { table, version, .. }: Loaded) -> Result<()> {
        let has_committed = match (&self.catalog, table) {
            (None, table) if version >= commit.version => {
                version > commit.version
                    || table.is_some_and(|it| it.last_updated_ms == commit.time_ms)
            }
            (None, table) => {
                match commit.fresh.clone().or(table.filter(|_| version + 1 == commit.version)) {
                    Some(base) => return directory::write_version(&self.storage, base, commit),
                    None => false,
                }
            }
            (Some(_), Some(table)) if table.last_commit() >= commit.number => true,
            (Some(catalog), Some(table)) if can_take(&table, commit) => {
                let answer = catalog.commit(&table, commit)?;
                fault_point("after-table-commit");
                match answer {
                    Answer::Committed => true,
                    Answer::Conflict => return Ok(()),
                    // A copy that another process sent may have made this one invalid.
                    Answer::Invalid(_)
                        if catalog.load()?.is_none_or(|it| !can_take(&it, commit)) =>
                    {
                        return Ok(());
                    }
                    Answer::Invalid(error) => {
                        self.journal.append(CommitEvent::Abandoned)?;
                        return Err(error);
                    }
                }
            }
            (Some(_), _) => false,
        };
        self.journal.append(match has_committed {
            true => CommitEvent::Committed(self.home.now()),
            false => CommitEvent::Abandoned,
        })?;
        Ok(())
    }
}

/// Whether `table` is still as `commit` requires. Once it is not, no copy of that can take effect.
fn can_take(table: &Metadata, commit: &Commit) -> bool {
    table.table_uuid == commit.uuid
        && table.current_id() == commit.parent
        && commit.schema.as_ref().is_none_or(|(id, _)| *id == table.current_schema_id)
        && commit.snapshot.as_ref().is_none_or(|it| it.sequence_number > table.last_sequence_number)
}
