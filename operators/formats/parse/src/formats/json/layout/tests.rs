//! Lines give the same batches, counts and notices with a layout as without, on every processor.

use fastrand::Rng;
use logferry_record::Origin;

use super::*;
use crate::clock::WallClock;
use crate::formats::json;
use crate::options::{ReadOptions, Settings};

const KEYS: [&str; 7] = ["t", "id", "a key of over sixteen bytes", r#"k\n"#, "", "id", "__topic__"];
const LITERALS: [&str; 9] =
    ["0", "-1.50", "123456789012", "1e5", "null", "true", "[]", r#"{"a":[1, "}"]}"#, "[1,\r2]"];

fn string(rng: &mut Rng) -> String {
    let parts = ["2026-03-01T10:00:00Z", "x", "订单", r#"\""#, r"\u00e9\\", &"long ".repeat(13)];
    let text: String = (0..rng.usize(..4)).map(|_| rng.choice(parts).unwrap()).collect();
    format!("\"{text}\"")
}

/// Runs of lines that are alike, of which a few have one wrong byte.
fn text(rng: &mut Rng) -> Vec<u8> {
    let mut text = Vec::new();
    for _ in 0..rng.usize(1..4) {
        let count = rng.usize(1..=KEYS.len());
        let members = Vec::from_iter(KEYS[..count].iter().map(|key| (key, rng.bool())));
        let space = rng.choice(["", "", " "]).unwrap();
        let ending = rng.choice(["\n", "\r\n", " \n"]).unwrap();
        for _ in 0..rng.usize(..200) {
            let members = Vec::from_iter(members.iter().map(|&(key, is_string)| {
                let value =
                    if is_string { string(rng) } else { rng.choice(LITERALS).unwrap().into() };
                format!("\"{key}\":{space}{value}")
            }));
            let mut line = format!("{{{}}}{ending}", members.join(",")).into_bytes();
            let at = rng.usize(..line.len());
            if rng.usize(..25) == 0 && line[at].is_ascii() {
                line[at] = rng.choice(*b"\"\\\n\r\t ,:{}[0.x").unwrap();
            }
            text.extend(line);
        }
    }
    text.truncate(text.len().saturating_sub(rng.usize(..2)));
    text
}

fn outcome(settings: &Settings, parse: impl FnOnce(&mut Collector<'_>)) -> String {
    let mut out = Collector::new(settings, Origin::default(), Vec::new());
    out.batch_records_max = 64;
    parse(&mut out);
    out.flush();
    let batches = Vec::from_iter(out.batches.iter().map(|(_, it)| (it.size, &it.bytes)));
    format!("{:?} {:?} {batches:?}", out.counts, out.notices)
}

#[test]
fn every_level_of_vector_code_agrees_with_the_scanner() {
    let mut rng = Rng::with_seed(11);
    for round in 0..120 {
        let records_key = (round % 8 == 0).then(|| "id".to_owned());
        let time_field = rng.choice([None, Some("T".to_owned())]).unwrap();
        let options = ReadOptions { time_field, records_key, ..ReadOptions::default() };
        let settings = Settings::new(&options, WallClock::default(), None).unwrap();
        let text = text(&mut rng);
        let expected = outcome(&settings, |out| lines::parse_each(&text, 1, out, json::record));
        for level in [Level::new(), Level::baseline(), Level::fallback()] {
            let found = outcome(&settings, |out| json::parse_lines_with(level, &text, 1, out));
            assert!(found == expected, "round {round} with {level:?}");
        }
    }
}

#[test]
fn lines_that_are_alike_are_taken() {
    let text = "{\"a\": \"x\\ty\",\"b\":[1]}\r\n".repeat(1000) + "{\"a\":1}\n";
    let (text, last) = (text.as_bytes(), text.len() - 8);
    let settings = Settings::new(&ReadOptions::default(), WallClock::default(), None);
    let (settings, mut fields) = (settings.unwrap(), Fields::default());
    let mut out = Collector::new(&settings, Origin::default(), Vec::new());
    let (mut at, mut number) = (lines::next_line(text, 0), 2);
    json::record(1, &text[..at], &mut fields, &mut out);
    let mut reader = LayoutReader::new(text, Level::new());
    reader.read(&text[..at], &mut at, &mut number, &mut fields, &mut out);
    assert_eq!((at, number, out.counts.records), (last, 1001, 1000));
}
