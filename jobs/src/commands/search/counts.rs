//! `search --count`: its flags, and its groups as a table or as JSON.

use clap::Args;
use logferry_query::{Field, Group, Grouping, OwnedValue, Period, Statistic};
use logferry_record::{Kind, Timestamp};
use logferry_spec::parse_duration;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Number;
use serde_json::value::RawValue;

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{count, moment, print, table_of};

const TIME: &str = "time";
const COUNT: &str = "count";
/// In a table, the value of a field that the records lack.
const MISSING: &str = "(none)";

#[derive(Args)]
pub struct Counting {
    /// Count the matches, and do not print them
    #[arg(long)]
    count: bool,
    /// Count each value of this field apart; can be repeated
    #[arg(long, value_name = "FIELD", requires = "count")]
    by: Vec<String>,
    /// Count each period of this length apart, such as 1m
    #[arg(long, value_name = "DURATION", requires = "count", value_parser = parse_period)]
    every: Option<Period>,
    /// Also compute sum, avg, min, max, p50, p90 or p99 of a field, as in p99:latency; can be repeated
    #[arg(long, value_name = "NAME:FIELD", requires = "count")]
    stat: Vec<Statistic>,
}

fn parse_period(text: &str) -> Result<Period, String> {
    match parse_duration(text)? {
        length if length.is_zero() || length.subsec_nanos() > 0 => {
            Err("give a whole number of seconds, such as 10s, 1m or 1h".to_owned())
        }
        length => Ok(Period { seconds: length.as_secs() as i64, origin: 0 }),
    }
}

impl Counting {
    /// `None` unless the matches are to be counted.
    pub fn grouping(&self, global: &Global) -> Result<Option<Grouping>, CommandError> {
        let by = self.by.iter().map(|name| Field::new(name)).collect();
        let grouping = Grouping { by, every: self.every, statistics: self.stat.clone() };
        let names = column_names(&grouping);
        let repeated = (1..names.len()).find(|&index| names[..index].contains(&names[index]));
        if let Some(index) = repeated.filter(|_| global.json) {
            let name = &names[index];
            return Err(CommandError::usage(format!(
                "each JSON object would have {name:?} twice; leave one out, or leave out --json"
            )));
        }
        Ok(self.count.then_some(grouping))
    }
}

fn column_names(grouping: &Grouping) -> Vec<String> {
    let time = grouping.every.map(|_| TIME.to_owned());
    let fields = grouping.by.iter().map(Field::to_string);
    let statistics = grouping.statistics.iter().map(Statistic::to_string);
    time.into_iter().chain(fields).chain([COUNT.to_owned()]).chain(statistics).collect()
}

struct Row<'a> {
    /// From [`column_names`].
    names: &'a [String],
    group: Group,
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Group { time, values, count, statistics } = &self.group;
        let (mut object, mut names) = (serializer.serialize_map(None)?, self.names.iter());
        let mut name = || names.next().expect("each column has a name");
        if let Some(time) = time {
            object.serialize_entry(name(), time)?;
        }
        for value in values {
            let json = value.as_ref().filter(|value| value.kind == Kind::Json);
            match json.and_then(|json| serde_json::from_slice::<&RawValue>(&json.bytes).ok()) {
                Some(json) => object.serialize_entry(name(), json)?,
                None => object.serialize_entry(name(), &value.as_ref().map(OwnedValue::text))?,
            }
        }
        object.serialize_entry(name(), count)?;
        for statistic in statistics {
            object.serialize_entry(name(), statistic)?;
        }
        object.end()
    }
}

impl Row<'_> {
    fn cells(&self) -> Vec<String> {
        let Group { time, values, count: matches, statistics } = &self.group;
        let time = time.map(|it| Timestamp::from_parts(it, 0).map_or(it.to_string(), moment));
        let value = |value: &Option<OwnedValue>| match value {
            None => MISSING.to_owned(),
            Some(value) if value.bytes.is_empty() => "\"\"".to_owned(),
            Some(value) => value.text().into_owned(),
        };
        let statistics =
            statistics.iter().map(|it| it.as_ref().map_or(MISSING.to_owned(), rounded));
        let keys = time.into_iter().chain(values.iter().map(value));
        keys.chain([count(*matches)]).chain(statistics).collect()
    }
}

/// With three decimals at most, or four significant digits if that is more.
fn rounded(number: &Number) -> String {
    let Some(number) = number.as_f64().filter(|_| number.is_f64()) else {
        return number.to_string();
    };
    let text = if number.abs() < 1.0 { format!("{number:.3e}") } else { format!("{number:.3}") };
    text.parse().unwrap_or(number).to_string()
}

/// Prints `groups`, or the first `limit` of each period.
pub fn print_groups(
    global: &Global,
    grouping: &Grouping,
    mut groups: Vec<Group>,
    limit: Option<usize>,
) -> CommandResult {
    let (mut period, mut rank) = (None, 0);
    groups.retain(|group| {
        (period, rank) = (group.time, if group.time == period { rank + 1 } else { 1 });
        limit.is_none_or(|limit| rank <= limit)
    });
    let names = column_names(grouping);
    let rows = Vec::from_iter(groups.into_iter().map(|group| Row { names: &names, group }));
    print(global, &rows, |rows| match &rows[..] {
        // A bare number, as scripts expect of a count.
        [only] if names.len() == 1 => only.group.count.to_string(),
        _ => {
            let header = Vec::from_iter(names.iter().map(String::as_str));
            table_of(&header, rows.iter().map(Row::cells), "no matches")
        }
    })
}
