//! A logstore's latest records, as text for people. The cost follows what is shown, however much
//! has been written since the last call.

use std::collections::BTreeMap;

use logferry_home::{BatchHeader, Bookmark, Home, HomeError, Logstore, Shard};
use logferry_record::{Cursor, Record, ShardId};
use serde::Serialize;

pub(crate) const RECORDS_MAX: usize = 100;
const FIELDS_MAX: usize = 100;
const TEXT_BYTES_MAX: usize = 2000;

/// Where each shard ended when it was read.
pub(crate) type Ends = BTreeMap<ShardId, Cursor>;

#[derive(Serialize)]
pub(crate) struct Shown {
    pub shard: ShardId,
    /// Of its batch.
    pub cursor: Cursor,
    row: usize,
    received: String,
    /// Its metadata and then its fields, under the names that shipped JSON gives them.
    fields: Vec<(String, String)>,
    fields_left_out: usize,
}

/// The latest records after `seen`, newest first and less those that are not `wanted`, and where
/// the shards end.
pub(crate) fn latest(
    home: &Home,
    logstore: &Logstore,
    seen: &Ends,
    wanted: impl Fn(&Record<'_>) -> bool,
) -> Result<(Vec<Shown>, Ends), HomeError> {
    let (mut ends, mut headers) = (Ends::new(), Vec::new());
    for info in &logstore.shards {
        let shard = home.shard(logstore, info.id)?;
        let end = shard.tail()?.end.cursor;
        ends.insert(info.id, end);
        // Each cursor stands for at least one record.
        let enough = Cursor(end.0.saturating_sub(RECORDS_MAX as u64));
        let begin =
            enough.max(info.floor.cursor).max(seen.get(&info.id).copied().unwrap_or_default());
        if begin < end {
            let found = headers_in(&shard, shard.seek_cursor(info.floor, begin)?, end)?;
            headers.extend(found.into_iter().map(|header| (info.id, header)));
        }
    }
    headers.sort_by_key(|(shard, header)| (header.time, *shard, header.begin.cursor));

    let (mut shown, mut room) = (Vec::new(), RECORDS_MAX);
    while room > 0
        && let Some((id, header)) = headers.pop()
    {
        let read = home.shard(logstore, id)?.batches(header.begin, header.end.cursor).next();
        let Some((_, stored)) = read.transpose()? else { continue };
        let batch = stored.decode().map_err(|error| {
            let (name, cursor) = (&logstore.name, header.begin.cursor);
            HomeError::Damaged(format!("logstore {name}, shard {id}, cursor {cursor}: {error}"))
        })?;
        let (first_row, before) = (batch.record_count().saturating_sub(room), shown.len());
        batch.for_each_record(|record| {
            if record.row >= first_row && wanted(&record) {
                shown.push(show(id, &header, &record));
            }
        });
        shown[before..].reverse();
        room = room.saturating_sub(batch.record_count());
    }
    Ok((shown, ends))
}

fn headers_in(
    shard: &Shard,
    mut from: Bookmark,
    end: Cursor,
) -> Result<Vec<BatchHeader>, HomeError> {
    let mut headers = Vec::new();
    while from.cursor < end {
        let page = shard.page(from)?;
        headers.extend(page.headers.into_iter().filter(|header| header.begin.cursor < end));
        let Some(reached) = page.reached else { break };
        from = reached.end;
    }
    Ok(headers)
}

fn text(bytes: &[u8]) -> String {
    match bytes.split_at_checked(TEXT_BYTES_MAX) {
        Some((start, rest @ [_, ..])) => {
            format!("{}… ({} more bytes)", String::from_utf8_lossy(start), rest.len())
        }
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

pub(crate) fn show(shard: ShardId, header: &BatchHeader, record: &Record<'_>) -> Shown {
    let origin = record.origin;
    let metadata = [("__topic__", &origin.topic), ("__source__", &origin.source)];
    let metadata = metadata.into_iter().filter(|(_, value)| !value.is_empty());
    let tags = origin.tags.iter().map(|(name, value)| (format!("__tag__:{name}"), value));
    let metadata = metadata.map(|(name, value)| (name.to_owned(), value)).chain(tags);
    let metadata = metadata.map(|(name, value)| (text(name.as_bytes()), text(value.as_bytes())));
    let own = record.fields().map(|(key, value)| (text(key.as_bytes()), text(value.bytes)));
    let time =
        (record.time != header.time).then(|| ("__time__".to_owned(), record.time.to_string()));

    // A dead letter's last four fields give its cause, so the middle ones are left out.
    let mut fields: Vec<_> = time.into_iter().chain(metadata).chain(own).collect();
    let fields_left_out = fields.len().saturating_sub(FIELDS_MAX);
    if fields_left_out > 0 {
        fields.drain(FIELDS_MAX - 4..fields.len() - 4);
    }
    let (cursor, received) = (header.begin.cursor, header.time.to_string());
    Shown { shard, cursor, row: record.row, received, fields, fields_left_out }
}
