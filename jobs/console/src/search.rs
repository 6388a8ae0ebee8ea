//! The search page's calls: a page of matches, their counts, and one record with its neighbours.
//! Searches share the server's limits, and an answer that was cut off says so.

use std::sync::Arc;

use logferry_home::{HomeError, Logstore, Name};
use logferry_query::{
    CutOff, FieldValues, Filter, Found, Grouping, Hit, Order, PageRequest, Place, Query, Scan,
    equals_term, neighbours,
};
use logferry_record::Timestamp;
use logferry_server::{Right, SearchRequest, load_index, parse_query};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};
use crate::logstores;
use crate::record_text::Shown;
use crate::records::RECORDS_MAX;

/// Top values come from this many of the newest matches.
const SAMPLE: usize = 10_000;
const TOP_VALUES: usize = 5;
const FIELDS_MAX: usize = 100;
const NEIGHBOURS: usize = 10;
const BARS_MAX: i64 = 100;
const DAY: i64 = 86_400;
/// The seconds that a bar may stand for. Beyond these it is a number of days.
const BAR_LENGTHS: [i64; 15] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600];

/// What to look for. Times are Unix seconds, and `to` is the first that is left out.
#[derive(Deserialize)]
struct Arguments {
    name: Name,
    #[serde(default)]
    query: String,
    from: Option<i64>,
    to: Option<i64>,
    /// In place of `from`: this many seconds ago, since the browser's clock may be off.
    since: Option<i64>,
    /// The last record of the page before.
    after: Option<String>,
    /// How many seconds the browser's zone is ahead of UTC, so that bars begin on its hours and days.
    #[serde(default)]
    zone: i32,
}

impl Arguments {
    fn search<T>(
        &self,
        call: &Call,
        work: impl FnOnce(&Scan, &Filter) -> Result<T, HomeError>,
    ) -> ConsoleResult<T> {
        let logstore = readable_logstore(call, &self.name)?;
        let query = read_query(&self.query)?;
        let time = |seconds| {
            Timestamp::from_parts(seconds, 0)
                .ok_or_else(|| ConsoleError::bad("times must be between the years 1678 and 2261"))
        };
        let (from, to) = (self.from.map(time).transpose()?, self.to.map(time).transpose()?);
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(ConsoleError::bad("the time range must end after it begins"));
        }
        let request = SearchRequest { from, to, ..SearchRequest::new(query) };
        Ok(call.console.api.search(&call.principal, &logstore, request, work)?)
    }
}

/// The page shows a mistake beside the query's input.
pub(crate) fn read_query(text: &str) -> ConsoleResult<Query> {
    parse_query(text).map_err(|error| ConsoleError::from(error).for_field("query"))
}

pub(crate) fn readable_logstore(call: &Call, name: &Name) -> ConsoleResult<Arc<Logstore>> {
    call.require(Right::Read, name)?;
    logstores::find(call, name)
}

/// As many matches as a list takes at once, newest first.
pub(crate) struct NewestPage {
    pub hits: Vec<Hit>,
    pub has_more: bool,
    /// Whether time ran out, so that matches may be missing among these.
    pub is_incomplete: bool,
}

impl NewestPage {
    pub fn find(scan: &Scan, after: Option<Place>) -> Result<Self, HomeError> {
        let (order, limit) = (Order::NewestFirst, RECORDS_MAX + 1);
        let Found { mut hits, progress } =
            scan.page(&PageRequest { order, offset: 0, limit, after })?;
        // Large records only make the page shorter.
        let has_more = hits.len() > RECORDS_MAX || progress.cut_off == Some(CutOff::Memory);
        hits.truncate(RECORDS_MAX);
        Ok(Self { hits, has_more, is_incomplete: scan.progress().cut_off.is_some() })
    }
}

pub(crate) fn page(call: &Call) -> ConsoleResult {
    let (mut arguments, now): (Arguments, _) = (call.arguments()?, call.home().now().seconds());
    arguments.from = arguments.from.or(arguments.since.map(|since| now.saturating_sub(since)));
    let after =
        arguments.after.as_deref().map(str::parse).transpose().map_err(ConsoleError::bad)?;
    arguments.search(call, |scan, filter| {
        let NewestPage { hits, has_more, is_incomplete } = NewestPage::find(scan, after)?;
        Ok(json!({
            "records": Vec::from_iter(hits.iter().map(|hit| Shown::line_of(hit, filter))),
            "has_more": has_more,
            "is_incomplete": is_incomplete,
            "lost": scan.progress().lost,
            "from": arguments.from,
            "now": now,
        }))
    })
}

/// The histogram and the top values. A range without a start or an end has its matches' own.
pub(crate) fn counts(call: &Call) -> ConsoleResult {
    let arguments: Arguments = call.arguments()?;
    arguments.search(call, |scan, _| {
        let outermost = |given: Option<i64>, order| match given {
            Some(second) => Ok::<_, HomeError>(Some(second)),
            None => {
                let found = scan.page(&PageRequest { order, limit: 1, ..Default::default() })?;
                Ok(found.hits.first().map(|hit| hit.place.time.seconds()))
            }
        };
        // The sample is quick, and comes first so that a slow count does not use up its time.
        let top = scan.top_values(SAMPLE, TOP_VALUES)?;
        let first = outermost(arguments.from, Order::OldestFirst)?;
        let last = outermost(arguments.to.map(|to| to - 1), Order::NewestFirst)?;
        let histogram = match first.zip(last) {
            Some((first, last)) => Some(histogram(scan, first, last.max(first), arguments.zone)?),
            None => None,
        };
        Ok(json!({
            "histogram": histogram,
            "fields": Vec::from_iter(top.fields.iter().take(FIELDS_MAX).map(field_values)),
            "fields_left_out": top.fields.len().saturating_sub(FIELDS_MAX),
            "sampled": top.sampled,
            "is_incomplete": scan.progress().cut_off.is_some(),
        }))
    })
}

fn field_values(FieldValues { name, records, values }: &FieldValues) -> Value {
    let values = values.iter().map(
        |(text, count)| json!({ "text": text, "count": count, "term": equals_term(name, text) }),
    );
    json!({ "name": name, "records": records, "values": Vec::from_iter(values) })
}

/// A count for each bar, from the one with the second `first` to the one with `last`.
fn histogram(scan: &Scan, first: i64, last: i64, zone: i32) -> Result<Value, HomeError> {
    let least = (last - first) / BARS_MAX + 1;
    let step = BAR_LENGTHS.into_iter().find(|&step| step >= least);
    let step = step.unwrap_or((least + DAY - 1) / DAY * DAY);
    let start = first - (first + i64::from(zone)).rem_euclid(step);
    let mut counts = vec![0; ((last - start) / step + 1) as usize];
    for group in scan.count(&Grouping::histogram(step, start))?.groups {
        let bar = group.time.and_then(|time| usize::try_from((time - start) / step).ok());
        if let Some(count) = bar.and_then(|bar| counts.get_mut(bar)) {
            *count = group.count;
        }
    }
    Ok(json!({ "start": start, "step": step, "counts": counts }))
}

pub(crate) fn record(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        id: String,
        /// For highlights.
        #[serde(default)]
        query: String,
    }
    let (Arguments { name, id, query }, home) = (call.arguments()?, call.home());
    let (logstore, place) =
        (readable_logstore(call, &name)?, id.parse().map_err(ConsoleError::bad)?);
    let filter = Filter::with_index(&read_query(&query)?, &load_index(home, &logstore)?);
    let around = |count| neighbours(home, &logstore, place, count, count);
    let (hits, is_damaged) = match around(NEIGHBOURS) {
        Err(HomeError::Damaged(_)) => (around(0), true),
        hits => (hits, false),
    };
    let hits = match hits {
        Err(HomeError::Expired(_)) => return Err(ConsoleError::missing("the record has expired")),
        hits => hits?,
    };
    Ok(json!({
        "record": hits.iter().find(|hit| hit.place == place).map(|hit| Shown::whole(hit, &filter)),
        "neighbours": Vec::from_iter(hits.iter().map(|hit| Shown::line_of(hit, &filter))),
        "is_damaged": is_damaged,
    }))
}
