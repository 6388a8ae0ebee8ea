//! Results on standard output, as text for people or as JSON. Text from logs and functions cannot
//! steer the terminal.

use std::io::{self, Write};
use std::time::Duration;

use bytesize::ByteSize;
use comfy_table::{Table, presets};
use logferry_record::Timestamp;
use serde::Serialize;

use crate::error::CommandResult;
use crate::global::Global;

/// Prints `result` as JSON under `--json`, and otherwise the text that `for_people` makes.
pub fn print<T: Serialize>(
    global: &Global,
    result: &T,
    for_people: impl FnOnce(&T) -> String,
) -> CommandResult {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if global.json {
        serde_json::to_writer_pretty(&mut out, result).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        for_people(result).lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    Ok(out.flush()?)
}

/// One line with its control characters spelled out.
pub fn printable(line: &str) -> String {
    if !line.contains(char::is_control) {
        return line.to_owned();
    }
    let spell = |c: char| {
        if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() }
    };
    line.chars().map(spell).collect()
}

/// Aligned columns under a header, or the text `if_empty`.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    table_of(&header, rows.into_iter().map(Vec::from), if_empty)
}

/// As [`table`], with any number of columns.
pub fn table_of(
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    if_empty: &str,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { if_empty.to_owned() } else { table.trim_fmt() }
}

/// `1,234,567`
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 object`, `2,000 objects`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `1.5 MiB`
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// `1h 5m 3s`
pub fn span(seconds: u64) -> String {
    let days = seconds / 86_400;
    match (days, humantime::format_duration(Duration::from_secs(seconds % 86_400))) {
        (0, rest) => rest.to_string(),
        _ if seconds.is_multiple_of(86_400) => format!("{days}d"),
        (_, rest) => format!("{days}d {rest}"),
    }
}

/// `2026-03-01T10:00:00Z`
pub fn moment(time: Timestamp) -> String {
    time.datetime().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
