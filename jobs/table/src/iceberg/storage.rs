//! The files of a table: what they are called, whose they are, and reading and writing them.
//!
//! A **URL** is spelt as in the ledger of the job's objects. A **path** is spelt as in the table's
//! metadata, where a local file has the scheme `file`.

use logferry_bucket::{Bucket, BucketSpec};
use logferry_home::{Home, Id};
use logferry_runtime::runtime;
use logferry_spec::ShipSpec;

use super::avro;
use super::error::{IcebergError, Result};
use super::manifest::{Entry, Manifest};
use super::metadata::Snapshot;
use crate::ship_job::destination;

pub(super) struct Storage {
    home: Home,
    spec: BucketSpec,
    pub bucket: Bucket,
    pub job: Id,
    /// The URL of the table's directory, without a final slash.
    pub url: String,
}

pub(crate) fn path_of(url: &str) -> String {
    if url.starts_with('/') { format!("file://{url}") } else { url.to_owned() }
}

pub(super) fn url_of(path: &str) -> String {
    match path.split_once(':') {
        Some(("file", rest)) => format!("/{}", rest.trim_start_matches('/')),
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
        _ => path.to_owned(),
    }
}

/// The URL of an object of `job`, up to the end of the digits that name its rows. It is the same
/// for every attempt at them.
pub(crate) fn without_attempt(url: &str, job: Id) -> &str {
    let start = url.rfind(&format!("_{job}")).map_or(url.len(), |at| at + 1);
    &url[..url.len() - url[start..].trim_start_matches(|c: char| c.is_ascii_digit()).len()]
}

pub(super) fn random() -> u128 {
    logferry_sequence::nonce().expect("the system has random numbers")
}

/// `bits` as a UUID is written.
pub(super) fn uuid(bits: u128) -> String {
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

impl Storage {
    pub fn new(home: &Home, job: Id, spec: &ShipSpec) -> Result<Self> {
        let (bucket, url) = (home.bucket(&spec.bucket)?, destination(spec));
        Ok(Self { home: home.clone(), spec: spec.bucket.clone(), bucket, job, url })
    }

    /// The table's location in its metadata.
    pub fn location(&self) -> String {
        path_of(&self.url)
    }

    pub fn metadata_url(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.url)
    }

    /// The key of `url`, if it is in the job's bucket.
    pub fn key<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix(self.spec.url.trim_end_matches('/'))?.strip_prefix('/')
    }

    /// A UUID for the names of the manifests and the manifest list of a commit. It holds the job's
    /// id in 52 bits and the commit's number in 40, and the rest tells attempts apart.
    pub fn name_for(&self, commit: u64) -> String {
        let known = u128::from(self.job.number()) << 40 | u128::from(commit);
        uuid(known << 36 | random() & ((1 << 36) - 1))
    }

    /// The number of the commit that wrote `url`, if it is a manifest or manifest list of this job.
    pub fn commit_of(&self, url: &str) -> Option<u64> {
        let name = url.strip_prefix(&self.metadata_url(""))?.strip_suffix(".avro")?;
        let uuid = match name.strip_prefix("snap-") {
            Some(rest) => rest.splitn(3, '-').nth(2)?,
            None => name.rsplit_once("-m")?.0,
        };
        let known = u128::from_str_radix(&uuid.replace('-', ""), 16).ok()? >> 36;
        (known >> 40 == u128::from(self.job.number())).then_some(known as u64 & ((1 << 40) - 1))
    }

    /// Whether `url` is a data file that this job wrote.
    pub fn owns_data(&self, url: &str) -> bool {
        let path = url.strip_prefix(&self.url).and_then(|path| path.rsplit_once('/'));
        path.is_some_and(|(_, name)| name.contains(&format!("_{}", self.job)))
    }

    /// Reads a small file. A catalog may have other engines write to another bucket of the store.
    pub fn get(&self, url: &str) -> Result<Option<Vec<u8>>> {
        if let Some(key) = self.key(url) {
            return Ok(runtime().block_on(self.bucket.get(key))?.map(Vec::from));
        }
        let scheme = self.spec.url.split_once("://").map(|(scheme, _)| format!("{scheme}://"));
        let (root, key) = match &scheme {
            Some(scheme) => {
                let parts = url.strip_prefix(scheme).and_then(|rest| rest.split_once('/'));
                parts.map(|(name, key)| (format!("{scheme}{name}"), key))
            }
            None => url.strip_prefix('/').map(|key| ("/".to_owned(), key)),
        }
        .ok_or_else(|| IcebergError::Failed(format!("{url} is not in the job's store")))?;
        let bucket = self.home.bucket(&BucketSpec { url: root, ..self.spec.clone() })?;
        Ok(runtime().block_on(bucket.get(key))?.map(Vec::from))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let url = url_of(path);
        self.get(&url)?.ok_or_else(|| IcebergError::Damaged(format!("{url} is missing")))
    }

    pub fn manifests(&self, snapshot: Option<&Snapshot>) -> Result<Vec<Manifest>> {
        let Some(Snapshot { manifest_list, .. }) = snapshot else { return Ok(Vec::new()) };
        avro::read(manifest_list, &self.read(manifest_list)?, Manifest::from_avro)
    }

    /// The files that `manifest` has in its snapshot.
    pub fn entries(&self, manifest: &Manifest) -> Result<Vec<Entry>> {
        let entries = manifest.live_entries(&self.read(&manifest.path)?)?;
        if entries.len() as i64 != manifest.live_files() {
            let path = &manifest.path;
            return Err(IcebergError::Damaged(format!("{path} lacks some of its entries")));
        }
        Ok(entries)
    }

    /// Writes the file `name` in the table's `metadata` directory, and returns its URL.
    pub fn put(&self, name: &str, content_type: &str, bytes: Vec<u8>) -> Result<String> {
        let url = self.metadata_url(name);
        let key = self.key(&url).expect("the table is in the job's bucket");
        runtime().block_on(self.bucket.put(key, content_type, bytes.into()))?;
        Ok(url)
    }

    /// The URLs of the files below `directory`, which is empty or ends with a slash.
    pub fn list(&self, directory: &str) -> Result<Vec<String>> {
        let url = format!("{}/{directory}", self.url);
        let prefix = self.key(&url).expect("the table is in the job's bucket");
        let keys = runtime().block_on(self.bucket.list(prefix))?;
        Ok(keys.iter().map(|key| format!("{url}{}", &key[prefix.len()..])).collect())
    }

    pub fn delete(&self, urls: &[String]) -> Result<()> {
        let keys = Vec::from_iter(urls.iter().filter_map(|url| self.key(url)).map(str::to_owned));
        Ok(runtime().block_on(self.bucket.delete(&keys))?)
    }
}
