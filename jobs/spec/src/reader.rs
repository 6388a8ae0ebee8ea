//! Typed values from one table. A refusal carries the key's path and says what would be right.

use std::ops::RangeInclusive;
use std::time::Duration;

use logferry_home::{Name, StartAt};
use logferry_record::{SettingError, Timestamp};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::quantities::{duration_text, size_text};
use crate::{hints, parse_duration, parse_moment, parse_size};

pub(crate) type Read<T> = Result<T, SettingError>;

/// One value, and the path of its key.
pub(crate) struct Item<'a> {
    pub path: String,
    pub value: &'a Value,
}

/// A table that has no unknown key.
pub(crate) struct Table<'a> {
    path: String,
    map: &'a Map<String, Value>,
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

impl<'a> Table<'a> {
    pub fn root(value: &'a Value, known: &[&str]) -> Read<Self> {
        Item { path: String::new(), value }.table(known)
    }

    pub fn refuse(&self, key: &str, message: impl Into<String>) -> SettingError {
        SettingError::new(join(&self.path, key), message)
    }

    /// The value of `key`. JSON's null counts as no value.
    pub fn item(&self, key: &str) -> Option<Item<'a>> {
        let value = self.map.get(key).filter(|value| !value.is_null())?;
        Some(Item { path: join(&self.path, key), value })
    }

    pub fn has(&self, key: &str) -> bool {
        self.item(key).is_some()
    }

    pub fn get<T>(&self, key: &str, read: impl FnOnce(&Item<'a>) -> Read<T>) -> Read<Option<T>> {
        self.item(key).as_ref().map(read).transpose()
    }

    pub fn or<T>(&self, key: &str, default: T, read: impl FnOnce(&Item<'a>) -> Read<T>) -> Read<T> {
        Ok(self.get(key, read)?.unwrap_or(default))
    }

    pub fn required(&self, key: &str, example: &str) -> Read<Item<'a>> {
        let missing = || self.refuse(key, format!("missing; add it, as in {key} = {example}"));
        self.item(key).ok_or_else(missing)
    }
}

impl<'a> Item<'a> {
    pub fn refuse(&self, message: impl Into<String>) -> SettingError {
        SettingError::new(&self.path, message)
    }

    /// A refusal of the value's type.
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
        self.refuse(format!("this is {found}; give {what}"))
    }

    pub fn table(&self, known: &[&str]) -> Read<Table<'a>> {
        let example = format!("a table, as in {{ {} = … }}", known.first().unwrap_or(&"name"));
        let map = self.value.as_object().ok_or_else(|| self.expected(&example))?;
        let table = Table { path: self.path.clone(), map };
        match map.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(table.refuse(key, hints::unknown_key(key, known))),
            None => Ok(table),
        }
    }

    /// The members of a table whose keys are the user's own.
    pub fn members(&self) -> Read<Vec<(&'a str, Item<'a>)>> {
        let example = "a table, as in { name = \"value\" }";
        let map = self.value.as_object().ok_or_else(|| self.expected(example))?;
        let item = |key, value| Item { path: join(&self.path, key), value };
        Ok(map.iter().map(|(key, value)| (key.as_str(), item(key, value))).collect())
    }

    /// The items of a list. Any other value is a list of itself.
    pub fn list(&self) -> Vec<Item<'a>> {
        let item = |(index, value)| Item { path: format!("{}.#{index}", self.path), value };
        match self.value {
            Value::Array(values) => values.iter().enumerate().map(item).collect(),
            value => vec![Item { path: self.path.clone(), value }],
        }
    }

    /// Text, which may be empty.
    pub fn any_text(&self) -> Read<String> {
        self.value.as_str().map(str::to_owned).ok_or_else(|| self.expected("text in quotes"))
    }

    pub fn text(&self) -> Read<String> {
        let text = Some(self.any_text()?).filter(|text| !text.is_empty());
        text.ok_or_else(|| self.refuse("it is empty; fill it in or remove it"))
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
            _ => Err(self.refuse("it names no program; write it as [\"python3\", \"mask.py\"]")),
        }
    }

    pub fn name(&self) -> Read<Name> {
        self.any_text()?.parse().map_err(|message: String| self.refuse(message))
    }

    pub fn flag(&self) -> Read<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false, with no quotes"))
    }

    pub fn whole<T: TryFrom<i64>>(&self, range: RangeInclusive<i64>) -> Read<T> {
        let fix = format!("a whole number from {} to {}", range.start(), range.end());
        let number = self.value.as_i64().ok_or_else(|| self.expected(&fix))?;
        let fitting = T::try_from(number).ok().filter(|_| range.contains(&number));
        fitting.ok_or_else(|| self.refuse(format!("{number} is out of range; give {fix}")))
    }

    /// The one of `choices` that serde spells so, in any letter case and with `-` for `_`.
    pub fn choice<T: Serialize + Copy>(&self, choices: &[T]) -> Read<T> {
        let words: Vec<_> = choices.iter().map(|choice| serde_json::json!(choice)).collect();
        let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
        let fix = hints::either(&words);
        let text =
            self.value.as_str().ok_or_else(|| self.expected(&format!("{fix}, in quotes")))?;
        let fold = |word: &str| word.trim().to_lowercase().replace('-', "_");
        let chosen = words.iter().position(|word| fold(word) == fold(text));
        let unknown = || self.refuse(format!("{text:?} is none of the choices; give {fix}"));
        chosen.map(|index| choices[index]).ok_or_else(unknown)
    }

    fn quantity<T>(&self, expected: &str, parse: fn(&str) -> Result<T, String>) -> Read<T> {
        parse(&self.scalar(expected)?).map_err(|message| self.refuse(message))
    }

    fn within<T: PartialOrd + Copy>(
        &self,
        amount: T,
        range: RangeInclusive<T>,
        show: fn(T) -> String,
    ) -> Read<T> {
        if range.contains(&amount) {
            return Ok(amount);
        }
        let (least, most) = (show(*range.start()), show(*range.end()));
        Err(self.refuse(format!("{} is out of range; give {least} to {most}", self.value)))
    }

    pub fn duration(&self, range: RangeInclusive<Duration>) -> Read<Duration> {
        let duration = self.quantity("a duration, as in \"90s\"", parse_duration)?;
        self.within(duration, range, duration_text)
    }

    pub fn size(&self, range: RangeInclusive<u64>) -> Read<u64> {
        self.within(self.quantity("a size, as in \"64MiB\"", parse_size)?, range, size_text)
    }

    pub fn moment(&self) -> Read<Timestamp> {
        self.quantity("a time, as in 2026-03-01T08:00:00Z", parse_moment)
    }

    pub fn start_at(&self) -> Read<StartAt> {
        match self.value.as_str().map(str::to_lowercase).as_deref() {
            Some("begin") => Ok(StartAt::Begin),
            Some("end") => Ok(StartAt::End),
            _ => self.moment().map(StartAt::Time).map_err(|error| {
                self.refuse(format!("{}, or give \"begin\" or \"end\"", error.message))
            }),
        }
    }
}
