//! A view of a job's committed objects, such as completion markers, that follows its watermark.

use logferry_home::TaskError;
use logferry_record::Timestamp;

/// How far a job has got, over all its shards and workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watermark {
    /// Everything before this point is committed.
    Running {
        /// How often the logstore's time had been reset.
        epoch: u32,
        /// A receive time in that epoch.
        time: Timestamp,
    },
    /// Every shard has ended, so the journals hold all that this run will commit.
    Ended,
}

/// What one call of [`Table::publish`] did, and when the next is due if nothing is committed first.
#[derive(Default)]
pub struct Published {
    /// How many markers it wrote.
    pub markers: u64,
    /// The watermark at which there is more to publish.
    pub next_watermark: Option<Timestamp>,
    /// The wall-clock time at which there is more to publish.
    pub next_time: Option<Timestamp>,
    /// Why publishing is overdue.
    pub notice: Option<String>,
    /// Whether the next call is due at once, even if the job has ended.
    pub has_more: bool,
}

impl Published {
    /// Adds what another view of the same job did.
    pub fn add(&mut self, other: Self) {
        self.markers += other.markers;
        self.next_watermark = self.next_watermark.into_iter().chain(other.next_watermark).min();
        self.next_time = self.next_time.into_iter().chain(other.next_time).min();
        self.notice =
            self.notice.take().into_iter().chain(other.notice).reduce(|a, b| a + "; " + &b);
        self.has_more |= other.has_more;
    }
}

/// Tells a bucket's readers what is complete.
pub trait Table: Send {
    /// Brings the view up to date with the journals. It may block, and must be safe to repeat and
    /// to run beside another process.
    fn publish(&mut self, watermark: Watermark) -> Result<Published, TaskError>;
}
