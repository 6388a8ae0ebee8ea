//! A LogGroup in JSON, as the Java SDK can send it. It is rewritten in protobuf, so that both forms
//! follow the same rules.

use logferry_record::{Members, reserved};
use prost::encoding::{WireType, encode_key, encode_varint};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::ApiError;
use crate::lenient::{count_json_values, repair_text};
use crate::wire::{framed_length, put_bytes, put_frame};

/// Each takes about 64 bytes while it is rewritten.
const VALUES_MAX: usize = 1_000_000;

#[derive(Deserialize)]
struct Group<'a> {
    #[serde(rename = "__topic__")]
    topic: Option<String>,
    #[serde(rename = "__source__")]
    source: Option<String>,
    #[serde(borrow, rename = "__tags__")]
    tags: Option<Members<'a>>,
    #[serde(borrow, rename = "__logs__")]
    logs: Vec<&'a RawValue>,
}

/// The LogGroup that `json` stands for. A value that is no string becomes its JSON text.
pub(super) fn to_protobuf(json: &[u8]) -> Result<Vec<u8>, ApiError> {
    if count_json_values(json) > VALUES_MAX {
        return Err(ApiError::too_large(format!("the body has over {VALUES_MAX} values")));
    }
    let json = repair_text(json);
    let group: Group<'_> = serde_json::from_slice(&json).map_err(|error| {
        let fix = "send other JSON to /ingest/NAME";
        ApiError::bad("PostBodyInvalid", format!("the body is not a LogGroup ({error}); {fix}"))
    })?;
    let (mut out, mut log) = (Vec::new(), Vec::new());
    for sent in group.logs {
        let Members(members) = serde_json::from_str(sent.get())
            .unwrap_or_else(|_| Members(vec![(reserved::RAW_LOG.into(), sent)]));
        log.clear();
        for (key, value) in members {
            match (key == reserved::TIME).then(|| value.get().trim_matches('"').parse::<u32>()) {
                Some(Ok(seconds)) => {
                    encode_key(1, WireType::Varint, &mut log);
                    encode_varint(seconds.into(), &mut log);
                }
                _ => put_member(2, &key, value, &mut log),
            }
        }
        put_bytes(1, &log, &mut out);
    }
    put_bytes(3, group.topic.unwrap_or_default().as_bytes(), &mut out);
    put_bytes(4, group.source.unwrap_or_default().as_bytes(), &mut out);
    for (key, value) in group.tags.into_iter().flat_map(|Members(tags)| tags) {
        put_member(6, &key, value, &mut out);
    }
    Ok(out)
}

fn put_member(number: u32, key: &str, value: &RawValue, out: &mut Vec<u8>) {
    let text = serde_json::from_str::<String>(value.get());
    let text = text.as_deref().unwrap_or(value.get());
    put_frame(number, framed_length(key.len()) + framed_length(text.len()), out);
    put_bytes(1, key.as_bytes(), out);
    put_bytes(2, text.as_bytes(), out);
}
