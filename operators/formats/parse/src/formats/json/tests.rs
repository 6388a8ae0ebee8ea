//! The scanner agrees with serde_json on what is valid and on what it means.

use fastrand::Rng;
use logferry_record::Kind;
use serde_json::{Map, Value};

use super::*;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn space(rng: &mut Rng) -> &'static str {
    pick(rng, &["", "", "", "", " ", "\t", "\r\n  "])
}

fn string(rng: &mut Rng) -> String {
    let parts = [
        "a",
        "b",
        "plain text",
        "!#",
        " ",
        "é",
        "订单",
        "😀",
        "\x7f",
        "{",
        "]",
        r#"\""#,
        r"\\",
        r"\/",
        r"\b\f\n\r\t",
        r"\u0000",
        r"\u00E9",
        r"\ud83d\uDE00",
        r"\uffff",
    ];
    format!("\"{}\"", (0..rng.usize(..5)).map(|_| pick(rng, &parts)).collect::<String>())
}

fn members(rng: &mut Rng, depth: u32, with_keys: bool) -> String {
    let members = (0..rng.usize(..5)).map(|_| {
        let key = if with_keys {
            [space(rng), &string(rng), space(rng), ":"].concat()
        } else {
            "".into()
        };
        let value = match rng.u8(..if depth == 0 { 4 } else { 6 }) {
            0 | 1 => string(rng),
            2 => pick(rng, &["true", "false", "null"]).into(),
            3 => pick(
                rng,
                &["0", "-0", "7", "-12.50", "1e5", "0.1E-2", "2e+1", "18446744073709551616"],
            )
            .into(),
            4 => format!("[{}]", members(rng, depth - 1, false)),
            _ => format!("{{{}}}", members(rng, depth - 1, true)),
        };
        [&key, space(rng), &value, space(rng)].concat()
    });
    members.collect::<Vec<_>>().join(",") + space(rng)
}

fn scan(text: &str) -> Result<Map<String, Value>, JsonError> {
    let mut fields = Fields::default();
    object(text.as_bytes(), &mut fields)?;
    let meaning = fields.iter().map(|(key, value)| {
        let written = str::from_utf8(value.bytes).unwrap();
        let value = match value.kind {
            Kind::Json if !written.contains(['\n', '\r']) => serde_json::from_str(written).unwrap(),
            Kind::Text => written.into(),
            _ => panic!("{written:?} is not a value"),
        };
        (str::from_utf8(key).unwrap().to_owned(), value)
    });
    Ok(meaning.collect())
}

#[test]
fn valid_and_damaged_objects_mean_what_they_do_to_serde_json() {
    let damage: Vec<char> = "{}[],:\"\\ \n\t\0\x1f\x0c-+.eE019dutfn/é".chars().collect();
    let (mut valid, mut invalid) = (0, 0);
    for seed in 0..30_000 {
        let mut rng = Rng::with_seed(seed);
        let mut letters: Vec<char> =
            format!("{{{}}} ", members(&mut rng, 3, true)).chars().collect();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..letters.len());
            let new = rng.choice(&damage).copied().filter(|_| rng.u8(..3) > 0);
            letters.splice(at..at + usize::from(new.is_none() || rng.bool()), new);
        }
        let text: String = letters.into_iter().collect();
        match serde_json::from_str::<Map<String, Value>>(&text) {
            Ok(expected) => {
                assert_eq!(scan(&text), Ok(expected), "seed {seed}: {text}");
                valid += 1;
            }
            // A number too large for a float is valid JSON, and is kept as written.
            Err(error) if error.to_string().starts_with("number out of range") => {}
            Err(_) => {
                assert!(scan(&text).is_err(), "seed {seed}: {text}");
                invalid += 1;
            }
        }
    }
    assert!(valid > 10_000 && invalid > 10_000, "{valid} valid, {invalid} invalid");
}

#[test]
fn an_object_cut_anywhere_is_known_to_be_unfinished() {
    for seed in 0..300 {
        let text = format!("{{{}}}", members(&mut Rng::with_seed(seed), 3, true));
        for length in 1..text.len() {
            let error = scanner::skip_value(&text.as_bytes()[..length], 0, 128);
            assert_eq!(error, Err(JsonError::Syntax(length)), "seed {seed}");
        }
    }
}
