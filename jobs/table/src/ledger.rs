//! The ledger of a shipping job's objects: those in its journals' `done` events, amended by one
//! sequence for the whole job, `jobs/ID/objects`.
//!
//! An amendment overrules the journals whichever was written first, and a later amendment of a key
//! overrules an earlier one. The sequence is never trimmed.

mod amendments;
mod changes;
mod entry;
mod lineage;
mod rewrites;

use logferry_home::SpecVersion;
use logferry_home::journal::{Event, Object};
use logferry_record::ShardId;
use logferry_sequence::Position;

pub(crate) use amendments::{Amendments, spec_at};
pub(crate) use changes::{Cause, LedgerChange, LedgerPosition, LiveObjects, ObjectLedger};
pub(crate) use entry::{
    Action, Amendment, Entry, Group, OldObject, Plan, Purpose, Replace, Rewrite,
};
pub(crate) use lineage::{Lineage, Successor};

use crate::error::TableError;
use crate::ship_job::{ShipJob, url_of};

/// Where an object entered the ledger.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Journal(ShardId, Position),
    Amendment(Action, Position),
}

/// An object that is in the table.
#[derive(Clone)]
pub(crate) struct LiveObject {
    pub url: String,
    pub version: SpecVersion,
    pub object: Object,
    pub origin: Origin,
}

impl LiveObject {
    fn amended(url: String, position: Position, amendment: &Amendment) -> Self {
        let Amendment { action, version, object } = amendment.clone();
        Self { url, version, object, origin: Origin::Amendment(action, position) }
    }

    /// The most compactions that any of its rows has been through.
    pub fn merges(&self) -> u32 {
        match self.origin {
            Origin::Amendment(Action::Merge { merges, .. }, _) => merges,
            _ => 0,
        }
    }
}

impl ShipJob {
    /// Visits each journal event, and each object that is in the table. Returns the amendments.
    pub fn read_ledger(
        &self,
        mut on_event: impl FnMut(ShardId, &Event),
        mut on_object: impl FnMut(LiveObject) -> Result<(), TableError>,
    ) -> Result<Amendments, TableError> {
        let mut amendments = Amendments::of(&self.home, &self.job());
        amendments.refresh(&self.home, &self.job())?;
        for shard in self.source()?.shards.iter().map(|shard| shard.id) {
            self.replay(shard, 0, |position, event| {
                on_event(shard, &event);
                for live in self.shipped(shard, position, &event)? {
                    if amendments.position_of(&live.url).is_none() {
                        on_object(live)?;
                    }
                }
                Ok(())
            })?;
        }
        amendments.live().try_for_each(on_object)?;
        Ok(amendments)
    }

    /// The objects that a journal's event commits.
    fn shipped(
        &self,
        shard: ShardId,
        position: Position,
        event: &Event,
    ) -> Result<Vec<LiveObject>, TableError> {
        let Event::Done(done) = event else { return Ok(Vec::new()) };
        let (version, origin) = (done.cut.version, Origin::Journal(shard, position));
        let spec = self.spec(version)?;
        let live = |object: &Object| LiveObject {
            url: url_of(&spec, &object.key),
            version,
            object: object.clone(),
            origin,
        };
        Ok(done.output.objects.iter().map(live).collect())
    }
}
