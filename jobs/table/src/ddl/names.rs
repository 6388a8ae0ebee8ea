//! Names and lists in SQL. Column names that differ only in letter case collide.

use foldhash::HashSet;
use logferry_partition::DirectoryKey;

/// `name` in the characters that every engine takes.
pub(super) fn plain(name: &str) -> String {
    name.chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' })
        .collect()
}

/// The names that a table has so far.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    /// Takes `name` if it is free.
    pub fn take(&mut self, name: &str) -> bool {
        self.0.insert(name.to_lowercase())
    }

    /// Takes `name`, or else the first that is free of `name_ending`, `name_ending_`, and so on.
    pub fn take_unique(&mut self, name: &str, ending: &str) -> String {
        if self.take(name) {
            return name.to_owned();
        }
        let mut name = format!("{name}_{ending}");
        while !self.take(&name) {
            name.push('_');
        }
        name
    }
}

/// What to call a directory level that is not written `name=…`, unless it is a constant.
pub(super) fn of_level(level: &DirectoryKey) -> Option<&str> {
    let field = level.pattern.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    Some(match level.pattern.as_str() {
        "%Y" | "%y" | "%G" => "year",
        "%m" => "month",
        "%V" | "%U" | "%W" => "week",
        "%d" | "%j" => "day",
        "%H" => "hour",
        "%M" => "minute",
        "%S" => "second",
        pattern if pattern.replace("%%", "").contains('%') => "dt",
        _ => field?.0,
    })
}

/// An indented list, one item a line.
pub(super) fn lines(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items.into_iter().map(|item| format!("  {item}"))).join(",\n")
}
