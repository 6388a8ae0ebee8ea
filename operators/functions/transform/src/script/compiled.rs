//! Compiles and runs VRL, for users' programs and for templates.
//!
//! The vrl crate is built without its network, environment and file functions; a test pins that.
//! Its runtime messages quote their input, so a failure is described from the source alone.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex::Regex;
use vrl::compiler::runtime::{Runtime, Terminate};
use vrl::compiler::state::ExternalEnv;
use vrl::compiler::{CompileConfig, ExpressionError, Function, Program, Target, TimeZone};
use vrl::diagnostic::Formatter;
use vrl::path::OwnedTargetPath;
use vrl::value::kind::Collection;
use vrl::value::{Kind, ObjectMap, Value};

use super::log::Log;
use super::target::RecordTarget;
use crate::deadline;
use crate::reason::Reason;

/// Expressions evaluated for one record. A count, unlike a clock, fails the same records each time.
const OPERATIONS_MAX: u32 = 10_000_000;
const OPERATIONS_BETWEEN_CLOCK_READS: u32 = 64;

pub(super) static FUNCTIONS: LazyLock<Vec<Box<dyn Function>>> = LazyLock::new(|| {
    let mut functions = vrl::stdlib::all();
    functions.retain(|function| function.identifier() != Log.identifier());
    functions.push(Box::new(Log));
    functions
});

/// How the vrl crate opens the message of a failed call, with the call's offset in the source.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"function call error for "\w+" at \(([0-9]+):"#).expect("a valid pattern")
});

pub(super) struct Compiled {
    source: String,
    program: Program,
}

pub(super) enum Completion {
    /// With the value of the last expression.
    Finished(Value),
    Aborted,
}

impl Compiled {
    /// The error is the compiler's diagnostics, which show lines and columns.
    pub fn new(source: &str, types: &ExternalEnv) -> Result<Self, String> {
        let config = CompileConfig::default();
        match vrl::compiler::compile_with_external(source, &FUNCTIONS, types, config) {
            Ok(result) => Ok(Self { source: source.into(), program: result.program }),
            Err(diagnostics) => {
                let spans = diagnostics.iter().flat_map(|it| &it.labels).filter(|it| it.primary);
                let at =
                    spans.filter_map(|label| line_and_column(source, label.span.start())).next();
                let at = at.map(|at| format!(" at {at}")).unwrap_or_default();
                let details = Formatter::new(source, diagnostics).to_string();
                Err(format!("the VRL program does not compile{at}:{}", details.trim_end()))
            }
        }
    }

    /// Every path that the program reads, deletes or assigns.
    pub fn paths(&self) -> impl Iterator<Item = &OwnedTargetPath> {
        let info = self.program.info();
        info.target_queries.iter().chain(&info.target_assignments)
    }

    pub fn run(&self, target: &mut dyn Target) -> Result<Completion, Reason> {
        let mut operations = 0;
        let mut control = || {
            operations += 1;
            let checks_clock = operations % OPERATIONS_BETWEEN_CLOCK_READS == 0;
            if operations > OPERATIONS_MAX || (checks_clock && deadline::has_passed()) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let zone = TimeZone::Named(chrono_tz::UTC);
        match Runtime::default().resolve_with_control(target, &self.program, &zone, &mut control) {
            Ok(value) => Ok(Completion::Finished(value)),
            Err(Terminate::Abort(ExpressionError::Abort { .. })) => Ok(Completion::Aborted),
            // After the deadline, the caller reports a timeout and drops this reason.
            Err(Terminate::Interrupted) => {
                Err("one record took more than 10,000,000 operations".into())
            }
            Err(Terminate::Abort(error) | Terminate::Error(error)) => {
                Err(self.describe(&error).map_or("the program failed".into(), Reason::from))
            }
        }
    }

    fn describe(&self, error: &ExpressionError) -> Option<String> {
        let ExpressionError::Error { labels, message, .. } = error else { return None };
        // The first label is the innermost call. `||` drops the labels and keeps the message.
        let offset = match labels.first() {
            Some(label) => label.span.start(),
            None => CALL.captures(message)?[1].parse().ok()?,
        };
        let at = line_and_column(&self.source, offset)?;
        let name =
            self.source[offset..].split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
        Some(format!("{name} failed at {at}"))
    }
}

fn line_and_column(source: &str, offset: usize) -> Option<String> {
    let before = source.get(..offset)?;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    Some(format!("line {}, column {column}", before.matches('\n').count() + 1))
}

/// A template's own VRL. It reads one text as `.` and the user's settings as `%`, so that no
/// setting is ever a part of the source.
pub(crate) struct Snippet(Compiled);

impl Snippet {
    pub fn new(source: &'static str) -> Self {
        let types = ExternalEnv::new_with_kind(Kind::bytes(), Kind::object(Collection::any()));
        Self(Compiled::new(source, &types).unwrap_or_else(|diagnostics| panic!("{diagnostics}")))
    }

    /// The value of the last expression; `None` after an error or `abort`.
    pub fn evaluate(&self, text: &[u8], settings: &Value) -> Option<Value> {
        match self.0.run(&mut RecordTarget::new(text, ObjectMap::new(), settings)) {
            Ok(Completion::Finished(value)) => Some(value),
            Ok(Completion::Aborted) | Err(_) => None,
        }
    }
}
