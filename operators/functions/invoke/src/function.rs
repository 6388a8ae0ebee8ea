//! A job's list of functions, checked, and one pass of records through all of it.
//!
//! Stages run one after another, with a spill buffer between each two. So a call holds one child at
//! a time, and a later stage never sees the partial output of an earlier one that then fails.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{Cursor, Rule, RuleCounts, SettingError, StoredBatch};
use logferry_transform::{Parameter, Step, expand_variables};
use serde::{Deserialize, Serialize};

use crate::attempt::{Admission, Attempt};
use crate::call::{Call, CallResult};
use crate::cancel::CancelToken;
use crate::command::Command;
use crate::dry_run::{DryRun, DryRunError};
use crate::error::CallError;
use crate::event::{escape_to_ascii, event};
use crate::in_process::{InProcessCall, PassOutput, transform};
use crate::isolate::{Pass, isolate};
use crate::log::Secrets;
use crate::python::Handler;
use crate::sandbox::Lease;
use crate::sandbox::slots::{JOBS, Tenant};
use crate::spill::SpillBuffer;
use crate::steps::Steps;
use crate::streaming::{Batches, CursorBatches, OutputParser};
use crate::url::Url;

/// Linux allows an environment variable twice this, which leaves room for the rest of the event.
const PARAMETER_BYTES_MAX: usize = 64 << 10;

/// A job's functions, in the form that the home stores: variables are not yet expanded.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug, Default)]
pub struct FunctionSpec {
    /// Run in order.
    pub stages: Vec<Stage>,
    /// Where commands run and relative paths start.
    pub directory: PathBuf,
}

impl FunctionSpec {
    /// Whether it has `rule`, which an earlier version may have counted.
    pub fn has_rule(&self, rule: &Rule) -> bool {
        let stage = rule.step.checked_sub(1).and_then(|index| self.stages.get(index));
        matches!(stage, Some(Stage::InProcess(step)) if step.has_rule(rule))
    }
}

/// One function in the list.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// VRL or a template.
    InProcess(Step),
    /// A program that reads and prints JSON Lines.
    Command {
        /// The program and its arguments.
        command: Vec<String>,
        /// Passed in the event.
        parameter: Parameter,
    },
    /// A server that is sent JSON Lines and answers with them.
    Url {
        /// Where to POST.
        url: String,
        /// Passed in the event.
        parameter: Parameter,
    },
    /// A Function Compute handler, which reads its range and writes its output by itself.
    Python {
        /// `MODULE.FUNCTION`.
        handler: String,
        /// Passed in the event.
        parameter: Parameter,
    },
}

impl Stage {
    fn parameter(&self) -> &Parameter {
        match self {
            Self::InProcess(Step::Vrl { parameter, .. } | Step::Template { parameter, .. })
            | Self::Command { parameter, .. }
            | Self::Url { parameter, .. }
            | Self::Python { parameter, .. } => parameter,
        }
    }
}

/// A range's batches from its start, each with the cursor of its first group.
pub type Input = Box<dyn Iterator<Item = Result<(Cursor, StoredBatch), String>> + Send>;

enum Callee {
    Command(Command),
    Url(Url),
    Python(Handler),
}

/// A command, URL or handler, and the VRL and templates that follow it.
struct ExternalStage {
    callee: Callee,
    /// With its variables expanded.
    parameter: Parameter,
    then: Steps,
}

/// Checked and compiled stages. A clone shares them.
#[derive(Clone)]
pub struct Function {
    /// The VRL and templates at the start, which may be none.
    first: Steps,
    rest: Arc<[ExternalStage]>,
    secrets: Secrets,
}

/// The VRL and template stages that begin at `start`.
fn steps_at(
    spec: &FunctionSpec,
    start: usize,
    tenant: Option<&Tenant>,
) -> Result<Steps, SettingError> {
    // Steps that do nothing stand for the earlier stages, so that messages count as the user does.
    let nothing = Step::Template { name: "replicate".into(), parameter: Parameter::new() };
    let mut steps = vec![nothing; start];
    steps.extend(spec.stages[start..].iter().map_while(|stage| match stage {
        Stage::InProcess(step) => Some(step.clone()),
        _ => None,
    }));
    Steps::new(&steps, &spec.directory, tenant)
}

fn event_parameter(stage: &Stage) -> Result<Parameter, SettingError> {
    let expanded = expand_variables(stage.parameter())?;
    let json = serde_json::Value::from(expanded.clone()).to_string();
    if escape_to_ascii(&json).len() > PARAMETER_BYTES_MAX {
        let message = "is larger than the 64 KiB that an event can carry; name a file instead";
        return Err(SettingError::new("parameter", message));
    }
    Ok(expanded)
}

impl Function {
    /// Checks `spec` and reads its variables from the environment. It starts and contacts nothing.
    ///
    /// With a `tenant`, its VRL and templates are compiled and run only in the sandbox.
    pub fn new(spec: &FunctionSpec, tenant: Option<&Tenant>) -> Result<Self, SettingError> {
        if spec.stages.is_empty() {
            return Err(SettingError::new("function", "the list is empty; give at least one"));
        }
        let first = steps_at(spec, 0, tenant)?;
        let mut rest = Vec::new();
        for (step, stage) in (1..).zip(&spec.stages) {
            let callee = match stage {
                Stage::InProcess(_) => continue,
                Stage::Command { command, .. } => {
                    Callee::Command(Command::new(step, command, &spec.directory)?)
                }
                Stage::Url { url, .. } => Callee::Url(Url::new(step, url)?),
                Stage::Python { handler, .. } => {
                    Callee::Python(Handler::new(step, handler, &spec.directory)?)
                }
            };
            let (parameter, then) = (event_parameter(stage)?, steps_at(spec, step, tenant)?);
            rest.push(ExternalStage { callee, parameter, then });
        }
        let secrets = Secrets::of(spec.stages.iter().map(Stage::parameter));
        Ok(Self { first, rest: rest.into(), secrets })
    }

    /// Whether every stage runs in this process.
    pub fn is_in_process(&self) -> bool {
        self.rest.is_empty() && matches!(self.first, Steps::Local(_))
    }

    /// Compiles the stages that [`Self::new`] left to the sandbox, and readies the leading VRL and
    /// templates for a preview. It blocks.
    pub fn dry_run(&self) -> Result<DryRun, DryRunError> {
        for stage in self.rest.iter() {
            DryRun::new(stage.then.clone())?;
        }
        DryRun::new(self.first.clone())
    }

    /// Waits until the sandbox has room for an attempt that starts there, or until `cancel`.
    pub async fn admit(&self, cancel: CancelToken) -> Admission {
        let lease = match &self.first {
            Steps::Local(_) => None,
            Steps::Sandboxed(program) => tokio::select! {
                slot = JOBS.acquire(&program.tenant) => Some(Lease::new(slot)),
                () = cancel.clone().cancelled() => None,
            },
        };
        Admission { lease, cancel: Some(cancel) }
    }

    /// Starts an attempt that is given a batch at a time and waits only for local files.
    ///
    /// # Panics
    /// Unless [`Self::is_in_process`].
    pub fn begin(&self, call: Call) -> InProcessCall {
        assert!(self.is_in_process(), "a child process or a URL needs `Function::call`");
        InProcessCall::new(
            Attempt::new(call, self.secrets.clone(), Admission::default()),
            self.first.clone(),
        )
    }

    /// Makes an attempt. It blocks, so it needs a thread of its own, outside Tokio.
    pub fn call(
        &self,
        call: Call,
        admission: Admission,
        input: &(dyn Fn() -> Input + Sync),
    ) -> CallResult {
        let input = || -> CursorBatches<'_> {
            Box::new(input().map(|it| it.map_err(CallError::unreadable)))
        };
        let mut attempt = Attempt::new(call.clone(), self.secrets.clone(), admission);
        let isolates = call.dead_letters_max.is_some() && !self.rest.is_empty();
        let pass = match self.pass(&mut attempt, &call, &input, 0) {
            Err(CallError::Function(cause)) if isolates => {
                let pass: Pass<'_> =
                    &|attempt, call, input, earlier| self.pass(attempt, call, input, earlier);
                isolate(pass, &mut attempt, input(), cause)
            }
            pass => pass,
        };
        attempt.finish(pass.map(PassOutput::into_output))
    }

    /// Puts `input` through every stage, within one timeout. Events describe `event_call`.
    pub(crate) fn pass<'a>(
        &self,
        attempt: &mut Attempt,
        event_call: &Call,
        input: &dyn Fn() -> CursorBatches<'a>,
        earlier_dead_letters: usize,
    ) -> Result<PassOutput, CallError> {
        attempt.spent = Duration::ZERO;
        let mut pass = PassOutput::new(attempt, self.rest.is_empty(), earlier_dead_letters);
        let mut is_untouched = self.first.is_identity() && !self.rest.is_empty();
        if !is_untouched {
            input().try_for_each(|placed| pass.push(attempt, &self.first, placed?))?;
        }
        for (number, stage) in (1..).zip(self.rest.iter()) {
            let batches = || -> Batches<'_> {
                if is_untouched {
                    Box::new(input().map(|placed| placed.map(|(_, batch)| batch)))
                } else {
                    Box::new(pass.output.batches())
                }
            };
            let is_last = number == self.rest.len();
            pass.output = stage.call(attempt, event_call, &batches, is_last, &mut pass.rules)?;
            is_untouched = false;
        }
        Ok(pass)
    }
}

impl fmt::Debug for Function {
    /// Nothing of the stages, which hold expanded variables.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").finish_non_exhaustive()
    }
}

impl ExternalStage {
    fn call<'a>(
        &self,
        attempt: &mut Attempt,
        event_call: &Call,
        batches: &dyn Fn() -> Batches<'a>,
        is_last: bool,
        rules: &mut RuleCounts,
    ) -> Result<SpillBuffer, CallError> {
        // A command may take long, and needs no sandbox slot.
        attempt.admission.lease = None;
        let event = || event(event_call, &self.parameter, "");
        let mut returned = attempt.output(is_last && self.then.is_identity());
        let (Callee::Command(Command { label, .. })
        | Callee::Url(Url { label, .. })
        | Callee::Python(Handler(Command { label, .. }))) = &self.callee;
        let parser = OutputParser::new(label, event_call.first_time, &mut returned);
        match &self.callee {
            Callee::Command(command) => {
                command.call(attempt, &[("LOGFERRY_EVENT", &event())], batches(), parser)?
            }
            Callee::Url(url) => url.call(attempt, &event(), batches, parser)?,
            Callee::Python(handler) => {
                handler.call(attempt, event_call, &self.parameter, parser)?
            }
        }
        if self.then.is_identity() {
            return Ok(returned);
        }
        let mut output = attempt.output(is_last);
        for batch in returned.batches() {
            // Which input record this one came from is not known, so the whole pass fails.
            let found = transform(attempt, &self.then, batch?, &mut output, |_, _, failures| {
                failures.first().map_or(Ok(()), |it| Err(CallError::Function(it.reason.clone())))
            })?;
            rules.add(&found);
        }
        Ok(output)
    }
}
