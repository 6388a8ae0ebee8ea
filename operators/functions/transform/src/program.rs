//! A job's steps, compiled and run in order over batches.
//!
//! Nothing of a record is written until all of it has passed the last step.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{Batch, BatchBuilder, SettingError, StoredBatch};
use logferry_runtime::{Clock, SystemClock};
use serde::{Deserialize, Serialize};
use tracing::Dispatch;

use crate::guard::catch_panic;
use crate::reason::Reason;
use crate::row::{Row, Stage};
use crate::script::{self, Script};
use crate::step::Step;
use crate::variables::{Environment, expand_from};
use crate::{deadline, templates};

/// The most that one record may become.
const RECORD_OUTPUT_BYTES_MAX: usize = 256 << 20;
/// A batch stores its topic and tags once, but JSON repeats them on every line. A batch is cut
/// before they add more than this.
const REPEATED_ORIGIN_BYTES_MAX: usize = 16 << 20;

/// Compiled steps. A clone shares them.
#[derive(Clone)]
pub struct Program {
    /// Each with its label for messages, such as `step 2 (vrl)`.
    stages: Arc<[(String, Box<dyn Stage>)]>,
}

/// A program's output for one batch.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Output {
    /// The records that came through, in order. They are not serialised.
    #[serde(skip)]
    pub batches: Vec<StoredBatch>,
    /// The records that did not, in order.
    pub failures: Vec<RecordFailure>,
    /// Lines from VRL's `log`: the first hundred, then a count of the rest.
    pub log: Vec<String>,
    /// Whether it stopped before the last record, so that the output is incomplete.
    pub timed_out: bool,
}

/// A record that gave no output because a step failed on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordFailure {
    /// Its index in the batch.
    pub row: usize,
    /// The step and what went wrong, with none of the record's data and no variable's value.
    pub reason: String,
}

impl Program {
    /// Expands the variables in `steps` and compiles them. Relative files start at `directory`.
    pub fn compile(steps: &[Step], directory: &Path) -> Result<Self, SettingError> {
        Self::compile_in(steps, directory, &|name| std::env::var(name))
    }

    pub(crate) fn compile_in(
        steps: &[Step],
        directory: &Path,
        environment: Environment<'_>,
    ) -> Result<Self, SettingError> {
        let mut stages = Vec::new();
        for (number, step) in (1..).zip(steps) {
            let name = if let Step::Template { name, .. } = step { name } else { "vrl" };
            let label = format!("step {number} ({name})");
            let stage = catch_panic(|| compile_step(step, directory, environment))
                .unwrap_or_else(|| Err(SettingError::new("function", "it cannot be compiled")))
                .map_err(|error| match steps {
                    [_] => error,
                    _ => SettingError::new(error.key, format!("{label}: {}", error.message)),
                })?;
            stages.extend(stage.map(|stage| (label, stage)));
        }
        Ok(Self { stages: stages.into() })
    }

    /// Whether every record comes out as it went in, so that stored batches can be copied.
    pub fn is_identity(&self) -> bool {
        self.stages.is_empty()
    }

    /// Puts each record through the steps, with no limit on time.
    pub fn run(&self, batch: &Batch) -> Output {
        self.run_within(batch, Duration::MAX)
    }

    /// Puts each record through the steps. It stops at `timeout`, between records or within a VRL
    /// loop, but cannot interrupt one call of a VRL function or one match of a pattern.
    pub fn run_within(&self, batch: &Batch, timeout: Duration) -> Output {
        let mut output = Output::default();
        let (mut builder, mut origin_bytes) = (BatchBuilder::default(), 0);
        // Some of the vrl crate's own warnings quote the record.
        let _muted = tracing::dispatcher::set_default(&Dispatch::none());
        deadline::set(SystemClock.instant().checked_add(timeout));
        batch.for_each_record(|record| {
            if output.timed_out {
                return;
            }
            let result = self.transform(Row::new(record));
            output.timed_out = deadline::has_passed();
            match result {
                _ if output.timed_out => {}
                Ok(rows) => {
                    for row in &rows {
                        let fields = row.fields.iter().map(|it| (it.key.as_bytes(), it.value()));
                        builder.push(Some(row.time), &row.origin, fields);
                        origin_bytes += row.origin.raw_bytes();
                        if builder.is_full() || origin_bytes > REPEATED_ORIGIN_BYTES_MAX {
                            output.batches.extend(builder.finish());
                            origin_bytes = 0;
                        }
                    }
                }
                Err(reason) => output.failures.push(RecordFailure { row: record.row, reason }),
            }
        });
        deadline::set(None);
        output.batches.extend(builder.finish());
        output.log = script::take_log();
        output
    }

    fn transform<'a>(&'a self, row: Row<'a>) -> Result<Vec<Row<'a>>, String> {
        let mut rows = vec![row];
        let mut next = Vec::new();
        for (label, stage) in self.stages.iter() {
            catch_panic(|| rows.drain(..).try_for_each(|row| stage.apply(row, &mut next)))
                .unwrap_or_else(|| Err("an internal error stopped it".into()))
                .and_then(|()| check_size(&next))
                .map_err(|reason| format!("{label}: {reason}"))?;
            std::mem::swap(&mut rows, &mut next);
        }
        Ok(rows)
    }
}

impl fmt::Debug for Program {
    /// Only the labels: the stages hold expanded variables.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.stages.iter().map(|(label, _)| label)).finish()
    }
}

/// `None` for a step that changes nothing.
fn compile_step(
    step: &Step,
    directory: &Path,
    environment: Environment<'_>,
) -> Result<Option<Box<dyn Stage>>, SettingError> {
    match step {
        Step::Vrl { source, parameter } => {
            Ok(Some(Box::new(Script::compile(source, expand_from(parameter, environment)?)?)))
        }
        Step::Template { name, parameter } => {
            templates::compile(name, parameter, directory, environment)
        }
    }
}

fn check_size(rows: &[Row<'_>]) -> Result<(), Reason> {
    let fields = rows.iter().flat_map(|row| &row.fields);
    let bytes: usize = fields.map(|field| field.key.len() + field.bytes.len()).sum();
    if bytes > RECORD_OUTPUT_BYTES_MAX {
        return Err("one record became more than 256 MiB".into());
    }
    Ok(())
}
