//! Reads values out of a JSON table. An error carries the key's path and says what would be right.

use logferry_record::SettingError;
use serde_json::{Map, Value};

pub type Read<T> = Result<T, SettingError>;

/// Gives the message for an unknown key, in a table that takes only the listed ones. It is passed
/// in because it knows the keys of every table.
pub type UnknownKey = fn(&str, &[&str]) -> String;

/// One value, and the path of its key.
pub struct Item<'a> {
    pub path: String,
    pub value: &'a Value,
    unknown_key: UnknownKey,
}

/// A table that has no unknown key.
pub struct Table<'a> {
    path: String,
    map: &'a Map<String, Value>,
    unknown_key: UnknownKey,
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

impl<'a> Table<'a> {
    pub fn error(&self, key: &str, message: impl Into<String>) -> SettingError {
        SettingError::new(join(&self.path, key), message)
    }

    /// The value of `key`. JSON's null counts as no value.
    pub fn item(&self, key: &str) -> Option<Item<'a>> {
        self.item_from(key, self.map.get(key)?)
    }

    /// `value`, as if this table had it under `key`.
    pub fn item_from(&self, key: &str, value: &'a Value) -> Option<Item<'a>> {
        let (path, unknown_key) = (join(&self.path, key), self.unknown_key);
        (!value.is_null()).then_some(Item { path, value, unknown_key })
    }

    pub fn has(&self, key: &str) -> bool {
        self.item(key).is_some()
    }

    pub fn get<T>(&self, key: &str, read: impl FnOnce(&Item<'a>) -> Read<T>) -> Read<Option<T>> {
        self.item(key).as_ref().map(read).transpose()
    }

    pub fn required(&self, key: &str, example: &str) -> Read<Item<'a>> {
        let missing = || self.error(key, format!("missing; add it, as in {key} = {example}"));
        self.item(key).ok_or_else(missing)
    }
}

impl<'a> Item<'a> {
    pub fn root(value: &'a Value, unknown_key: UnknownKey) -> Self {
        Self { path: String::new(), value, unknown_key }
    }

    fn at(&self, path: String, value: &'a Value) -> Self {
        Self { path, value, unknown_key: self.unknown_key }
    }

    pub fn error(&self, message: impl Into<String>) -> SettingError {
        SettingError::new(&self.path, message)
    }

    /// An error for a value of the wrong type.
    pub fn expected(&self, what: &str) -> SettingError {
        let found = match self.value {
            Value::Null => "null",
            Value::Bool(_) => "true or false",
            Value::Number(number) if number.is_f64() => "a fraction",
            Value::Number(_) => "a number",
            Value::String(_) => "text in quotes",
            Value::Array(_) => "a list",
            Value::Object(_) => "a table",
        };
        self.error(format!("this is {found}; give {what}"))
    }

    pub fn table(&self, known: &[&str]) -> Read<Table<'a>> {
        let example = format!("a table, as in {{ {} = … }}", known.first().unwrap_or(&"name"));
        let map = self.value.as_object().ok_or_else(|| self.expected(&example))?;
        let table = Table { path: self.path.clone(), map, unknown_key: self.unknown_key };
        match map.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(table.error(key, (self.unknown_key)(key, known))),
            None => Ok(table),
        }
    }

    /// The members of a table whose keys are the user's own.
    pub fn members(&self) -> Read<Vec<(&'a str, Item<'a>)>> {
        let example = "a table, as in { name = \"value\" }";
        let map = self.value.as_object().ok_or_else(|| self.expected(example))?;
        let item = |key, value| self.at(join(&self.path, key), value);
        Ok(map.iter().map(|(key, value)| (key.as_str(), item(key, value))).collect())
    }

    /// The items of a list. Any other value is a list of itself.
    pub fn list(&self) -> Vec<Item<'a>> {
        let item = |(index, value)| self.at(format!("{}.#{index}", self.path), value);
        match self.value {
            Value::Array(values) => values.iter().enumerate().map(item).collect(),
            value => vec![self.at(self.path.clone(), value)],
        }
    }

    /// Text, which may be empty.
    pub fn any_text(&self) -> Read<String> {
        self.value.as_str().map(str::to_owned).ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn text(&self) -> Read<String> {
        let text = Some(self.any_text()?).filter(|text| !text.is_empty());
        text.ok_or_else(|| self.error("it is empty; fill it in or remove it"))
    }

    /// Text, or a number or flag as text.
    pub fn scalar(&self, expected: &str) -> Read<String> {
        match self.value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(self.value.to_string()),
            _ => Err(self.expected(expected)),
        }
    }

    /// A program and its arguments.
    pub fn command(&self) -> Read<Vec<String>> {
        if !self.value.is_array() {
            return Err(
                self.expected("the program and each argument, as in [\"jq\", \"-c\", \".\"]")
            );
        }
        let words = self.list().iter().map(Item::any_text).collect::<Read<Vec<_>>>()?;
        match words.first() {
            Some(program) if !program.is_empty() => Ok(words),
            _ => Err(self.error("it names no program; write it as [\"python3\", \"mask.py\"]")),
        }
    }
}
