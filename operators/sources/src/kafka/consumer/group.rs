//! Commits journaled offsets to a consumer group, so that Kafka's own tools can show the job's lag.
//! Nothing depends on these commits, and no failure of theirs holds the job up.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use logferry_runtime::{Clock, SystemClock};

use super::connection::Connection;
use crate::events::ProgressReporter;
use crate::kafka::offsets::{Offset, PartitionId};

const INTERVAL: Duration = Duration::from_secs(1);
/// A broker forgets the offsets of a group without members some days after their last commit.
const RENEWAL: Duration = Duration::from_secs(600);
/// How long the end of a drain waits for an answer.
const LAST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct GroupCommits {
    group: String,
    last_offsets: Vec<(PartitionId, Offset)>,
    last_sent: Option<Instant>,
    under_way: Option<JoinHandle<Result<(), String>>>,
    has_failed: bool,
}

impl GroupCommits {
    pub fn new(group: String) -> Self {
        let (last_offsets, last_sent, under_way) = Default::default();
        Self { group, last_offsets, last_sent, under_way, has_failed: false }
    }

    /// Starts a commit of `offsets` if one is due, as the last one always is. True once the group has
    /// them, has refused them, or has been silent for too long.
    pub fn send(
        &mut self,
        connection: &Connection,
        offsets: impl FnOnce() -> Vec<(PartitionId, Offset)>,
        is_last: bool,
        reporter: &mut ProgressReporter,
    ) -> bool {
        if let Some(Ok(result)) =
            self.under_way.take_if(|it| it.is_finished()).map(JoinHandle::join)
        {
            if let (Err(cause), false) = (&result, self.has_failed) {
                reporter.notice(format_args!(
                    "group {} does not take the job's offsets ({cause}); no message is lost or \
                     repeated, but Kafka's own tools will show the wrong lag",
                    self.group
                ));
            }
            self.has_failed = result.is_err();
        }
        let waited = self.last_sent.map_or(Duration::MAX, |at| SystemClock.elapsed(at));
        if self.under_way.is_some() || (waited < INTERVAL && !is_last) {
            return waited > LAST_WAIT;
        }
        let (offsets, repeats) = (offsets(), (self.has_failed || waited > RENEWAL) && !is_last);
        if offsets.is_empty() || (offsets == self.last_offsets && !repeats) {
            return true;
        }
        self.under_way = Some(connection.commit(offsets.clone()));
        (self.last_offsets, self.last_sent) = (offsets, Some(SystemClock.instant()));
        false
    }
}
