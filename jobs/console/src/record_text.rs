//! A record as text for people: shortened for a line in a list, or whole. Either way it says which
//! parts match the query.

use std::borrow::Cow;
use std::ops::Range;

use logferry_query::{Field, Filter, Hit, OwnedValue, Place, equals_term};
use logferry_record::{Cursor, Kind, Origin, ShardId, Value, reserved};
use serde::Serialize;

use crate::json_text::{Layout, readable};

const FIELDS_MAX: usize = 100;
/// A dead letter's last fields give its cause, so a line leaves out those in the middle.
const LAST_FIELDS: usize = 4;
const TEXT_BYTES_MAX: usize = 2000;
/// How much a shortened value keeps before its first match.
const LEAD_BYTES: usize = 60;
/// A longer value is no use as a filter.
const TERM_BYTES_MAX: usize = 256;
/// Each mark is an element of the page.
const MARKS_MAX: usize = 200;

#[derive(Serialize)]
pub(crate) struct Shown {
    /// Its [`Place`], which names it in later calls.
    id: String,
    pub shard: ShardId,
    /// Of its batch.
    pub cursor: Cursor,
    time: String,
    received: String,
    /// Its metadata and then its fields, under the names that shipped JSON gives them.
    fields: Vec<ShownField>,
    fields_left_out: usize,
}

/// The name, the text, the matches in UTF-16 units as JavaScript counts them, and perhaps the term
/// that finds this value.
#[derive(Debug, PartialEq, Serialize)]
struct ShownField(String, String, Vec<(usize, usize)>, Option<String>);

impl Shown {
    pub fn line<'a>(
        place: Place,
        origin: &'a Origin,
        own: impl Iterator<Item = (&'a str, Value<'a>)>,
        filter: &Filter,
    ) -> Self {
        let mut fields =
            Vec::from_iter(metadata(origin).chain(own.map(|(key, value)| (key.into(), value))));
        let left_out = fields.len().saturating_sub(FIELDS_MAX);
        if left_out > 0 {
            fields.drain(FIELDS_MAX - LAST_FIELDS..fields.len() - LAST_FIELDS);
        }
        let fields = fields.iter().map(|(key, value)| shortened(key, *value, filter));
        Self { fields_left_out: left_out, ..Self::new(place, fields.collect()) }
    }

    pub fn line_of(hit: &Hit, filter: &Filter) -> Self {
        Self::line(hit.place, &hit.origin, own_fields(hit), filter)
    }

    pub fn whole(hit: &Hit, filter: &Filter) -> Self {
        let metadata = metadata(&hit.origin).map(|(key, value)| whole(&key, value, true, filter));
        // A query cannot name a record's own key if that is a reserved name.
        let own = own_fields(hit)
            .map(|(key, value)| whole(key, value, !Field::new(key).is_metadata(), filter));
        Self::new(hit.place, metadata.chain(own).collect())
    }

    fn new(place: Place, fields: Vec<ShownField>) -> Self {
        let Place { time, received, shard, cursor, .. } = place;
        let (id, time, received) = (place.to_string(), time.to_string(), received.to_string());
        Self { id, shard, cursor, time, received, fields, fields_left_out: 0 }
    }
}

fn own_fields(hit: &Hit) -> impl Iterator<Item = (&str, Value<'_>)> {
    let fields = hit.fields.iter();
    fields.map(|(key, OwnedValue { kind, bytes })| (&**key, Value { kind: *kind, bytes }))
}

fn metadata(origin: &Origin) -> impl Iterator<Item = (Cow<'_, str>, Value<'_>)> {
    let named = [(reserved::TOPIC, &origin.topic), (reserved::SOURCE, &origin.source)];
    let named = named.into_iter().filter(|(_, text)| !text.is_empty());
    let tags = origin.tags.iter().map(|(name, text)| {
        (Cow::Owned(format!("{}{name}", reserved::TAG_PREFIX)), Value::text(text))
    });
    named.map(|(name, text)| (Cow::Borrowed(name), Value::text(text))).chain(tags)
}

fn whole(key: &str, value: Value<'_>, is_searchable: bool, filter: &Filter) -> ShownField {
    let stored = String::from_utf8_lossy(value.bytes);
    let has_term = is_searchable
        && value.kind != Kind::Bytes
        && value != Value::json(b"null")
        && stored.len() <= TERM_BYTES_MAX;
    let text = readable(&stored, Layout::Indented);
    let marks = in_utf16(&text, filter.highlights(key, &text));
    ShownField(key.into(), text.into(), marks, has_term.then(|| equals_term(key, &stored)))
}

/// Keeps the start of a long value, or else the part with its first match.
fn shortened(key: &str, value: Value<'_>, filter: &Filter) -> ShownField {
    let stored = String::from_utf8_lossy(value.bytes);
    let text = readable(&stored, Layout::AsWritten);
    let matches = filter.highlights(key, &text);
    let start = match matches.first() {
        Some(first) if first.end > TEXT_BYTES_MAX => {
            text.floor_char_boundary(first.start.saturating_sub(LEAD_BYTES))
        }
        _ => 0,
    };
    let end = text.floor_char_boundary(start + TEXT_BYTES_MAX);
    let lead = if start > 0 { "…" } else { "" };
    let mut kept = format!("{lead}{}", &text[start..end]);
    if end < text.len() {
        kept += &format!("… ({} more bytes)", text.len() - end);
    }
    let moved = |at: usize| at.min(end) - start + lead.len();
    let inside = matches.into_iter().take_while(|it| it.start < end);
    let marks = in_utf16(&kept, inside.map(|it| moved(it.start)..moved(it.end)));
    ShownField(key[..key.floor_char_boundary(TEXT_BYTES_MAX)].into(), kept, marks, None)
}

/// `ranges` are in order and apart.
fn in_utf16(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<(usize, usize)> {
    let (mut bytes, mut units) = (0, 0);
    let mut convert = |at: usize| {
        let at = text.ceil_char_boundary(at);
        units += text[bytes..at].encode_utf16().count();
        bytes = at;
        units
    };
    ranges.into_iter().take(MARKS_MAX).map(|it| (convert(it.start), convert(it.end))).collect()
}

#[cfg(test)]
mod tests {
    use logferry_query::Query;

    use super::*;

    fn marked(ShownField(_, text, marks, _): &ShownField) -> Vec<String> {
        let units = Vec::from_iter(text.encode_utf16());
        marks.iter().map(|&(start, end)| String::from_utf16(&units[start..end]).unwrap()).collect()
    }

    #[test]
    fn a_long_value_is_cut_between_characters_and_keeps_its_first_match() {
        let filter = Filter::new(&Query::parse("timeout").unwrap());
        for before in (0..5).chain(490..505).chain([3000]) {
            let text = format!("{} timeout {}", "😀".repeat(before), "错".repeat(1000));
            let field = shortened("message", Value::text(&text), &filter);
            assert_eq!(marked(&field), ["timeout"], "{before}");
            assert!(field.1.len() < TEXT_BYTES_MAX + 30 && field.1.ends_with("more bytes)"));
            assert!(!field.1.contains(char::REPLACEMENT_CHARACTER));
            assert_eq!(whole("message", Value::text(&text), true, &filter).1, text);
        }
    }
}
