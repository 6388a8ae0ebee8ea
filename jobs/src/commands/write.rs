//! `write`: appends files or standard input to a logstore. Exit 0 means that all of it is durable.

use std::cell::RefCell;
use std::io::IsTerminal;

use clap::Args;
use logferry_home::Name;
use logferry_parse::{Counts, Format, ReadOptions};
use logferry_record::{SettingError, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use logferry_sources::{IngestEvent, Write, WriteError};
use logferry_spec::parse_moment;
use serde::Serialize;

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::print;
use crate::workers::Resources;
use crate::{progress, summary};

#[derive(Args)]
pub struct Arguments {
    /// The logstore, which is created if it is missing
    name: Name,
    /// Plain, gzip or zstd files; standard input if there are none
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    /// jsonl, json, csv, access, text, cri, docker, w3c, logfmt or syslog [default: by file name, else jsonl]
    #[arg(long, value_parser = |text: &str| text.parse::<Format>().map_err(|error| error.message))]
    format: Option<Format>,
    /// The field that holds the event time
    #[arg(long, value_name = "FIELD")]
    time_field: Option<String>,
    /// That field's layout, as for strftime, if it is not a common one
    #[arg(long, value_name = "LAYOUT")]
    time_format: Option<String>,
    /// The zone of times that name none [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// The year of times that name none [default: the latest that is not in the future]
    #[arg(long)]
    year: Option<i64>,
    /// The field whose hash picks the shard [default: spread evenly]
    #[arg(long, value_name = "FIELD")]
    key_field: Option<String>,
    /// For text, cri and docker: a regular expression whose named groups become fields
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// For text, cri and docker: a regular expression for the first line of a record
    #[arg(long, value_name = "REGEX")]
    multiline: Option<String>,
    /// For CSV and w3c: what separates values [default: found from the header]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<String>,
    /// For access logs: nginx's log_format or Apache's LogFormat string
    #[arg(long, value_name = "STRING")]
    line_format: Option<String>,
    /// For JSON: the key under which each object has an array of records
    #[arg(long, value_name = "KEY")]
    records_key: Option<String>,
    /// For cri and docker: turn a line that is a JSON object into fields
    #[arg(long)]
    expand_json: bool,
    /// The text's encoding, if it is not UTF-8 and has no byte-order mark
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The topic of records that bring none
    #[arg(long)]
    topic: Option<String>,
    /// A tag for every record; may be repeated
    #[arg(long, alias = "tag", value_name = "NAME=VALUE", value_parser = parse_tag)]
    tags: Vec<(String, String)>,
    /// Store the records as received at this time, to import history
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    receive_time: Option<Timestamp>,
    #[command(flatten)]
    resources: Resources,
}

fn parse_tag(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("give NAME=VALUE")
}

#[derive(Serialize)]
struct Written {
    logstore: Name,
    #[serde(flatten)]
    counts: Counts,
    bytes: u64,
    seconds: f64,
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let Arguments {
        name,
        files,
        format,
        time_field,
        time_format,
        time_zone,
        year,
        key_field,
        pattern,
        multiline,
        delimiter,
        line_format,
        records_key,
        expand_json,
        encoding,
        topic,
        tags,
        receive_time,
        resources,
    } = arguments;
    let options = ReadOptions {
        format,
        time_field,
        time_format,
        time_zone,
        year,
        key_field,
        pattern,
        multiline,
        delimiter,
        line_format,
        records_key,
        expand_json,
        encoding,
        topic,
        tags,
    };
    let (threads, memory_bytes) = (resources.threads(), resources.memory);
    let write = Write {
        home: resources.open_home(global)?,
        logstore: name.clone(),
        options,
        receive_time,
        threads,
        memory_bytes,
    };
    if files.is_empty() && std::io::stdin().is_terminal() {
        tracing::info!("reading standard input; end it with Ctrl-D");
    }

    let (began, counts) = (SystemClock.instant(), RefCell::new(Counts::default()));
    let bar = if files.is_empty() {
        indicatif::ProgressBar::hidden()
    } else {
        progress::bar(&name.to_string())
    };
    let result = write.run(&files, &|event| match event {
        IngestEvent::Planned { bytes, .. } => bar.inc_length(bytes),
        IngestEvent::Read { bytes } => bar.inc(bytes),
        IngestEvent::Stored(stored) => *counts.borrow_mut() += stored,
        IngestEvent::Notice(text) | IngestEvent::Error(Some(text)) => tracing::warn!("{text}"),
        IngestEvent::Error(None) => {}
    });
    let bytes = bar.position();
    bar.finish_and_clear();
    match result {
        Err(WriteError::Setting(SettingError { key, message })) => {
            return Err(CommandError::usage(format!("--{}: {message}", key.replace('_', "-"))));
        }
        Err(error) if error.is_usage() => return Err(CommandError::usage(error)),
        _ => {}
    }

    let counts = counts.into_inner();
    let written = Written {
        logstore: name,
        counts,
        bytes,
        seconds: SystemClock.elapsed(began).as_secs_f64(),
    };
    let printed = print(global, &written, |Written { logstore, seconds, .. }| {
        let remarks =
            summary::remarks_on_input(&counts).into_iter().map(|remark| format!("  {remark}\n"));
        let rate = summary::rate(*seconds, counts.records, bytes);
        format!(
            "{logstore}: {}\n{}{rate}",
            summary::of_input(&counts, bytes),
            String::from_iter(remarks)
        )
    });
    result.map_err(CommandError::running).and(printed)
}
