//! A query is refused with a position inside it, or can be evaluated on any value.
//!
//! The input is the query, and a field's value on a line of its own.
#![no_main]

use logferry_query::{Filter, Query, equals_term};
use logferry_record::{BatchBuilder, Origin, Value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.splitn(2, |&byte| byte == b'\n');
    let Ok(text) = str::from_utf8(lines.next().unwrap()) else { return };
    let query = match Query::parse(text) {
        Ok(query) => query,
        Err(error) => return assert!((1..=text.chars().count() + 1).contains(&error.position)),
    };
    let value = Value::text_or_bytes(lines.next().unwrap_or_default());
    let mut builder = BatchBuilder::default();
    builder.push(None, &Origin::default(), [("k", value)]);
    let batch = builder.finish().unwrap().decode().unwrap();
    let filter = Filter::new(&query);
    let is_match = filter.rows(&batch)[0];

    // The two extra levels may pass the limit on nesting.
    if let Ok(opposite) = Query::parse(&format!("not ({text})")) {
        assert_ne!(Filter::new(&opposite).rows(&batch)[0], is_match);
    }
    if let Ok(value) = str::from_utf8(value.bytes) {
        let places = filter.highlights("k", value);
        assert!(places.iter().all(|place| value.get(place.clone()).is_some()));
        assert!(places.windows(2).all(|pair| pair[0].end < pair[1].start));
        assert!(Filter::new(&equals_term("k", value).parse().unwrap()).rows(&batch)[0]);
    }
});
