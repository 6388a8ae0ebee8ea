//! Tests through the crate's interface. This file has what they share.

use std::io::Write;
use std::process::{Command, Stdio};

use logferry_record::{Batch, BatchBuilder, Origin, Timestamp, Value};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{Compressor, Encoded, Encoder, Encoding, nested};

mod conversion;
mod dictionaries;
mod indexes;
mod orc;
mod parquet;
mod round_trip;
mod rows;
mod schema;
mod settings;
mod text;

const MEMORY: usize = 32 << 20;
const TIME: Timestamp = Timestamp::from_nanos(1_700_000_000_000_000_000);

fn encoding(toml: &str) -> Encoding {
    toml::from_str(toml).unwrap()
}

fn batch_of(fill: impl FnOnce(&mut BatchBuilder)) -> Batch {
    let mut builder = BatchBuilder::default();
    fill(&mut builder);
    builder.finish().unwrap().decode().unwrap()
}

/// Adds the record that the JSON object `line` spells.
fn push_line(builder: &mut BatchBuilder, time: Timestamp, origin: &Origin, line: &str) {
    let own = |value: Value<'_>| (value.kind, value.bytes.to_vec());
    let members = nested::members(line.as_bytes());
    let values: Vec<_> = members.iter().map(|(_, json)| nested::with_value(json, own)).collect();
    let values = values.iter().map(|(kind, bytes)| Value { kind: *kind, bytes });
    builder.push(Some(time), origin, members.iter().map(|(key, _)| key).zip(values));
}

fn batch_from(origin: &Origin, lines: &[impl AsRef<str>]) -> Batch {
    batch_of(|batch| lines.iter().for_each(|line| push_line(batch, TIME, origin, line.as_ref())))
}

fn batch(lines: &[impl AsRef<str>]) -> Batch {
    batch_from(&Origin::default(), lines)
}

fn origin(topic: &str, source: &str, tags: &[(&str, &str)]) -> Origin {
    let tags = tags.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    Origin { topic: topic.into(), source: source.into(), tags }
}

/// A whole file, made as a ship job makes it.
fn encode(encoding: &Encoding, memory_bytes: usize, batches: &[Batch]) -> (Vec<u8>, Encoded) {
    let mut encoder = Encoder::new(encoding, memory_bytes).unwrap();
    let mut compressor = Compressor::new(encoding).unwrap();
    let mut file = Vec::new();
    for batch in batches {
        file.extend(compressor.push(encoder.push(batch).unwrap().concat()).unwrap());
    }
    let (last, encoded) = encoder.finish().unwrap();
    file.extend(compressor.push(last.concat()).unwrap());
    let (last, start) = compressor.finish().unwrap();
    if let Some(start) = start {
        file[..start.len()].copy_from_slice(&start);
    }
    file.extend(last);
    (file, encoded)
}

fn digest_read_back(encoding: &Encoding, bytes: &[u8]) -> Option<u64> {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    crate::digest_of_file(encoding, file).ok()
}

fn text(toml: &str, batch: Batch) -> (String, Encoded) {
    let (file, encoded) = encode(&encoding(toml), MEMORY, &[batch]);
    (String::from_utf8(file).unwrap(), encoded)
}

/// Files in a temporary directory, and what the outside readers are to be asked about them.
struct Readers {
    directory: TempDir,
    requests: Vec<Json>,
}

impl Readers {
    fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), requests: Vec::new() }
    }

    /// Saves `file`, asks for it to be read by its format's reader, and returns its path.
    fn file(&mut self, encoding: &Encoding, file: &[u8]) -> String {
        let name = format!("{}{}", self.requests.len(), encoding.suffix());
        let path = self.directory.path().join(name).display().to_string();
        std::fs::write(&path, file).unwrap();
        let Encoding { format, compression, csv, .. } = encoding;
        let request =
            json!({"reader": format, "path": path, "compression": compression, "csv": csv});
        self.requests.push(request);
        path
    }

    /// Asks DuckDB.
    fn sql(&mut self, sql: String) {
        self.requests.push(json!({"reader": "sql", "sql": sql}));
    }

    fn answers(self) -> Vec<Json> {
        let python = std::env::var_os("LOGFERRY_TEST_PYTHON").expect("run tests/run");
        let mut child = Command::new(python)
            .args(["-c", include_str!("tests/read_back.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(json!(self.requests).to_string().as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "an outside reader failed");
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

/// Compares an answer's rows one by one, so that a failure shows only the row at fault.
#[track_caller]
fn assert_rows(answer: &Json, expected: &[Json], context: &str) {
    let rows = answer["rows"].as_array().unwrap();
    for (index, (row, expected)) in rows.iter().zip(expected).enumerate() {
        assert_eq!(row, expected, "row {index} of {context}");
    }
    assert_eq!(rows.len(), expected.len(), "rows of {context}");
}
