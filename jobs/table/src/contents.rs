//! What a table holds now, for a page that asks every few seconds. Only the ledger's changes are
//! read each time.

use std::cmp::Reverse;

use logferry_home::{Home, Id, Job};
use serde::Serialize;

use crate::error::TableError;
use crate::ledger::{Action, LiveObject, LiveObjects, ObjectLedger, Origin};
use crate::replace::time_of;

/// The size of a table, and some of its objects.
#[derive(Serialize)]
pub struct Contents {
    objects: usize,
    rows: u64,
    bytes: u64,
    /// Those whose first records were received last, the latest first.
    latest: Vec<ShownObject>,
}

#[derive(Serialize)]
struct ShownObject {
    key: String,
    rows: u64,
    bytes: u64,
    origin: &'static str,
}

/// Remembers the objects of the last job that it was asked about.
#[derive(Default)]
pub struct ContentsReader(Option<(Id, ObjectLedger, LiveObjects)>);

impl ContentsReader {
    /// The table of `job`, with up to `limit` of its objects.
    pub fn read(&mut self, home: &Home, job: &Job, limit: usize) -> Result<Contents, TableError> {
        self.0.take_if(|(id, ..)| *id != job.id);
        let (_, ledger, live) = match &mut self.0 {
            Some(known) => known,
            none => none.insert((job.id, ObjectLedger::open(home, &job.name)?, Default::default())),
        };
        live.refresh(ledger)?;
        let mut all = Vec::from_iter(live.by_url.values());
        all.sort_by_cached_key(|live| Reverse(time_of(job.id, &live.url)));
        Ok(Contents {
            objects: all.len(),
            rows: all.iter().map(|live| live.object.rows).sum(),
            bytes: all.iter().map(|live| live.object.bytes).sum(),
            latest: all.into_iter().take(limit).map(shown).collect(),
        })
    }
}

fn shown(LiveObject { object, origin, .. }: &LiveObject) -> ShownObject {
    let origin = match origin {
        Origin::Journal(..) => "shipped",
        Origin::Amendment(Action::Merge { .. }, _) => "compacted",
        Origin::Amendment(Action::Rewrite, _) => "rewritten",
        Origin::Amendment(..) => "adopted",
    };
    ShownObject { key: object.key.clone(), rows: object.rows, bytes: object.bytes, origin }
}
