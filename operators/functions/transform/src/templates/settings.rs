//! Reads a template's parameters. A refusal names the parameter, and quotes its value only if no
//! variable went into it.

use std::fmt::Display;
use std::path::Path;

use logferry_record::SettingError;
use serde_json::Value;

use crate::variables::{Parameter, names_variable};

pub(super) struct Settings<'a> {
    pub written: &'a Parameter,
    pub expanded: Parameter,
    /// Where relative file names start.
    pub directory: &'a Path,
}

/// A refusal whose message holds nothing of the value.
pub(super) fn refuse(name: &str, message: impl Into<String>) -> SettingError {
    SettingError::new(format!("parameter.{name}"), message)
}

/// The fix for a name that is not one of `known`: the nearest, and all of them.
pub(super) fn choices(wrong: &str, known: &[&str]) -> String {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("the nearest is {nearest:?}, of {}", known.join(", ")),
        None => "it takes none".into(),
    }
}

impl Settings<'_> {
    /// A refusal with a `detail` that may show the value.
    pub fn refuse_quoting(&self, name: &str, message: &str, detail: impl Display) -> SettingError {
        if self.has_variable(name) {
            refuse(name, format!("{message} once its variables are expanded"))
        } else {
            refuse(name, format!("{message}: {detail}"))
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.expanded.contains_key(name)
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.written.get(name).is_some_and(names_variable)
    }

    fn read<'s, T>(
        &'s self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(&'s Value) -> Option<T>,
    ) -> Result<Option<T>, SettingError> {
        let wrong = || refuse(name, format!("it must be {expected}"));
        self.expanded.get(name).map(|value| convert(value).ok_or_else(wrong)).transpose()
    }

    /// Text, which may be empty.
    pub fn any_text(&self, name: &str) -> Result<Option<&str>, SettingError> {
        self.read(name, "text", Value::as_str)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>, SettingError> {
        self.read(name, "text that is not empty", filled_text)
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, SettingError> {
        self.read(name, "true or false", Value::as_bool)
    }

    pub fn number_up_to(&self, name: &str, max: u32) -> Result<Option<u32>, SettingError> {
        self.read(name, &format!("a whole number from 0 to {max}"), |value| {
            u32::try_from(value.as_u64()?).ok().filter(|&number| number <= max)
        })
    }

    /// A list of texts. One text alone counts as a list.
    pub fn list(&self, name: &str) -> Result<Option<Vec<&str>>, SettingError> {
        self.read(name, "a list of texts that are not empty", |value| {
            one_or_many(value).iter().map(filled_text).collect()
        })
    }

    /// The names in a list, or the keys of a table, each as written and as expanded.
    pub fn names(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        names_in(self.written.get(name)).into_iter().zip(names_in(self.expanded.get(name)))
    }

    pub fn table(&self, name: &str) -> Result<Option<&Parameter>, SettingError> {
        self.read(name, "a table that is not empty", |value| {
            value.as_object().filter(|table| !table.is_empty())
        })
    }

    /// A table of texts, in the order written.
    pub fn pairs(&self, name: &str) -> Result<Option<Vec<(&str, &str)>>, SettingError> {
        self.read(name, "a table of texts that are not empty", |value| {
            let table = value.as_object()?.iter();
            table.map(|(key, value)| Some((key.as_str(), filled_text(value)?))).collect()
        })
    }

    /// What the parameter selects from `options`, in any letter case and with `-` for `_`.
    pub fn choice<T: Copy>(
        &self,
        name: &str,
        options: &[(&str, T)],
    ) -> Result<Option<T>, SettingError> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let word = text.to_lowercase().replace('-', "_");
        let chosen = options.iter().find(|(option, _)| *option == word);
        chosen.map(|&(_, value)| Some(value)).ok_or_else(|| {
            let known: Vec<_> = options.iter().map(|&(option, _)| option).collect();
            self.refuse_quoting(name, "it is none of the choices", choices(text, &known))
        })
    }

    /// Compiles a regular expression from the parameter `name`, for text that need not be UTF-8.
    pub fn regex(&self, name: &str, pattern: &str) -> Result<regex::bytes::Regex, SettingError> {
        regex::bytes::Regex::new(pattern).map_err(|error| self.bad_regex(name, &error))
    }

    pub fn bad_regex(&self, name: &str, error: &regex::Error) -> SettingError {
        self.refuse_quoting(name, "it is not a valid regular expression", error)
    }
}

/// The texts of a list, or the keys of a table.
pub(crate) fn names_in(value: Option<&Value>) -> Vec<&str> {
    match value {
        Some(Value::Object(table)) => table.keys().map(String::as_str).collect(),
        Some(list) => one_or_many(list).iter().filter_map(Value::as_str).collect(),
        None => Vec::new(),
    }
}

pub(super) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn filled_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
