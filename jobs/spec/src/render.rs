//! Renders a stored definition as the table that would give it, for forms and for people to copy.
//!
//! Reading the result gives the same definition: through the API if it could have come from
//! there, and otherwise from a file in the directory that the job came from.

use logferry_home::Name;
use serde_json::{Map, Value, json};

use crate::logstore::LogstoreDefinition;
use crate::named::Named;
use crate::settings::{self, Setting};
use crate::spec::Spec;
use crate::tables::TableKind;

const LINE_CHARS_MAX: usize = 100;

/// The job's table as JSON. Settings that have a default are spelled out, and unset ones left out.
pub fn to_table(name: &Name, spec: &Spec, named: &Named) -> Value {
    let mut listed = spec.list_settings(named);
    listed.insert(0, Setting { key: "name", value: json!(name), ..Setting::default() });
    settings::render(&listed)
}

/// The job's table as a job file has it. The tables of `named` that it uses are not included.
pub fn to_toml(name: &Name, spec: &Spec, named: &Named) -> String {
    toml_table(spec.kind(), &to_table(name, spec, named))
}

impl LogstoreDefinition {
    /// Its table as a job file has it.
    pub fn to_toml(&self) -> String {
        let listed = settings::list(self, &Named::default(), Self::settings);
        toml_table("logstore", &settings::render(&listed))
    }
}

/// For each kind of table, what a form needs to know of each setting, by its dotted key.
pub fn form_settings() -> Value {
    fn describe(settings: Vec<Setting>, prefix: &str, all: &mut Map<String, Value>) {
        for Setting { key, default, choices, is_fixed, inner, .. } in settings {
            let about = json!({ "initial": default, "options": choices, "isFixed": is_fixed });
            all.insert(format!("{prefix}{key}"), about);
            describe(inner, &format!("{prefix}{key}."), all);
        }
    }
    let of_kind = |kind: TableKind| {
        let mut all = Map::new();
        describe(kind.settings(), "", &mut all);
        (kind.name(), all)
    };
    TableKind::all().map(of_kind).collect()
}

fn toml_table(kind: &str, table: &Value) -> String {
    let mut text = format!("[[{kind}]]\n");
    for (key, value) in table.as_object().into_iter().flatten() {
        let line = match (format!("{key} = {}\n", toml_value(value)), value) {
            (line, Value::Array(items)) if line.len() > LINE_CHARS_MAX => {
                let items = items.iter().map(|item| format!("  {},\n", toml_value(item)));
                format!("{key} = [\n{}]\n", items.collect::<String>())
            }
            (line, _) => line,
        };
        text.push_str(&line);
    }
    text
}

/// `value` as inline TOML. The toml crate would sort a table's keys, and their order can matter.
pub(crate) fn toml_value(value: &Value) -> String {
    match value {
        Value::String(text) => toml::Value::from(text.as_str()).to_string(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(toml_value).collect::<Vec<_>>().join(", "))
        }
        Value::Object(table) if !table.is_empty() => {
            let is_bare = |key: &str| {
                !key.is_empty()
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            };
            let members = table.iter().map(|(key, value)| {
                let key = if is_bare(key) { key.clone() } else { json!(key).to_string() };
                format!("{key} = {}", toml_value(value))
            });
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
