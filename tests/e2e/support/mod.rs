//! A scratch folder with a home, in which the binary is run as a user would run it.

pub mod proxy;
mod running;
pub mod s3;

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use logferry_runtime::{Clock, SystemClock};
pub use running::Running;
use serde_json::Value;

/// Generous, because a wait that is met returns at once.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Waits until `is_met`.
#[track_caller]
pub fn wait_until(what: &str, mut is_met: impl FnMut() -> bool) {
    let began = SystemClock.instant();
    while !is_met() {
        assert!(SystemClock.elapsed(began) < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// JSON Lines with a field `n` for each number, a `key` with seven values, and some bulk.
pub fn records(numbers: Range<u64>) -> String {
    let line =
        |n| format!("{{\"n\":{n},\"key\":\"k{}\",\"text\":\"record number {n:040}\"}}\n", n % 7);
    numbers.map(line).collect()
}

/// The objects in JSON Lines.
pub fn parse_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}

/// The field `n` of each record, in order.
pub fn numbers_of(records: &[Value]) -> Vec<u64> {
    records
        .iter()
        .map(|record| record["n"].as_u64().unwrap_or_else(|| panic!("no n in {record}")))
        .collect()
}

/// Asserts that `numbers` are those of `expected`, once each, in any order.
#[track_caller]
pub fn assert_once(mut numbers: Vec<u64>, expected: Range<u64>) {
    numbers.sort_unstable();
    let twice = Vec::from_iter(
        numbers.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).take(10),
    );
    let lost =
        Vec::from_iter(expected.clone().filter(|n| numbers.binary_search(n).is_err()).take(10));
    assert!(twice.is_empty() && lost.is_empty(), "twice: {twice:?}, lost: {lost:?}");
    assert_eq!(numbers.len() as u64, expected.end - expected.start, "there are unexpected records");
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    environment: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), environment: Vec::new() }
    }

    /// Sets variables for every later command.
    pub fn with_env<Name: ToString, Text: ToString>(
        mut self,
        variables: impl IntoIterator<Item = (Name, Text)>,
    ) -> Self {
        self.environment
            .extend(variables.into_iter().map(|(name, text)| (name.to_string(), text.to_string())));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and any folders above it.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Every file below `folder`, hidden ones too, by its path from there.
    pub fn files(&self, folder: &str) -> Vec<String> {
        fn walk(root: &Path, folder: &Path, files: &mut Vec<String>) {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                match entry.path() {
                    path if path.is_dir() => walk(root, &path, files),
                    path => {
                        files.push(path.strip_prefix(root).unwrap().to_str().unwrap().to_owned())
                    }
                }
            }
        }
        let (root, mut files) = (self.path(folder), Vec::new());
        walk(&root, &root, &mut files);
        files.sort();
        files
    }

    /// A program that runs in the sandbox, with none of the caller's keys, endpoints or proxies.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "HOME", "TMPDIR"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(kept).envs(self.environment.clone());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// `logferry` with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_logferry"));
        command.args(arguments.split_whitespace());
        command
    }

    /// Starts a command, which is killed when the result is dropped.
    pub fn spawn(&self, arguments: &str) -> Running {
        Running::start(self.command(arguments))
    }

    pub fn output(&self, arguments: &str) -> Output {
        self.spawn(arguments).output()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        expect_exit(0, arguments, self.output(arguments)).0
    }

    /// The result of a command that must succeed, given `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// The standard error of a command that must exit with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32, arguments: &str) -> String {
        expect_exit(code, arguments, self.output(arguments)).1
    }

    /// Runs a command that kills itself at `step`, which is `NAME:PASS`. False if it ended first.
    #[track_caller]
    pub fn killed_at(&self, step: &str, arguments: &str) -> bool {
        let mut command = self.command(arguments);
        command.env("LOGFERRY_FAULT", format!("kill:{step}"));
        let output = Running::start(command).output();
        let was_killed = output.status.signal() == Some(9);
        if !was_killed {
            expect_exit(0, arguments, output);
        }
        was_killed
    }

    /// `logferry write` with `arguments`, and `input` on standard input.
    #[track_caller]
    pub fn write(&self, arguments: &str, input: impl AsRef<[u8]>) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        std::io::Seek::rewind(&mut file).unwrap();
        let mut command = self.command(&format!("write {arguments}"));
        command.stdin(file);
        expect_exit(0, arguments, Running::start(command).output());
    }

    /// Writes `numbers` in appends of `each` records, so that there are many batches.
    pub fn write_in_pieces(&self, arguments: &str, numbers: Range<u64>, each: u64) {
        for first in numbers.clone().step_by(each as usize) {
            self.write(arguments, records(first..numbers.end.min(first + each)));
        }
    }

    /// What `logferry read` prints with `arguments`.
    #[track_caller]
    pub fn read(&self, arguments: &str) -> Vec<Value> {
        parse_lines(&self.ok(&format!("read {arguments}")))
    }

    /// The records in all files below `folder`, each of which must be uncompressed JSON Lines.
    pub fn shipped(&self, folder: &str) -> Vec<Value> {
        self.files(folder)
            .iter()
            .flat_map(|file| parse_lines(&self.text(&format!("{folder}/{file}"))))
            .collect()
    }

    /// The standard output of a script that runs with pyarrow, DuckDB and boto3 at hand.
    #[track_caller]
    pub fn python(&self, script: &str) -> String {
        let python = std::env::var_os("LOGFERRY_TEST_PYTHON").expect("run tests/run");
        expect_exit(0, script, self.program(python).args(["-c", script]).output().unwrap()).0
    }

    /// The rows of the last of DuckDB's `statements`, as an array of arrays.
    #[track_caller]
    pub fn duckdb(&self, statements: &str) -> Value {
        let script = format!(
            "import duckdb, json\n\
             db = duckdb.connect(config={{'autoinstall_known_extensions': False}})\n\
             db.execute(\"set TimeZone = 'UTC'\")\n\
             print(json.dumps(db.execute({}).fetchall(), default=str))",
            Value::from(statements)
        );
        serde_json::from_str(&self.python(&script)).unwrap()
    }
}

#[track_caller]
fn expect_exit(code: i32, what: &str, output: Output) -> (String, String) {
    let [out, err] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(output.status.code(), Some(code), "{what}\n{}\n{out:.2000}\n{err}", output.status);
    (out, err)
}
