//! Receiving a body, and the codecs of bodies. No size that a client states is trusted.

use std::io::{self, Read, Write};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use flate2::write::ZlibEncoder;
use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

use crate::budget::Reservation;
use crate::error::ApiError;
use crate::limits::{BYTES_PER_SECOND_MIN, RECORDS_BYTES_MAX, REQUEST_BYTES_MIN};

/// Reads a body of up to `max` bytes that never pauses for longer than `client_timeout`.
pub(crate) async fn receive(
    body: Body,
    max: usize,
    client_timeout: Duration,
    reservation: &Reservation,
) -> Result<Bytes, ApiError> {
    let admit = |bytes: usize| match bytes {
        _ if bytes > max => Err(over_limit("the body", max)),
        _ => reservation.receive(bytes.max(REQUEST_BYTES_MIN)),
    };
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    admit(declared)?;
    let (mut bytes, mut stream) = (Vec::with_capacity(declared), body.into_data_stream());
    let began = Instant::now();
    loop {
        let earned = Duration::from_secs(bytes.len() as u64 / BYTES_PER_SECOND_MIN);
        let deadline = Instant::now().min(began + earned) + client_timeout;
        match timeout_at(deadline, stream.next()).await {
            Ok(None) => return Ok(bytes.into()),
            Ok(Some(Ok(piece))) => {
                admit(bytes.len() + piece.len())?;
                bytes.extend_from_slice(&piece);
            }
            Ok(Some(Err(error))) => {
                let message = format!("the body broke off, and nothing was stored: {error}");
                return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "RequestTimeout", message));
            }
            Err(_) => {
                let message = "the body came too slowly; nothing was stored";
                return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "RequestTimeout", message));
            }
        }
    }
}

pub(crate) fn over_limit(what: &str, max: usize) -> ApiError {
    ApiError::too_large(format!(
        "{what} is over the limit of {} MiB; send less at a time",
        max >> 20
    ))
}

/// How a body is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Codec {
    None,
    Gzip,
    Zlib,
    /// Zlib without its header and checksum.
    RawDeflate,
    Zstd,
    /// One bare block.
    Snappy,
    /// One bare block, which does not state its own length.
    Lz4 {
        raw_bytes: usize,
    },
}

impl Codec {
    /// The codec that Log Service calls `name`.
    pub fn of_log_service(name: &str, raw_bytes: usize) -> Result<Self, ApiError> {
        match name {
            "lz4" => Ok(Self::Lz4 { raw_bytes }),
            "zstd" => Ok(Self::Zstd),
            // The SDKs mean a zlib stream by both.
            "deflate" | "gzip" => Ok(Self::Zlib),
            _ => Err(ApiError::bad("InvalidCompressType", "compress with lz4, zstd or deflate")),
        }
    }

    /// Decompresses a body that must give exactly `raw_bytes`, and stops soon after so many.
    pub fn unpack(self, body: &Bytes, raw_bytes: usize) -> Result<Bytes, ApiError> {
        let bytes = self.decompress_past(body, raw_bytes.min(RECORDS_BYTES_MAX))?;
        if bytes.len() != raw_bytes {
            let message = format!("the body does not unpack to its stated {raw_bytes} bytes");
            return Err(ApiError::bad("PostBodyUncompressError", message));
        }
        Ok(bytes)
    }

    pub fn decompress(self, body: &Bytes) -> Result<Bytes, ApiError> {
        self.decompress_past(body, RECORDS_BYTES_MAX)
    }

    fn decompress_past(self, body: &Bytes, limit: usize) -> Result<Bytes, ApiError> {
        let too_large = || over_limit("the unpacked body", RECORDS_BYTES_MAX);
        let decompressed = match self {
            Self::None => return Ok(body.clone()),
            Self::Gzip => read_past(MultiGzDecoder::new(&body[..]), limit),
            Self::Zlib => read_past(ZlibDecoder::new(&body[..]), limit),
            Self::RawDeflate => read_past(DeflateDecoder::new(&body[..]), limit),
            Self::Snappy
                if snap::raw::decompress_len(body).is_ok_and(|it| it > RECORDS_BYTES_MAX) =>
            {
                return Err(too_large());
            }
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(body).map_err(io::Error::from),
            Self::Zstd => zstd::Decoder::with_buffer(&body[..]).and_then(|it| read_past(it, limit)),
            Self::Lz4 { raw_bytes } if raw_bytes > RECORDS_BYTES_MAX => return Err(too_large()),
            Self::Lz4 { raw_bytes } => lz4::block::decompress(body, Some(raw_bytes as i32)),
        };
        match decompressed {
            Ok(bytes) if bytes.len() > RECORDS_BYTES_MAX => Err(too_large()),
            Ok(bytes) => Ok(bytes.into()),
            Err(error) => Err(ApiError::bad(
                "PostBodyUncompressError",
                format!("the body does not unpack: {error}"),
            )),
        }
    }
}

fn read_past(reader: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Compresses a reply with the codec that Log Service calls `name`, if it has one.
pub(crate) fn compress(name: &str, raw: &[u8]) -> Option<io::Result<Vec<u8>>> {
    match name {
        "lz4" => Some(lz4::block::compress(raw, None, false)),
        "zstd" => Some(zstd::bulk::compress(raw, 1)),
        "deflate" | "gzip" => {
            let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
            Some(encoder.write_all(raw).and_then(|()| encoder.finish()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codecs(raw_bytes: usize) -> [(&'static str, Codec); 3] {
        [("lz4", Codec::Lz4 { raw_bytes }), ("zstd", Codec::Zstd), ("deflate", Codec::Zlib)]
    }

    #[test]
    fn a_body_that_is_cut_anywhere_is_never_taken_for_whole() {
        let raw: Vec<u8> = (0..400u32).flat_map(|n| (n * n).to_le_bytes()).collect();
        for (name, codec) in codecs(raw.len()) {
            let compressed = Bytes::from(compress(name, &raw).unwrap().unwrap());
            assert_eq!(codec.decompress(&compressed).unwrap(), raw);
            // LZ4 can end early without knowing; its callers compare the length.
            for length in (1..compressed.len()).filter(|_| name != "lz4") {
                assert!(
                    codec.decompress(&compressed.slice(..length)).is_err(),
                    "{name} at {length}"
                );
            }
        }
    }

    #[test]
    fn unpacking_stops_at_the_limit() {
        let raw = vec![0; RECORDS_BYTES_MAX + 1];
        for (name, codec) in codecs(raw.len()) {
            let compressed = compress(name, &raw).unwrap().unwrap().into();
            assert_eq!(codec.decompress(&compressed).unwrap_err().code, "PostBodyTooLarge");
        }
    }
}
