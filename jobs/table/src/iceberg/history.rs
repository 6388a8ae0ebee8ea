//! What a table's snapshots say: which may expire, and whether the job's last one was rolled back.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use logferry_record::Timestamp;

use super::metadata::{MAIN, Metadata, SEQUENCE, SNAPSHOT, Snapshot};

impl Metadata {
    /// The current snapshot and its ancestors, as far back as they are kept without a gap.
    pub fn ancestry(&self) -> Vec<&Snapshot> {
        let mut by_id = HashMap::from_iter(self.snapshots.iter().map(|it| (it.snapshot_id, it)));
        let current = self.current_id().and_then(|id| by_id.remove(&id));
        std::iter::successors(current, |child| by_id.remove(&child.parent_snapshot_id?)).collect()
    }

    /// The tags, and the branches other than the main one.
    pub fn other_refs(&self) -> impl Iterator<Item = (&str, i64)> {
        let others = self.refs.iter().filter(|(name, _)| *name != MAIN);
        others.map(|(name, reference)| (name.as_str(), reference.snapshot_id))
    }

    /// Whether the current snapshot is known not to descend from the job's last one.
    pub fn is_rolled_back(&self) -> bool {
        let Some((ours, sequence)) = self.number(SNAPSHOT).zip(self.number(SEQUENCE)) else {
            return false;
        };
        let ancestry = self.ancestry();
        let descends =
            |it: &&Snapshot| it.snapshot_id == ours || it.parent_snapshot_id == Some(ours);
        let Some(oldest) = ancestry.last() else { return true };
        // Otherwise the snapshots between have expired. Expiry would have taken the job's own too,
        // unless something refers to it.
        !ancestry.iter().any(descends)
            && (oldest.sequence_number < sequence
                || self.snapshot(ours).is_some() && self.other_refs().next().is_none())
    }

    /// When each snapshot may expire: `keep` after the next one on the main branch was committed,
    /// since a reader can start on it until then. Other engines' snapshots off that branch stay.
    pub fn expiry_times(&self, keep: Duration) -> Vec<(i64, Timestamp)> {
        let ancestry = self.ancestry();
        let on_main = HashSet::from_iter(ancestry.iter().map(|it| it.snapshot_id));
        let named = HashSet::from_iter(self.other_refs().map(|(_, id)| id));
        let expirable = self.snapshots.iter().filter(|it| {
            !named.contains(&it.snapshot_id) && (it.is_ours() || on_main.contains(&it.snapshot_id))
        });
        let times = expirable.filter_map(|snapshot| {
            let later =
                ancestry.partition_point(|it| it.sequence_number > snapshot.sequence_number);
            Some((snapshot.snapshot_id, ancestry[later.checked_sub(1)?].time() + keep))
        });
        times.collect()
    }
}
