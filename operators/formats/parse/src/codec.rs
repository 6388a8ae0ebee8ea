//! The kinds of archive. They are known by their magic number, never by their name.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

const MAGIC_NUMBERS: [(&[u8], InputCodec); 3] = [
    (b"\x1f\x8b", InputCodec::Gzip),
    (b"\x28\xb5\x2f\xfd", InputCodec::Zstd),
    // The skippable frame with which pzstd starts.
    (b"\x50\x2a\x4d\x18", InputCodec::Zstd),
];

/// How an input is compressed.
#[derive(Clone, Copy, Debug)]
pub enum InputCodec {
    /// One or more gzip members.
    Gzip,
    /// One or more zstd frames.
    Zstd,
}

impl InputCodec {
    /// The archive whose whole magic number opens `start`.
    pub fn of(start: &[u8]) -> Option<Self> {
        MAGIC_NUMBERS.iter().find(|(magic, _)| start.starts_with(magic)).map(|&(_, it)| it)
    }

    /// An archive whose magic number `start` could still become.
    pub fn matching_prefix(start: &[u8]) -> Option<Self> {
        let is_begun = |magic: &[u8]| magic.len() > start.len() && magic.starts_with(start);
        MAGIC_NUMBERS.iter().find(|(magic, _)| is_begun(magic)).map(|&(_, it)| it)
    }

    /// The decompressed bytes of `raw`.
    pub fn decompress<'a>(
        self,
        raw: impl Read + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(raw)),
            Self::Zstd => Box::new(zstd::Decoder::new(raw)?),
        })
    }
}
