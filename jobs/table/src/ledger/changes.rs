//! Following the ledger as it grows. Each call reads only what is new.

use std::collections::{BTreeMap, BTreeSet};

use logferry_home::{Home, Id, Name, SpecVersion};
use logferry_record::ShardId;
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};

use super::entry::{Action, Amendment, Entry, Purpose};
use super::{Amendments, LiveObject};
use crate::error::TableError;
use crate::ship_job::{ShipJob, url_of};

/// How far a reader has followed the ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LedgerPosition {
    pub journals: BTreeMap<ShardId, Position>,
    pub amendments: Position,
}

/// One step of the ledger.
pub(crate) enum LedgerChange {
    Shipped(LiveObject),
    /// It is atomic, and comes after the shipping of each object that it removes. What was adopted
    /// may add a URL that the reader has, or remove one that it lacks.
    Amended {
        cause: Cause,
        /// Their URLs.
        removed: Vec<String>,
        added: Vec<LiveObject>,
    },
}

/// What amended the ledger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Adoption,
    Compaction,
    Rewrite,
}

/// One process's view of a job's ledger, through which it also replaces objects.
pub(crate) struct ObjectLedger {
    pub ship_job: ShipJob,
    pub amendments: Amendments,
    /// The job's version when it was last refreshed.
    version: SpecVersion,
    /// The places where the present credentials have been seen to read and delete.
    pub places_checked: BTreeSet<String>,
    /// The last plan that this process tried to append.
    pub own_attempt: Option<Id>,
}

impl ObjectLedger {
    /// It reads nothing yet.
    pub fn open(home: &Home, job: &Name) -> Result<Self, TableError> {
        let ship_job = ShipJob::open(home, job)?;
        let job = ship_job.job();
        Ok(Self {
            amendments: Amendments::of(home, &job),
            version: job.version(),
            ship_job,
            places_checked: BTreeSet::new(),
            own_attempt: None,
        })
    }

    /// Takes in new amendments, and any edit of the job that the process has seen.
    pub fn refresh(&mut self) -> Result<(), TableError> {
        let job = self.ship_job.job();
        if std::mem::replace(&mut self.version, job.version()) != job.version() {
            self.ship_job.forget_versions();
            self.places_checked.clear();
        }
        Ok(self.amendments.refresh(&self.ship_job.home, &job)?)
    }

    /// Whether the object at `url` was replaced, or is the output of an abandoned plan.
    pub fn is_replaced(&self, url: &str) -> bool {
        self.amendments.replaced_at(url).is_some()
    }

    /// Visits what has happened after `position`, and then moves that to the end.
    pub fn changes(
        &mut self,
        position: &mut LedgerPosition,
        mut visit: impl FnMut(LedgerChange) -> Result<(), TableError>,
    ) -> Result<(), TableError> {
        self.read_changes(position, false, |_, change| visit(change))
    }

    /// As [`Self::changes`], but amendments wait from the start of a rewrite to its end.
    pub fn changes_outside_rewrite(
        &mut self,
        position: &mut LedgerPosition,
        mut visit: impl FnMut(LedgerChange) -> Result<(), TableError>,
    ) -> Result<(), TableError> {
        self.read_changes(position, true, |_, change| visit(change))
    }

    /// As [`Self::changes`], for a reader that wants only the present objects. It is told of each
    /// URL that has left the table, and of each object that has entered it and is still there. A
    /// failed call can be repeated on the same reader.
    pub fn net_changes(
        &mut self,
        position: &mut LedgerPosition,
        mut visit: impl FnMut(&str, Option<&LiveObject>),
    ) -> Result<(), TableError> {
        self.read_changes(position, false, |amendments, change| {
            let (removed, added) = match change {
                LedgerChange::Shipped(live) => (Vec::new(), vec![live]),
                LedgerChange::Amended { removed, added, .. } => (removed, added),
            };
            removed.iter().for_each(|url| visit(url, None));
            let current = added.iter().filter(|live| amendments.is_current(live));
            current.for_each(|live| visit(&live.url, Some(live)));
            Ok(())
        })
    }

    fn read_changes(
        &mut self,
        position: &mut LedgerPosition,
        stops_at_rewrite: bool,
        mut visit: impl FnMut(&Amendments, LedgerChange) -> Result<(), TableError>,
    ) -> Result<(), TableError> {
        // The amendments are read first, so the journals have every object that they name.
        self.refresh()?;
        let (Self { ship_job, amendments, .. }, mut reached) = (&*self, position.clone());
        for shard in ship_job.source()?.shards.iter().map(|shard| shard.id) {
            let from = position.journals.get(&shard).copied().unwrap_or_default();
            let end = ship_job.replay(shard, from, |at, event| {
                for live in ship_job.shipped(shard, at, &event)? {
                    let amended_at = amendments.position_of(&live.url);
                    if amended_at.is_none_or(|at| at >= position.amendments) {
                        visit(amendments, LedgerChange::Shipped(live))?;
                    }
                }
                Ok(())
            })?;
            reached.journals.extend((end > 0).then_some((shard, end)));
        }
        let rewrite = self.open_rewrite().filter(|_| stops_at_rewrite);
        reached.amendments = rewrite.map_or(amendments.next(), |it| it.id).max(position.amendments);
        amendments.visit(position.amendments..reached.amendments, |at, entry| {
            amended(ship_job, at, entry)?.map_or(Ok(()), |change| visit(amendments, change))
        })?;
        *position = reached;
        Ok(())
    }
}

fn amended(
    ship_job: &ShipJob,
    position: Position,
    entry: Entry,
) -> Result<Option<LedgerChange>, TableError> {
    let url = |version, key: &str| Ok::<_, TableError>(url_of(&*ship_job.spec(version)?, key));
    let (mut removed, mut latest) = (Vec::new(), BTreeMap::<String, Amendment>::new());
    let (cause, amendments) = match entry {
        Entry::Adopt(amendments) => (Cause::Adoption, amendments),
        Entry::Replace(replace) => {
            for old in replace.groups.iter().flat_map(|group| &group.old) {
                removed.push(url(old.version, &old.key)?);
            }
            let cause = match replace.purpose {
                _ if replace.is_adopted => Cause::Adoption,
                Purpose::Compaction { .. } => Cause::Compaction,
                Purpose::Rewrite { .. } => Cause::Rewrite,
            };
            (cause, replace.groups.into_iter().filter_map(|group| group.new).collect())
        }
        _ => return Ok(None),
    };
    for amendment in amendments {
        latest.insert(url(amendment.version, &amendment.object.key)?, amendment);
    }
    let mut added = Vec::new();
    for (url, amendment) in latest {
        match amendment.action {
            Action::Remove => removed.push(url),
            _ => added.push(LiveObject::amended(url, position, &amendment)),
        }
    }
    Ok(Some(LedgerChange::Amended { cause, removed, added }))
}

/// Every object that is in the table.
#[derive(Default)]
pub(crate) struct LiveObjects {
    pub by_url: BTreeMap<String, LiveObject>,
    pub position: LedgerPosition,
    /// The job's version when the URLs were worked out.
    version: SpecVersion,
}

impl LiveObjects {
    /// Takes in what has happened since the last call.
    pub fn refresh(&mut self, ledger: &mut ObjectLedger) -> Result<(), TableError> {
        let version = ledger.ship_job.job().version();
        if self.version != version {
            *self = Self { version, ..Self::default() };
        }
        ledger.net_changes(&mut self.position, |url, live| match live {
            Some(live) => drop(self.by_url.insert(url.to_owned(), live.clone())),
            None => drop(self.by_url.remove(url)),
        })
    }
}
