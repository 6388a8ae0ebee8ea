//! Compresses a text file as one stream, a piece at a time.
//!
//! Input is buffered until it fills a block. So a small file allocates no codec until its end, and
//! then one that is sized for it.

use std::io::{self, Write};
use std::mem;

use flate2::write::GzEncoder;
use snap::write::FrameEncoder;

use crate::error::EncodeError;
use crate::settings::{Compression, Encoding};

/// Snappy's own block size, and well within the buffer of Hadoop's reader.
const BLOCK_BYTES: usize = 64 << 10;
/// The longest form of the length that opens a raw snappy block.
const RAW_LENGTH_BYTES: usize = 5;

/// Compresses one file. Parquet and ORC, which compress inside, pass through.
pub struct Compressor {
    compression: Compression,
    level: i32,
    buffered: Vec<u8>,
    stream: Option<Stream>,
}

impl Compressor {
    /// A compressor for the bytes of an [`Encoder`](crate::Encoder) with the same `encoding`.
    pub fn new(encoding: &Encoding) -> Result<Self, EncodeError> {
        encoding.validate_codec()?;
        let is_text = encoding.format.is_text();
        let compression = if is_text { encoding.compression } else { Compression::None };
        Ok(Self { compression, level: encoding.codec_level(), buffered: Vec::new(), stream: None })
    }

    /// Adds `bytes`, and returns the file's next bytes, which may be none.
    pub fn push(&mut self, bytes: Vec<u8>) -> Result<Vec<u8>, EncodeError> {
        if self.compression == Compression::None {
            return Ok(bytes);
        }
        if self.buffered.is_empty() {
            self.buffered = bytes;
        } else {
            self.buffered.extend_from_slice(&bytes);
        }
        if self.buffered.len() < BLOCK_BYTES {
            return Ok(Vec::new());
        }
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(Stream::new(self.compression, self.level, None)?),
        };
        stream.write(&mem::take(&mut self.buffered))
    }

    /// Returns the file's last bytes and, for a large `snappy-raw` file, bytes that must be
    /// written over its start. They cover only bytes that [`Self::push`] returned.
    pub fn finish(self) -> Result<(Vec<u8>, Option<Vec<u8>>), EncodeError> {
        let mut stream = match (self.stream, self.compression) {
            (Some(stream), _) => stream,
            (None, Compression::None) => return Ok((Vec::new(), None)),
            (None, Compression::SnappyRaw) => {
                let block = snap::raw::Encoder::new().compress_vec(&self.buffered);
                return Ok((block.map_err(io::Error::from)?, None));
            }
            (None, _) => Stream::new(self.compression, self.level, Some(self.buffered.len()))?,
        };
        let mut out = stream.write(&self.buffered)?;
        let mut start = None;
        match stream {
            Stream::Gzip(gzip) => out.extend(gzip.finish()?),
            Stream::Zstd(zstd) => out.extend(zstd.finish()?),
            Stream::Framed(framed) => {
                out.extend(framed.into_inner().map_err(|failed| failed.into_error())?);
            }
            Stream::Hadoop => {}
            Stream::Raw { length } => start = Some(padded_varint(length).to_vec()),
        }
        Ok((out, start))
    }
}

enum Stream {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Framed(Box<FrameEncoder<Vec<u8>>>),
    /// Each block follows its plain and its compressed length.
    Hadoop,
    /// A raw block is its length and then elements, whose copies only look back. So the elements
    /// of many blocks, joined, are one block, of which only the length has to wait for the end.
    Raw {
        length: u32,
    },
}

impl Stream {
    fn new(compression: Compression, level: i32, whole: Option<usize>) -> io::Result<Self> {
        Ok(match compression {
            Compression::Gzip => {
                let level = flate2::Compression::new(level as u32);
                Self::Gzip(Box::new(GzEncoder::new(Vec::new(), level)))
            }
            Compression::Zstd => {
                let mut zstd = zstd::Encoder::new(Vec::new(), level)?;
                zstd.include_checksum(true)?;
                zstd.set_pledged_src_size(whole.map(|bytes| bytes as u64))?;
                Self::Zstd(zstd)
            }
            Compression::SnappyFramed => Self::Framed(Box::new(FrameEncoder::new(Vec::new()))),
            Compression::SnappyRaw => Self::Raw { length: 0 },
            Compression::Snappy => Self::Hadoop,
            Compression::None => unreachable!("uncompressed bytes pass through"),
        })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<Vec<u8>, EncodeError> {
        let mut out = Vec::new();
        match self {
            Self::Gzip(gzip) => {
                gzip.write_all(bytes)?;
                out = mem::take(gzip.get_mut());
            }
            Self::Zstd(zstd) => {
                zstd.write_all(bytes)?;
                out = mem::take(zstd.get_mut());
            }
            Self::Framed(framed) => {
                framed.write_all(bytes)?;
                out = mem::take(framed.get_mut());
            }
            Self::Hadoop => for_each_snappy_block(bytes, |plain, block| {
                out.extend([plain, block.len()].map(|n| (n as u32).to_be_bytes()).as_flattened());
                out.extend_from_slice(block);
            })?,
            Self::Raw { length } => {
                if *length == 0 {
                    out.extend(padded_varint(0));
                }
                *length = u32::try_from(u64::from(*length) + bytes.len() as u64)
                    .map_err(|_| EncodeError::RawSnappyTooLarge)?;
                for_each_snappy_block(bytes, |plain, block| {
                    out.extend_from_slice(&block[prost::length_delimiter_len(plain)..]);
                })?;
            }
        }
        Ok(out)
    }
}

/// Visits each block of `bytes`, with its plain length and its raw snappy form.
fn for_each_snappy_block(bytes: &[u8], mut visit: impl FnMut(usize, &[u8])) -> io::Result<()> {
    let mut snappy = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(bytes.len().min(BLOCK_BYTES))];
    for plain in bytes.chunks(BLOCK_BYTES) {
        let length = snappy.compress(plain, &mut block)?;
        visit(plain.len(), &block[..length]);
    }
    Ok(())
}

/// `number` as a varint of a fixed length, whatever its size.
fn padded_varint(number: u32) -> [u8; RAW_LENGTH_BYTES] {
    std::array::from_fn(|index| {
        let more = if index + 1 < RAW_LENGTH_BYTES { 0x80 } else { 0 };
        (number >> (7 * index)) as u8 & 0x7f | more
    })
}
