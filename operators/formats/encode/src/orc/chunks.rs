//! ORC's compression: a stream is cut into chunks, each behind three bytes that give its length
//! and say whether it was left as it is.

use std::io;

use flate2::{FlushCompress, Status};
use orc_rust::proto::CompressionKind;

use crate::settings::{Compression, Encoding};

pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// Less than this gains nothing, and a file of only such chunks never sets up a codec.
const COMPRESSED_BYTES_MIN: usize = 128;

enum Codec {
    Zlib(flate2::Compress),
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>),
}

pub(super) struct Chunker {
    pub kind: CompressionKind,
    level: i32,
    codec: Option<Codec>,
    scratch: Vec<u8>,
    /// Where each chunk of the last stream starts, and then where the stream ends.
    chunk_starts: Vec<u64>,
}

impl Chunker {
    pub fn new(encoding: &Encoding) -> Self {
        let kind = match encoding.compression {
            Compression::None => CompressionKind::None,
            Compression::Gzip => CompressionKind::Zlib,
            Compression::Zstd => CompressionKind::Zstd,
            _ => CompressionKind::Snappy,
        };
        let level = encoding.codec_level();
        Self { kind, level, codec: None, scratch: Vec::new(), chunk_starts: Vec::new() }
    }

    /// Appends `stream`, and returns the bytes that it took.
    pub fn write(&mut self, stream: &[u8], out: &mut Vec<u8>) -> io::Result<u64> {
        if self.kind == CompressionKind::None {
            out.extend_from_slice(stream);
            return Ok(stream.len() as u64);
        }
        let start = out.len();
        self.chunk_starts.clear();
        self.chunk_starts.push(0);
        for chunk in stream.chunks(CHUNK_BYTES) {
            let (body, is_original) = match self.compress(chunk)? {
                Some(compressed) => (compressed, 0),
                None => (chunk, 1),
            };
            out.extend_from_slice(&(body.len() << 1 | is_original).to_le_bytes()[..3]);
            out.extend_from_slice(body);
            self.chunk_starts.push((out.len() - start) as u64);
        }
        Ok((out.len() - start) as u64)
    }

    /// Appends the numbers by which a reader finds `byte` of the stream that was written last.
    pub fn locate(&self, byte: usize, positions: &mut Vec<u64>) {
        if self.kind == CompressionKind::None {
            positions.push(byte as u64);
        } else {
            positions.extend([self.chunk_starts[byte / CHUNK_BYTES], (byte % CHUNK_BYTES) as u64]);
        }
    }

    /// `chunk` compressed, if that makes it smaller.
    fn compress(&mut self, chunk: &[u8]) -> io::Result<Option<&[u8]>> {
        if chunk.len() < COMPRESSED_BYTES_MIN {
            return Ok(None);
        }
        let codec = match &mut self.codec {
            Some(codec) => codec,
            none => none.insert(match self.kind {
                CompressionKind::Zstd => Codec::Zstd(zstd::bulk::Compressor::new(self.level)?),
                CompressionKind::Zlib => {
                    let level = flate2::Compression::new(self.level as u32);
                    Codec::Zlib(flate2::Compress::new(level, false))
                }
                _ => Codec::Snappy(Box::new(snap::raw::Encoder::new())),
            }),
        };
        // More than any of the three codecs can need.
        let room = chunk.len() + chunk.len() / 4 + 128;
        self.scratch.resize(room.max(self.scratch.len()), 0);
        let scratch = &mut self.scratch[..];
        let length = match codec {
            Codec::Snappy(snappy) => snappy.compress(chunk, scratch)?,
            Codec::Zstd(zstd) => zstd.compress_to_buffer(chunk, scratch)?,
            Codec::Zlib(zlib) => {
                zlib.reset();
                match zlib.compress(chunk, scratch, FlushCompress::Finish)? {
                    Status::StreamEnd => zlib.total_out() as usize,
                    Status::Ok | Status::BufError => return Ok(None),
                }
            }
        };
        Ok((length < chunk.len()).then(|| &self.scratch[..length]))
    }
}
