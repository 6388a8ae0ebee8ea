//! Compresses pages. One codec serves all the columns of a file.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::GzEncoder;
use parquet::basic::Compression as Named;

use crate::settings::{Compression, Encoding};

pub(super) enum Codec {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>),
    Gzip(flate2::Compression),
}

impl Codec {
    pub fn new(encoding: &Encoding) -> io::Result<Self> {
        let level = encoding.codec_level();
        Ok(match encoding.compression {
            Compression::None => Self::None,
            Compression::Zstd => Self::Zstd(zstd::bulk::Compressor::new(level)?),
            Compression::Gzip => Self::Gzip(flate2::Compression::new(level as u32)),
            Compression::Snappy | Compression::SnappyRaw | Compression::SnappyFramed => {
                Self::Snappy(snap::raw::Encoder::new().into())
            }
        })
    }

    /// What the footer calls it. A level is not stored.
    pub fn name(&self) -> Named {
        match self {
            Self::None => Named::UNCOMPRESSED,
            Self::Snappy(_) => Named::SNAPPY,
            Self::Zstd(_) => Named::ZSTD(Default::default()),
            Self::Gzip(_) => Named::GZIP(Default::default()),
        }
    }

    /// The result waits for its row group, so it holds no spare room.
    pub fn compress(&mut self, page: &[u8]) -> io::Result<Bytes> {
        let stored = match self {
            Self::None => return Ok(Bytes::copy_from_slice(page)),
            Self::Snappy(snappy) => snappy.compress_vec(page)?,
            Self::Zstd(zstd) => zstd.compress(page)?,
            Self::Gzip(level) => {
                let mut gzip = GzEncoder::new(Vec::new(), *level);
                gzip.write_all(page)?;
                gzip.finish()?
            }
        };
        Ok(Bytes::copy_from_slice(&stored))
    }
}
