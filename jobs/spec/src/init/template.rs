//! The text of a proposed job file. Text from the logs is always quoted, in comments too.

use std::fmt;

use logferry_parse::Format;
use serde_json::json;

use super::format::Detected;
use super::time_field::EventTime;
use crate::kinds::ship::Inferred;
use crate::render::toml_value;

/// The name of the directory level, which no column may have.
pub(super) const PARTITION_NAME: &str = "day";

pub(super) struct Template<'a> {
    pub name: &'a str,
    pub patterns: &'a [String],
    pub sample: &'a Detected,
    pub time: &'a EventTime,
    pub columns: &'a Inferred,
}

fn quoted(text: &str) -> String {
    toml_value(&json!(text))
}

impl fmt::Display for Template<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, columns, .. } = self;
        let paths =
            String::from_iter(self.patterns.iter().map(|it| format!("  {},\n", quoted(it))));
        write!(
            f,
            r#"# Save this as jobs.toml. `logferry check jobs.toml` previews it, and
# `logferry run jobs.toml` runs it: with --drain once, and without it as the files grow.

# The logstore keeps every record until you give it a ttl. Unshipped records never expire.
# [[logstore]]
# name = "{name}"
# ttl = "7d"

[[ingest]]
name = "{name}-ingest"
logstore = "{name}"
# If the files are rotated, match their rotated names too, as in "app.log*".
paths = [
{paths}]
"#
        )?;
        self.write_format(f)?;
        self.write_time(f)?;
        let partition_time = match self.time {
            EventTime::Metadata | EventTime::Field { .. } => {
                r#""event"   # each record's own time"#
            }
            _ => r#""receive"   # with a time_field, make this "event""#,
        };
        write!(
            f,
            r#"
[[ship]]
name = "{name}-archive"
logstore = "{name}"
bucket = "out"   # a directory beside this file; or "s3://NAME", or "oss://NAME"
prefix = "{name}"
partition = "{PARTITION_NAME}=%Y-%m-%d/part"
partition_time = {partition_time}
interval = "5m"   # the longest that a record waits to be shipped
format = "parquet"
compression = "zstd"
# These come from the first records. Other fields, and values of another type, go to `rest`.
{columns}
"#
        )
    }
}

impl Template<'_> {
    fn write_format(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "format = \"{}\"", self.sample.format)?;
        if self.sample.has_invalid_bytes {
            writeln!(f, "# The file is not UTF-8. Name its encoding, or some text is lost.")?;
            writeln!(f, "# encoding = \"windows-1252\"")?;
        }
        match self.sample.format {
            Format::Cri | Format::Docker => {
                writeln!(f, "# To turn lines that are JSON objects into fields:")?;
                writeln!(f, "# expand_json = true")?;
            }
            Format::Syslog => {
                writeln!(f, "# Times with no zone are in UTC, and those with no year are recent.")?;
                writeln!(f, "# time_zone = \"Europe/Berlin\"\n# year = 2026")?;
            }
            _ => {}
        }
        if let Some(layout) = self.sample.layout {
            writeln!(f, "# A record starts with a time, and runs on to the next line that does.")?;
            writeln!(f, "multiline = '{}'", layout.multiline())?;
            writeln!(f, "pattern = '{}'", layout.pattern())?;
        }
        Ok(())
    }

    fn write_time(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.time {
            EventTime::Metadata => writeln!(f, "# The records bring their own event time."),
            EventTime::Field { name, format, has_zone } => {
                writeln!(f, "time_field = {}", quoted(name))?;
                format.iter().try_for_each(|format| writeln!(f, "time_format = \"{format}\""))?;
                if !has_zone {
                    writeln!(f, "# These times name no zone, so they are read as UTC.")?;
                    writeln!(f, "# time_zone = \"Europe/Berlin\"")?;
                }
                Ok(())
            }
            EventTime::Unreadable { name, example } => {
                writeln!(f, "# Give the layout of times such as {example:?}, in strftime codes.")?;
                writeln!(f, "# time_field = {name:?}\n# time_format = \"%d/%m/%Y %H:%M:%S\"")
            }
            EventTime::Missing => {
                writeln!(f, "# No field looks like the event time.\n# time_field = \"time\"")
            }
        }
    }
}
