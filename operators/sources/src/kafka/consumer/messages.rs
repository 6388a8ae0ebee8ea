//! Messages between the client and the parser, and the fields that their records get.

use std::io::Write;
use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use logferry_parse::{ParsedMessages, Reader};
use logferry_record::{HashRange, Timestamp, Value};
use logferry_runtime::catch_panic;
use rdkafka::Message;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Headers};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::kafka::offsets::{Fingerprint, Offset, PartitionId};

/// The tag that holds `TOPIC-PARTITION`.
pub(super) const PARTITION_TAG: &str = "__topic_partition__";
const PARTITION: &str = "__partition__";
const OFFSET: &str = "__offset__";
const KEY: &str = "__key__";
/// Shipped text cannot hold bytes that are not UTF-8, so these two repeat them in hexadecimal.
const KEY_HEX: &str = "__key_hex__";
const VALUE_HEX: &str = "__value_hex__";
const HEADERS: &str = "__headers__";
/// Stands for a header whose name is not UTF-8, on which the library panics.
const UNREADABLE_HEADER: &[u8] = br#""__invalid_header__":null"#;
/// Less than this is not worth a thread.
const BYTES_PER_THREAD_MIN: usize = 256 << 10;

/// The ranges are of [`Messages::bytes`].
struct Entry {
    offset: Offset,
    millis: Option<i64>,
    key: Option<Range<usize>>,
    value: Range<usize>,
    /// A JSON object.
    headers: Option<Range<usize>>,
}

/// Copies of one partition's messages, in order.
#[derive(Default)]
pub(super) struct Messages {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

/// As [`Fingerprint::hash`].
pub(super) fn hash_of(message: &BorrowedMessage<'_>) -> u64 {
    let (key, value) = (message.key().unwrap_or_default(), message.payload().unwrap_or_default());
    hash(message.timestamp().to_millis(), key, value)
}

fn hash(millis: Option<i64>, key: &[u8], value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64_with_seed(key, millis.unwrap_or(-1) as u64))
}

impl Messages {
    /// Returns about how much memory the copy takes.
    pub fn push(&mut self, message: &BorrowedMessage<'_>) -> usize {
        let before = self.bytes.len();
        let entry = Entry {
            offset: message.offset(),
            millis: message.timestamp().to_millis(),
            key: message.key().map(|key| self.copy(key)),
            value: self.copy(message.payload().unwrap_or_default()),
            headers: message.headers().filter(|it| it.count() > 0).map(|it| self.copy_headers(it)),
        };
        self.entries.push(entry);
        self.bytes.len() - before + size_of::<Entry>()
    }

    pub fn last(&self) -> Option<Fingerprint> {
        let Entry { offset, millis, key, value, .. } = self.entries.last()?;
        let key = &self.bytes[key.clone().unwrap_or_default()];
        Some(Fingerprint { offset: *offset, hash: hash(*millis, key, &self.bytes[value.clone()]) })
    }

    /// The size of the keys, values and headers.
    pub fn input_bytes(&self) -> usize {
        self.bytes.len()
    }

    fn copy(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    fn copy_headers(&mut self, headers: &BorrowedHeaders) -> Range<usize> {
        let (start, out) = (self.bytes.len(), &mut self.bytes);
        for index in 0..headers.count() {
            out.push(if index == 0 { b'{' } else { b',' });
            let Some(header) = catch_panic(|| headers.get(index)) else {
                out.extend_from_slice(UNREADABLE_HEADER);
                continue;
            };
            write_json(out, &header.key);
            out.push(b':');
            match header.value.map(str::from_utf8).transpose() {
                Ok(text) => write_json(out, &text),
                Err(_) => write_json(out, &json!({ "hex": header.value.map(hex::encode) })),
            }
        }
        out.push(b'}');
        start..out.len()
    }
}

fn write_json(out: &mut Vec<u8>, value: &impl serde::Serialize) {
    serde_json::to_writer(out, value).expect("plain data serialises");
}

/// A job's way of reading values.
pub(super) struct ValueReader {
    pub reader: Reader,
    /// Whether they are meant to be in another encoding than UTF-8.
    pub has_encoding: bool,
}

/// The records of `partitions`, in pieces that keep each partition's order.
pub(super) fn parse(
    values: &ValueReader,
    partitions: &[(PartitionId, Messages)],
    ranges: &[HashRange],
    threads: usize,
) -> Vec<ParsedMessages> {
    let count: usize = partitions.iter().map(|(_, it)| it.entries.len()).sum();
    let bytes: usize = partitions.iter().map(|(_, it)| it.bytes.len()).sum();
    let threads = threads.min(bytes / BYTES_PER_THREAD_MIN).max(1);
    let share = count.div_ceil(threads);
    let piece = |n: usize| parse_rows(values, partitions, ranges, n * share..(n + 1) * share);
    thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|n| scope.spawn(move || piece(n))));
        let others = others.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)));
        [piece(0)].into_iter().chain(others).collect()
    })
}

/// `rows` counts the messages of all `partitions`, one after another.
fn parse_rows(
    values: &ValueReader,
    partitions: &[(PartitionId, Messages)],
    ranges: &[HashRange],
    mut rows: Range<usize>,
) -> ParsedMessages {
    let (mut parser, mut offset) = (values.reader.messages(ranges, PARTITION_TAG), Vec::new());
    for (id, Messages { entries, bytes }) in partitions {
        let own = &entries[rows.start.min(entries.len())..rows.end.min(entries.len())];
        rows = rows.start.saturating_sub(entries.len())..rows.end.saturating_sub(entries.len());
        let partition = id.partition.to_string();
        parser.start_stream(&id.to_string(), &id.topic);
        for entry in own {
            offset.clear();
            write!(offset, "{}", entry.offset).expect("a vector takes any write");
            let (key, value) =
                (entry.key.clone().map(|it| &bytes[it]), &bytes[entry.value.clone()]);
            let in_hex = |bytes: &[u8]| str::from_utf8(bytes).is_err().then(|| hex::encode(bytes));
            let (key_hex, value_hex) =
                (key.and_then(in_hex), (!values.has_encoding).then(|| in_hex(value)).flatten());
            let fields = [
                Some((PARTITION, Value::json(partition.as_bytes()))),
                Some((OFFSET, Value::json(&offset))),
                key.map(|key| (KEY, Value::text_or_bytes(key))),
                key_hex.as_deref().map(|hex| (KEY_HEX, Value::text(hex))),
                value_hex.as_deref().map(|hex| (VALUE_HEX, Value::text(hex))),
                entry.headers.clone().map(|headers| (HEADERS, Value::json(&bytes[headers]))),
            ];
            let nanos = entry.millis.filter(|&it| it > 0).and_then(|it| it.checked_mul(1_000_000));
            let time = nanos.map(Timestamp::from_nanos);
            parser.add(entry.offset as u64, time, value, fields.into_iter().flatten());
        }
    }
    parser.finish()
}
