//! Loki's entries as records: the line is `content`, labels are tags, and structured metadata
//! becomes fields. Each entry gives exactly one record.

use std::borrow::Cow;

use logferry_record::{BatchBuilder, Origin, StoredBatch, Timestamp, Value, reserved};

use crate::body::over_limit;
use crate::error::ApiError;
use crate::faults::Faults;
use crate::limits::{FIELDS_MAX, FLAT_BYTES_MAX, FLAT_RECORD_BYTES, TAGS_BYTES_MAX};

const CONTENT: &[u8] = b"content";
const RENAMED_PREFIX: &[u8] = b"metadata.";
const INVALID_TIME: &[u8] = b"__invalid_time__";
/// The tag for labels that cannot be read.
const RAW_LABELS: &str = "__raw_labels__";

pub(super) type Pair<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

pub(super) struct Entry<'a> {
    /// Nanoseconds, where zero means none. What is not a time is given as text.
    pub time: Result<i64, String>,
    pub line: &'a [u8],
    pub metadata: Vec<Pair<'a>>,
}

#[derive(Default)]
pub(super) struct Records {
    origin: Origin,
    /// What the labels add to each record.
    origin_bytes: usize,
    origin_repair: Option<&'static str>,
    builder: BatchBuilder,
    batches: Vec<StoredBatch>,
    faults: Faults,
    flat_bytes: usize,
}

impl Records {
    /// Starts a stream whose labels were sent as `raw`, and mean what `parse` says.
    pub fn begin_stream(
        &mut self,
        raw: &[u8],
        parse: impl FnOnce(&[u8]) -> Option<Vec<(String, String)>>,
    ) {
        let labels = Some(raw).filter(|raw| raw.len() <= TAGS_BYTES_MAX).and_then(parse);
        self.origin_repair = labels
            .is_none()
            .then_some("labels are malformed or too long, and were kept as __raw_labels__");
        self.origin.tags = labels.unwrap_or_else(|| {
            let kept = String::from_utf8_lossy(&raw[..raw.len().min(TAGS_BYTES_MAX)]);
            vec![(RAW_LABELS.to_owned(), kept.into_owned())]
        });
        self.origin_bytes = raw.len().min(TAGS_BYTES_MAX);
    }

    /// Adds an entry that was sent as `raw`. An error is for the whole request.
    pub fn push(&mut self, entry: Option<Entry<'_>>, raw: &[u8]) -> Result<(), ApiError> {
        let repair = match entry.filter(|entry| entry.metadata.len() < FIELDS_MAX) {
            Some(entry) => self.add(entry),
            None => {
                let field = (reserved::RAW_LOG, Value::text_or_bytes(raw));
                self.builder.push(None, &self.origin, [field]);
                Some("an entry is malformed or past a limit, and was kept as __raw_log__")
            }
        };
        if let Some(cause) = repair.or(self.origin_repair) {
            self.faults.repair(cause);
        }
        if self.builder.is_full() {
            self.batches.extend(self.builder.finish());
        }
        self.flat_bytes += FLAT_RECORD_BYTES + self.origin_bytes;
        if self.flat_bytes > FLAT_BYTES_MAX {
            return Err(over_limit("the request, with its labels in every entry,", FLAT_BYTES_MAX));
        }
        Ok(())
    }

    fn add(&mut self, Entry { time, line, metadata }: Entry<'_>) -> Option<&'static str> {
        let metadata = metadata.iter().map(|(name, value)| (field_name(name), &value[..]));
        let invalid_time = time.as_ref().err().map(|text| (INVALID_TIME.into(), text.as_bytes()));
        let fields = [(CONTENT.into(), line)].into_iter().chain(metadata).chain(invalid_time);
        let nanos = time.as_ref().ok().copied().filter(|&nanos| nanos != 0);
        let values = fields.map(|(name, bytes)| (name, Value::text_or_bytes(bytes)));
        self.builder.push(nanos.map(Timestamp::from_nanos), &self.origin, values);
        time.is_err().then_some("an entry's time is not Unix nanoseconds")
    }

    pub fn finish(mut self) -> (Vec<StoredBatch>, Faults) {
        self.batches.extend(self.builder.finish());
        (self.batches, self.faults)
    }
}

/// Metadata keeps its name unless that could be taken for another part of the record.
fn field_name(name: &[u8]) -> Cow<'_, [u8]> {
    let is_taken = name == CONTENT || name.starts_with(b"__") || name.starts_with(RENAMED_PREFIX);
    if is_taken || name.is_empty() { [RENAMED_PREFIX, name].concat().into() } else { name.into() }
}
