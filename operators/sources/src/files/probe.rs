//! Hashes and compares a file's content without parsing it. Every hash is of the decompressed
//! bytes, so it is the same for the file's copies and archives.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::os::unix::fs::FileExt;

use logferry_bucket::BucketError;
use logferry_parse::{Content, InputCodec, ReadPosition};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::listing::file::{ListedFile, Opened, Stat, has_moved};

/// The lengths whose hashes make a fingerprint. They are stored, so they never change.
const HASHED_LENGTHS: [usize; 5] = [64, 256, 1 << 10, 4 << 10, LEADING_BYTES];
const LEADING_BYTES: usize = 16 << 10;
const CHECKED_BYTES: u64 = ReadPosition::CHECKED_BYTES as u64;
/// Enough of any archive to give its leading bytes: zstd's blocks have up to 128 KiB.
const DOWNLOADED_BYTES: u64 = 160 << 10;

/// Hashes of ever longer prefixes of some content. It gains hashes as a short file grows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Fingerprint(Vec<u64>);

impl Fingerprint {
    /// Whether one content may be the start of the other.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours == theirs)
    }

    pub fn first_hash(&self) -> Option<u64> {
        self.0.first().copied()
    }

    /// The fingerprint of the first `length` bytes.
    pub fn up_to(&self, length: u64) -> Self {
        let hashes = self.0.iter().zip(HASHED_LENGTHS).filter(|(_, at)| *at as u64 <= length);
        Self(hashes.map(|(hash, _)| *hash).collect())
    }
}

/// How far a file's content could be read.
pub(super) struct Prefix {
    pub place: ReadPosition,
    /// Whether an archive is truncated there.
    pub is_truncated: bool,
}

/// One open file.
pub(super) struct Probe<'a> {
    listed: &'a ListedFile,
    opened: Opened,
    /// What has been taken from an object's download.
    downloaded: Vec<u8>,
    pub is_archive: bool,
    pub fingerprint: Fingerprint,
    leading: Vec<u8>,
}

impl<'a> Probe<'a> {
    pub fn open(listed: &'a ListedFile) -> io::Result<Self> {
        let (mut opened, mut downloaded, mut leading) = (listed.open()?, Vec::new(), Vec::new());
        let raw: Box<dyn Read + Send> = match &mut opened {
            Opened::File(file) => {
                file.rewind()?;
                Box::new(&*file)
            }
            Opened::Object(download) => {
                download.take(DOWNLOADED_BYTES).read_to_end(&mut downloaded)?;
                Box::new(&downloaded[..])
            }
        };
        let (content, is_archive) = decompress(raw)?;
        is_truncated(content.take(LEADING_BYTES as u64).read_to_end(&mut leading))?;
        let hashes = HASHED_LENGTHS.iter().map_while(|&length| leading.get(..length)).map(xxh3_64);
        let fingerprint = Fingerprint(hashes.collect());
        Ok(Self { listed, opened, downloaded, is_archive, fingerprint, leading })
    }

    pub fn is_empty(&self) -> bool {
        self.leading.is_empty()
    }

    /// The content up to `offset`, or up to its end if that comes first.
    pub fn prefix(&self, offset: u64) -> io::Result<Prefix> {
        let place = |offset, before: &[u8]| {
            let mut place = ReadPosition::default();
            place.offset = offset;
            place.checksum =
                xxh3_64(&before[before.len().saturating_sub(CHECKED_BYTES as usize)..]);
            place
        };
        if offset <= self.leading.len() as u64 {
            let place = place(offset, &self.leading[..offset as usize]);
            return Ok(Prefix { place, is_truncated: false });
        }
        let raw: Box<dyn Read + Send> = match (&self.opened, self.is_archive) {
            (Opened::File(file), false) => {
                let offset = offset.min(file.metadata()?.len());
                let place = place(offset, &read_before(file, offset, CHECKED_BYTES)?);
                return Ok(Prefix { place, is_truncated: false });
            }
            (Opened::File(file), true) => {
                let mut file = file;
                file.rewind()?;
                Box::new(file)
            }
            _ if self.downloaded.len() as u64 == self.listed.stat.size => {
                Box::new(&self.downloaded[..])
            }
            _ => match self.listed.open()? {
                Opened::File(file) => Box::new(file),
                Opened::Object(download) => Box::new(download),
            },
        };
        let mut last = LastBytes::default();
        let is_truncated = is_truncated(io::copy(&mut decompress(raw)?.0.take(offset), &mut last))?;
        Ok(Prefix { place: place(last.count, last.bytes.make_contiguous()), is_truncated })
    }

    pub fn end(&self) -> io::Result<Prefix> {
        self.prefix(u64::MAX)
    }

    /// Whether it starts with the content that has this fingerprint and ends at `place`.
    pub fn starts_with(&self, fingerprint: &Fingerprint, place: &ReadPosition) -> io::Result<bool> {
        if !self.fingerprint.agrees_with(fingerprint) {
            return Ok(false);
        }
        let found = self.prefix(place.offset)?.place;
        Ok((found.offset, found.checksum) == (place.offset, place.checksum))
    }

    /// Whether, as far as their first bytes show, it may be `other` or a start of it.
    pub fn may_be_start_of(&self, other: &Self) -> bool {
        other.leading.starts_with(&self.leading)
    }

    /// A hash of a local archive's size and both its ends, which hold a checksum of its content.
    /// It recognises a renamed archive without decompressing it.
    pub fn archive_hash(&self) -> io::Result<Option<u64>> {
        let (Opened::File(file), true) = (&self.opened, self.is_archive) else { return Ok(None) };
        let size = file.metadata()?.len();
        let mut ends = read_before(file, size.min(CHECKED_BYTES), CHECKED_BYTES)?;
        ends.extend(read_before(file, size, CHECKED_BYTES)?);
        ends.extend(size.to_le_bytes());
        Ok(Some(xxh3_64(&ends)))
    }

    /// Whether a plain local file stops in the middle of a line.
    pub fn ends_within_line(&self) -> io::Result<bool> {
        let (Opened::File(file), false) = (&self.opened, self.is_archive) else { return Ok(false) };
        Ok(read_before(file, file.metadata()?.len(), 1)? != b"\n")
    }

    /// The content for a parser, and the means to check a local file while it is parsed.
    pub fn into_content(self) -> io::Result<(Content, Option<TruncationCheck>)> {
        match self.opened {
            Opened::File(file) => {
                let start = (!self.is_archive).then_some(self.leading);
                Ok((Content::File(file.try_clone()?), Some(TruncationCheck { file, start })))
            }
            Opened::Object(rest) => {
                Ok((Content::Stream(Box::new(Cursor::new(self.downloaded).chain(rest))), None))
            }
        }
    }
}

/// Finds out whether a file was truncated while it was being read. Lines from before and after
/// a truncation must never be joined.
pub(super) struct TruncationCheck {
    file: File,
    /// The leading bytes, unless it is an archive.
    start: Option<Vec<u8>>,
}

impl TruncationCheck {
    pub fn stat(&self) -> io::Result<Stat> {
        Ok(Stat::of(&self.file.metadata()?))
    }

    /// Whether the file still has its first bytes, and those before each of `places`.
    pub fn is_unchanged(&self, places: [&ReadPosition; 2]) -> io::Result<bool> {
        let Some(start) = &self.start else { return Ok(true) };
        for place in places.into_iter().filter(|place| place.offset > 0) {
            if xxh3_64(&read_before(&self.file, place.offset, CHECKED_BYTES)?) != place.checksum {
                return Ok(false);
            }
        }
        Ok(read_before(&self.file, start.len() as u64, u64::MAX)? == *start)
    }
}

/// Up to `length` bytes before `offset`; none if the file ends before that.
fn read_before(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let length = length.min(offset);
    let mut bytes = vec![0; length as usize];
    match file.read_exact_at(&mut bytes, offset - length) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Vec::new()),
        result => result.map(|()| bytes),
    }
}

/// The decompressed bytes, and whether the file is an archive. Half a magic number counts as one.
fn decompress<'a>(
    mut raw: Box<dyn Read + Send + 'a>,
) -> io::Result<(Box<dyn Read + Send + 'a>, bool)> {
    let mut start = Vec::new();
    (&mut raw).take(4).read_to_end(&mut start)?;
    let half_written = InputCodec::matching_prefix(&start).filter(|_| !start.is_empty());
    let codec = InputCodec::of(&start).or(half_written);
    let raw = Cursor::new(start).chain(raw);
    Ok(match codec {
        Some(codec) => (codec.decompress(raw)?, true),
        None => (Box::new(raw), false),
    })
}

/// Whether a read ended because the archive is truncated or damaged. An I/O error stays an error.
fn is_truncated<T>(read: io::Result<T>) -> io::Result<bool> {
    let Err(error) = read else { return Ok(false) };
    let is_from_bucket = error.get_ref().is_some_and(|cause| cause.is::<BucketError>());
    if is_from_bucket || has_moved(&error) || error.raw_os_error().is_some() {
        return Err(error);
    }
    Ok(true)
}

#[derive(Default)]
struct LastBytes {
    bytes: VecDeque<u8>,
    count: u64,
}

impl io::Write for LastBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.count += bytes.len() as u64;
        self.bytes.extend(bytes);
        self.bytes.drain(..self.bytes.len().saturating_sub(CHECKED_BYTES as usize));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
