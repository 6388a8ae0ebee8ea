//! A job's steps, compiled and run in order over batches.
//!
//! Nothing of a record is written until all of it has passed the last step.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{Batch, BatchBuilder, RuleCounts, SettingError, StoredBatch};
use logferry_runtime::catch_panic;
use logferry_runtime::{Clock, SystemClock};
use serde::{Deserialize, Serialize};
use tracing::Dispatch;

use crate::hits::Hits;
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
    stages: Arc<[CompiledStep]>,
}

struct CompiledStep {
    number: usize,
    /// For messages, such as `step 2 (vrl)`.
    label: String,
    stage: Box<dyn Stage>,
}

/// A program's output for one batch.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Output {
    /// The records that came through, in order. They are not serialised.
    #[serde(skip)]
    pub batches: Vec<StoredBatch>,
    /// The records that did not, in order.
    pub failures: Vec<RecordFailure>,
    /// What the rules of `mask` and `fields` found in the records that came through.
    pub rules: RuleCounts,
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
            stages.extend(stage.map(|stage| CompiledStep { number, label, stage }));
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
        let hits = self.stages.iter().map(|step| Hits::new(step.number, step.stage.rules()));
        let mut hits: Vec<_> = hits.collect();
        // Some of the vrl crate's own warnings quote the record.
        let _muted = tracing::dispatcher::set_default(&Dispatch::none());
        deadline::set(SystemClock.instant().checked_add(timeout));
        batch.for_each_record(|record| {
            if output.timed_out {
                return;
            }
            let result = self.transform(Row::new(record), &mut hits);
            hits.iter_mut().for_each(|hits| hits.end_record(result.is_ok()));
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
        output.rules = RuleCounts(hits.into_iter().flat_map(Hits::finish).collect());
        output.log = script::take_log();
        output
    }

    fn transform<'a>(&'a self, row: Row<'a>, hits: &mut [Hits]) -> Result<Vec<Row<'a>>, String> {
        let mut rows = vec![row];
        let mut next = Vec::new();
        for (CompiledStep { label, stage, .. }, hits) in self.stages.iter().zip(hits) {
            hits.saw(rows.len());
            catch_panic(|| rows.drain(..).try_for_each(|row| stage.apply(row, &mut next, hits)))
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
        f.debug_list().entries(self.stages.iter().map(|step| &step.label)).finish()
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
