//! Where the rows of each replaced object went. This reads every amendment, so it is for audits, and
//! for the rare object that comes back.

use std::collections::BTreeMap;

use logferry_home::SpecVersion;
use logferry_record::Timestamp;
use logferry_sequence::Position;

use super::Amendments;
use super::entry::{Entry, OldObject, Purpose};
use crate::error::TableError;
use crate::ship_job::{ShipJob, url_of};

/// The replaced objects, by URL.
#[derive(Default)]
pub(crate) struct Lineage(pub BTreeMap<String, Ancestor>);

pub(crate) struct Ancestor {
    pub object: OldObject,
    pub period: Option<(String, Timestamp)>,
    /// Where it was replaced.
    pub position: Position,
    next: Successor,
}

/// The object that took another's place.
#[derive(Clone)]
pub(crate) struct Successor {
    /// Its version and key, unless every row was deleted.
    pub object: Option<(SpecVersion, String)>,
    /// How many of its rows come before the other's, unless a rewrite has changed them.
    pub offset: Option<u64>,
}

impl Lineage {
    pub fn read(ship_job: &ShipJob, amendments: &Amendments) -> Result<Self, TableError> {
        let mut lineage = Self::default();
        amendments.visit(0..amendments.next(), |position, entry| {
            let Entry::Replace(replace) = entry else { return Ok::<_, TableError>(()) };
            for group in replace.groups {
                let mut next = Successor {
                    object: group.new.map(|new| (new.version, new.object.key)),
                    offset: matches!(replace.purpose, Purpose::Compaction { .. }).then_some(0),
                };
                for object in group.old {
                    let url = url_of(&*ship_job.spec(object.version)?, &object.key);
                    let (period, rows) = (group.period.clone(), object.rows);
                    // An object that was adopted again has its own rows.
                    if amendments.replaced_at(&url) == Some(position) {
                        let ancestor = Ancestor { object, period, position, next: next.clone() };
                        lineage.0.insert(url, ancestor);
                    }
                    next.offset = next.offset.map(|offset| offset + rows);
                }
            }
            Ok(())
        })?;
        Ok(lineage)
    }

    /// The replaced object at `url`, and each one that its rows went to and that was replaced in turn.
    fn chain<'a>(
        &'a self,
        ship_job: &ShipJob,
        url: &str,
    ) -> Result<Vec<(&'a String, &'a Ancestor)>, TableError> {
        let mut chain = Vec::from_iter(self.0.get_key_value(url));
        while let Some((_, last)) = chain.last()
            && let Some((version, key)) = &last.next.object
            && let Some(next) = self.0.get_key_value(&url_of(&*ship_job.spec(*version)?, key))
            && next.1.position > last.position
        {
            chain.push(next);
        }
        Ok(chain)
    }

    /// The URLs of the replaced objects that the rows at `url` have been in since.
    pub fn descendants(&self, ship_job: &ShipJob, url: &str) -> Result<Vec<&String>, TableError> {
        Ok(self.chain(ship_job, url)?.into_iter().skip(1).map(|(url, _)| url).collect())
    }

    /// The last object that the rows at `url` went to. `None` if that has not been replaced.
    pub fn successor(
        &self,
        ship_job: &ShipJob,
        url: &str,
    ) -> Result<Option<Successor>, TableError> {
        let chain = self.chain(ship_job, url)?;
        let offset = chain.iter().map(|(_, it)| it.next.offset).sum();
        Ok(chain.last().map(|(_, last)| Successor { object: last.next.object.clone(), offset }))
    }
}
