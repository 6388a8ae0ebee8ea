//! `POST /ingest/NAME`: a body is read as `logferry write` reads a file. All of it is parsed
//! before any is stored, so a refusal stores nothing. A 200 means that all of it is durable, but
//! for a record that is too long to keep, which the reply counts.

use std::io::Cursor;

use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use logferry_home::TargetShard;
use logferry_parse::{Content, Counts, Format, Input, InputCodec, ReadError, ReadOptions, Reader};
use logferry_runtime::{Clock, SystemClock};
use serde::Serialize;

use crate::api::Api;
use crate::append::IdempotencyKey;
use crate::call::{Call, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};
use crate::faults::Faults;
use crate::limits::RECORDS_BYTES_MAX;

/// Enough for batches of the full size.
const READER_MEMORY_BYTES: usize = 16 << 20;

#[derive(Serialize)]
struct Receipt {
    #[serde(flatten)]
    counts: Counts,
    notices: Vec<String>,
}

pub(crate) fn routes() -> Router<Api> {
    let protocol = Protocol {
        body_bytes_max: RECORDS_BYTES_MAX,
        error_response: |error, _| error.into_response(),
    };
    Router::new().route("/ingest/{*name}", post(authenticated(protocol, ingest)))
}

fn ingest(call: &Call) -> ApiResult {
    let logstore = call.destination(call.segment("name"))?;
    let (options, codec) = (options(call)?, call.content_encoding()?);
    let (mut notices, mut held_bytes) = (Vec::new(), call.body.len());
    let (parts, idempotency_key, counts) = call.with_decode_permit(|| {
        let reader = Reader::for_request(&options, || SystemClock.now())?;
        let text = codec.decompress(&call.body)?;
        refuse_compressed(&text)?;
        let idempotency_key = IdempotencyKey::of(call, &text);
        let shards = IdempotencyKey::shards(idempotency_key, &logstore);
        let mut parts: Vec<(TargetShard, Vec<_>)> = match options.key_field.as_deref() {
            None => vec![(IdempotencyKey::target(idempotency_key, &logstore), Vec::new())],
            field => shards
                .iter()
                .map(|shard| (TargetShard::at(&logstore, shard, field), Vec::new()))
                .collect(),
        };
        let input = Input {
            name: "body".to_owned(),
            content: stream(&text),
            ranges: shards.iter().map(|shard| shard.range).collect(),
            tags: Vec::new(),
            resume: None,
            finished: true,
            memory_bytes: READER_MEMORY_BYTES,
        };
        let counts = reader.read(input, 1, |chunk| {
            notices.extend(chunk.notices.iter().map(ToString::to_string));
            for (range, batch) in chunk.batches {
                held_bytes += batch.bytes.len();
                parts[range.unwrap_or(0)].1.push(batch);
            }
            call.reservation.produce(held_bytes)
        });
        let to_error = |error| {
            if let ReadError::Sink(busy) = error {
                return busy;
            }
            let message = format!("{error} (here settings go in the URL, as in ?format=text)");
            ApiError::bad("PostBodyInvalid", message)
        };
        Ok::<_, ApiError>((parts, idempotency_key, counts.map_err(to_error)?))
    })?;
    if counts.refused > 0 && counts.records == 0 {
        return Err(ApiError::too_large(format!("nothing was stored: {}", notices.join("; "))));
    }
    call.append(&logstore, parts, idempotency_key)?;
    let mut faults = Faults::default();
    faults.reject(counts.refused, "a record is too long");
    call.report(&logstore, faults);
    Ok(Json(Receipt { counts, notices }).into_response())
}

fn stream(text: &Bytes) -> Content {
    Content::Stream(Box::new(Cursor::new(text.clone())))
}

/// The reader would decompress an archive by itself, past the limit on size.
fn refuse_compressed(text: &Bytes) -> Result<(), ApiError> {
    if InputCodec::of(text).is_none() {
        return Ok(());
    }
    let message =
        "the body is compressed; compress it once, and name the codec in Content-Encoding";
    Err(ApiError::bad("PostBodyInvalid", message))
}

fn options(call: &Call) -> Result<ReadOptions, ApiError> {
    let mut options = ReadOptions::default();
    for (key, value) in call.query.pairs() {
        let setting = match key {
            "format" => {
                options.format = Some(value.parse()?);
                continue;
            }
            "tag" => {
                let (name, value) = value.split_once('=').unwrap_or((value, ""));
                options.tags.push((name.to_owned(), value.to_owned()));
                continue;
            }
            "expand_json" => {
                let refuse =
                    |_| ApiError::parameter("expand_json must be true or false".to_owned());
                options.expand_json = value.parse().map_err(refuse)?;
                continue;
            }
            "year" => {
                let refuse = |_| ApiError::parameter("year must be a number".to_owned());
                options.year = Some(value.parse().map_err(refuse)?);
                continue;
            }
            "line_format" => &mut options.line_format,
            "records_key" => &mut options.records_key,
            "time_field" => &mut options.time_field,
            "time_format" => &mut options.time_format,
            "time_zone" => &mut options.time_zone,
            "key_field" => &mut options.key_field,
            "pattern" => &mut options.pattern,
            "multiline" => &mut options.multiline,
            "delimiter" => &mut options.delimiter,
            "encoding" => &mut options.encoding,
            "topic" => &mut options.topic,
            _ => {
                return Err(ApiError::parameter(format!(
                    "{key:?} is not a setting; give format, time_field, time_format, time_zone, \
                     key_field, pattern, multiline, delimiter, line_format, records_key, expand_json, \
                     year, encoding, topic or tag"
                )));
            }
        };
        *setting = Some(value.to_owned()).filter(|value| !value.is_empty());
    }
    options.format = options.format.or(match call.media_type().as_str() {
        "text/plain"
            if options.delimiter.is_none()
                && options.line_format.is_none()
                && options.records_key.is_none() =>
        {
            Some(Format::Text)
        }
        "text/csv" => Some(Format::Csv),
        _ => None,
    });
    let parameters = call.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let charset = parameters.split(';').find_map(|part| part.trim().strip_prefix("charset="));
    options.encoding = options.encoding.or(charset.map(|label| label.trim_matches('"').to_owned()));
    Ok(options)
}
