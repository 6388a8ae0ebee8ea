//! A file or an object as a listing showed it. Opening one gives that same file, or an error that
//! says that it has moved. It never gives another file that has taken the name.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logferry_parse::Content;
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::download::{Download, Object};

/// The tag that names a record's file.
pub(crate) const PATH_TAG: &str = "__path__";

/// Two writes closer together than a file system's clock tick get the same time.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// A file's identity: a hash of its device, inode and birth time, or of an object's
/// URL. It survives a rename, and says nothing about the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct FileId(pub(super) u64);

/// A hash of everything that a write changes about a file without reading it, or of an ETag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Version(pub(super) u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub file_id: FileId,
    pub version: Version,
    /// The clock tick within which a later write can give the same version, if there is one.
    pub resolution: Option<Duration>,
    pub size: u64,
    pub modified: Timestamp,
    /// When it was last written, renamed or otherwise touched.
    pub touched: Timestamp,
    pub created: Option<Timestamp>,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let time =
            |seconds, nanos| Timestamp::from_parts(seconds, nanos as u32).unwrap_or_default();
        let modified = time(metadata.mtime(), metadata.mtime_nsec());
        let touched = time(metadata.ctime(), metadata.ctime_nsec());
        let created = metadata
            .created()
            .ok()
            .and_then(|created| created.duration_since(std::time::UNIX_EPOCH).ok());
        let created = created.map(|since_1970| Timestamp::default() + since_1970);
        let number = |time: Timestamp| time.nanos() as u64;
        let hash = |numbers: [u64; 3]| xxh3_64(numbers.map(u64::to_le_bytes).as_flattened());
        let tick = if touched.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
        Self {
            file_id: FileId(hash([metadata.dev(), metadata.ino(), created.map_or(0, number)])),
            version: Version(hash([metadata.len(), number(modified), number(touched)])),
            resolution: Some(tick),
            size: metadata.len(),
            modified,
            touched,
            created,
        }
    }

    /// The version, if finding it again proves that nothing was written since `observed_at`.
    pub fn final_version(&self, observed_at: Timestamp) -> Option<Version> {
        let is_final = self.resolution.is_none_or(|tick| observed_at.since(self.touched) > tick);
        is_final.then_some(self.version)
    }
}

#[derive(Clone)]
pub(crate) enum Location {
    Path(PathBuf),
    /// Kept open, so that it can be read to its end wherever it goes.
    Open(PathBuf, Arc<File>),
    Object(Box<Object>),
}

#[derive(Clone)]
pub(crate) struct ListedFile {
    /// Its path or URL.
    pub name: String,
    pub location: Location,
    pub stat: Stat,
}

pub(crate) enum Opened {
    File(File),
    Object(Download),
}

impl ListedFile {
    pub fn at(path: PathBuf, metadata: &Metadata) -> Self {
        let name = path.to_string_lossy().into_owned();
        Self { name, location: Location::Path(path), stat: Stat::of(metadata) }
    }

    /// A sort key that puts the oldest file first.
    pub fn age_order(&self) -> (Timestamp, &str) {
        (self.stat.modified, &self.name)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.location, Location::Object(_))
    }

    /// Fails with [`has_moved`] if its name now stands for something else, or for nothing.
    pub fn open(&self) -> io::Result<Opened> {
        match &self.location {
            Location::Path(path) => {
                let file = File::open(path)?;
                if Stat::of(&file.metadata()?).file_id != self.stat.file_id {
                    return Err(io::Error::new(ErrorKind::NotFound, "it has just been replaced"));
                }
                Ok(Opened::File(file))
            }
            Location::Open(_, file) => file.try_clone().map(Opened::File),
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
pub(crate) fn sort_and_dedup(files: &mut Vec<ListedFile>) {
    files.sort_by(|a, b| a.age_order().cmp(&b.age_order()));
    let mut file_ids = HashSet::new();
    files.retain(|file| file_ids.insert(file.stat.file_id));
}
