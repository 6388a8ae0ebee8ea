//! Fixes for the slips that people make in job files.

use crate::tables::{Kind, NESTED_KEYS};

/// The one of `known` that is most like `wrong`.
pub(crate) fn nearest<'a>(wrong: &str, known: &[&'a str]) -> Option<&'a str> {
    let wrong = wrong.to_lowercase().replace('-', "_");
    let likeness = |name: &str| {
        strsim::jaro_winkler(&wrong, name) + strsim::normalized_damerau_levenshtein(&wrong, name)
    };
    known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// `a, b or c`.
pub(crate) fn either(words: &[&str]) -> String {
    match words {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => words.concat(),
    }
}

pub(crate) fn names_secret(text: &str) -> bool {
    let text = text.to_lowercase().replace(['_', '-'], "");
    let words = ["secret", "password", "token", "accesskey", "apikey", "hashkey", "bearer"];
    words.iter().any(|word| text.contains(word))
}

/// Whether a line is better not repeated in a message, which may end up in a shared log.
pub(crate) fn may_hold_secret(line: &str) -> bool {
    let is_signed_address = line.contains(['@', '?'])
        && (line.contains("://") || line.trim_start().starts_with("endpoint"));
    names_secret(line) || is_signed_address || line.contains("credentials")
}

/// What to say of `key` in a table that takes only `known`.
pub(crate) fn unknown_key(key: &str, known: &[&str]) -> String {
    let nearest = format!("the nearest is `{}`", nearest(key, known).unwrap_or_default());
    let nested =
        NESTED_KEYS.iter().find(|(name, keys)| known.contains(name) && keys.contains(&key));
    let owner = Kind::ALL.into_iter().find(|kind| kind.keys().contains(&key));
    let further = match (nested, owner) {
        _ if known.contains(&"credentials") && names_secret(key) => {
            ", and a bucket's keys come from the environment, never from a job file".to_owned()
        }
        _ if known.contains(&"template") => {
            format!(", or write a setting as parameter = {{ {key} = … }}")
        }
        (Some((table, _)), _) => format!(", or write it as {table} = {{ {key} = … }}"),
        (None, Some(kind)) => format!(", and `{key}` belongs in a table such as {kind}"),
        (None, None) => String::new(),
    };
    format!("unknown key; {nearest}{further}")
}

/// What to say of a table that is none of a job file's.
pub(crate) fn unknown_table(name: &str) -> String {
    let words = Kind::ALL.map(Kind::word);
    match Kind::ALL.into_iter().find(|kind| kind.keys().contains(&name)) {
        Some(kind) => format!("unknown table; within {kind}, write [{}.{name}]", kind.word()),
        None => {
            let nearest = nearest(name, &words).unwrap_or_default();
            format!("unknown table; the nearest is [[{nearest}]], of {}", words.join(", "))
        }
    }
}

/// What to add to the parser's `complaint` about a line.
pub(crate) fn syntax(complaint: &str, line: &str) -> &'static str {
    let value = line.split_once('=').map(|(_, value)| value.trim());
    match value {
        None if complaint.starts_with("duplicate") => {
            "; each job starts with two brackets, as in [[ship]], and has an inner table once"
        }
        Some(_) if complaint.starts_with("duplicate") => {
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
