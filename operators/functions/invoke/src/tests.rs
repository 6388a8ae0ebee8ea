//! Calls with real children and a real server. Records are numbered in their field `n`.

mod commands;
mod dead_letters;
mod in_process;
mod processes;
mod urls;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use logferry_record::{
    BatchBuilder, Cursor, Origin, Record, ShardId, StoredBatch, Timestamp, Value,
};
use logferry_runtime::{Clock, SystemClock};
use logferry_transform::{Parameter, Step};
use serde_json::json;
use tempfile::TempDir;

use crate::{Call, CallOutput, CallResult, Function, FunctionSpec, Input, SpillBuffer, Stage};

const FIRST_TIME: Timestamp = Timestamp::from_nanos(1_700_000_000_000_000_001);
const FIRST_CURSOR: u64 = 100;
const GROUP_RECORDS: usize = 10;

fn parameter(table: serde_json::Value) -> Parameter {
    table.as_object().unwrap().clone()
}

fn command(words: &[&str]) -> Stage {
    let command = words.iter().map(|&word| word.to_owned()).collect();
    Stage::Command { command, parameter: Parameter::new() }
}

fn sh(script: &str) -> Stage {
    command(&["sh", "-c", script])
}

fn vrl(source: &str) -> Stage {
    Stage::InProcess(Step::Vrl { source: source.into(), parameter: Parameter::new() })
}

/// Batches of three groups. Each record has `noise_bytes` that do not compress.
fn numbered(count: usize, noise_bytes: usize) -> Vec<StoredBatch> {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut builder, mut batches) = (BatchBuilder::default(), Vec::new());
    for n in 0..count {
        let tags = vec![("host".to_owned(), "web-1".to_owned())];
        let origin = Origin { topic: (n / GROUP_RECORDS).to_string(), source: "here".into(), tags };
        let noise: String = (0..noise_bytes).map(|_| random.alphanumeric()).collect();
        let (time, number) = (Timestamp::from_parts(1_600_000_000, n as u32), n.to_string());
        let fields = [("n", Value::json(number.as_bytes())), ("noise", Value::text(&noise))];
        builder.push(time, &origin, fields);
        if builder.record_count() == 3 * GROUP_RECORDS {
            batches.extend(builder.finish());
        }
    }
    batches.into_iter().chain(builder.finish()).collect()
}

/// Far more than a pipe holds, and more than a spill buffer keeps in memory.
fn large() -> Vec<StoredBatch> {
    numbered(300, 10_000)
}

fn placed(batches: &[StoredBatch]) -> Vec<(Cursor, StoredBatch)> {
    let mut next = Cursor(FIRST_CURSOR);
    let location = |batch: &StoredBatch| {
        let cursor = next;
        next = next.after(batch.size.groups);
        (cursor, batch.clone())
    };
    batches.iter().map(location).collect()
}

fn batches(buffer: &SpillBuffer) -> Vec<StoredBatch> {
    (0..buffer.sizes().len()).map(|index| buffer.get(index).unwrap()).collect()
}

fn each<T>(batches: &[StoredBatch], read: impl Fn(Record<'_>) -> T) -> Vec<T> {
    let mut found = Vec::new();
    for batch in batches {
        batch.decode().unwrap().for_each_record(|record| found.push(read(record)));
    }
    found
}

fn whole(batches: &[StoredBatch]) -> Vec<String> {
    each(batches, |record| {
        let fields = record.fields().map(|(key, value)| (key, value.kind, text_of(value)));
        format!("{} {:?} {:?}", record.time, record.origin, Vec::from_iter(fields))
    })
}

fn text_of(value: Value<'_>) -> String {
    String::from_utf8_lossy(value.bytes).into_owned()
}

fn column(buffer: &SpillBuffer, key: &str) -> Vec<String> {
    each(&batches(buffer), |record| text_of(record.get(key).unwrap()))
}

fn numbers(buffer: &SpillBuffer) -> Vec<usize> {
    column(buffer, "n").iter().map(|number| number.parse().unwrap()).collect()
}

fn all_but(range: Range<usize>, missing: &[usize]) -> Vec<usize> {
    range.filter(|n| !missing.contains(n)).collect()
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = SystemClock.instant() + Duration::from_secs(30);
    while !condition() {
        assert!(SystemClock.instant() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Waits for the end of the process whose id is in `file`. A zombie has ended.
#[track_caller]
fn assert_ends(file: &Path) {
    let id = std::fs::read_to_string(file).unwrap();
    let status = format!("/proc/{}/status", id.trim().parse::<u32>().unwrap());
    wait_until(|| std::fs::read_to_string(&status).ok().is_none_or(|text| text.contains("zombie")));
}

#[track_caller]
fn assert_fails(finished: CallResult, cause: &str) {
    let error = finished.result.map(drop).unwrap_err();
    assert!(error.contains(cause) && !error.contains('\n'), "{error}");
}

struct Fixture {
    directory: TempDir,
    stages: Vec<Stage>,
    call: Call,
}

impl Fixture {
    fn new(stages: impl Into<Vec<Stage>>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let call = Call {
            job: "clean".into(),
            project: "shop".into(),
            logstore: "access".into(),
            shard: ShardId(3),
            cursors: Cursor(FIRST_CURSOR)..Cursor(102),
            task_id: "task".into(),
            first_time: FIRST_TIME,
            last_time: FIRST_TIME + Duration::from_secs(9),
            timeout: Duration::from_secs(60),
            keeps_output: true,
            dead_letters_max: None,
            scratch: directory.path().to_owned(),
        };
        Self { directory, stages: stages.into(), call }
    }

    fn isolating(mut self, max: usize) -> Self {
        self.call.dead_letters_max = Some(max);
        self
    }

    fn within(mut self, timeout: Duration) -> Self {
        self.call.timeout = timeout;
        self
    }

    fn function(&self) -> Function {
        let directory = self.directory.path().to_owned();
        Function::new(&FunctionSpec { stages: self.stages.clone(), directory }, None).unwrap()
    }

    fn file(&self, name: &str) -> std::path::PathBuf {
        self.directory.path().join(name)
    }

    fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.file(name)).unwrap().lines().map(str::to_owned).collect()
    }

    /// Calls with `batches`, and then the read error if there is one.
    fn call_with(&self, batches: &[StoredBatch], error: Option<&'static str>) -> CallResult {
        self.function().call(self.call.clone(), Default::default(), &|| -> Input {
            Box::new(placed(batches).into_iter().map(Ok).chain(error.map(|it| Err(it.into()))))
        })
    }

    fn call(&self, batches: &[StoredBatch]) -> CallResult {
        self.call_with(batches, None)
    }

    #[track_caller]
    fn outcome(&self, batches: &[StoredBatch]) -> CallOutput {
        self.call(batches).result.unwrap()
    }
}

#[test]
fn the_stored_form_does_not_change() {
    let url =
        Stage::Url { url: "http://localhost/f".into(), parameter: parameter(json!({"a": 1})) };
    let spec =
        FunctionSpec { stages: vec![vrl("."), command(&["cat"]), url], directory: "d".into() };
    let stored = json!({"directory": "d", "stages": [
        {"in_process": {"vrl": {"source": ".", "parameter": {}}}},
        {"command": {"command": ["cat"], "parameter": {}}},
        {"url": {"url": "http://localhost/f", "parameter": {"a": 1}}},
    ]});
    assert_eq!(serde_json::from_value::<FunctionSpec>(stored).unwrap(), spec);
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let url = |url: &str| Stage::Url { url: url.into(), parameter: Parameter::new() };
    let cat = |table| Stage::Command { command: vec!["cat".into()], parameter: parameter(table) };
    for (stages, key) in [
        (vec![], "function"),
        (vec![command(&[])], "function.command"),
        (vec![command(&["a", "b\0"])], "function.command"),
        (vec![url("localhost:80/f")], "function.url"),
        (vec![cat(json!({"key": "${LOGFERRY_NEVER_SET}"}))], "parameter.key"),
        (vec![cat(json!({"key": "x".repeat(70_000)}))], "parameter"),
    ] {
        let error =
            Function::new(&FunctionSpec { stages, directory: "".into() }, None).unwrap_err();
        assert_eq!(error.key, key);
    }
}
