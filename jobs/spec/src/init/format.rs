//! Finds a file's format by reading its start with each of the real parsers.

use logferry_parse::{Format, ReadOptions};
use logferry_record::{Batch, Column, Timestamp};
use logferry_sources::{IngestSpec, Sample};

/// The event time of sampled records that have none of their own.
pub(super) const NO_TIME: Timestamp = Timestamp::from_nanos(0);

/// Text in which each record starts with its time.
#[derive(Clone, Copy)]
pub(super) struct TextLayout {
    before: &'static str,
    time: &'static str,
    after: &'static str,
    pub time_format: Option<&'static str>,
}

/// Docker's log is JSON Lines too, so it comes first.
const UNMISTAKABLE: [Format; 6] =
    [Format::Cri, Format::Docker, Format::Jsonl, Format::Json, Format::Access, Format::W3c];
const ISO_TIME: &str =
    r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d\b)?";
const SYSLOG_TIME: &str = r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d";
const TEXT_LAYOUTS: [TextLayout; 3] = [
    TextLayout { before: "", time: ISO_TIME, after: "", time_format: None },
    TextLayout { before: r"\[", time: ISO_TIME, after: r"\]", time_format: None },
    TextLayout { before: "", time: SYSLOG_TIME, after: "", time_format: Some("%b %e %T") },
];

impl TextLayout {
    pub fn multiline(&self) -> String {
        format!("^{}{}{}", self.before, self.time, self.after)
    }

    pub fn pattern(&self) -> String {
        format!("^{}(?<time>{}){} *(?<message>.*)", self.before, self.time, self.after)
    }
}

/// The start of a file, read in one format.
pub(super) struct Detected {
    pub file: String,
    pub format: Format,
    pub layout: Option<TextLayout>,
    pub batch: Batch,
    pub notices: Vec<String>,
    pub has_invalid_bytes: bool,
    /// The share of records that did not parse, or were CSV rows of the wrong length.
    bad_share: f64,
}

pub(super) enum Outcome {
    Detected(Box<Detected>),
    Empty,
    NoMatch,
}

/// Reads the oldest file that `pattern` matches, as `given` or else in the format that fits best.
pub(super) fn detect(pattern: &str, given: Option<Format>) -> Result<Outcome, String> {
    // Anything that can be read at all is text, so an error here is about the file itself.
    let sample = read_sample(pattern, Format::Text, None)?;
    if sample.files == 0 {
        return Ok(Outcome::NoMatch);
    }
    let Some(text) = decode(sample, Format::Text, None)? else { return Ok(Outcome::Empty) };
    let read = |format, layout| decode(read_sample(pattern, format, layout)?, format, layout);
    // Of equally good candidates, the first wins.
    let best = |candidates: Vec<(Format, Option<TextLayout>)>| {
        let read =
            candidates.into_iter().filter_map(|(format, layout)| read(format, layout).ok()?);
        read.filter(is_plausible).min_by(|a, b| a.bad_share.total_cmp(&b.bad_share))
    };
    let as_text = || best(TEXT_LAYOUTS.map(|layout| (Format::Text, Some(layout))).into());
    let by_name = Format::of_file(&text.file).filter(|&format| format == Format::Csv);
    let detected = match given.or(by_name) {
        Some(Format::Text) => as_text().or(Some(text)),
        Some(format) => read(format, None)?,
        None => best(UNMISTAKABLE.map(|it| (it, None)).into())
            .or_else(|| best(vec![(Format::Syslog, None)]))
            .or_else(|| best(vec![(Format::Logfmt, None)]))
            .or_else(|| best(vec![(Format::Csv, None)]))
            .or_else(as_text)
            .or(Some(text)),
    };
    Ok(detected.map_or(Outcome::Empty, |detected| Outcome::Detected(detected.into())))
}

fn is_plausible(detected: &Detected) -> bool {
    let columns = detected.batch.columns();
    // Any line that starts with a time parses as syslog, so it takes priorities or process ids.
    let shows_syslog = |column: &Column| {
        matches!(column.key(), "facility" | "procid")
            && 2 * column.value_count() >= detected.batch.record_count()
    };
    match detected.format {
        Format::Csv => {}
        Format::Syslog if !columns.iter().any(shows_syslog) => return false,
        _ => return detected.bad_share <= 0.5,
    }
    // Any prose with commas parses as CSV, so it takes regular rows under a header of names.
    let is_name = |key: &str| {
        key.split_whitespace().count() <= 3 && !key.starts_with(|c: char| c.is_ascii_digit())
    };
    detected.bad_share <= 0.1 && columns.len() > 1 && columns.iter().all(|it| is_name(it.key()))
}

fn read_sample(
    pattern: &str,
    format: Format,
    layout: Option<TextLayout>,
) -> Result<Sample, String> {
    let options = ReadOptions {
        format: Some(format),
        pattern: layout.map(|layout| layout.pattern()),
        multiline: layout.map(|layout| layout.multiline()),
        ..ReadOptions::default()
    };
    IngestSpec { paths: vec![pattern.to_owned()], options, ..IngestSpec::default() }.sample()
}

fn decode(
    sample: Sample,
    format: Format,
    layout: Option<TextLayout>,
) -> Result<Option<Detected>, String> {
    let Sample { first_file: Some(file), batch: Some(mut batch), counts, notices, .. } = sample
    else {
        return Ok(None);
    };
    batch.default_time = Some(NO_TIME);
    let batch = batch.decode().map_err(|error| format!("{file}: {error}"))?;
    let bad_share = (counts.unparsed + counts.ragged) as f64 / counts.records.max(1) as f64;
    let has_invalid_bytes = counts.invalid_bytes > 0;
    Ok(Some(Detected { file, format, layout, batch, notices, has_invalid_bytes, bad_share }))
}
