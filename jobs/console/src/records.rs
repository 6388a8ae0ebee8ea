//! A logstore's latest records, in order of arrival. The cost follows what is shown, however much
//! has been written since the last call.

use logferry_home::{BatchHeader, Bookmark, Home, HomeError, Logstore, Shard};
pub(crate) use logferry_query::Ends;
use logferry_query::{Filter, Place};
use logferry_record::{Batch, Cursor, Record, ShardId};

use crate::record_text::Shown;

pub(crate) const RECORDS_MAX: usize = 100;

/// The latest records after some place, and what else has arrived since.
#[derive(Default)]
pub(crate) struct Latest {
    /// Newest first.
    pub records: Vec<Shown>,
    pub ends: Ends,
    /// How many earlier records after that place were not read.
    pub skipped: u64,
    /// Why some of the latest could not be read.
    pub damage: Option<HomeError>,
}

/// The latest records after `seen`, newest first and less those that are not `wanted`, and where
/// the shards end.
pub(crate) fn latest(
    home: &Home,
    logstore: &Logstore,
    seen: &Ends,
    wanted: impl Fn(&Record<'_>) -> bool,
) -> Result<(Vec<Shown>, Ends), HomeError> {
    let Latest { records, ends, damage, .. } = latest_readable(home, logstore, seen, wanted)?;
    damage.map_or(Ok((records, ends)), Err)
}

/// As [`latest`], but it goes on past a damaged batch.
pub(crate) fn latest_readable(
    home: &Home,
    logstore: &Logstore,
    seen: &Ends,
    wanted: impl Fn(&Record<'_>) -> bool,
) -> Result<Latest, HomeError> {
    let (mut latest, mut headers) = (Latest::default(), Vec::new());
    for info in &logstore.shards {
        let shard = home.shard(logstore, info.id)?;
        let (seen, end) = (seen.get(&info.id).copied().unwrap_or_default(), shard.tail()?.end);
        latest.ends.insert(info.id, end.cursor);
        if seen.max(info.floor.cursor) >= end.cursor {
            continue;
        }
        let unseen = if seen > info.floor.cursor {
            shard.seek_cursor(info.floor, seen)?
        } else {
            info.floor
        };
        latest.skipped += end.records - unseen.records;
        // Each cursor stands for at least one record.
        let enough = Cursor(end.cursor.0.saturating_sub(RECORDS_MAX as u64));
        let found = headers_in(&shard, shard.seek_cursor(unseen, enough)?, end.cursor)?;
        headers.extend(found.into_iter().map(|header| (info.id, header)));
    }
    headers.sort_by_key(|(shard, header)| (header.time, *shard, header.begin.cursor));

    let mut room = RECORDS_MAX;
    while room > 0
        && let Some((id, header)) = headers.pop()
    {
        let count = header.end.records - header.begin.records;
        let (taken, before) = (room.min(count as usize), latest.records.len());
        latest.skipped -= taken as u64;
        match read(home, logstore, id, &header) {
            Ok(Some(batch)) => {
                batch.for_each_record(|record| {
                    if record.row + taken >= batch.record_count() && wanted(&record) {
                        latest.records.push(show(id, &header, &record));
                    }
                });
                room -= taken;
            }
            Ok(None) => {}
            Err(error @ HomeError::Damaged(_)) => latest.damage = Some(error),
            Err(error) => return Err(error),
        }
        latest.records[before..].reverse();
    }
    Ok(latest)
}

/// `None` if the batch has been accepted as lost.
fn read(
    home: &Home,
    logstore: &Logstore,
    id: ShardId,
    header: &BatchHeader,
) -> Result<Option<Batch>, HomeError> {
    let read = home.shard(logstore, id)?.batches(header.begin, header.end.cursor).next();
    let Some((_, stored)) = read.transpose()? else { return Ok(None) };
    stored.decode().map(Some).map_err(|error| {
        let (name, cursor) = (&logstore.name, header.begin.cursor);
        HomeError::Damaged(format!("logstore {name}, shard {id}, cursor {cursor}: {error}"))
    })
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

pub(crate) fn show(shard: ShardId, header: &BatchHeader, record: &Record<'_>) -> Shown {
    let (time, received, cursor) = (record.time, header.time, header.begin.cursor);
    let place = Place { time, received, shard, cursor, row: record.row as u32 };
    Shown::line(place, record.origin, record.fields(), &Filter::default())
}
