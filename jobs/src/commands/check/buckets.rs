//! The part of `check` that tries each bucket as its jobs will use it.

use logferry_bucket::{Bucket, BucketSpec};
use logferry_spec::Definitions;
use serde::Serialize;

/// What was tried, and how it went.
#[derive(Serialize)]
pub struct BucketTest {
    url: String,
    prefix: String,
    /// A role that the bucket lists. It was only assumed, since no job says where it may write.
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    pub error: Option<String>,
    /// What the bucket lacks that shipping itself does not need.
    pub warnings: Vec<String>,
}

impl BucketTest {
    pub fn describe(&self) -> String {
        let Self { url, prefix, role, error, .. } = self;
        let can = if error.is_some() { "cannot" } else { "can" };
        match role {
            Some(role) => format!("bucket {url}: the role {role} {can} be assumed"),
            None if prefix.is_empty() => format!("bucket {url} {can} be written"),
            None => format!("bucket {url}, prefix {prefix}, {can} be written"),
        }
    }
}

/// Tests, all at once, each bucket and prefix that a job ships to, each named bucket that no job
/// uses, and each role that a named bucket lists.
pub fn test_buckets(definitions: &Definitions) -> Vec<BucketTest> {
    // Without a prefix, only the keys are tested.
    let mut destinations: Vec<(BucketSpec, Option<&str>)> = Vec::new();
    for (spec, prefix) in definitions.jobs.iter().filter_map(|job| job.spec.bucket()) {
        let destination = (spec.clone(), Some(prefix));
        if !destinations.contains(&destination) {
            destinations.push(destination);
        }
    }
    for bucket in definitions.named.buckets.values() {
        let roles = Vec::from_iter(bucket.roles.iter().flatten().map(|role| Some(&*role.arn)));
        // The keys of a bucket that lists roles may be good for nothing but assuming them.
        let roles = if roles.is_empty() { vec![None] } else { roles };
        for spec in roles.into_iter().filter_map(|role| bucket.for_job(role)) {
            if !destinations.iter().any(|(used, _)| *used == spec) {
                let prefix = spec.role.is_none().then_some("");
                destinations.push((spec, prefix));
            }
        }
    }
    let runtime = logferry_runtime::runtime();
    let start = |(spec, prefix): (BucketSpec, Option<&str>)| {
        let (bucket, own) = (Bucket::open(&spec, &std::env::temp_dir()), prefix.map(str::to_owned));
        let probe = runtime.spawn(async move {
            match own {
                Some(prefix) => bucket?.probe(&prefix).await,
                None => bucket?.probe_keys().await.map(|()| Vec::new()),
            }
        });
        (spec.url, spec.role.filter(|_| prefix.is_none()), prefix.unwrap_or("").to_owned(), probe)
    };
    let probes: Vec<_> = destinations.into_iter().map(start).collect();
    let tests = probes.into_iter().map(|(url, role, prefix, probe)| {
        let (error, warnings) = match runtime.block_on(probe) {
            Ok(Ok(warnings)) => (None, warnings.iter().map(|it| format!("{url}: {it}")).collect()),
            Ok(Err(error)) => (Some(error.to_string()), Vec::new()),
            Err(error) => (Some(format!("{url}: {error}")), Vec::new()),
        };
        BucketTest { url, prefix, role, error, warnings }
    });
    tests.collect()
}
