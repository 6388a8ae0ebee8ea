//! A stream's labels as protobuf carries them: `{job="web", "k8s.pod"="a\n"}`, quoted as in Go.

/// The names and values in order, or `None` if `text` is not such a list.
pub(crate) fn parse_labels(text: &[u8]) -> Option<Vec<(String, String)>> {
    let text = str::from_utf8(text).ok()?.trim();
    let mut rest =
        if text.is_empty() { text } else { text.strip_prefix('{')?.strip_suffix('}')? };
    let mut labels = Vec::new();
    while !rest.trim_start().is_empty() {
        let (name, after) = name(rest.trim_start())?;
        let (value, after) = quoted(after.trim_start().strip_prefix('=')?.trim_start())?;
        labels.push((name, value));
        rest = match after.trim_start() {
            "" => "",
            more => more.strip_prefix(',')?,
        };
    }
    Some(labels)
}

fn name(text: &str) -> Option<(String, &str)> {
    if text.starts_with('"') {
        return quoted(text);
    }
    let is_in_name = |it: char| it.is_alphanumeric() || "_-.:/".contains(it);
    let (name, rest) = text.split_at(text.find(|it| !is_in_name(it))?);
    (!name.is_empty()).then(|| (name.to_owned(), rest))
}

/// The string that `text` starts with, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut rest, mut bytes) = (text.strip_prefix('"')?, Vec::new());
    loop {
        let (plain, mark) = rest.split_at(rest.find(['"', '\\'])?);
        bytes.extend_from_slice(plain.as_bytes());
        rest = match mark.strip_prefix('"') {
            Some(after) => return Some((String::from_utf8(bytes).ok()?, after)),
            None => unescape(&mark[1..], &mut bytes)?,
        };
    }
}

/// Adds what the escape at the start of `text` stands for, and returns what follows it.
fn unescape<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let number = |digits: &str, radix| {
        digits.chars().try_fold(0, |sum: u32, digit| Some(sum * radix + digit.to_digit(radix)?))
    };
    let first = *text.as_bytes().first()?;
    let length = match first {
        b'x' | b'0'..=b'7' => 3,
        b'u' => 5,
        b'U' => 9,
        _ => 1,
    };
    let (escape, rest) = text.split_at_checked(length)?;
    match first {
        b'x' => bytes.push(number(&escape[1..], 16)?.try_into().ok()?),
        b'0'..=b'7' => bytes.push(number(escape, 8)?.try_into().ok()?),
        b'u' | b'U' => {
            let letter = char::from_u32(number(&escape[1..], 16)?)?;
            bytes.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
        _ => bytes.push(b"\x07\x08\x0c\n\r\t\x0b\\\"'"[r#"abfnrtv\"'"#.find(escape)?]),
    }
    Some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_any_quoting() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = || {
                let (mut plain, mut quoted) = (String::new(), String::new());
                for _ in 0..random.usize(..6) {
                    let letter = random.choice(Vec::from_iter("a\"\\,}= \n\0é😀".chars())).unwrap();
                    let bytes = letter.to_string().into_bytes().into_iter();
                    plain.push(letter);
                    quoted.extend(match (random.u8(..4), letter) {
                        (0, _) => vec![format!("\\U{:08x}", u32::from(letter))],
                        (1, _) => bytes.map(|byte| format!("\\x{byte:02X}")).collect(),
                        (2, _) => bytes.map(|byte| format!("\\{byte:03o}")).collect(),
                        (_, '"' | '\\') => vec![format!("\\{letter}")],
                        (_, '\n') => vec![r"\n".to_owned()],
                        (_, 'é') => vec![r"\u00e9".to_owned()],
                        _ => vec![letter.to_string()],
                    });
                }
                (plain, quoted)
            };
            let [first, name, second] = [text(), text(), text()];
            let list = format!(r#"{{job="{}", "{}" = "{}"}}"#, first.1, name.1, second.1);
            let expected = vec![("job".to_owned(), first.0), (name.0, second.0)];
            assert_eq!(parse_labels(list.as_bytes()), Some(expected), "{list}");
        }
    }

    #[test]
    fn a_malformed_list_is_not_half_read() {
        for text in [r#"a="b""#, r#"{a="b" c="d"}"#, r#"{a=b}"#, r#"{a="\q"}"#, r#"{a="\xff"}"#] {
            assert_eq!(parse_labels(text.as_bytes()), None, "{text}");
        }
        assert_eq!(parse_labels(b"{}"), Some(Vec::new()));
    }
}
