//! Strict JSON Lines, in pieces.

use super::*;

fn parse(bytes: &[u8], piece: usize) -> Result<Vec<String>, LineError> {
    let (mut lines, mut batches) = (JsonLines::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        batches.extend(lines.push(piece)?);
    }
    batches.extend(lines.finish()?);
    Ok(batches.iter().flat_map(shown).collect())
}

#[test]
fn pieces_of_any_size_give_the_same_records() {
    let text = "{\"__time__\":\"1\",\"__topic__\":\"t\",\"a\":\"é\"}\r\n\n{}\n{\"b\":[1]}";
    for piece in 1..=text.len() {
        let records = parse(text.as_bytes(), piece).unwrap();
        assert_eq!(records, ["@1970-01-01T00:00:01Z|topic t|a=é", "", "b:[1]"]);
    }
    assert_eq!(parse(b"", 1).unwrap(), [""; 0]);
}

#[test]
fn batches_come_out_as_they_fill() {
    assert!(!JsonLines::default().push(numbered(0..200_000).as_bytes()).unwrap().is_empty());
}

#[test]
fn an_error_gives_the_line_and_never_its_content() {
    for (line, cause) in [
        (&b"secret"[..], "not a JSON object"),
        (b"{\"a\":secret}\n{}", "not valid JSON at byte 6"),
        (b"{\"a\":\"secret", "the JSON ends too soon"),
        (b"{\"a\":\"secret\xff\"}\n", "not valid UTF-8"),
        (&vec![b' '; 17 << 20], "longer than the limit of 16 MiB"),
    ] {
        let error = parse(&[b"{}\n\n", line].concat(), 4096).unwrap_err();
        assert_eq!(error.to_string(), format!("line 3: {cause}"));
    }
}
