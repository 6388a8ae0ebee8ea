//! GetLogs, in both versions, and GetHistograms.
//!
//! Matches have one order, so pages by offset neither miss nor repeat a record while their time
//! range gains and loses none. A reply that a limit has cut off says `Incomplete`.

mod parameters;

use std::collections::HashSet;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::response::{AppendHeaders, IntoResponse};
use logferry_query::{CutOff, Found, Grouping, Hit, Order, PageRequest, Progress};
use logferry_record::reserved;
use serde_json::{Map, Value, json};

use self::parameters::Parameters;
use super::responses::not_supported;
use crate::access::Right;
use crate::body::compress;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};

const LINES_DEFAULT: u64 = 100;
const LINES_MAX: u64 = 1000;
/// The places of so many matches fit in a search's memory.
const OFFSET_MAX: u64 = 400_000;
const PERIODS_DEFAULT: u64 = 60;
const PERIODS_MAX: u64 = 10_000;

type Headers = Vec<(&'static str, String)>;

/// A GET on a logstore's own path, with a `type`.
pub(super) fn by_type(call: &Call, kind: &str) -> ApiResult {
    match kind {
        "log" => get_logs_v1(call),
        "histogram" => get_histograms(call),
        _ => Err(not_supported("this kind of query; `type` can be log or histogram")),
    }
}

/// GetProjectLogs, which takes nothing but SQL.
pub(super) fn project_logs(_: &Call) -> ApiResult {
    Err(not_supported(
        "SQL; count with `logferry search --count`, or query a bucket through `logferry ddl`",
    ))
}

fn completeness(progress: Progress) -> &'static str {
    if progress.cut_off.is_some() { "Incomplete" } else { "Complete" }
}

fn progress_headers(progress: Progress, count: u64, elapsed: Duration) -> Headers {
    let mut headers = vec![
        ("x-log-progress", completeness(progress).to_owned()),
        ("x-log-count", count.to_string()),
        ("x-log-processed-rows", progress.records.to_string()),
        ("x-log-elapsed-millisecond", elapsed.as_millis().to_string()),
    ];
    let limit = progress.cut_off.map(|limit| match limit {
        CutOff::Time => "time",
        CutOff::Memory => "memory",
    });
    headers.extend(limit.map(|limit| ("x-logferry-cut-off", limit.to_owned())));
    headers
}

struct Page {
    rows: Vec<Map<String, Value>>,
    /// Each term's field and text.
    terms: Vec<(String, String)>,
    progress: Progress,
    elapsed: Duration,
}

impl Page {
    fn find(call: &Call, parameters: &Parameters) -> Result<Self, ApiError> {
        let (logstore, began) = (call.logstore(Right::Read)?, call.home().clock().instant());
        let request = parameters.request(&logstore)?;
        // Go sends 0 for a number that is unset.
        let lines = parameters.number("line", 0..=LINES_MAX, "InvalidLine")?.filter(|&it| it > 0);
        let offset = parameters.number("offset", 0..=OFFSET_MAX, "InvalidOffset")?;
        let page = PageRequest {
            order: if parameters.is_reversed()? { Order::NewestFirst } else { Order::OldestFirst },
            offset: offset.unwrap_or(0) as usize,
            limit: lines.unwrap_or(LINES_DEFAULT) as usize,
            after: None,
        };
        let terms = request.query.terms();
        let Found { hits, progress } =
            call.api.search(&call.principal, &logstore, request, |scan, _| scan.page(&page))?;
        let rows = hits.into_iter().map(row).collect();
        Ok(Self { rows, terms, progress, elapsed: call.home().clock().elapsed(began) })
    }

    fn headers(&self) -> Headers {
        progress_headers(self.progress, self.rows.len() as u64, self.elapsed)
    }

    fn meta(&self) -> Value {
        let mut seen = HashSet::new();
        let keys = self.rows.iter().flat_map(Map::keys);
        let keys = keys.filter(|key| !is_metadata(key) && seen.insert(key.as_str()));
        let terms = self.terms.iter().map(|(key, term)| json!({ "key": key, "term": term }));
        json!({
            "progress": completeness(self.progress),
            "count": self.rows.len(),
            "keys": Vec::from_iter(keys),
            "terms": Vec::from_iter(terms),
            "hasSQL": false,
            "mode": 0,
            "processedRows": self.progress.records,
            "processedBytes": self.progress.raw_bytes,
            "elapsedMillisecond": self.elapsed.as_millis() as u64,
        })
    }
}

fn is_metadata(key: &str) -> bool {
    [reserved::TIME, reserved::TIME_NS_PART, reserved::TOPIC, reserved::SOURCE].contains(&key)
}

/// Every value is a string, as the Go and Rust clients require.
fn row(Hit { place, origin, fields }: Hit) -> Map<String, Value> {
    let nanos = Some(place.time.subsec_nanos()).filter(|&nanos| nanos > 0);
    let metadata = [
        (reserved::TIME, Some(place.time.seconds().to_string())),
        (reserved::TIME_NS_PART, nanos.map(|nanos| nanos.to_string())),
        (reserved::TOPIC, Some(origin.topic)),
        (reserved::SOURCE, Some(origin.source)),
    ];
    let metadata = metadata.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?)));
    let tags =
        origin.tags.into_iter().map(|(name, it)| (reserved::TAG_PREFIX.to_owned() + &name, it));
    let fields = fields.into_iter().map(|(key, value)| (key, value.text().into_owned()));
    // The metadata comes last, since a client fails on a `__time__` that is no number.
    fields.chain(tags).chain(metadata).map(|(key, text)| (key, text.into())).collect()
}

fn get_logs_v1(call: &Call) -> ApiResult {
    let page = Page::find(call, &Parameters::in_url(call))?;
    Ok((AppendHeaders(page.headers()), Json(page.rows)).into_response())
}

pub(super) fn get_logs(call: &Call) -> ApiResult {
    let page = Page::find(call, &Parameters::in_body(call)?)?;
    let (mut headers, mut body) = (page.headers(), json!({ "meta": page.meta() }));
    body["data"] = page.rows.into();
    let mut body = body.to_string().into_bytes();
    headers.push(("content-type", "application/json".to_owned()));
    // An HTTP library that asks for gzip does not mean Log Service's codec of that name.
    let codec = call.header("accept-encoding").filter(|codec| matches!(*codec, "lz4" | "zstd"));
    if let Some((codec, compressed)) = codec.and_then(|it| Some((it, compress(it, &body)?))) {
        headers.push(("x-log-compresstype", codec.to_owned()));
        headers.push(("x-log-bodyrawsize", body.len().to_string()));
        body = compressed.map_err(|error| ApiError::internal(error.to_string()))?;
    }
    Ok((AppendHeaders(headers), Body::from(body)).into_response())
}

fn get_histograms(call: &Call) -> ApiResult {
    let (logstore, began) = (call.logstore(Right::Read)?, call.home().clock().instant());
    let parameters = Parameters::in_url(call);
    let (request, (from, to)) = (parameters.request(&logstore)?, parameters.times()?);
    let (first, end) = (from.seconds(), to.seconds() + i64::from(to.subsec_nanos() > 0));
    let length = period_seconds(&parameters, end.abs_diff(first))?;
    let grouping = Grouping::histogram(length, first);
    let counts =
        call.api.search(&call.principal, &logstore, request, |scan, _| scan.count(&grouping))?;

    let mut groups = counts.groups.iter().peekable();
    let periods = (first..end).step_by(length as usize).map(|start| {
        json!({
            "from": start,
            "to": end.min(start + length),
            "count": groups.next_if(|it| it.time == Some(start)).map_or(0, |it| it.count),
            "progress": completeness(counts.progress),
        })
    });
    let total = counts.groups.iter().map(|group| group.count).sum();
    let headers = progress_headers(counts.progress, total, call.home().clock().elapsed(began));
    Ok((AppendHeaders(headers), Json(Vec::from_iter(periods))).into_response())
}

/// The length of each period in a histogram of so many `seconds`.
fn period_seconds(parameters: &Parameters, seconds: u64) -> Result<i64, ApiError> {
    let asked = parameters.number("interval", 0..=u32::MAX.into(), "ParameterInvalid")?;
    let length = asked.filter(|&it| it > 0).unwrap_or(seconds.div_ceil(PERIODS_DEFAULT));
    if seconds.div_ceil(length) > PERIODS_MAX {
        let message = format!("a histogram has at most {PERIODS_MAX} periods; raise `interval`");
        return Err(ApiError::parameter(message));
    }
    Ok(length as i64)
}
