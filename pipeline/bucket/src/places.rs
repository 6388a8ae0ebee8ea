//! Object stores that are named by a URL alone: a home, a backup, and input files.
//!
//! Such a URL takes the settings of the registered bucket that holds it, so it can have any source
//! of keys that a job's bucket can. With none, its endpoint and keys come from the environment.

use std::sync::{Arc, OnceLock};

use object_store::ObjectStore;
use object_store::path::Path;

use crate::bucket::Backend;
use crate::error::{BucketError, Cause};
use crate::spec::BucketSpec;

static REGISTERED: OnceLock<Vec<BucketSpec>> = OnceLock::new();

/// Gives the process's URLs the settings of `buckets`. Call it once, before any is opened.
pub fn register_buckets(buckets: Vec<BucketSpec>) {
    REGISTERED.set(buckets).expect("buckets are registered once");
}

/// The store and the prefix of an `s3://` or `oss://` URL. It has a bucket's timeouts and retries.
/// A missing bucket is never `NotFound`.
pub fn object_store(url: &str) -> Result<(Arc<dyn ObjectStore>, Path), BucketError> {
    open(url, registered_for(url))
}

/// The store of the bucket `url`, for reading the files that match `pattern` in it. The `settings`
/// of a job, if it has any, come before those that are registered.
pub fn input_store(
    url: &str,
    pattern: &str,
    settings: &BucketSpec,
) -> Result<Arc<dyn ObjectStore>, BucketError> {
    let settings = if settings.is_unset() { registered_for(pattern) } else { Some(settings) };
    Ok(open(url, settings)?.0)
}

fn open(
    url: &str,
    settings: Option<&BucketSpec>,
) -> Result<(Arc<dyn ObjectStore>, Path), BucketError> {
    let spec = BucketSpec { url: url.to_owned(), ..settings.cloned().unwrap_or_default() };
    match Backend::shared(&spec)? {
        Backend::S3(s3) => s3.store().map_err(|cause| cause.at(url)),
        _ => Err(Cause::new("expected s3://NAME or oss://NAME").at(url)),
    }
}

fn registered_for(url: &str) -> Option<&'static BucketSpec> {
    innermost(REGISTERED.get()?, url)
}

/// The bucket with the longest URL that is `url`, or a folder above it.
fn innermost<'a>(buckets: &'a [BucketSpec], url: &str) -> Option<&'a BucketSpec> {
    let (scheme, rest) = url.split_once("://")?;
    let url = format!("{}://{rest}/", scheme.to_ascii_lowercase());
    let holding = buckets.iter().filter(|bucket| url.starts_with(&format!("{}/", bucket.url)));
    holding.max_by_key(|bucket| bucket.url.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_takes_the_settings_of_the_innermost_bucket_that_holds_it() {
        let buckets = ["s3://logs/home", "s3://logs"]
            .map(|url| BucketSpec { url: url.into(), ..BucketSpec::default() });
        let found = |url| innermost(&buckets, url).map(|bucket| &*bucket.url);
        assert_eq!(found("S3://logs/home"), Some("s3://logs/home"));
        assert_eq!(found("s3://logs/home/a/*.gz"), Some("s3://logs/home"));
        assert_eq!(found("s3://logs/home2"), Some("s3://logs"));
        assert_eq!(found("s3://logs2"), None);
    }
}
