//! PutLogs. A group is stored whole in one shard, or not at all.

use axum::http::StatusCode;
use logferry_home::{Logstore, TargetShard};
use logferry_record::HashKey;

use super::log_group::decode_log_group;
use super::responses::done;
use crate::access::Right;
use crate::append::round_robin;
use crate::body::Codec;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};

pub(super) fn put_logs(call: &Call) -> ApiResult {
    put(call, call.header("x-log-hashkey"))
}

pub(super) fn put_logs_by_key(call: &Call) -> ApiResult {
    put(call, Some(call.query.required("key")?))
}

fn put(call: &Call, key: Option<&str>) -> ApiResult {
    let logstore = call.logstore(Right::Write)?;
    if !matches!(call.media_type().as_str(), "application/x-protobuf" | "") {
        let message = "PutLogs takes application/x-protobuf; send JSON or text to /ingest/NAME";
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "InvalidContentType",
            message,
        ));
    }
    let target = match key {
        None => round_robin(&logstore),
        Some(key) => TargetShard::by_key(
            &logstore,
            HashKey::try_from(key.to_owned()).map_err(ApiError::parameter)?,
        ),
    };
    let (codec, raw_bytes) = compression(call)?;
    let batches = call.with_decode_permit(|| {
        let body = codec.decompress(&call.body)?;
        if raw_bytes.is_some_and(|stated| stated != body.len()) {
            let message =
                format!("the body unpacks to {} bytes, not x-log-bodyrawsize", body.len());
            return Err(ApiError::bad("PostBodyUncompressError", message));
        }
        decode_log_group(&body, &added_tags(call, &logstore))
    })?;
    call.append(&logstore, vec![(target, batches)], None)?;
    done()
}

/// The codec and the decompressed size. Clients state that size truly only when they compress.
fn compression(call: &Call) -> Result<(Codec, Option<usize>), ApiError> {
    let Some(name) = call.header("x-log-compresstype") else { return Ok((Codec::None, None)) };
    let stated = call.header("x-log-bodyrawsize");
    let stated = stated.ok_or_else(|| {
        ApiError::bad("MissingBodyRawSize", "a compressed body needs x-log-bodyrawsize")
    })?;
    let raw_bytes = stated.parse().map_err(|_| {
        ApiError::bad("InvalidBodyRawSize", "x-log-bodyrawsize must be a number of bytes")
    })?;
    let codec = match name {
        "lz4" => Codec::Lz4 { raw_bytes },
        "zstd" => Codec::Zstd,
        // The SDKs mean a zlib stream by both.
        "deflate" | "gzip" => Codec::Zlib,
        _ => {
            return Err(ApiError::bad(
                "InvalidCompressType",
                "x-log-compresstype must be lz4, zstd or deflate",
            ));
        }
    };
    Ok((codec, Some(raw_bytes)))
}

fn added_tags(call: &Call, logstore: &Logstore) -> Vec<(String, String)> {
    if logstore.attributes.get("appendMeta").is_none_or(|is_on| is_on != true) {
        return Vec::new();
    }
    let client = call.peer.map(|address| ("__client_ip__".to_owned(), address.to_string()));
    let received = ("__receive_time__".to_owned(), call.home().now().seconds().to_string());
    client.into_iter().chain([received]).collect()
}
