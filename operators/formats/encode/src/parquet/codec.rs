//! Compresses pages. One codec serves all the columns of a file.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::GzEncoder;
use parquet::basic::Compression as Named;
use zstd::zstd_safe::CParameter;

use crate::settings::{Compression, Encoding};

/// How much of a page is compressed both ways to choose between them. The page has twice as much.
const TRIAL_BYTES: usize = 64 << 10;

/// How hard zstd looks for repeats.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Search {
    #[default]
    Usual,
    /// In random ids it finds a short repeat in every value, which takes most of its time and saves
    /// little. With the smallest table it finds next to none.
    Slight,
}

pub(super) enum Codec {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Zstd { zstd: zstd::bulk::Compressor<'static>, level: i32 },
    Gzip(flate2::Compression),
}

impl Codec {
    pub fn new(encoding: &Encoding) -> io::Result<Self> {
        let level = encoding.codec_level();
        Ok(match encoding.compression {
            Compression::None => Self::None,
            Compression::Zstd => Self::Zstd { zstd: zstd::bulk::Compressor::new(level)?, level },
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
            Self::Zstd { .. } => Named::ZSTD(Default::default()),
            Self::Gzip(_) => Named::GZIP(Default::default()),
        }
    }

    /// The search for pages like `page`, unless it is too small to tell. A higher level than the
    /// default asks for small files, and always gets the usual one.
    pub fn choose_search(&mut self, page: &[u8]) -> io::Result<Option<Search>> {
        if !matches!(self, Self::Zstd { level: 1, .. }) || page.len() < 2 * TRIAL_BYTES {
            return Ok(None);
        }
        let usual = self.compress(&page[..TRIAL_BYTES], Search::Usual)?.len();
        let slight = self.compress(&page[..TRIAL_BYTES], Search::Slight)?.len();
        Ok(Some(if 5 * slight <= 6 * usual { Search::Slight } else { Search::Usual }))
    }

    /// The result waits for its row group, so it holds no spare room.
    pub fn compress(&mut self, page: &[u8], search: Search) -> io::Result<Bytes> {
        let stored = match self {
            Self::None => return Ok(Bytes::copy_from_slice(page)),
            Self::Snappy(snappy) => snappy.compress_vec(page)?,
            Self::Zstd { zstd, .. } => {
                // Zero leaves a parameter to the level.
                let (table_bits, shortest) = if search == Search::Slight { (6, 7) } else { (0, 0) };
                zstd.set_parameter(CParameter::HashLog(table_bits))?;
                zstd.set_parameter(CParameter::MinMatch(shortest))?;
                zstd.compress(page)?
            }
            Self::Gzip(level) => {
                let mut gzip = GzEncoder::new(Vec::new(), *level);
                gzip.write_all(page)?;
                gzip.finish()?
            }
        };
        Ok(Bytes::copy_from_slice(&stored))
    }
}
