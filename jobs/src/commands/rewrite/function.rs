//! Calls a rewrite's function on a batch of rows, as an ETL job would call it on a window.

use std::iter;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use logferry_home::{Home, Name};
use logferry_invoke::{Admission, Call, CallOutput, Function, FunctionSpec, Input, Stage};
use logferry_record::{Cursor, ShardId, StoredBatch};
use logferry_transform::{Parameter, Step};

use crate::error::CommandError;

/// An ETL job's default, for far larger calls than these.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The function that `--vrl` or `--function` gives.
pub(super) fn read(
    vrl: Option<&str>,
    file: Option<&Path>,
) -> Result<Option<FunctionSpec>, CommandError> {
    match (vrl, file) {
        (Some(source), _) if source.trim().is_empty() => Err(CommandError::usage("--vrl is empty")),
        (Some(source), _) => {
            let step = Step::Vrl { source: source.to_owned(), parameter: Parameter::new() };
            Ok(Some(FunctionSpec { stages: vec![Stage::InProcess(step)], directory: ".".into() }))
        }
        (None, file) => Ok(file.map(logferry_spec::load_function).transpose()?),
    }
}

pub(super) struct RowCaller {
    function: Function,
    /// What all calls share.
    call: Call,
    calls: AtomicU64,
}

impl RowCaller {
    pub fn new(spec: &FunctionSpec, home: &Home, job: &Name) -> Result<Self, CommandError> {
        let function =
            Function::new(spec, None).map_err(|error| CommandError::usage(error.message))?;
        let catalog = home.catalog();
        let source = catalog.job(job)?.source.and_then(|id| catalog.logstore_by_id(id).ok());
        let logstore = source.map_or(job, |source| &source.name);
        let call = Call {
            job: job.to_string(),
            project: logstore.project().to_owned(),
            logstore: logstore.name().to_owned(),
            shard: ShardId(0),
            cursors: Cursor(0)..Cursor(0),
            task_id: String::new(),
            first_time: home.now(),
            last_time: home.now(),
            timeout: TIMEOUT,
            keeps_output: true,
            // Only to learn why a row fails. A command would be called again on ever smaller parts.
            dead_letters_max: function.is_in_process().then_some(usize::MAX),
            scratch: std::env::temp_dir(),
        };
        Ok(Self { function, call, calls: AtomicU64::new(0) })
    }

    pub fn call(&self, batch: StoredBatch) -> Result<Vec<StoredBatch>, String> {
        let mut call = self.call.clone();
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        call.task_id = format!("rewrite-{}-{number}", call.first_time.nanos());
        call.cursors.end = Cursor(0).after(batch.size.groups);
        let input = || -> Input { Box::new(iter::once(Ok((Cursor(0), batch.clone())))) };
        let ended = self.function.call(call, Admission::default(), &input);
        let CallOutput { output, dead_letters, .. } = ended.result.map_err(|error| {
            Vec::from_iter(iter::once(&error[..]).chain(ended.log.lines())).join("\n  ")
        })?;
        if !dead_letters.sizes().is_empty() {
            let reason = dead_letters.get(0).ok().and_then(first_error).unwrap_or_default();
            return Err(format!("the function fails on a row: {reason}"));
        }
        let batches = (0..output.sizes().len()).map(|index| output.get(index));
        batches.collect::<Result<_, _>>().map_err(|error| error.to_string())
    }
}

fn first_error(dead_letters: StoredBatch) -> Option<String> {
    let mut found = None;
    dead_letters.decode().ok()?.for_each_record(|letter| {
        let error = letter.get("__error__").filter(|_| letter.row == 0);
        found = found.take().or(error.map(|it| String::from_utf8_lossy(it.bytes).into_owned()));
    });
    found
}
