//! One version of a shipping job, compiled for use. Making a plan contacts nothing.

use std::sync::Arc;
use std::time::Duration;

use logferry_bucket::{Bucket, BucketError, Spool, Stored};
use logferry_encode::{Encoding, digest_of_file};
use logferry_home::Id;
use logferry_partition::Layout;
use logferry_query::{FilterSpec, JobFilter};

use crate::case_mismatch::CaseMismatches;
use crate::rest_fields::KnownFields;
use crate::window_id::WindowId;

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
    /// Which records it takes. Whoever reads a window's batches applies this.
    pub filter: Arc<JobFilter>,
    /// The most raw bytes in a window and the most time that it spans.
    pub(crate) window_limits: (u64, Duration),
    pub(crate) case_mismatches: CaseMismatches,
    pub(crate) known_fields: KnownFields,
}

impl ShipPlan {
    /// The plan of the job with this id.
    pub fn new(job: Id, encoding: Encoding, layout: Layout, bucket: Bucket, prefix: &str) -> Self {
        let columns = encoding.columns.iter().map(|column| column.name.as_str());
        let names = Vec::from_iter(columns.chain(layout.field_names()));
        Self {
            case_mismatches: CaseMismatches::new(names.iter().copied()),
            known_fields: KnownFields::new(&encoding, names.into_iter()),
            job,
            encoding,
            layout,
            bucket,
            prefix: prefix.to_owned(),
            filter: Arc::default(),
            window_limits: Default::default(),
        }
    }

    /// The same plan for a job with this `where`, `size` and `interval`.
    pub fn with_filter(self, filter: &FilterSpec, size: u64, interval: Duration) -> Self {
        Self { filter: JobFilter::new(filter).into(), window_limits: (size, interval), ..self }
    }

    /// The key of one partition of a window.
    pub fn key(&self, window: WindowId, partition: &str) -> String {
        self.layout.key(partition, window.first_time, &window.digits(self.job))
    }

    /// The key under which one attempt stores `spool`. Attempts can differ in bytes and an Iceberg
    /// table records each file's size, so there the checksum is part of the key.
    pub fn attempt_key(&self, key: String, spool: &Spool) -> String {
        let suffix = self.layout.suffix();
        let stem = key.strip_suffix(suffix).filter(|_| !self.encoding.field_order.is_empty());
        match stem.and_then(|stem| Some((stem, spool.checksum()?))) {
            Some((stem, checksum)) => format!("{stem}-{checksum:016x}{suffix}"),
            None => key,
        }
    }

    /// A key or URL without what [`Self::attempt_key`] added, so the same for every attempt.
    pub fn without_attempt(&self, key: &str) -> String {
        let suffix = self.layout.suffix();
        let is_checksum = |it: &str| it.len() == 16 && it.bytes().all(|it| it.is_ascii_hexdigit());
        match key.strip_suffix(suffix).and_then(|stem| stem.rsplit_once('-')) {
            Some((stem, end)) if is_checksum(end) && self.window_of(key).is_some() => {
                format!("{stem}{suffix}")
            }
            _ => key.to_owned(),
        }
    }

    /// What the keys in `partition` start with, for all windows of that shard and first time.
    pub(crate) fn key_prefix(&self, window: WindowId, partition: &str) -> String {
        let key = self.layout.key(partition, window.first_time, &window.shard_digits(self.job));
        key[..key.len() - self.layout.suffix().len()].to_owned()
    }

    /// The window that `key` names, if it is one of this job's.
    pub fn window_of(&self, key: &str) -> Option<WindowId> {
        WindowId::parse(self.job, key, self.layout.suffix())
    }

    /// Uploads an object whose rows have `digest`, and says what the bucket then holds. A
    /// write-once bucket refuses a key that an earlier attempt wrote, and that object does if it
    /// has these rows.
    pub async fn publish(
        &self,
        key: &str,
        spool: Spool,
        digest: u64,
    ) -> Result<Stored, BucketError> {
        let refusal = match self.bucket.publish(key, self.encoding.content_type(), spool).await {
            Err(error) if error.is_denied() => error,
            other => return other,
        };
        let Ok(Some((stored, file))) = self.bucket.download(key).await else { return Err(refusal) };
        let encoding = self.encoding.clone();
        let read = move || digest_of_file(&encoding, file);
        let found = self.bucket.run_blocking(read).await?;
        if found == Ok(digest) { Ok(stored) } else { Err(refusal) }
    }

    /// Where `key` is, spelt the same however the path is divided between `bucket` and `prefix`.
    pub fn url_of(&self, key: &str) -> String {
        format!("{}/{key}", self.bucket.to_string().trim_end_matches('/'))
    }
}
