//! Pages of matching records, and a record's neighbours.
//!
//! A page is found in two steps. The first keeps only places, and stops once no further span can
//! come before the page's end. The second reads the page's records.

use std::collections::{BTreeMap, HashSet};

use logferry_home::{Home, HomeError, Logstore, Missing};
use logferry_record::{Batch, Cursor, Origin, Record};

use super::place::{FirstPlaces, Order, Place};
use super::scan::{Scan, place_of};
use super::{Progress, Search};
use crate::field::OwnedValue;

/// A whole record.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    /// Its times, and where it is stored.
    pub place: Place,
    /// Its topic, source and tags.
    pub origin: Origin,
    /// In order, with only the last value of a repeated key.
    pub fields: Vec<(String, OwnedValue)>,
}

impl Hit {
    fn of(place: Place, record: Record<'_>) -> Self {
        let (mut fields, mut keys) = (Vec::from_iter(record.fields()), HashSet::new());
        fields.reverse();
        fields.retain(|&(key, _)| keys.insert(key));
        let fields = fields.into_iter().rev().map(|(key, value)| (key.to_owned(), value.into()));
        Self { place, origin: record.origin.clone(), fields: fields.collect() }
    }

    fn bytes(&self) -> usize {
        let contents = self.fields.iter().map(|(key, value)| key.len() + value.bytes.len());
        size_of::<Self>()
            + size_of_val(&self.fields[..])
            + self.origin.raw_bytes()
            + contents.sum::<usize>()
    }
}

/// Which of a search's matches are wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct PageRequest {
    /// Which end to begin at.
    pub order: Order,
    /// How many to skip. The work grows with it, which it does not with `after`.
    pub offset: usize,
    /// The most to return.
    pub limit: usize,
    /// Only those past this one, in `order`.
    pub after: Option<Place>,
}

/// A page of matches.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// In the order that was asked for.
    pub hits: Vec<Hit>,
    /// Whether some may be missing.
    pub progress: Progress,
}

impl Scan {
    /// One page of the matches, found on this thread.
    pub fn page(&self, request: &PageRequest) -> Result<Found, HomeError> {
        let &PageRequest { order, offset, limit, after } = request;
        let mut first = FirstPlaces::new(order, offset.saturating_add(limit));
        for span in self.spans(order) {
            if limit == 0 || first.is_complete_before(span.start(order)) {
                break;
            }
            if after.is_some_and(|after| order.precedes(&span.finish(order), &after.times())) {
                continue;
            }
            let is_past = |place: &Place| after.is_none_or(|after| order.precedes(&after, place));
            first.offer(self.places(&span)?.into_iter().filter(is_past));
            if self.is_too_large(first.bytes()) {
                return Ok(Found { hits: Vec::new(), progress: self.progress_with(true) });
            }
        }
        self.fetch(first.finish().get(offset..).unwrap_or_default(), order)
    }

    /// The records at `places`, or as many of the first as fit in memory, but at least one.
    fn fetch(&self, places: &[Place], order: Order) -> Result<Found, HomeError> {
        let ranks: BTreeMap<_, _> = places.iter().zip(0usize..).collect();
        let batches: HashSet<_> = places.iter().map(|place| (place.shard, place.cursor)).collect();
        let (mut hits, mut bytes, mut room) = (BTreeMap::<_, Hit>::new(), 0, places.len());
        for span in self.spans_with(places, order) {
            self.read(&span, |header, stored| {
                let cursor = header.begin.cursor;
                if !batches.contains(&(span.id, cursor)) {
                    return Ok(true);
                }
                let batch = stored.decode().map_err(|error| self.damage(span.id, cursor, error))?;
                batch.for_each_record(|record| {
                    let place = place_of(span.id, header, &batch, record.row);
                    let Some(&rank) = ranks.get(&place).filter(|&&rank| rank < room) else {
                        return;
                    };
                    let hit = Hit::of(place, record);
                    bytes += hit.bytes();
                    hits.insert(rank, hit);
                    while self.is_too_large(bytes)
                        && let Some(last) = hits.last_entry().filter(|last| *last.key() > 0)
                    {
                        room = *last.key();
                        bytes -= last.remove().bytes();
                    }
                });
                Ok(true)
            })?;
        }
        let progress = self.progress_with(room < places.len());
        Ok(Found { hits: hits.into_values().collect(), progress })
    }
}

/// The record at `place`, and up to `before` and `after` records beside it, in its shard's order.
pub fn neighbours(
    home: &Home,
    logstore: &Logstore,
    place: Place,
    before: usize,
    after: usize,
) -> Result<Vec<Hit>, HomeError> {
    let (floor, shard) = (logstore.shard(place.shard)?.floor, home.shard(logstore, place.shard)?);
    let label =
        format!("logstore {}, shard {}, cursor {}", logstore.name, place.shard, place.cursor);
    if place.cursor < floor.cursor {
        return Err(HomeError::Expired(format!("{label}: the record has expired")));
    }
    let own = shard.seek_cursor(floor, place.cursor)?.records + u64::from(place.row);
    let wanted = own.saturating_sub(before as u64)..=own.saturating_add(after as u64);
    // Each cursor stands for at least one record.
    let mut from =
        shard.seek_cursor(floor, Cursor(place.cursor.0.saturating_sub(before as u64)))?;
    let (scan, mut hits) = (Scan::new(Search::default(), home, logstore), Vec::new());
    while from.records <= *wanted.end() {
        let page = shard.page(from)?;
        let headers = page.headers.into_iter().filter(|header| {
            header.end.records > *wanted.start() && header.begin.records <= *wanted.end()
        });
        for header in headers {
            let read = shard.batches_from(&[header], header.end.cursor).next().transpose()?;
            let Some((_, stored)) = read else { continue };
            let batch: Batch = (stored.decode())
                .map_err(|error| scan.damage(place.shard, header.begin.cursor, error))?;
            batch.for_each_record(|record| {
                if wanted.contains(&(header.begin.records + record.row as u64)) {
                    hits.push(Hit::of(place_of(place.shard, &header, &batch, record.row), record));
                }
            });
        }
        let Some(reached) = page.reached else { break };
        from = reached.end;
    }
    match hits.iter().any(|hit| hit.place == place) {
        true => Ok(hits),
        false => Err(HomeError::NotFound(format!("{label}: no such record"), Missing::Other)),
    }
}
