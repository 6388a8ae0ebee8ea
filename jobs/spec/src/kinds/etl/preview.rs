//! Sample records before and after an ETL job's function.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use logferry_invoke::{Call, DryRunError, Function, Stage, Tenant};
use logferry_record::{Batch, StoredBatch};
use logferry_transform::Output;

use super::definition::EtlSpec;
use super::{sample_call, unmasked};
use crate::detail::{EtlPreview, Example};
use crate::sampling::{RECORDS_SHOWN, lines, select};

const LOG_LINES_SHOWN: usize = 5;

/// The function's output for some records, and how many records that has.
type Run<'a> = dyn FnMut(&StoredBatch) -> Result<(Output, u64), String> + 'a;

/// Also returns the batches that would reach the target. With a `call`, commands and URLs are run.
pub(super) fn preview(
    spec: &EtlSpec,
    tenant: Option<Tenant>,
    sample: &[Rc<Batch>],
    call: Option<Call>,
    notes: &mut Vec<String>,
) -> Result<(EtlPreview, Vec<StoredBatch>), String> {
    let (stages, directory) = (&spec.function.stages, &spec.function.directory);
    for stage in stages {
        match stage {
            Stage::Command { command, .. } => find_program(&command[0], directory)?,
            Stage::Python { .. } => find_program("python3", directory)?,
            _ => {}
        }
    }
    let is_pure = stages.iter().all(|stage| matches!(stage, Stage::InProcess(_)));
    let has_handler = stages.iter().any(|stage| matches!(stage, Stage::Python { .. }));
    let mut call = call.filter(|_| !is_pure && !has_handler);
    if has_handler {
        notes.push("a Python handler writes for itself, so it is not called for a preview".into());
    } else if !is_pure && call.is_none() {
        let note = "a function that runs outside logferry is not called for a preview, except by \
                    `logferry check --call-functions`";
        notes.push(note.to_owned());
    }
    let Some(batch) = sample.first().filter(|_| is_pure || call.is_some()) else {
        return Ok(Default::default());
    };
    let function = Function::new(&spec.function, tenant.as_ref()).map_err(|it| it.to_string())?;
    let mut dry_run = function.dry_run().map_err(|error| match error {
        DryRunError::Invalid(error) => error.to_string(),
        DryRunError::Limit(message) => message,
    })?;
    let rows_max = if is_pure { usize::MAX } else { sample_call::RECORDS_MAX };
    let Some(input) = select(batch, |row| row < rows_max) else { return Ok(Default::default()) };
    let run: &mut Run<'_> = &mut |input| {
        let leading = dry_run.run(input)?;
        match &mut call {
            Some(call) => sample_call::run(&function, call, input, leading.0.failures),
            None => Ok(leading),
        }
    };
    let (mut output, returned) = run(&input)?;
    if !output.failures.is_empty() && spec.dead_letter().is_none() {
        notes.push("a record that fails holds the job; see on_failure".to_owned());
    }
    notes.extend(output.rules.warnings());
    let unmasked = unmasked::report(stages, &output.batches, notes);
    let later_failure =
        output.failures.first().map(|it| it.row).filter(|&row| row >= RECORDS_SHOWN);
    let rows = (0..RECORDS_SHOWN).chain(later_failure);
    output.log.truncate(LOG_LINES_SHOWN);
    let shown = EtlPreview {
        sampled: input.size.records.into(),
        returned,
        failed: output.failures.len() as u64,
        examples: rows.filter_map(|row| example(run, batch, row)).collect(),
        log: output.log,
        rules: output.rules,
        unmasked,
    };
    Ok((shown, output.batches))
}

fn example(run: &mut Run<'_>, batch: &Batch, row: usize) -> Option<Example> {
    let alone = select(batch, |other| other == row)?;
    let (mut output, _) = run(&alone).ok()?;
    let after = output.batches.iter().filter_map(|batch| batch.decode().ok());
    Some(Example {
        before: lines(&alone.decode().ok()?).concat(),
        after: after.flat_map(|batch| lines(&batch)).take(RECORDS_SHOWN).collect(),
        failure: output.failures.pop().map(|failure| failure.reason),
    })
}

/// Checks that a shell in `directory` would find `program`.
fn find_program(program: &str, directory: &Path) -> Result<(), String> {
    let can_run = |file: &Path| {
        let metadata = directory.join(file).metadata();
        metadata.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let is_on_path = || std::env::split_paths(&search_path).any(|it| can_run(&it.join(program)));
    match program.contains('/') {
        true if can_run(Path::new(program)) => Ok(()),
        true => Err(format!(
            "{program} is missing or not executable; relative paths start at {}",
            directory.display()
        )),
        false if is_on_path() => Ok(()),
        false => Err(format!("{program} is not on the PATH; install it, or write ./{program}")),
    }
}
