//! Opens an input as a stream of decompressed bytes.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::codec::InputCodec;
use crate::report::InputError;

pub(crate) type Stream = Box<dyn Read + Send>;

/// Where an input's bytes come from.
pub enum Content {
    /// A file, read from its start wherever its position is. A named pipe is read as `Live`.
    File(File),
    /// Bytes that come as fast as they are asked for, such as an object or a request's body.
    Stream(Box<dyn Read + Send>),
    /// A pipe, whose whole lines are emitted soon after they arrive.
    Live(Box<dyn Read + Send>),
}

/// What is known of the compressed bytes under a decompressor.
#[derive(Debug, Default)]
pub(crate) struct ArchiveState {
    bytes_read: AtomicU64,
    read_failed: AtomicBool,
}

impl ArchiveState {
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    pub fn is_cut_off(&self, error: &io::Error) -> bool {
        error.kind() == ErrorKind::UnexpectedEof && !self.read_failed.load(Relaxed)
    }

    /// Tells a corrupt archive from an I/O error under the decompressor.
    pub fn classify(&self, error: io::Error) -> InputError {
        if self.read_failed.load(Relaxed) {
            InputError::Io(error)
        } else {
            InputError::BrokenArchive(error)
        }
    }
}

struct CountingReader(Stream, Arc<ArchiveState>);

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = read_some(&mut self.0, buffer);
        match result {
            Ok(count) => _ = self.1.bytes_read.fetch_add(count as u64, Relaxed),
            Err(_) => self.1.read_failed.store(true, Relaxed),
        }
        result
    }
}

/// One read, repeated if a signal interrupts it.
pub(crate) fn read_some(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(crate) struct Opened {
    pub stream: Stream,
    /// The offset of the stream's next byte: the one asked for after a seek, and otherwise zero.
    pub offset: u64,
    pub archive: Option<Arc<ArchiveState>>,
    pub is_live: bool,
}

impl Opened {
    /// Opens `content`, at `offset` if it can seek there.
    pub fn new(content: Content, offset: u64) -> io::Result<Self> {
        let (mut stream, is_live): (Stream, _) = match content {
            Content::File(mut file) if file.metadata()?.is_file() => {
                file.rewind()?;
                let is_archive = InputCodec::of(&read_magic(&mut file)?).is_some();
                file.seek(SeekFrom::Start(if is_archive { 0 } else { offset }))?;
                if !is_archive {
                    return Ok(Self {
                        stream: Box::new(file),
                        offset,
                        archive: None,
                        is_live: false,
                    });
                }
                (Box::new(file), false)
            }
            Content::File(pipe) => (Box::new(pipe), true),
            Content::Stream(stream) => (stream, false),
            Content::Live(pipe) => (pipe, true),
        };
        let magic = read_magic(&mut stream)?;
        let codec = InputCodec::of(&magic);
        let raw: Stream = Box::new(Cursor::new(magic).chain(stream));
        let archive = codec.map(|_| Arc::<ArchiveState>::default());
        let stream = match codec.zip(archive.clone()) {
            Some((codec, archive)) => codec.decompress(CountingReader(raw, archive))?,
            None => raw,
        };
        Ok(Self { stream, offset: 0, archive, is_live })
    }
}

/// Reads only while the bytes could become a magic number, since a pipe may have no more yet.
fn read_magic(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut start, mut byte) = (Vec::new(), [0]);
    while InputCodec::matching_prefix(&start).is_some() && read_some(stream, &mut byte)? == 1 {
        start.extend(byte);
    }
    Ok(start)
}
