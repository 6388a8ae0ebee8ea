//! A job's list of functions, checked, and one pass of records through all of it.
//!
//! Stages take turns, with a pile between each two. So a call holds one child at a time, and a
//! later stage never acts on output that an earlier one goes on to disown.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{Cursor, SettingError, StoredBatch};
use logferry_transform::{Parameter, Program, Step, expand_variables};
use serde::{Deserialize, Serialize};

use crate::attempt::{Attempt, Fault};
use crate::command::Command;
use crate::event::{escape_to_ascii, event};
use crate::exchange::{Answer, Batches};
use crate::in_process::{Made, transform};
use crate::isolate::isolate;
use crate::log::Secrets;
use crate::python::Handler;
use crate::url::Url;
use crate::{Call, Finished, Run, SpillBuffer};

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
pub(crate) type Placed<'a> =
    Box<dyn Iterator<Item = Result<(Cursor, StoredBatch), Fault>> + Send + 'a>;

enum Callee {
    Command(Command),
    Url(Url),
    Python(Handler),
}

/// A stage outside the process, and the in-process stages that follow it.
struct Outside {
    callee: Callee,
    /// With its variables expanded.
    parameter: Parameter,
    then: Program,
}

/// Checked and compiled stages. A clone shares them.
#[derive(Clone)]
pub struct Function {
    /// The in-process stages at the start, which may be none.
    first: Program,
    rest: Arc<[Outside]>,
    secrets: Secrets,
}

/// Compiles the in-process stages that begin at `start`.
fn program_at(spec: &FunctionSpec, start: usize) -> Result<Program, SettingError> {
    // Steps that do nothing stand for the earlier stages, so that messages count as the user does.
    let nothing = Step::Template { name: "replicate".into(), parameter: Parameter::new() };
    let mut steps = vec![nothing; start];
    steps.extend(spec.stages[start..].iter().map_while(|stage| match stage {
        Stage::InProcess(step) => Some(step.clone()),
        _ => None,
    }));
    Program::compile(&steps, &spec.directory)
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
    pub fn new(spec: &FunctionSpec) -> Result<Self, SettingError> {
        if spec.stages.is_empty() {
            return Err(SettingError::new("function", "the list is empty; give at least one"));
        }
        let first = program_at(spec, 0)?;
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
            let (parameter, then) = (event_parameter(stage)?, program_at(spec, step)?);
            rest.push(Outside { callee, parameter, then });
        }
        let secrets = Secrets::of(spec.stages.iter().map(Stage::parameter));
        Ok(Self { first, rest: rest.into(), secrets })
    }

    /// Whether every stage is VRL or a template.
    pub fn is_in_process(&self) -> bool {
        self.rest.is_empty()
    }

    /// Starts an attempt that is given a batch at a time and waits only for local files.
    ///
    /// # Panics
    /// Unless [`Self::is_in_process`].
    pub fn begin(&self, call: Call) -> Run {
        assert!(self.is_in_process(), "a command or a URL needs `Function::call`");
        Run::new(Attempt::new(call, self.secrets.clone()), self.first.clone())
    }

    /// Makes an attempt. It blocks, so it needs a thread of its own, outside Tokio.
    pub fn call(&self, call: Call, input: &(dyn Fn() -> Input + Sync)) -> Finished {
        let input = || -> Placed<'_> { Box::new(input().map(|it| it.map_err(Fault::unreadable))) };
        let mut attempt = Attempt::new(call.clone(), self.secrets.clone());
        let isolates = call.dead_letters_max.is_some() && !self.is_in_process();
        let made = match self.pass(&mut attempt, &call, &input, 0) {
            Err(Fault::Function(cause)) if isolates => isolate(self, &mut attempt, input(), cause),
            made => made,
        };
        attempt.finish(made.map(Made::into_outcome))
    }

    /// Puts `input` through every stage, within one timeout. `told` is what events say of it.
    pub(crate) fn pass<'a>(
        &self,
        attempt: &mut Attempt,
        told: &Call,
        input: &dyn Fn() -> Placed<'a>,
        earlier_dead_letters: usize,
    ) -> Result<Made, Fault> {
        attempt.spent = Duration::ZERO;
        let mut made = Made::new(attempt, self.is_in_process(), earlier_dead_letters);
        let mut is_untouched = self.first.is_identity() && !self.is_in_process();
        if !is_untouched {
            input().try_for_each(|placed| made.push(attempt, &self.first, placed?))?;
        }
        for (number, stage) in (1..).zip(self.rest.iter()) {
            let batches = || -> Batches<'_> {
                if is_untouched {
                    Box::new(input().map(|placed| placed.map(|(_, batch)| batch)))
                } else {
                    Box::new(made.output.batches())
                }
            };
            made.output = stage.call(attempt, told, &batches, number == self.rest.len())?;
            is_untouched = false;
        }
        Ok(made)
    }
}

impl fmt::Debug for Function {
    /// Nothing of the stages, which hold expanded variables.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").finish_non_exhaustive()
    }
}

impl Outside {
    fn call<'a>(
        &self,
        attempt: &mut Attempt,
        told: &Call,
        batches: &dyn Fn() -> Batches<'a>,
        is_last: bool,
    ) -> Result<SpillBuffer, Fault> {
        let event = || event(told, &self.parameter, "");
        let mut answered = attempt.output(is_last && self.then.is_identity());
        let (Callee::Command(Command { label, .. })
        | Callee::Url(Url { label, .. })
        | Callee::Python(Handler(Command { label, .. }))) = &self.callee;
        let answer = Answer::new(label, told.first_time, &mut answered);
        match &self.callee {
            Callee::Command(command) => {
                command.call(attempt, &[("LOGFERRY_EVENT", &event())], batches(), answer)?
            }
            Callee::Url(url) => url.call(attempt, &event(), batches, answer)?,
            Callee::Python(handler) => handler.call(attempt, told, &self.parameter, answer)?,
        }
        if self.then.is_identity() {
            return Ok(answered);
        }
        let mut output = attempt.output(is_last);
        for batch in answered.batches() {
            // Which input record this one came from is not known, so the whole pass fails.
            transform(attempt, &self.then, batch?, &mut output, |_, _, failures| {
                failures.first().map_or(Ok(()), |it| Err(Fault::Function(it.reason.clone())))
            })?;
        }
        Ok(output)
    }
}
