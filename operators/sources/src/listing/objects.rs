//! Lists the objects under an `s3://` or `oss://` URL, through blocking calls.

use std::sync::Arc;

use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use logferry_bucket::{BucketError, BucketSpec};
use logferry_record::Timestamp;
use logferry_runtime::runtime;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt};
use xxhash_rust::xxh3::xxh3_64;

use super::download::Object;
use super::file::{FileId, ListedFile, Location, Stat, Version};
use super::patterns::{Exclusions, WILDCARDS, is_ignored, split_url};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ListError {
    /// Keys or settings are missing, so trying again does not help.
    #[error(transparent)]
    Unusable(BucketError),
    #[error(transparent)]
    Unavailable(BucketError),
}

/// The objects that `url` names, apart from empty and excluded ones.
pub(crate) fn list(
    url: &str,
    settings: &BucketSpec,
    exclusions: &Exclusions,
) -> Result<Vec<ListedFile>, ListError> {
    let (bucket, keys) = split_url(url);
    let store = logferry_bucket::input_store(bucket, url, settings).map_err(ListError::Unusable)?;
    let found = runtime().block_on(find(&*store, keys));
    let found = found.map_err(|e| ListError::Unavailable(BucketError::from_store(url, e)))?;
    let bucket = Arc::<str>::from(bucket);
    let files = found.into_iter().map(|meta| listed(&store, &bucket, meta));
    Ok(files.filter(|file| !exclusions.covers(&file.name)).collect())
}

/// Without wildcards, `keys` is one object, or else a folder, or else the start of some names.
async fn find(store: &dyn ObjectStore, keys: &str) -> Result<Vec<ObjectMeta>, Error> {
    let folder_of = |end: usize| keys[..end].rsplit_once('/').map_or("", |(folder, _)| folder);
    if let Some(wildcard) = keys.find(WILDCARDS)
        && let Ok(pattern) = Pattern::new(keys.trim_end_matches('/'))
    {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_wanted = |key: &str| {
            let mut ends = key.match_indices('/').map(|(at, _)| at).chain([key.len()]);
            key == keys || ends.any(|end| pattern.matches_with(&key[..end], options))
        };
        return below(store, folder_of(wildcard), is_wanted).await;
    }
    if keys.is_empty() || keys.ends_with('/') {
        return below(store, keys, |_| true).await;
    }
    // An error is ignored, since the credentials may allow the prefix and not this exact key.
    if let Ok(object) = store.head(&Path::parse(keys)?).await
        && object.size > 0
    {
        return Ok(vec![object]);
    }
    match below(store, keys, |_| true).await? {
        none if none.is_empty() => {
            below(store, folder_of(keys.len()), |key| key.starts_with(keys)).await
        }
        objects => Ok(objects),
    }
}

async fn below(
    store: &dyn ObjectStore,
    folder: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<ObjectMeta>, Error> {
    let is_data = |object: &ObjectMeta| {
        let key = object.location.as_ref();
        let inside = key.strip_prefix(folder).unwrap_or(key);
        object.size > 0 && !inside.split('/').any(is_ignored) && is_wanted(key)
    };
    let objects = store.list(Some(&Path::parse(folder)?));
    objects.try_filter(|object| std::future::ready(is_data(object))).try_collect().await
}

fn listed(store: &Arc<dyn ObjectStore>, bucket: &Arc<str>, meta: ObjectMeta) -> ListedFile {
    let name = format!("{bucket}/{}", meta.location);
    let modified = Timestamp::from_datetime(meta.last_modified).unwrap_or_default();
    let tag = meta.e_tag.clone().unwrap_or_else(|| modified.to_string());
    let stat = Stat {
        file_id: FileId(xxh3_64(name.as_bytes())),
        version: Version(xxh3_64(format!("{} {}", meta.size, tag.trim_matches('"')).as_bytes())),
        resolution: None,
        size: meta.size,
        modified,
        touched: modified,
        created: None,
    };
    let object = Object { store: store.clone(), bucket: bucket.clone(), meta };
    ListedFile { name, location: Location::Object(Box::new(object)), stat }
}
