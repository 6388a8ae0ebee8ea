//! Cursors as clients know them: base64 of a decimal number that grows by one for each group.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use logferry_home::{Shard, ShardInfo};
use logferry_record::{Cursor, Timestamp};
use serde_json::json;

use super::responses::reply;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};

/// A shard that is being read.
pub(super) struct OpenShard<'a> {
    pub info: &'a ShardInfo,
    pub shard: Arc<Shard>,
}

pub(super) fn encode(cursor: Cursor) -> String {
    BASE64_STANDARD.encode(cursor.to_string())
}

/// Clients count back from a cursor, so one can lie before the first.
pub(super) fn decode(text: &str) -> Result<Cursor, ApiError> {
    let digits = BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let number = digits.and_then(|digits| digits.parse::<i64>().ok());
    let cursor = number.map(|number| Cursor(number.max(0) as u64));
    cursor.ok_or_else(|| {
        ApiError::bad("InvalidCursor", "this is no cursor; get one with type=cursor")
    })
}

/// The request's `cursor`. One that has expired moves up to the oldest group, since a consumer
/// that is told InvalidCursor skips to the end.
pub(super) fn requested(
    call: &Call,
    opened: &OpenShard<'_>,
    end: Cursor,
) -> Result<Cursor, ApiError> {
    match decode(call.query.required("cursor")?)? {
        cursor if cursor > end => {
            Err(ApiError::bad("InvalidCursor", "the cursor is past the shard's end"))
        }
        cursor => Ok(cursor.max(opened.info.floor.cursor)),
    }
}

pub(super) fn find(call: &Call, OpenShard { info, shard }: &OpenShard<'_>) -> ApiResult {
    let place = match call.query.required("from")? {
        "begin" => info.floor,
        "end" => shard.tail()?.end,
        seconds => {
            let to_error =
                |_| ApiError::parameter("from must be begin, end or a time in Unix seconds");
            let time = Timestamp::from_parts(seconds.parse::<i64>().map_err(to_error)?.max(0), 0);
            shard.seek_time(info.floor, time.unwrap_or(Timestamp::MAX))?
        }
    };
    reply(json!({ "cursor": encode(place.cursor) }))
}

pub(super) fn time(call: &Call, opened: &OpenShard<'_>) -> ApiResult {
    let (OpenShard { info, shard }, tail) = (opened, opened.shard.tail()?);
    let place = shard.seek_cursor(info.floor, requested(call, opened, tail.end.cursor)?)?;
    let time = shard.next_header(place)?.map_or(tail.time.max(info.created), |header| header.time);
    reply(json!({ "cursor_time": time.seconds() }))
}
