//! A file or an object as a listing showed it. Opening one gives that same file, or an error that
//! says it has moved on; never whatever has taken its name.

pub(crate) mod files;
pub(crate) mod objects;

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use glob::Pattern;
use logferry_bucket::BucketSpec;
use logferry_parse::Content;
use logferry_record::Timestamp;
use logferry_runtime::{Clock, SystemClock};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use objects::Object;

/// The tag that names a record's file.
pub(crate) const PATH_TAG: &str = "__path__";
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Two writes closer together than a file system's clock tick get the same time.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What holds some content: a hash of a file's device, inode and birth time, or of an object's
/// URL. It outlasts a rename, and says nothing about the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Slot(u64);

/// A hash of everything that a write changes about a file without reading it, or of an ETag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Version(u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub slot: Slot,
    pub version: Version,
    /// Whether any later write is sure to give another version.
    pub is_version_final: bool,
    pub size: u64,
    pub modified: Timestamp,
    /// When it was last written, renamed or otherwise touched.
    pub touched: Timestamp,
    pub born: Option<Timestamp>,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let time =
            |seconds, nanos| Timestamp::from_parts(seconds, nanos as u32).unwrap_or_default();
        let modified = time(metadata.mtime(), metadata.mtime_nsec());
        let touched = time(metadata.ctime(), metadata.ctime_nsec());
        let born = metadata
            .created()
            .ok()
            .and_then(|born| born.duration_since(std::time::UNIX_EPOCH).ok());
        let born = born.map(|since_1970| Timestamp::default() + since_1970);
        let number = |time: Timestamp| time.nanos() as u64;
        let hash = |numbers: [u64; 3]| xxh3_64(numbers.map(u64::to_le_bytes).as_flattened());
        let tick = if touched.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
        Self {
            slot: Slot(hash([metadata.dev(), metadata.ino(), born.map_or(0, number)])),
            version: Version(hash([metadata.len(), number(modified), number(touched)])),
            is_version_final: SystemClock.now().since(touched) > tick,
            size: metadata.len(),
            modified,
            touched,
            born,
        }
    }

    /// The version, if finding it again proves that nothing was written.
    pub fn final_version(&self) -> Option<Version> {
        self.is_version_final.then_some(self.version)
    }
}

#[derive(Clone)]
pub(crate) enum Location {
    Path(PathBuf),
    /// Kept open, so that it can be read to its end wherever it goes.
    Held(PathBuf, Arc<File>),
    Object(Box<Object>),
}

#[derive(Clone)]
pub(crate) struct Source {
    /// Its path or URL.
    pub name: String,
    pub location: Location,
    pub stat: Stat,
}

pub(crate) enum Opened {
    File(File),
    Object(objects::Download),
}

impl Source {
    pub fn at(path: PathBuf, metadata: &Metadata) -> Self {
        let name = path.to_string_lossy().into_owned();
        Self { name, location: Location::Path(path), stat: Stat::of(metadata) }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.location, Location::Object(_))
    }

    /// Fails with [`has_moved`] if its name now stands for something else, or for nothing.
    pub fn open(&self) -> io::Result<Opened> {
        match &self.location {
            Location::Path(path) => {
                let file = File::open(path)?;
                if Stat::of(&file.metadata()?).slot != self.stat.slot {
                    return Err(io::Error::new(ErrorKind::NotFound, "it has just been replaced"));
                }
                Ok(Opened::File(file))
            }
            Location::Held(_, file) => file.try_clone().map(Opened::File),
            Location::Object(object) => Ok(Opened::Object(object.download())),
        }
    }

    pub fn content(&self) -> io::Result<Content> {
        Ok(match self.open()? {
            Opened::File(file) => Content::File(file),
            Opened::Object(download) => Content::Stream(Box::new(download)),
        })
    }

    pub fn failure(&self, error: &io::Error) -> String {
        format!("{}: {error}", self.name)
    }
}

/// Whether an error only means that the listing is out of date.
pub(crate) fn has_moved(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
}

/// Oldest first, and each file once however many patterns or links lead to it.
pub(crate) fn put_in_order(sources: &mut Vec<Source>) {
    sources.sort_by(|a, b| (a.stat.modified, &a.name).cmp(&(b.stat.modified, &b.name)));
    let mut slots = HashSet::new();
    sources.retain(|source| slots.insert(source.stat.slot));
}

pub(crate) fn is_url(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}

/// What a directory or a prefix holds beside its data.
fn is_clutter(name: &str) -> bool {
    name.starts_with('.') || name == "_SUCCESS"
}

pub(crate) fn check_pattern(path: &str) -> Result<(), String> {
    if path.is_empty() || path == "-" || path.contains('\0') {
        return Err(format!("{path:?} is not a path; give a file, a glob, a directory or a URL"));
    }
    if is_url(path) {
        let spec = BucketSpec { url: objects::split(path).0.to_owned(), ..BucketSpec::default() };
        spec.validate().map_err(|error| error.message)?;
    }
    match path.split('/').find_map(|part| Pattern::new(part).err()) {
        None => Ok(()),
        Some(error) => {
            Err(format!("{path:?} is not a glob: {}; write a plain [ as [[]", error.msg))
        }
    }
}
