//! Renders a stored definition as the table that would give it, for forms and for people to copy.
//!
//! Reading the result gives the same definition: through the API if it could have come from
//! there, and otherwise from a file in the directory that the job came from.

use std::collections::BTreeSet;

use logferry_home::Name;
use serde_json::{Map, Value, json};

use crate::kinds::{etl, ship};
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

/// The `[[bucket]]` and `[[function]]` tables that a job's `table` names. Unless they are
/// `spelled_out` they have only their names, so that a copy is refused until it is completed.
pub fn named_tables(table: &Value, named: &Named, spelled_out: bool) -> String {
    let bucket = table["bucket"].as_str().filter(|name| !name.contains('/'));
    let bucket = bucket.map(|name| {
        let own = named.buckets.get(name).map(|it| ship::bucket::render(it, &Named::default()));
        ("bucket", name, own)
    });
    let list = table["function"].as_array().map_or(vec![&table["function"]], Vec::from_iter);
    let names = list.into_iter().filter_map(|it| it.as_str().or(it["name"].as_str()));
    let functions = BTreeSet::from_iter(names)
        .into_iter()
        .map(|name| ("function", name, named.functions.get(name).map(etl::function::render_named)));
    let tables = bucket.into_iter().chain(functions).map(|(kind, name, own)| {
        let mut table = json!({ "name": name });
        let Some(Value::Object(own)) = own.filter(|_| spelled_out) else {
            let advice =
                "# Complete this table, or remove it to use the one in the server's files.";
            return format!("\n{}{advice}\n", toml_table(kind, &table));
        };
        for (key, value) in own.into_iter().rev() {
            table[if key == "bucket" { "url" } else { &key }] = value;
        }
        format!("\n{}", toml_table(kind, &table))
    });
    tables.collect()
}

impl LogstoreDefinition {
    /// Its table as a job file has it.
    pub fn to_toml(&self) -> String {
        let listed = settings::list(self, &Named::default(), Self::settings);
        toml_table("logstore", &settings::render(&listed))
    }
}

/// Whether a job that names a bucket gets the setting `key` from the `[[bucket]]` table.
pub fn is_bucket_setting(key: &str) -> bool {
    key != "name" && ship::bucket::named_keys().contains(&key)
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

/// `table` under the header `[[kind]]`.
pub fn toml_table(kind: &str, table: &Value) -> String {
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
