//! VRL's `log`, writing to the task's own log and not the process's. What it keeps is bounded.

use std::cell::RefCell;

use vrl::prelude::*;

const LINES_MAX: usize = 100;
const LINE_BYTES_MAX: usize = 1024;
const LEVELS: [&str; 5] = ["trace", "debug", "info", "warn", "error"];

#[derive(Default)]
struct Lines {
    kept: Vec<String>,
    left_out: u64,
}

thread_local! {
    static LINES: RefCell<Lines> = RefCell::default();
}

/// What programs on this thread have logged since the last call.
pub(crate) fn take_log() -> Vec<String> {
    let Lines { mut kept, left_out } = LINES.take();
    kept.extend((left_out > 0).then(|| format!("lines left out: {left_out}")));
    kept
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Log;

impl Function for Log {
    fn identifier(&self) -> &'static str {
        "log"
    }

    fn description(&self) -> &'static str {
        "Adds a line to the task's log."
    }

    fn category(&self) -> &'static str {
        vrl::stdlib::Log.category()
    }

    fn return_kind(&self) -> u16 {
        kind::NULL
    }

    fn pure(&self) -> bool {
        false
    }

    fn examples(&self) -> &'static [Example] {
        &[]
    }

    fn parameters(&self) -> &'static [Parameter] {
        vrl::stdlib::Log.parameters()
    }

    fn compile(
        &self,
        state: &TypeState,
        _context: &mut FunctionCompileContext,
        arguments: ArgumentList,
    ) -> Compiled {
        let level = arguments.optional_enum("level", &LEVELS.map(Value::from), state)?;
        let level = level.map_or("info".into(), |level| level.to_string_lossy().into_owned());
        Ok(LogCall { value: arguments.required("value"), level }.as_expr())
    }
}

#[derive(Clone, Debug)]
struct LogCall {
    value: Box<dyn Expression>,
    level: String,
}

impl FunctionExpression for LogCall {
    fn resolve(&self, context: &mut Context) -> Resolved {
        let value = self.value.resolve(context)?;
        LINES.with_borrow_mut(|lines| {
            if lines.kept.len() == LINES_MAX {
                lines.left_out += 1;
                return;
            }
            let text = if value.is_null() { "null".into() } else { value.to_string_lossy() };
            let text = &text[..text.floor_char_boundary(LINE_BYTES_MAX)];
            // A record must not forge a second line or drive a terminal.
            lines.kept.push(format!("{}: {}", self.level, text.replace(char::is_control, " ")));
        });
        Ok(Value::Null)
    }

    fn type_def(&self, _state: &TypeState) -> TypeDef {
        TypeDef::null().infallible().impure()
    }
}
