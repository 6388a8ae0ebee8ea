//! PullLogs. A reply holds whole groups: at least one if there is any, and no more once it is large.

use std::ops::Range;

use axum::body::Body;
use axum::response::{AppendHeaders, IntoResponse};
use logferry_record::{Cursor, Timestamp};

use super::cursors::{self, OpenShard};
use super::log_group::for_each_log_group;
use super::responses::not_supported;
use crate::body::compress;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::limits::PULL_BYTES;
use crate::wire::put_bytes;

const GROUPS_MAX: u32 = 1000;

/// A LogGroupList.
#[derive(Default)]
struct Pulled {
    bytes: Vec<u8>,
    groups: u32,
    /// Where the next pull begins. Lost batches are passed over.
    next: Cursor,
    last_time: Option<Timestamp>,
}

pub(super) fn pull(call: &Call, opened: &OpenShard<'_>) -> ApiResult {
    if ["query", "pullMode", "processor"].iter().any(|name| call.query.get(name).is_some()) {
        return Err(not_supported("filters in a pull; filter in the consumer, or with an ETL job"));
    }
    let count = call.query.number("count")?.unwrap_or(GROUPS_MAX);
    if !(1..=GROUPS_MAX).contains(&count) {
        return Err(ApiError::parameter(format!("count must be 1 to {GROUPS_MAX}")));
    }
    let tail = opened.shard.tail()?.end.cursor;
    let begin = cursors::requested(call, opened, tail)?;
    let end = call.query.get("end_cursor").map_or(Ok(tail), cursors::decode)?;
    let Pulled { bytes, groups, next, last_time } =
        read(call, opened, begin..end.min(tail).min(begin.after(count)))?;

    let mut headers = vec![
        ("content-type", "application/x-protobuf".to_owned()),
        ("x-log-cursor", cursors::encode(next)),
        ("x-log-count", groups.to_string()),
        ("x-log-bodyrawsize", bytes.len().to_string()),
        ("x-log-end-of-cursor", u8::from(next >= tail).to_string()),
    ];
    if let Some(time) = last_time {
        headers.push(("x-log-read-last-cursor", (next.0 - 1).to_string()));
        headers.push(("x-log-cursor-time", time.seconds().to_string()));
    }
    let codec = call.header("accept-encoding").unwrap_or_default();
    let compressed = compress(codec, &bytes)
        .transpose()
        .map_err(|error| ApiError::internal(error.to_string()))?;
    headers.extend(compressed.is_some().then(|| ("x-log-compresstype", codec.to_owned())));
    let bytes = compressed.filter(|_| groups > 0).unwrap_or(bytes);
    Ok((AppendHeaders(headers), Body::from(bytes)).into_response())
}

fn read(
    call: &Call,
    OpenShard { info, shard }: &OpenShard<'_>,
    wanted: Range<Cursor>,
) -> Result<Pulled, ApiError> {
    let mut pulled = Pulled { next: wanted.start, ..Pulled::default() };
    if wanted.is_empty() {
        return Ok(pulled);
    }
    call.reservation.receive(PULL_BYTES)?;
    for read in shard.batches(shard.seek_cursor(info.floor, wanted.start)?, wanted.end) {
        let (header, batch) = read?;
        let mut cursor = header.begin.cursor;
        call.with_decode_permit(|| {
            let batch = batch.decode().map_err(|error| ApiError::internal(error.to_string()))?;
            for_each_log_group(&batch, |group| {
                if wanted.contains(&cursor) && pulled.bytes.len() < PULL_BYTES {
                    put_bytes(1, group, &mut pulled.bytes);
                    pulled.groups += 1;
                    pulled.next = cursor.after(1);
                    pulled.last_time = Some(header.time);
                }
                cursor = cursor.after(1);
            });
            call.reservation.produce(pulled.bytes.len())
        })?;
        if pulled.bytes.len() >= PULL_BYTES {
            return Ok(pulled);
        }
    }
    pulled.next = wanted.end;
    Ok(pulled)
}
