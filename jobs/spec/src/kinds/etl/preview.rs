//! Sample records before and after an ETL job's function.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use logferry_invoke::{DryRun, DryRunError, Function, Stage, Tenant};
use logferry_record::{Batch, StoredBatch};

use super::definition::EtlSpec;
use crate::detail::{EtlPreview, Example};
use crate::sampling::{RECORDS_SHOWN, lines, select};

const LOG_LINES_SHOWN: usize = 5;

/// Also returns the batches that would reach the target.
pub(super) fn preview(
    spec: &EtlSpec,
    tenant: Option<Tenant>,
    sample: &[Rc<Batch>],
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
    if !is_pure {
        notes.push("a function that runs outside logferry is not called for a preview".to_owned());
    }
    let Some(batch) = sample.first().filter(|_| is_pure) else {
        return Ok(Default::default());
    };
    let function = Function::new(&spec.function, tenant.as_ref()).map_err(|it| it.to_string())?;
    let mut dry_run = function.dry_run().map_err(|error| match error {
        DryRunError::Invalid(error) => error.to_string(),
        DryRunError::Limit(message) => message,
    })?;
    let Some(input) = select(batch, |_| true) else { return Ok(Default::default()) };
    let (mut output, returned) = dry_run.run(&input)?;
    let later_failure =
        output.failures.first().map(|it| it.row).filter(|&row| row >= RECORDS_SHOWN);
    let rows = (0..RECORDS_SHOWN).chain(later_failure);
    output.log.truncate(LOG_LINES_SHOWN);
    let shown = EtlPreview {
        sampled: batch.record_count() as u64,
        returned,
        failed: output.failures.len() as u64,
        examples: rows.filter_map(|row| example(&mut dry_run, batch, row)).collect(),
        log: output.log,
    };
    Ok((shown, output.batches))
}

fn example(dry_run: &mut DryRun, batch: &Batch, row: usize) -> Option<Example> {
    let alone = select(batch, |other| other == row)?;
    let (mut output, _) = dry_run.run(&alone).ok()?;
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
