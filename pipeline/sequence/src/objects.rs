//! A home in an object store, shared by any number of hosts.
//!
//! `entry` has the bytes, `sequence` the protocol, and `floor` the rule that makes deleting safe.
//! Entries are found by asking for them by name; only deleting lists them.

mod client;
mod entry;
mod floor;
mod keys;
mod maintenance;
mod prefix;
mod probe;
mod sequence;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::path::Path as ObjectPath;

use self::client::{Client, block_on};
use self::prefix::Prefix;
use self::sequence::ObjectSequence;
use crate::checks::{self, FILES, InvalidName, SEQUENCES};
use crate::contract::{Body, Maintenance, Sequence, Store, StoreError};

/// Part of the stored format in effect: all users of a home must agree on it.
const FLOOR_TTL: Duration = Duration::from_secs(10);

/// Opens the home at `s3://bucket/prefix`.
pub fn open_objects(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    let (store, prefix) = connect(url)?;
    open_objects_on(store, prefix, url, FLOOR_TTL)
}

/// Reserves the empty prefix `url` for a backup. It cannot be opened as a home until
/// [`Maintenance::set_format`] is called.
pub fn create_backup_objects(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    let (store, prefix) = connect(url)?;
    let home = Prefix::new(Client::new(store, prefix, url), FLOOR_TTL);
    let first = block_on(home.client.store.list(Some(&home.client.prefix)).try_next());
    if first.map_err(|error| home.client.failed("list", "", &error))?.is_some() {
        return Err(checks::occupied(&url));
    }
    block_on(probe::conditional_writes(&home.client))?;
    if !home.claim_for_backup()? {
        return Err(checks::occupied(&url));
    }
    Ok(Arc::new(ObjectsStore { home: Arc::new(home), scratch: std::env::temp_dir() }))
}

fn connect(url: &str) -> Result<(Arc<dyn ObjectStore>, ObjectPath), StoreError> {
    let refuse = |reason: &str| {
        StoreError::Unusable(format!(
            "{url} cannot be a home: {reason}; use a directory or s3://BUCKET/PREFIX"
        ))
    };
    match url.split_once("://") {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("s3") => {}
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("oss") => {
            return Err(refuse(
                "OSS lacks create-if-absent (If-None-Match), so it can only be a job's bucket",
            ));
        }
        _ => return Err(refuse("it is not a kind of store that logferry knows")),
    }
    logferry_bucket::object_store(url).map_err(|error| StoreError::Unusable(error.to_string()))
}

/// Opens the home below `prefix` in `store`, which messages call `url`.
///
/// An idle reader relies on the floor that it last read for `floor_ttl`, and `trim` deletes only
/// below a floor that is six times as old. With zero, the call that raises a floor also deletes.
pub fn open_objects_on(
    store: Arc<dyn ObjectStore>,
    prefix: ObjectPath,
    url: &str,
    floor_ttl: Duration,
) -> Result<Arc<dyn Store>, StoreError> {
    let mut home = Prefix::new(Client::new(store, prefix, url), floor_ttl);
    home.read_format()?;
    home.is_versioned = block_on(probe::conditional_writes(&home.client))?.is_versioned;
    Ok(Arc::new(ObjectsStore { home: Arc::new(home), scratch: std::env::temp_dir() }))
}

struct ObjectsStore {
    home: Arc<Prefix>,
    scratch: PathBuf,
}

fn file_key(name: &str) -> Result<String, StoreError> {
    Ok(format!("{FILES}/{}", checks::name(name)?))
}

impl fmt::Display for ObjectsStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.home.client.home_url.fmt(formatter)
    }
}

impl Store for ObjectsStore {
    fn sequence(&self, name: &str) -> Arc<dyn Sequence> {
        match checks::name(name) {
            Ok(name) => {
                let folder = format!("{SEQUENCES}/{name}");
                Arc::new(ObjectSequence::new(self.home.clone(), folder))
            }
            Err(error) => Arc::new(InvalidName(error)),
        }
    }

    fn put_blob(&self, name: &str, body: &dyn Body) -> Result<(), StoreError> {
        let key = file_key(name)?;
        self.home.prepare()?;
        self.home.client.upload(&key, body)
    }

    fn blob(&self, name: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        let (client, key) = (&self.home.client, file_key(name)?);
        block_on(client.get_range(&key, range, None))?
            .ok_or_else(|| StoreError::Missing(client.url(&key)))
    }

    fn put_note(&self, name: &str, content: Bytes) -> Result<(), StoreError> {
        self.put_blob(name, &vec![content])
    }

    fn note(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        Ok(block_on(self.home.client.get(&file_key(name)?))?.map(|(content, _)| content))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>, StoreError> {
        let (client, key) = (&self.home.client, file_key(checks::folder(folder)?)?);
        let top = format!("{}/", client.path(FILES));
        let listed: Vec<_> = block_on(client.store.list(Some(&client.path(&key))).try_collect())
            .map_err(|error| client.failed("list", &key, &error))?;
        let named = listed.iter().filter_map(|meta| {
            let name = checks::name(meta.location.as_ref().strip_prefix(&top)?).ok()?;
            Some((name.to_owned(), meta.last_modified.into()))
        });
        let mut files: Vec<_> = named.collect();
        files.sort();
        Ok(files)
    }

    fn remove(&self, name: &str) -> Result<(), StoreError> {
        block_on(self.home.client.delete(&file_key(name)?))
    }

    fn remove_folder(&self, folder: &str) -> Result<(), StoreError> {
        let folder = checks::folder(folder)?;
        for top in [SEQUENCES, FILES] {
            block_on((self.home.client).delete_below(&format!("{top}/{folder}"), None))?;
        }
        self.home.cache().clear();
        Ok(())
    }

    fn scratch(&self) -> &Path {
        &self.scratch
    }

    fn idle_poll(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn maintenance(&self) -> Option<&dyn Maintenance> {
        Some(&*self.home)
    }
}
