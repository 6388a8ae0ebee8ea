//! `NaN` and `Infinity`, which are not JSON but which Python and others write for such numbers.

/// `text` with those words in quotes, or `None` if it has none outside its strings.
#[cold]
pub fn quote_non_finite(text: &[u8]) -> Option<Vec<u8>> {
    const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let (mut fixed, mut copied, mut at, mut in_string) = (Vec::new(), 0, 0, false);
    while at < text.len() {
        match text[at] {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                if let Some(word) = WORDS.iter().find(|word| text[at..].starts_with(word)) {
                    fixed.extend([&text[copied..at], b"\"", word, b"\""].concat());
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    (copied > 0).then(|| [&fixed, &text[copied..]].concat())
}
