//! Buckets as their callers see them: real directories, and SeaweedFS behind a faulty proxy.

mod credentials;
mod directories;
mod faults;
mod objects;
#[path = "../../../tests/e2e/support/proxy.rs"]
mod proxy;
#[path = "../../../tests/e2e/support/s3.rs"]
mod s3;
mod settings;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::bucket::Backend;
use crate::{Bucket, BucketError, BucketSpec, Spool, Stored};
use logferry_runtime::{Clock, SystemClock, runtime};
use proxy::{Fault, Proxy};
use s3::S3;

const MIB: usize = 1 << 20;
/// Two parts: the smallest kind of multipart upload.
const LARGE: usize = 8 * MIB + 1;

fn wait<T>(future: impl Future<Output = T>) -> T {
    runtime().block_on(future)
}

fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = SystemClock.instant() + Duration::from_secs(60);
    while !condition() {
        assert!(SystemClock.instant() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Bytes in which a part that is misplaced or repeated shows.
fn noise(length: usize) -> Vec<u8> {
    let mut block = vec![0; 10_007];
    fastrand::Rng::with_seed(length as u64).fill(&mut block);
    let mut bytes = block.repeat(length / block.len() + 1);
    bytes.truncate(length);
    bytes
}

fn stored(bytes: &[u8]) -> Stored {
    Stored { bytes: bytes.len() as u64, checksum: xxh3_64(bytes) }
}

fn spooled(bucket: &Bucket, bytes: &[u8]) -> Spool {
    let mut spool = bucket.spool().unwrap();
    bytes.chunks(100_000).for_each(|piece| spool.write(piece).unwrap());
    spool
}

fn publish(bucket: &Bucket, key: &str, bytes: &[u8]) -> Result<Stored, BucketError> {
    wait(bucket.publish(key, "application/gzip", spooled(bucket, bytes)))
}

fn spec(url: impl Into<String>) -> BucketSpec {
    BucketSpec { url: url.into(), ..BucketSpec::default() }
}

fn lookup<'a>(variables: &'a [(&str, String)]) -> impl Fn(&str) -> Option<String> + 'a {
    move |name| variables.iter().rfind(|it| it.0 == name).map(|it| it.1.clone())
}

/// Everything under `root`, directories too, sorted.
fn tree(root: &Path) -> Vec<String> {
    let found =
        std::process::Command::new("find").args([".", "-mindepth", "1"]).current_dir(root).output();
    let found = String::from_utf8(found.unwrap().stdout).unwrap();
    let mut paths: Vec<_> = found.lines().map(|path| path["./".len()..].to_owned()).collect();
    paths.sort();
    paths
}

#[track_caller]
fn assert_says(error: impl ToString, words: &[&str]) {
    let line = error.to_string();
    assert!(words.iter().all(|word| line.contains(word)), "{line:?} lacks one of {words:?}");
    assert!(!line.contains(['\n', '<']) && !line.contains("testsecret"), "{line:?}");
}

/// A prefix of a real server, behind a proxy.
struct Fixture {
    s3: S3,
    proxy: Proxy,
    scratch: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let s3 = S3::shared();
        Self { proxy: Proxy::start(s3.endpoint()), s3, scratch: TempDir::new().unwrap() }
    }

    fn bucket(&self) -> Bucket {
        self.open(&spec(self.s3.url()), &[]).unwrap()
    }

    /// Opens a bucket in the proxy's environment, with some variables changed.
    fn open(
        &self,
        spec: &BucketSpec,
        changed: &[(&'static str, String)],
    ) -> Result<Bucket, BucketError> {
        let backend = Backend::new(spec, &lookup(&[&self.proxy.env(), changed].concat()))?;
        Ok(Bucket::on(backend, spec, self.scratch.path()))
    }

    fn client(&self) -> std::sync::Arc<crate::s3::S3> {
        match Backend::new(&spec(self.s3.url()), &lookup(&self.proxy.env())).unwrap() {
            Backend::S3(client) => client,
            _ => unreachable!(),
        }
    }

    /// A bucket that has a short idle timeout.
    fn with_idle_timeout(&self, idle_timeout: Duration) -> Bucket {
        let client = self.client();
        client.transport.idle_timeout().usual = idle_timeout;
        Bucket::on(Backend::S3(client), &spec(self.s3.url()), self.scratch.path())
    }

    /// Checks through boto3 that the prefix holds exactly these objects, and no unfinished upload.
    #[track_caller]
    fn assert_holds(&self, objects: &[(&str, &[u8])]) {
        let copy = TempDir::new().unwrap();
        self.s3.download(&copy);
        let files = tree(copy.path()).into_iter().filter(|path| copy.path().join(path).is_file());
        let mut keys: Vec<_> = objects.iter().map(|object| object.0).collect();
        keys.sort_unstable();
        assert_eq!(files.collect::<Vec<_>>(), keys);
        for (key, bytes) in objects {
            assert!(std::fs::read(copy.path().join(key)).unwrap() == *bytes, "{key} differs");
        }
        assert_eq!(self.s3.unfinished_uploads(), [""; 0]);
    }
}

fn marker() -> Bytes {
    Bytes::from_static(b"{}")
}
