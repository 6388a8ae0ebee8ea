//! Fields as VRL values and back. Inside a changed object or array, what is equal keeps its
//! spelling and its position.

use std::borrow::Cow;

use foldhash::HashSet;
use logferry_record::Kind;
use vrl::prelude::NotNan;
use vrl::value::Value;

use crate::json::{self, JsonTree};
use crate::reason::Reason;
use crate::row::Field;

/// A field as it was before the program ran, to detect changes.
pub(super) enum ExposedField<'r> {
    Text(&'r [u8]),
    Json(JsonTree<'r>, Value),
}

impl<'r> ExposedField<'r> {
    /// A snapshot of `field`, and its value for the program.
    pub fn new(field: &'r Field<'_>) -> Result<(Self, Value), Reason> {
        let Some(literal) = field.literal()? else {
            let value = Value::from_utf8_or_bytes(bytes::Bytes::copy_from_slice(&field.bytes));
            return Ok((Self::Text(&field.bytes), value));
        };
        let tree = JsonTree::parse(literal)?;
        let value = from_tree(&tree);
        Ok((Self::Json(tree, value.clone()), value))
    }

    pub fn equals(&self, value: &Value) -> bool {
        match self {
            Self::Text(text) => value.as_bytes().is_some_and(|bytes| bytes == text),
            Self::Json(_, before) => before == value,
        }
    }

    pub fn changed_to<'a>(&self, key: Cow<'a, str>, value: Value) -> Result<Field<'a>, Reason> {
        match self {
            Self::Text(_) => convert(key, value, None),
            Self::Json(tree, _) => convert(key, value, Some(tree)),
        }
    }
}

/// A new field. Strings, timestamps and regular expressions are text; the rest is JSON.
pub(crate) fn to_field(key: Cow<'_, str>, value: Value) -> Result<Field<'_>, Reason> {
    convert(key, value, None)
}

fn convert<'a>(
    key: Cow<'a, str>,
    value: Value,
    before: Option<&JsonTree<'_>>,
) -> Result<Field<'a>, Reason> {
    if is_text(&value) {
        return Ok(Field::text(key, &*value.coerce_to_bytes()));
    }
    let mut literal = String::new();
    write(&mut literal, &value, before, 0)?;
    Ok(Field::new(key, Kind::Json, literal.into_bytes().into()))
}

fn is_text(value: &Value) -> bool {
    matches!(value, Value::Bytes(_) | Value::String(_) | Value::Timestamp(_) | Value::Regex(_))
}

fn from_tree(tree: &JsonTree<'_>) -> Value {
    match tree {
        JsonTree::Scalar(literal) => from_scalar(literal),
        JsonTree::Array(items) => Value::Array(items.iter().map(from_tree).collect()),
        JsonTree::Object(members) => Value::Object(
            members.iter().map(|(key, it)| (json::unquote(key).into(), from_tree(it))).collect(),
        ),
    }
}

fn from_scalar(literal: &str) -> Value {
    let number = match literal {
        "null" => return Value::Null,
        "true" => return true.into(),
        "false" => return false.into(),
        _ if literal.starts_with('"') => return json::unquote(literal).into(),
        _ if literal.contains(['.', 'e', 'E']) => {
            let finite = literal.parse().ok().filter(|float: &f64| float.is_finite());
            finite.and_then(|float| NotNan::new(float).ok()).map(Value::Float)
        }
        _ => literal.parse().ok().map(Value::Integer),
    };
    // A number that VRL cannot hold is text: as a float, a copied id would lose digits.
    number.unwrap_or_else(|| literal.into())
}

/// Appends `value` as JSON, reusing the order and spelling of `before` where they are equal.
fn write(
    out: &mut String,
    value: &Value,
    before: Option<&JsonTree<'_>>,
    depth: usize,
) -> Result<(), Reason> {
    match (value, before) {
        (Value::Array(_) | Value::Object(_), _) if depth == json::DEPTH_MAX => {
            return Err(json::TOO_DEEP.into());
        }
        (Value::Array(items), _) => {
            let old = if let Some(JsonTree::Array(old)) = before { &old[..] } else { &[] };
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                json::separate(out);
                write(out, item, old.get(index), depth + 1)?;
            }
            out.push(']');
        }
        (Value::Object(object), _) => {
            let old = if let Some(JsonTree::Object(old)) = before { &old[..] } else { &[] };
            let mut written = HashSet::default();
            out.push('{');
            for (quoted_key, tree) in old {
                let key = json::unquote(quoted_key);
                if let Some(member) = object.get(&key).filter(|_| written.insert(key.clone())) {
                    json::open_member(out, quoted_key);
                    write(out, member, Some(tree), depth + 1)?;
                }
            }
            for (key, member) in object.iter().filter(|(key, _)| !written.contains(key.as_str())) {
                json::open_member(out, &json::quote(key));
                write(out, member, None, depth + 1)?;
            }
            out.push('}');
        }
        (_, Some(JsonTree::Scalar(literal))) if from_scalar(literal) == *value => {
            out.push_str(literal)
        }
        (Value::Float(float), _) if !float.is_finite() => {
            return Err("the result holds an infinite number, which JSON cannot".into());
        }
        _ => out.push_str(&serde_json::to_string(value).map_err(|_| json::INVALID)?),
    }
    Ok(())
}
