//! Lists and reads the objects under an `s3://` or `oss://` URL, through blocking calls.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};
use logferry_bucket::BucketError;
use logferry_record::Timestamp;
use logferry_runtime::runtime;
use object_store::path::Path;
use object_store::{Error, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};
use xxhash_rust::xxh3::xxh3_64;

use super::{Location, Slot, Source, Stat, Version, WILDCARDS, is_clutter};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ListError {
    /// Keys or settings are missing, so trying again does not help.
    #[error(transparent)]
    Unusable(BucketError),
    #[error(transparent)]
    Unavailable(BucketError),
}

/// The URL of the bucket, and the pattern for its keys.
pub(super) fn split(url: &str) -> (&str, &str) {
    let name_at = url.find("://").map_or(0, |at| at + "://".len());
    match url[name_at..].split_once('/') {
        Some((name, keys)) => (&url[..name_at + name.len()], keys),
        None => (url, ""),
    }
}

/// The objects that `url` names, apart from empty ones.
pub(crate) fn list(url: &str) -> Result<Vec<Source>, ListError> {
    let (bucket, keys) = split(url);
    let (store, _) = logferry_bucket::object_store(bucket).map_err(ListError::Unusable)?;
    let found = runtime().block_on(find(&*store, keys));
    let found = found.map_err(|e| ListError::Unavailable(BucketError::from_store(url, e)))?;
    let bucket = Arc::<str>::from(bucket);
    Ok(found.into_iter().map(|meta| source(&store, &bucket, meta)).collect())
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
    // Keys that may list but not read every name are refused here, and can still have the rest.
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
        object.size > 0 && !inside.split('/').any(is_clutter) && is_wanted(key)
    };
    let objects = store.list(Some(&Path::parse(folder)?));
    objects.try_filter(|object| std::future::ready(is_data(object))).try_collect().await
}

fn source(store: &Arc<dyn ObjectStore>, bucket: &Arc<str>, meta: ObjectMeta) -> Source {
    let name = format!("{bucket}/{}", meta.location);
    let modified = Timestamp::from_datetime(meta.last_modified).unwrap_or_default();
    let tag = meta.e_tag.clone().unwrap_or_else(|| modified.to_string());
    let stat = Stat {
        slot: Slot(xxh3_64(name.as_bytes())),
        version: Version(xxh3_64(format!("{} {}", meta.size, tag.trim_matches('"')).as_bytes())),
        is_version_final: true,
        size: meta.size,
        modified,
        touched: modified,
        born: None,
    };
    let object = Object { store: store.clone(), bucket: bucket.clone(), meta };
    Source { name, location: Location::Object(Box::new(object)), stat }
}

#[derive(Clone)]
pub(crate) struct Object {
    store: Arc<dyn ObjectStore>,
    bucket: Arc<str>,
    meta: ObjectMeta,
}

impl Object {
    /// Nothing is asked of the store until the first read.
    pub fn download(&self) -> Download {
        Download { object: self.clone(), offset: 0, body: None, piece: Bytes::new() }
    }
}

/// The bytes of one version of an object. A connection that breaks is taken up where it stopped.
pub(crate) struct Download {
    object: Object,
    /// Where the next piece starts.
    offset: u64,
    body: Option<BoxStream<'static, Result<Bytes, Error>>>,
    piece: Bytes,
}

impl Download {
    async fn next_piece(&mut self) -> Result<Bytes, Error> {
        if let Some(body) = &mut self.body
            && let Some(Ok(piece)) = body.next().await
        {
            return Ok(piece);
        }
        self.body = None;
        let Object { store, meta, .. } = &self.object;
        let options = GetOptions {
            if_match: meta.e_tag.clone(),
            range: (self.offset > 0).then_some(GetRange::Offset(self.offset)),
            ..GetOptions::default()
        };
        let mut body = store.get_opts(&meta.location, options).await?.into_stream();
        let piece = body.next().await.unwrap_or_else(|| {
            Err(Error::Precondition { path: meta.location.to_string(), source: "it shrank".into() })
        });
        self.body = Some(body);
        piece
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() && self.offset < self.object.meta.size {
            self.piece = runtime().block_on(self.next_piece()).map_err(|error| match error {
                Error::NotFound { .. } | Error::Precondition { .. } => {
                    io::Error::new(ErrorKind::NotFound, "it has just been replaced or deleted")
                }
                other => io::Error::other(BucketError::from_store(&self.object.bucket, other)),
            })?;
            self.offset += self.piece.len() as u64;
        }
        let count = buffer.len().min(self.piece.len());
        self.piece.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
