//! `${NAME}` in parameters. Expansion is one pass, so a variable's value is never expanded again.

use std::env::VarError;
use std::sync::LazyLock;

use logferry_record::SettingError;
use regex::Regex;
use serde_json::Value;

/// A function's settings.
pub type Parameter = serde_json::Map<String, serde_json::Value>;

/// An escaped opening, a variable, or an opening that is neither.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?").expect("a valid pattern")
});
const ESCAPED: &str = "$${";

pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

/// Replaces `${NAME}` in every string value with that environment variable, and `$${` with `${`.
pub fn expand_variables(parameter: &Parameter) -> Result<Parameter, SettingError> {
    expand_from(parameter, &|name| std::env::var(name))
}

pub(crate) fn expand_from(
    parameter: &Parameter,
    environment: Environment<'_>,
) -> Result<Parameter, SettingError> {
    let mut expanded = parameter.clone();
    for (name, value) in &mut expanded {
        expand_value(value, environment)
            .map_err(|message| SettingError::new(format!("parameter.{name}"), message))?;
    }
    Ok(expanded)
}

/// Whether expanding `value` would read the environment.
pub(crate) fn names_variable(value: &Value) -> bool {
    match value {
        Value::String(text) => TOKEN.captures_iter(text).any(|token| token.get(1).is_some()),
        Value::Array(items) => items.iter().any(names_variable),
        Value::Object(table) => table.values().any(names_variable),
        _ => false,
    }
}

fn expand_value(value: &mut Value, environment: Environment<'_>) -> Result<(), String> {
    match value {
        Value::String(text) => expand_text(text, environment).map(|expanded| *text = expanded),
        Value::Array(items) => items.iter_mut().try_for_each(|it| expand_value(it, environment)),
        Value::Object(table) => table.values_mut().try_for_each(|it| expand_value(it, environment)),
        _ => Ok(()),
    }
}

fn expand_text(text: &str, environment: Environment<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut done = 0;
    for token in TOKEN.captures_iter(text) {
        let whole = token.get_match();
        expanded.push_str(&text[done..whole.start()]);
        done = whole.end();
        match token.get(1).map(|name| name.as_str()) {
            // The error's own text would show the value.
            Some(name) => expanded.push_str(&environment(name).map_err(|error| match error {
                VarError::NotPresent => format!("the environment variable {name} is not set"),
                VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8"),
            })?),
            None if whole.as_str() == ESCAPED => expanded.push_str("${"),
            // A mistyped variable must not pass for a secret key.
            None => return Err("`${` must open a variable, `${NAME}`; `$${` is the text".into()),
        }
    }
    Ok(expanded + &text[done..])
}
