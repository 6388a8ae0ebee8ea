//! The live tail: what has arrived since the last call. Whatever it leaves out, it says so.

use std::cmp::Reverse;

use logferry_home::{HomeError, Id, Name};
use logferry_query::{Filter, Grouping, Hit, Scan};
use logferry_server::SearchRequest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::call::Call;
use crate::error::ConsoleResult;
use crate::record_text::Shown;
use crate::records::{Ends, Latest, latest_readable};
use crate::search::{NewestPage, read_query, readable_logstore};

#[derive(Default, Serialize)]
struct Arrived {
    /// Newest first.
    records: Vec<Shown>,
    /// How many more there were. It is zero in the first answer, which nothing comes before.
    skipped: u64,
    /// Whether the search was cut off, so that there may be yet more.
    is_incomplete: bool,
    is_damaged: bool,
}

pub(crate) fn tail(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        #[serde(default)]
        query: String,
        /// From the last answer. A logstore that was made again has another id.
        place: Option<(Id, Ends)>,
    }
    let Arguments { name, query, place } = call.arguments()?;
    let (logstore, query) = (readable_logstore(call, &name)?, read_query(&query)?);
    let seen = place.filter(|(id, _)| *id == logstore.id).map(|(_, ends)| ends);
    let (is_first, after) = (seen.is_none(), seen.unwrap_or_default());
    let (arrived, ends) = if query.matches_all() {
        let Latest { records, ends, skipped, damage } =
            latest_readable(call.home(), &logstore, &after, |_| true)?;
        let (skipped, is_damaged) = (if is_first { 0 } else { skipped }, damage.is_some());
        (Arrived { records, skipped, is_damaged, ..Arrived::default() }, ends)
    } else {
        let request = SearchRequest { after, ..SearchRequest::new(query) };
        call.console.api.search(&call.principal, &logstore, request, |scan, filter| {
            let arrived = match matches(scan, filter, is_first) {
                // The tail moves past the damage, or it would never show anything again.
                Err(HomeError::Damaged(_)) => Arrived { is_damaged: true, ..Arrived::default() },
                arrived => arrived?,
            };
            Ok((arrived, scan.ends()))
        })?
    };
    let mut answer = json!(arrived);
    answer["place"] = json!((logstore.id, ends));
    Ok(answer)
}

fn matches(scan: &Scan, filter: &Filter, is_first: bool) -> Result<Arrived, HomeError> {
    let NewestPage { mut hits, has_more, mut is_incomplete } = NewestPage::find(scan, None)?;
    let mut skipped = 0;
    if has_more && !is_first {
        let counts = scan.count(&Grouping::default())?;
        let total: u64 = counts.groups.iter().map(|group| group.count).sum();
        skipped = total.saturating_sub(hits.len() as u64);
        is_incomplete |= counts.progress.cut_off.is_some();
    }
    hits.sort_by_key(|Hit { place, .. }| {
        Reverse((place.received, place.shard, place.cursor, place.row))
    });
    let records = hits.iter().map(|hit| Shown::line_of(hit, filter)).collect();
    Ok(Arrived { records, skipped, is_incomplete, is_damaged: false })
}
