//! The settings of a read, as users spell them and as the parsers use them.

use std::fmt;
use std::ops::Not;
use std::str::FromStr;

use encoding_rs::Encoding;
use logferry_record::{SettingError, Timestamp, Zone};
use regex::Regex;
use regex::bytes::Regex as BytesRegex;
use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::clock::WallClock;
use crate::event_time::parse_event_time;
use crate::formats::access::LineFormat;
use crate::limits::{
    MATCH_STATE_BYTES_MAX, REQUEST_MATCH_STATE_BYTES_MAX, REQUEST_PATTERN_BYTES_MAX,
    REQUEST_SETTING_BYTES_MAX,
};
use crate::pattern::{self, Pattern};
use crate::time_format::TimeFormat;
use crate::year::Year;

/// How a file's text divides into records and fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Format {
    /// A JSON object on each line.
    Jsonl,
    /// JSON objects in an array or one after another, laid out in any way.
    Json,
    /// Delimited values under a header.
    Csv,
    /// The common or combined log format of Apache and nginx.
    Access,
    /// Plain lines.
    Text,
    /// A container's log, as containerd and CRI-O write it.
    Cri,
    /// A container's log, as Docker's `json-file` driver writes it.
    Docker,
    /// The W3C extended log format of IIS and CloudFront.
    W3c,
    /// `key=value` pairs between spaces.
    Logfmt,
    /// RFC 5424, RFC 3164, and the forms that devices send.
    Syslog,
}

impl Format {
    /// The format that a file's name implies: `app.CSV`, `app.csv.1.gz`, `app.csv-20260301`.
    pub fn of_file(name: &str) -> Option<Self> {
        let (_, extensions) = name.rsplit(['/', '\\']).next()?.split_once('.')?;
        let added_later = |part: &str| {
            part.bytes().all(|byte| byte.is_ascii_digit())
                || ["gz", "gzip", "zst", "zstd"].contains(&part)
        };
        let extensions = extensions.to_ascii_lowercase();
        match extensions.rsplit(['.', '-', '_']).find(|part| !added_later(part))? {
            "csv" | "tsv" | "tab" => Some(Self::Csv),
            "txt" => Some(Self::Text),
            _ => None,
        }
    }
}

impl FromStr for Format {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        match text.to_ascii_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "json" => Ok(Self::Json),
            "csv" | "tsv" => Ok(Self::Csv),
            "access" => Ok(Self::Access),
            "text" => Ok(Self::Text),
            "cri" => Ok(Self::Cri),
            "docker" => Ok(Self::Docker),
            "w3c" => Ok(Self::W3c),
            "logfmt" => Ok(Self::Logfmt),
            "syslog" => Ok(Self::Syslog),
            _ => {
                let fix = "give jsonl, json, csv, access, text, cri, docker, w3c, logfmt or syslog";
                Err(SettingError::new("format", format!("{text:?} is not an input format; {fix}")))
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jsonl => "jsonl",
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Access => "access",
            Self::Text => "text",
            Self::Cri => "cri",
            Self::Docker => "docker",
            Self::W3c => "w3c",
            Self::Logfmt => "logfmt",
            Self::Syslog => "syslog",
        })
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|error: SettingError| error.message)
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        format.to_string()
    }
}

/// How to read a file. The names are those of a job file's `[[ingest]]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadOptions {
    /// Without one, the other settings or the file's name decide, and else it is JSON.
    pub format: Option<Format>,
    /// The field that holds the event time.
    pub time_field: Option<String>,
    /// That field's layout, as for strftime.
    pub time_format: Option<String>,
    /// The zone of times that name none.
    pub time_zone: Option<String>,
    /// The year of times that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub year: Option<i64>,
    /// The field whose hash picks the shard.
    pub key_field: Option<String>,
    /// A regular expression whose named groups become a text record's fields.
    pub pattern: Option<String>,
    /// A regular expression for the first line of a text record.
    pub multiline: Option<String>,
    /// What separates CSV values.
    pub delimiter: Option<String>,
    /// An access log's layout, as nginx or Apache is configured with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line_format: Option<String>,
    /// The key under which a JSON object has an array of records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_key: Option<String>,
    /// Whether a container's line that is a JSON object becomes fields.
    #[serde(skip_serializing_if = "Not::not")]
    pub expand_json: bool,
    /// The text's encoding, where it is not UTF-8 and has no byte-order mark.
    pub encoding: Option<String>,
    /// The topic of records that bring none.
    pub topic: Option<String>,
    /// Tags for every record.
    pub tags: Vec<(String, String)>,
}

impl ReadOptions {
    /// Checks that a [`Reader`](crate::Reader) can be made of them.
    pub fn validate(&self) -> Result<(), SettingError> {
        Settings::new(self, WallClock::default(), None).map(drop)
    }
}

/// Checked and compiled [`ReadOptions`].
#[derive(Debug, Default)]
pub(crate) struct Settings {
    /// The format that was given, or that another setting implies.
    pub format: Option<Format>,
    pub time_field: Option<String>,
    pub time_format: Option<TimeFormat>,
    pub time_zone: Option<Zone>,
    pub year: Option<i32>,
    pub key_field: Option<String>,
    pub pattern: Option<Pattern<Regex>>,
    pub multiline: Option<Pattern<BytesRegex>>,
    pub delimiter: Option<u8>,
    pub line_format: Option<LineFormat>,
    pub records_key: Option<String>,
    pub expand_json: bool,
    pub encoding: Option<&'static Encoding>,
    pub topic: String,
    pub clock: WallClock,
    /// Set for a request.
    pub budget: Option<Budget>,
    pub tags: Vec<(String, String)>,
}

impl Settings {
    pub fn new(
        options: &ReadOptions,
        clock: WallClock,
        budget: Option<Budget>,
    ) -> Result<Self, SettingError> {
        if options.time_format.is_some()
            && options.time_field.is_none()
            && options.format != Some(Format::W3c)
        {
            let message = "it describes the field that time_field names; set that too";
            return Err(SettingError::new("time_format", message));
        }
        if options.year.is_some()
            && options.time_format.is_none()
            && options.format != Some(Format::Syslog)
        {
            let message = "it applies only to the format syslog, or with a time_format";
            return Err(SettingError::new("year", message));
        }
        if options.tags.iter().any(|(name, _)| name.is_empty()) {
            return Err(SettingError::new("tags", "a tag needs a name"));
        }
        let mut state_max = MATCH_STATE_BYTES_MAX;
        if budget.is_some() {
            check_request(options)?;
            state_max = REQUEST_MATCH_STATE_BYTES_MAX;
        }
        let fields = |text| pattern::fields(text, state_max);
        let first_line = |text| pattern::first_line(text, state_max);
        Ok(Self {
            format: implied_format(options)?,
            time_field: options.time_field.clone(),
            time_format: options.time_format.as_deref().map(str::parse).transpose()?,
            time_zone: options.time_zone.as_deref().map(str::parse).transpose()?,
            year: options.year.map(Year::check).transpose()?,
            key_field: options.key_field.clone(),
            pattern: options.pattern.as_deref().map(fields).transpose()?,
            multiline: options.multiline.as_deref().map(first_line).transpose()?,
            delimiter: options.delimiter.as_deref().map(delimiter).transpose()?,
            line_format: options.line_format.as_deref().map(str::parse).transpose()?,
            records_key: options.records_key.clone(),
            expand_json: options.expand_json,
            encoding: options.encoding.as_deref().map(encoding).transpose()?,
            topic: options.topic.clone().unwrap_or_default(),
            tags: options.tags.clone(),
            clock,
            budget,
        })
    }

    /// The limit that a request has passed, if it has.
    #[inline]
    pub fn exceeded_limit(&self) -> Option<&String> {
        self.budget.as_ref()?.exceeded()
    }

    /// Whether `pattern` may be matched against `text`.
    #[inline]
    pub fn allows_match<Compiled>(&self, pattern: &Pattern<Compiled>, text: &[u8]) -> bool {
        let allows = |it: &Budget| it.allows_match(text.len(), pattern.steps_per_byte, &self.clock);
        self.budget.as_ref().is_none_or(allows)
    }

    /// Whether `line` matches `multiline`.
    #[inline]
    pub fn matches_multiline(&self, line: &[u8]) -> bool {
        self.multiline
            .as_ref()
            .is_some_and(|it| self.allows_match(it, line) && it.regex.is_match(line))
    }

    /// The year of times that name none.
    pub fn year(&self) -> Year {
        self.year.map_or_else(|| Year::as_of(self.clock.now()), Year::Given)
    }

    /// Reads a value of `time_field`.
    #[inline]
    pub fn time_of(&self, value: &[u8]) -> Option<Timestamp> {
        match &self.time_format {
            Some(format) => format.parse(value, self.time_zone, || self.year()),
            None => parse_event_time(value, self.time_zone),
        }
    }
}

fn check_request(options: &ReadOptions) -> Result<(), SettingError> {
    for (key, value, limit) in [
        ("pattern", &options.pattern, REQUEST_PATTERN_BYTES_MAX),
        ("multiline", &options.multiline, REQUEST_PATTERN_BYTES_MAX),
        ("line_format", &options.line_format, REQUEST_PATTERN_BYTES_MAX),
        ("records_key", &options.records_key, REQUEST_SETTING_BYTES_MAX),
        ("time_field", &options.time_field, REQUEST_SETTING_BYTES_MAX),
        ("time_format", &options.time_format, REQUEST_SETTING_BYTES_MAX),
        ("key_field", &options.key_field, REQUEST_SETTING_BYTES_MAX),
    ] {
        if value.as_ref().is_some_and(|value| value.len() > limit) {
            let message = format!("it is longer than the limit of {limit} bytes in a request");
            return Err(SettingError::new(key, message));
        }
    }
    pattern::check_compile_time("pattern", options.pattern.as_deref().unwrap_or_default())?;
    pattern::check_compile_time("multiline", options.multiline.as_deref().unwrap_or_default())
}

pub(crate) fn implied_format(options: &ReadOptions) -> Result<Option<Format>, SettingError> {
    use Format::{Access, Cri, Csv, Docker, Json, Jsonl, Text, W3c};
    let mut format = options.format;
    if options.expand_json && !matches!(format, Some(Cri | Docker)) {
        return Err(only_for("expand_json", &[Cri, Docker]));
    }
    // Each setting implies the first of its formats.
    for (key, value, owners) in [
        ("pattern", &options.pattern, &[Text, Cri, Docker][..]),
        ("multiline", &options.multiline, &[Text, Cri, Docker]),
        ("delimiter", &options.delimiter, &[Csv, W3c]),
        ("line_format", &options.line_format, &[Access]),
        ("records_key", &options.records_key, &[Json, Jsonl]),
    ] {
        if value.is_some() && !owners.contains(format.get_or_insert(owners[0])) {
            return Err(only_for(key, owners));
        }
    }
    Ok(format)
}

fn only_for(key: &str, formats: &[Format]) -> SettingError {
    let names = Vec::from_iter(formats.iter().map(Format::to_string)).join(" or ");
    SettingError::new(key, format!("it applies only to the format {names}; use that or remove it"))
}

fn delimiter(text: &str) -> Result<u8, SettingError> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => {
            let fix = "give tab, or one ASCII character other than a quote or a line end";
            Err(SettingError::new("delimiter", format!("{text:?} cannot separate values; {fix}")))
        }
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, SettingError> {
    let find = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    find(label).or_else(|| find(&label.replace('-', ""))).ok_or_else(|| {
        let fix = "give one such as utf-8, utf-16le, windows-1252, gbk or shift_jis";
        SettingError::new("encoding", format!("{label:?} is not an encoding; {fix}"))
    })
}
