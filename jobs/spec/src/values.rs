//! The types of setting. Each reads a value, and renders it so that it reads back the same.

use std::ops::RangeInclusive;
use std::time::Duration;

use logferry_home::{Name, StartAt};
use logferry_record::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::hints;
use crate::quantities::{duration_text, parse_duration, parse_moment, parse_size, size_text};
use crate::reader::{Item, Read, Table};

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(86_400);
pub const CENTURY: Duration = Duration::from_secs(36_500 * 86_400);

type Reader<T> = Box<dyn Fn(&Item<'_>) -> Read<T>>;

pub struct ValueType<T> {
    pub read: Reader<T>,
    pub render: Box<dyn Fn(&T) -> Value>,
    /// The words that a form offers.
    pub choices: Vec<String>,
}

impl<T: 'static> ValueType<T> {
    pub fn new(
        read: impl Fn(&Item<'_>) -> Read<T> + 'static,
        render: impl Fn(&T) -> Value + 'static,
    ) -> Self {
        Self { read: Box::new(read), render: Box::new(render), choices: Vec::new() }
    }

    pub fn optional(self) -> ValueType<Option<T>> {
        let Self { read, render, choices } = self;
        let render = move |value: &Option<T>| value.as_ref().map_or(Value::Null, &render);
        ValueType { choices, ..ValueType::new(move |item| read(item).map(Some), render) }
    }
}

/// A type that is rendered as serde writes it.
pub fn read_with<T: Serialize + 'static>(
    read: impl Fn(&Item<'_>) -> Read<T> + 'static,
) -> ValueType<T> {
    ValueType::new(read, |value| json!(value))
}

/// Text that is not empty.
pub fn text() -> ValueType<String> {
    read_with(|item| item.text())
}

pub fn any_text() -> ValueType<String> {
    read_with(|item| item.any_text())
}

pub fn name() -> ValueType<Name> {
    read_with(|item| item.any_text()?.parse().map_err(|message: String| item.error(message)))
}

pub fn flag() -> ValueType<bool> {
    read_with(|item| {
        item.value.as_bool().ok_or_else(|| item.expected("true or false, with no quotes"))
    })
}

pub fn integer<T: TryFrom<i64> + Serialize + 'static>(range: RangeInclusive<i64>) -> ValueType<T> {
    read_with(move |item| {
        let fix = format!("a whole number from {} to {}", range.start(), range.end());
        let number = item.value.as_i64().ok_or_else(|| item.expected(&fix))?;
        let fitting = T::try_from(number).ok().filter(|_| range.contains(&number));
        fitting.ok_or_else(|| item.error(format!("{number} is out of range; give {fix}")))
    })
}

/// One of `values`, as serde spells it, in any letter case and with `-` for `_`.
pub fn choice<T: Serialize + Copy + 'static>(values: &'static [T]) -> ValueType<T> {
    let word = |value| json!(value).as_str().unwrap_or_default().to_owned();
    let words: Vec<String> = values.iter().map(word).collect();
    let (choices, fix) = (words.clone(), hints::either(&words));
    let read = read_with(move |item| {
        let given = item.value.as_str();
        let text = given.ok_or_else(|| item.expected(&format!("{fix}, in quotes")))?;
        let fold = |word: &str| word.trim().to_lowercase().replace('-', "_");
        let chosen = words.iter().position(|word| fold(word) == fold(text));
        let unknown = || item.error(format!("{text:?} is none of the choices; give {fix}"));
        chosen.map(|index| values[index]).ok_or_else(unknown)
    });
    ValueType { choices, ..read }
}

pub fn duration(range: RangeInclusive<Duration>) -> ValueType<Duration> {
    quantity("a duration, as in \"90s\"", range, parse_duration, duration_text)
}

pub fn size(range: RangeInclusive<u64>) -> ValueType<u64> {
    quantity("a size, as in \"64MiB\"", range, parse_size, size_text)
}

fn quantity<T: PartialOrd + Copy + 'static>(
    expected: &'static str,
    range: RangeInclusive<T>,
    parse: fn(&str) -> Result<T, String>,
    show: fn(T) -> String,
) -> ValueType<T> {
    let read = move |item: &Item<'_>| {
        let amount = parse(&item.scalar(expected)?).map_err(|message| item.error(message))?;
        if range.contains(&amount) {
            return Ok(amount);
        }
        let (least, most) = (show(*range.start()), show(*range.end()));
        Err(item.error(format!("{} is out of range; give {least} to {most}", item.value)))
    };
    ValueType::new(read, move |&amount| show(amount).into())
}

pub fn time() -> ValueType<Timestamp> {
    ValueType::new(read_time, |time| time.to_string().into())
}

fn read_time(item: &Item<'_>) -> Read<Timestamp> {
    let text = item.scalar("a time, as in 2026-03-01T08:00:00Z")?;
    parse_moment(&text).map_err(|message| item.error(message))
}

pub fn check_time_range(start: StartAt, end: Option<Timestamp>, table: &Table<'_>) -> Read<()> {
    match (start, end) {
        (StartAt::Time(start), Some(end)) if end <= start => {
            let message = format!("{end} is not after start_at, {start}; give a later time");
            Err(table.error("end_at", message))
        }
        _ => Ok(()),
    }
}

pub fn start_at() -> ValueType<StartAt> {
    let read = |item: &Item<'_>| match item.value.as_str().map(str::to_lowercase).as_deref() {
        Some("begin") => Ok(StartAt::Begin),
        Some("end") => Ok(StartAt::End),
        _ => read_time(item).map(StartAt::Time).map_err(|error| {
            item.error(format!("{}, or give \"begin\" or \"end\"", error.message))
        }),
    };
    ValueType::new(read, |start| match start {
        StartAt::Begin => "begin".into(),
        StartAt::End => "end".into(),
        StartAt::Time(time) => time.to_string().into(),
    })
}
