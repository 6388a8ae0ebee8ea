//! The `filter` template: passes or drops whole records. A missing or odd value meets no
//! condition, so it is never a failure.

use std::sync::LazyLock;

use logferry_record::SettingError;
use serde_json::Value as Json;
use vrl::value::{ObjectMap, Value};

use super::Template;
use super::settings::{Settings, choices, one_or_many, refuse};
use crate::hits::Hits;
use crate::reason::Reason;
use crate::row::{Row, Stage};
use crate::script::Snippet;

pub(super) const TEMPLATE: Template = Template {
    name: "filter",
    parameters: &["keep_if", "drop_if"],
    build: Some(build),
    reads_files: false,
};

const TESTS: [&str; 7] = ["equals", "matches", "at_least", "at_most", "above", "below", "exists"];

/// Text that is no number ends this with an error, and so does not meet the condition.
static CONDITION: LazyLock<Snippet> = LazyLock::new(|| {
    Snippet::new(
        "(%equals == null || includes(array!(%equals), .)) &&
         (%matches == null || match!(., %matches)) &&
         (%at_least == null || to_float!(.) >= float!(%at_least)) &&
         (%at_most == null || to_float!(.) <= float!(%at_most)) &&
         (%above == null || to_float!(.) > float!(%above)) &&
         (%below == null || to_float!(.) < float!(%below))",
    )
});

struct Filter {
    keep_if: Option<Vec<Condition>>,
    drop_if: Option<Vec<Condition>>,
}

struct Condition {
    field: String,
    exists: bool,
    /// What [`CONDITION`] reads as `%`.
    tests: Value,
}

fn build(settings: &Settings<'_>) -> Result<Box<dyn Stage>, SettingError> {
    let conditions = |name| {
        let read = |(field, tests): (&String, _)| Condition::new(settings, name, field, tests);
        settings.table(name)?.map(|table| table.iter().map(read).collect()).transpose()
    };
    match (conditions("keep_if")?, conditions("drop_if")?) {
        (None, None) => Err(refuse("keep_if", "give keep_if or drop_if, such as { status = 500 }")),
        (keep_if, drop_if) => Ok(Box::new(Filter { keep_if, drop_if })),
    }
}

impl Condition {
    fn new(
        settings: &Settings<'_>,
        name: &str,
        field: &str,
        written: &Json,
    ) -> Result<Self, SettingError> {
        let wrong = |message: &str| refuse(name, format!("{field}: {message}"));
        let written = match written {
            Json::Object(tests) => tests.iter().map(|(test, it)| (test.as_str(), it)).collect(),
            other => vec![("equals", other)],
        };
        let mut exists = true;
        let mut tests = ObjectMap::new();
        for (test, value) in written {
            let value = match test {
                "exists" => {
                    exists =
                        value.as_bool().ok_or_else(|| wrong("exists must be true or false"))?;
                    continue;
                }
                "equals" => (one_or_many(value).iter().map(as_text).collect::<Option<Value>>())
                    .ok_or_else(|| wrong("give text, a number, a boolean or a list of them"))?,
                "matches" => {
                    let pattern = value.as_str().ok_or_else(|| wrong("matches must be text"))?;
                    regex::Regex::new(pattern).map_err(|it| settings.bad_regex(name, &it))?.into()
                }
                bound if TESTS.contains(&bound) => {
                    // A variable can only give text.
                    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
                    let number = number.filter(|it| it.is_finite()).map(Value::from_f64_or_zero);
                    number.ok_or_else(|| wrong(&format!("{bound} must be a number")))?
                }
                _ => return Err(wrong(&format!("{test:?} is no test; {}", choices(test, &TESTS)))),
            };
            tests.insert(test.into(), value);
        }
        if !exists && !tests.is_empty() {
            return Err(wrong("exists = false cannot go with another test"));
        }
        Ok(Self { field: field.into(), exists, tests: tests.into() })
    }

    fn holds(&self, row: &Row<'_>) -> bool {
        match row.lookup(&self.field).filter(|field| !field.is_null()) {
            Some(field) => {
                self.exists && CONDITION.evaluate(&field.bytes, &self.tests) == Some(true.into())
            }
            None => !self.exists,
        }
    }
}

/// Values are compared as text, since the same status is a number in one log and text in another.
fn as_text(value: &Json) -> Option<Value> {
    match value {
        Json::String(text) => Some(text.as_str().into()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

impl Stage for Filter {
    fn apply<'a>(
        &'a self,
        row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        _: &mut Hits,
    ) -> Result<(), Reason> {
        let all_hold = |conditions: &Vec<Condition>| conditions.iter().all(|it| it.holds(&row));
        if self.keep_if.as_ref().is_none_or(all_hold)
            && !self.drop_if.as_ref().is_some_and(all_hold)
        {
            output.push(row);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
