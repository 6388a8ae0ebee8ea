//! Gives each record of a window its partition text.
//!
//! A time is formatted once for each calendar cell, not for each record, and a record like the one
//! before it costs only a comparison.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use logferry_record::{Record, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use crate::Layout;
use crate::escape::escape;
use crate::pattern::HOLE;

const CACHED_CELLS_MAX: usize = 512;
/// A field with more values than this in one window earns a warning.
const VALUES_MAX: usize = 1000;

/// The formatted time of some Unix seconds, with holes for the fields.
#[derive(Clone, Default)]
struct Cell {
    seconds: Range<i64>,
    text: Arc<str>,
}

#[derive(Clone, Default)]
struct Seen {
    last: Vec<u8>,
    /// Stops growing just past [`VALUES_MAX`].
    hashes: HashSet<u64>,
}

pub(crate) struct Namer {
    layout: Layout,
    /// The time of every record, unless each has its own.
    window_time: Option<Timestamp>,
    cell: Cell,
    /// By their first second.
    cells: BTreeMap<i64, Cell>,
    fields: Vec<Seen>,
    text: String,
    time: Timestamp,
}

impl Namer {
    pub fn new(layout: Layout, first_time: Timestamp) -> Self {
        Self {
            window_time: (!layout.follows_events()).then_some(first_time),
            cell: Cell::default(),
            cells: BTreeMap::new(),
            fields: vec![Seen::default(); layout.pattern().fields.len()],
            text: String::new(),
            time: first_time,
            layout,
        }
    }

    /// The partition of the last record.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A time that gives [`Self::text`].
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Moves on to `record`. False means that its partition is that of the last one.
    #[inline]
    pub fn advance(&mut self, record: &Record<'_>) -> bool {
        let time = self.window_time.unwrap_or(record.time);
        let mut changed = !self.cell.seconds.contains(&time.seconds());
        if changed {
            self.enter_cell(time);
        }
        for ((field, _), seen) in self.layout.pattern().fields.iter().zip(&mut self.fields) {
            let value = field.value(record);
            if *value != seen.last {
                changed = true;
                (*value).clone_into(&mut seen.last);
                if seen.hashes.len() <= VALUES_MAX {
                    seen.hashes.insert(xxh3_64(&value));
                }
            }
        }
        if changed {
            self.fill_holes();
        }
        changed
    }

    fn enter_cell(&mut self, time: Timestamp) {
        self.time = time;
        let second = time.seconds();
        let before = self.cells.range(..=second).next_back().map(|(_, cell)| cell);
        if let Some(cell) = before.filter(|cell| cell.seconds.contains(&second)) {
            self.cell = cell.clone();
            return;
        }
        let calendar = &self.layout.pattern().calendar;
        self.cell = Cell { seconds: calendar.cell(second), text: calendar.text(time).into() };
        if self.cells.len() == CACHED_CELLS_MAX {
            self.cells.clear();
        }
        self.cells.insert(self.cell.seconds.start, self.cell.clone());
    }

    fn fill_holes(&mut self) {
        self.text.clear();
        let mut values = self.layout.pattern().fields.iter().zip(&self.fields);
        for between in self.cell.text.split(HOLE) {
            self.text.push_str(between);
            if let Some(((_, slot), seen)) = values.next() {
                escape(&seen.last, *slot, &mut self.text);
            }
        }
    }

    /// Names the first field that has had very many values.
    pub fn warning(&self) -> Option<String> {
        let crowded = self.fields.iter().position(|seen| seen.hashes.len() > VALUES_MAX)?;
        let name = &self.layout.pattern().fields[crowded].0.name;
        Some(format!(
            "the partition field {{{name}}} has over {VALUES_MAX} values in one window, and each \
             makes an object; partition by a field with fewer values"
        ))
    }
}
