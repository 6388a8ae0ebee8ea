//! The trigger event, in Log Service's shape. It is all ASCII, so that a header can carry it.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use logferry_record::Cursor;
use logferry_transform::Parameter;
use serde_json::json;

use crate::call::Call;

/// Rewrites JSON text so that it has only printable ASCII.
pub(crate) fn escape_to_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => ascii.push(byte.into()),
            _ => write!(ascii, "\\u{unit:04x}").expect("a string takes any text"),
        }
    }
    ascii
}

pub(crate) fn event(call: &Call, parameter: &Parameter, endpoint: &str) -> String {
    let opaque = |cursor: Cursor| BASE64_STANDARD.encode(cursor.to_string());
    let event = json!({
        "source": {
            "endpoint": endpoint,
            "projectName": call.project,
            "logstoreName": call.logstore,
            "shardId": call.shard,
            "beginCursor": opaque(call.cursors.start),
            "endCursor": opaque(call.cursors.end),
        },
        "parameter": parameter,
        "jobName": call.job,
        "taskId": call.task_id,
        "cursorTime": call.last_time.seconds(),
    });
    escape_to_ascii(&event.to_string())
}
