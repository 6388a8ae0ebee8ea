//! The beginning and end of rewrites. One is open at a time, and takes the objects that were in the
//! table when it began. Its own outputs are newer, and compaction leaves the others alone, so
//! however often it is resumed it meets each row once.

use std::collections::BTreeMap;

use logferry_record::Timestamp;
use logferry_sequence::Position;
use serde_json::Value;

use super::entry::{Entry, Purpose, Replace, Rewrite};
use super::{LiveObject, ObjectLedger, Origin};
use crate::error::TableError;

/// A rewrite in the job's history.
pub(crate) struct RewriteRecord {
    pub rewrite: Rewrite,
    /// When it ended, and whether it was complete.
    pub ended: Option<(Timestamp, bool)>,
    /// Whether any process replaced an object for it.
    pub has_replaced: bool,
}

impl Rewrite {
    /// Whether `live` was in the table when this began, and has not been rewritten since.
    pub fn is_pending(&self, live: &LiveObject) -> bool {
        match live.origin {
            Origin::Journal(shard, at) => self.journals.get(&shard).is_some_and(|&end| at < end),
            Origin::Amendment(_, at) => at < self.id,
        }
    }
}

impl ObjectLedger {
    /// The rewrite that had begun and not ended at the last refresh.
    pub fn open_rewrite(&self) -> Option<&Rewrite> {
        self.amendments.status().rewrite.as_ref()
    }

    /// Begins a rewrite on top of what the last refresh saw, which must have had none open, unless
    /// another process has appended since. Both texts are kept for as long as the job is.
    pub fn try_begin_rewrite(
        &mut self,
        fingerprint: &str,
        description: &str,
    ) -> Result<(), TableError> {
        // Read after the amendments, so a compaction that is older than the rewrite holds only
        // objects that are too.
        let (home, job, mut journals) = (&self.ship_job.home, self.ship_job.job(), BTreeMap::new());
        for shard in self.ship_job.source()?.shards.iter().map(|shard| shard.id) {
            let mut journal = home.journal(&job.shard_folder(shard));
            journal.refresh()?;
            journals.insert(shard, journal.next());
        }
        let rewrite = Rewrite {
            id: self.amendments.next(),
            fingerprint: fingerprint.to_owned(),
            description: description.to_owned(),
            began: home.now(),
            progress: Value::Null,
            journals,
        };
        Ok(self.amendments.append(Entry::BeginRewrite(rewrite)).map(drop)?)
    }

    /// Ends the rewrite `id`, unless it has ended.
    pub fn end_rewrite(
        &mut self,
        id: Position,
        is_complete: bool,
        progress: Value,
    ) -> Result<(), TableError> {
        loop {
            self.refresh()?;
            let Some(open) = self.open_rewrite().filter(|open| open.id == id) else {
                return Ok(());
            };
            // Another process may have replaced more since the caller looked.
            let progress = if is_complete { &progress } else { &open.progress }.clone();
            let at = self.ship_job.home.now();
            self.amendments.append(Entry::EndRewrite { at, is_complete, progress })?;
        }
    }

    /// Every rewrite, oldest first.
    pub fn rewrites(&mut self) -> Result<Vec<RewriteRecord>, TableError> {
        self.refresh()?;
        let mut records = Vec::<RewriteRecord>::new();
        self.amendments.visit(0..self.amendments.next(), |_, entry| {
            match (entry, records.last_mut()) {
                (Entry::BeginRewrite(rewrite), _) => {
                    records.push(RewriteRecord { rewrite, ended: None, has_replaced: false })
                }
                (
                    Entry::Replace(Replace { purpose: Purpose::Rewrite { id, progress }, .. }),
                    Some(last),
                ) if last.rewrite.id == id => {
                    (last.rewrite.progress, last.has_replaced) = (progress, true)
                }
                (Entry::EndRewrite { at, is_complete, progress }, Some(last)) => {
                    (last.rewrite.progress, last.ended) = (progress, Some((at, is_complete)))
                }
                _ => {}
            }
            Ok::<_, TableError>(())
        })?;
        Ok(records)
    }
}
