//! Suggestions for common mistakes in job files.

use std::borrow::Borrow;

/// The one of `known` that is most like `wrong`.
pub(crate) fn nearest<'a>(wrong: &str, known: &[&'a str]) -> Option<&'a str> {
    let wrong = wrong.to_lowercase().replace('-', "_");
    let likeness = |name: &str| {
        strsim::jaro_winkler(&wrong, name) + strsim::normalized_damerau_levenshtein(&wrong, name)
    };
    known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// `a, b or c`.
pub(crate) fn either(words: &[impl Borrow<str>]) -> String {
    match words {
        [first @ .., last] if !first.is_empty() => {
            format!("{} or {}", first.join(", "), last.borrow())
        }
        _ => words.concat(),
    }
}

/// Whether `text` has a word such as "password" in it.
pub(crate) fn names_secret(text: &str) -> bool {
    let text = text.to_lowercase().replace(['_', '-'], "");
    let words =
        ["secret", "password", "passphrase", "token", "accesskey", "apikey", "hashkey", "bearer"];
    words.iter().any(|word| text.contains(word))
}

/// Whether a line is better not repeated in a message, which may end up in a shared log.
pub(crate) fn may_hold_secret(line: &str) -> bool {
    let is_signed_address = line.contains(['@', '?'])
        && (line.contains("://") || line.trim_start().starts_with("endpoint"));
    names_secret(line)
        || is_signed_address
        || ["credentials", "key.pem", "PRIVATE KEY", "oauthbearer"]
            .iter()
            .any(|it| line.contains(it))
}

/// The suggestion to append to the TOML parser's `error` about `line`.
pub(crate) fn syntax(error: &str, line: &str) -> &'static str {
    let value = line.split_once('=').map(|(_, value)| value.trim());
    match value {
        None if error.starts_with("duplicate") => {
            "; each job starts with two brackets, as in [[ship]], and has an inner table once"
        }
        Some(_) if error.starts_with("duplicate") => {
            "; remove one, or start the next job with a header such as [[ship]]"
        }
        _ if line.contains('\u{a0}') => "; the line has a no-break space, so type its spaces again",
        _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
        Some(value) if value.contains('\\') => "; text with backslashes goes in 'single quotes'",
        Some(value) if !value.starts_with(['"', '\'', '[', '{']) => {
            "; text goes in quotes, as in size = \"64MiB\", and true and false are in lower case"
        }
        None if line.contains(": ") => "; a job file is TOML, so write key = \"value\"",
        _ => "",
    }
}
