//! One version of a shipping job, compiled for use. Making a plan contacts nothing.

use logferry_bucket::Bucket;
use logferry_encode::Encoding;
use logferry_home::Id;
use logferry_home::journal::Cut;
use logferry_partition::Layout;
use logferry_record::ShardId;

use crate::case_mismatch::CaseMismatches;

/// The settings that turn a window into objects.
pub struct ShipPlan {
    job: Id,
    /// What is in the objects.
    pub encoding: Encoding,
    /// What they are called.
    pub layout: Layout,
    /// Where they go.
    pub bucket: Bucket,
    /// The directory in the bucket that holds them all.
    pub prefix: String,
    pub(crate) case_mismatches: CaseMismatches,
}

impl ShipPlan {
    /// The plan of the job with this id.
    pub fn new(job: Id, encoding: Encoding, layout: Layout, bucket: Bucket, prefix: &str) -> Self {
        let columns = encoding.columns.iter().map(|column| column.name.as_str());
        let case_mismatches = CaseMismatches::new(columns.chain(layout.field_names()));
        Self { job, encoding, layout, bucket, prefix: prefix.to_owned(), case_mismatches }
    }

    /// The key of one partition of a window. The job's id and the shard have fixed widths, so no
    /// two windows share their digits.
    pub fn key(&self, shard: ShardId, cut: &Cut, partition: &str) -> String {
        let digits = format!("{}{:05}{}", self.job, shard.0, cut.begin.cursor);
        self.layout.key(partition, cut.first_time, &digits)
    }

    /// Where `key` is, spelt the same however the path is divided between `bucket` and `prefix`.
    pub fn url_of(&self, key: &str) -> String {
        format!("{}/{key}", self.bucket.to_string().trim_end_matches('/'))
    }
}
