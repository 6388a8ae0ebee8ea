//! Detects the syntax from the start of an input, and refuses a wrong setting before it
//! fills a logstore with unparsed lines.

use logferry_record::Origin;
use memchr::memmem;

use crate::collector::{Collector, KEPT_RAW};
use crate::fields::Fields;
use crate::formats::containers::{Closing, OpenLines, Runtime};
use crate::formats::{
    Continuation, Preamble, Syntax, access, csv, json, lines, logfmt, syslog, w3c,
};
use crate::limits::WINDOW_BYTES_MAX;
use crate::options::{Format, Settings};
use crate::report::{Notice, NoticeKind};

/// A banner or a stack trace may come first, so one bad line proves nothing. An input in which
/// nothing parses is refused at its end, or after this many lines once it pauses or has this size.
const BAD_LINES_MIN: u64 = 50;
const BAD_BYTES_MIN: usize = 1 << 20;
const FIRST_TRIAL_BYTES: usize = 1024;

/// Files that people may take for logs.
const NOT_TEXT: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"BZh91AY&SY", "a bzip2 archive"),
    (b"\xfd7zXZ\0", "an xz archive"),
    (b"\x04\x22\x4d\x18", "an LZ4 archive"),
    (b"\xff\x06\0\0sNaPpY", "a snappy archive"),
    (b"\x1f\x8b\x08", "an archive inside an archive"),
    (b"PAR1\x15", "a Parquet file"),
];
const TAR_MARK_AT: usize = 257;

/// How much of the input a sample is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    All,
    /// More can be had at once.
    Part,
    /// More may be written later.
    SoFar,
}

pub(crate) struct Sample<'a> {
    pub settings: &'a Settings,
    pub name: &'a str,
    pub text: &'a [u8],
    pub extent: Extent,
}

/// Refuses, with advice, what no format can read.
pub(crate) fn check_is_text(start: &[u8]) -> Result<(), String> {
    let known = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, what)| *what);
    let is_tar = start.get(TAR_MARK_AT - 1..).is_some_and(|mark| mark.starts_with(b"\0ustar"));
    if let Some(what) = known.or(is_tar.then_some("a tar archive")) {
        return Err(format!("this is {what}; give the text itself, plain or in gzip or zstd"));
    }
    let encoding = match start {
        [1..=127, 0, 1..=127, 0, 1..=127, 0, ..] => "utf-16le",
        [0, 1..=127, 0, 1..=127, 0, 1..=127, ..] => "utf-16be",
        _ => return Ok(()),
    };
    Err(format!("this looks like UTF-16 with no byte-order mark; try --encoding {encoding}"))
}

pub(crate) fn has_only_carriage_returns(text: &[u8]) -> bool {
    memchr::memchr(b'\n', text).is_none() && memchr::memchr(b'\r', text.trim_ascii_end()).is_some()
}

impl Sample<'_> {
    /// How the input starts, or advice if it cannot be read so. `None` asks for more text, and is
    /// never the answer when no more can be shown.
    pub fn detect(&self) -> Result<Option<Preamble>, String> {
        match self.detect_strictly() {
            // An agent drops a request that is refused, and one may hold only a stack trace.
            Err(_) if self.settings.budget.is_some() => {
                let given = self.settings.format.and_then(Syntax::without_header);
                Ok(Some(given.unwrap_or(Syntax::JsonLines).into()))
            }
            detected => detected,
        }
    }

    fn detect_strictly(&self) -> Result<Option<Preamble>, String> {
        if self.text.trim_ascii_start().is_empty() && self.text.len() < WINDOW_BYTES_MAX {
            return Ok(self.is_all().then(|| Syntax::Blank.into()));
        }
        let given = self.settings.format;
        // Read as CSV, every value of such a file would be under the wrong name.
        if matches!(given, None | Some(Format::Csv | Format::W3c)) {
            match w3c::start_of(self.whole_lines()) {
                w3c::Start::HasFields => return Ok(Some(Syntax::W3c(Default::default()).into())),
                w3c::Start::Undecided if !self.is_last() && self.text.contains(&b'#') => {
                    return Ok(None);
                }
                w3c::Start::Undecided if given == Some(Format::W3c) => {
                    return Ok(self.is_last().then(|| Syntax::W3c(Default::default()).into()));
                }
                _ if given == Some(Format::W3c) => {
                    let likely = self.evident_format().unwrap_or_else(|| self.likely_format());
                    return Err(format!(
                        "no #Fields: line comes before its rows; try --format {likely}"
                    ));
                }
                _ => {}
            }
        }
        let is_json = || matches!(self.evident_format(), Some(Format::Json | Format::Jsonl));
        let syntax = match given.or_else(|| Format::of_file(self.name)) {
            Some(Format::Csv) => return self.detect_csv(),
            Some(Format::Text) if given.is_none() && !is_json() => Syntax::Text,
            Some(Format::Jsonl)
                if json::spans_lines_or_shares_them(self.text) && !self.is_mostly_json_lines() =>
            {
                return Err(wrong_format(Format::Jsonl, Format::Json));
            }
            _ => match given.and_then(Syntax::without_header) {
                Some(syntax) => syntax,
                None if json::spans_lines_or_shares_them(self.text) => Syntax::JsonDocuments,
                None => Syntax::JsonLines,
            },
        };
        // An envelope with blank content makes no record, but may end a line of an earlier file.
        let is_proven =
            matches!(syntax, Syntax::Container(runtime) if self.starts_with_envelope(runtime));
        if !is_proven && !self.trial_parse(&syntax)? {
            return Ok(None);
        }
        let hint = match syntax {
            Syntax::JsonLines | Syntax::JsonDocuments => self.json_hint(),
            Syntax::Container(Runtime::Cri) => self.cri_hint(),
            _ => None,
        };
        let notices = Vec::from_iter(hint.map(|hint| Notice::new(NoticeKind::Header, 1, hint)));
        Ok(Some(Preamble { notices, ..syntax.into() }))
    }

    /// Advice for JSON that parses, but not into the records that were probably meant.
    fn json_hint(&self) -> Option<String> {
        match &self.settings.records_key {
            Some(key) => {
                let quoted = format!("\"{}\"", key.to_ascii_lowercase());
                let found = memmem::find(&self.text.to_ascii_lowercase(), quoted.as_bytes());
                found.is_none().then(|| {
                    format!("no key {key:?}, so each object is one record; check --records-key")
                })
            }
            None if json::opening("Records", self.text).is_some() => Some(
                "this is one record; for one from each element, give --records-key Records".into(),
            ),
            None => self.starts_with_envelope(Runtime::Docker).then(|| {
                "this is Docker's log, whose long lines are split; to join them, give --format docker"
                    .into()
            }),
        }
    }

    fn first_line(&self) -> Option<&[u8]> {
        lines::Lines::new(self.whole_lines()).find(|line| !lines::is_blank(line))
    }

    /// A fragment's last byte is content, so converted line ends would end up inside lines.
    fn cri_hint(&self) -> Option<String> {
        let mut lines = self.whole_lines().split_inclusive(|&byte| byte == b'\n');
        let is_converted = lines.all(|line| line.ends_with(b"\r\n") || !line.ends_with(b"\n"));
        (is_converted && memmem::find(self.whole_lines(), b" P ").is_some()).then(|| {
            "its lines end in CRLF, so joined lines keep a carriage return after each fragment; if \
             the file was converted, give it as the runtime wrote it"
                .into()
        })
    }

    fn starts_with_envelope(&self, runtime: Runtime) -> bool {
        let is_envelope = |line| runtime.envelope(line, &mut Fields::default()).is_some();
        self.first_line().is_some_and(is_envelope)
    }

    fn is_all(&self) -> bool {
        self.extent == Extent::All
    }

    /// Whether no longer sample will follow.
    fn is_last(&self) -> bool {
        self.is_all() || self.text.len() == WINDOW_BYTES_MAX
    }

    fn whole_lines(&self) -> &[u8] {
        &self.text[..if self.is_all() { self.text.len() } else { lines::whole_lines(self.text) }]
    }

    fn detect_csv(&self) -> Result<Option<Preamble>, String> {
        if let Some(evident) = self.evident_format().filter(|_| self.settings.delimiter.is_none()) {
            return Err(wrong_format(Format::Csv, evident));
        }
        csv::find_header(self.whole_lines(), self.settings.delimiter, self.is_last())
    }

    /// Parses until one record succeeds. False if it is too early to say that none will.
    fn trial_parse(&self, syntax: &Syntax) -> Result<bool, String> {
        if let (Syntax::Text, Some(_)) = (syntax, &self.settings.multiline) {
            let mut count = 0;
            let mut lines = lines::Lines::new(self.whole_lines()).inspect(|_| count += 1);
            if !lines.any(|line| self.settings.matches_multiline(line)) {
                let advice = "no line matches --multiline, which describes a record's first line";
                return if self.is_conclusive(count) {
                    Err(advice.into())
                } else {
                    Ok(self.is_last())
                };
            }
        }
        // One job reads many containers, and its pattern need not fit them all.
        let plain = Settings::default();
        let settings = if matches!(syntax, Syntax::Container(_)) { &plain } else { self.settings };
        let mut trial = Collector::new(settings, Origin::default(), Vec::new());
        let (mut start, mut want) = (0, FIRST_TRIAL_BYTES);
        loop {
            let end = self.text.len().min(start + want);
            let continuation = match self.extent {
                _ if end < self.text.len() => Continuation::Open,
                Extent::All => Continuation::Complete,
                _ => Continuation::Quiet,
            };
            let mut cut = syntax.cut(settings, &self.text[start..end], continuation);
            cut.closing = Closing::All;
            let first_line = 1 + lines::count_line_ends(&self.text[..start]);
            syntax.parse(&self.text[start..], &cut, first_line, &OpenLines::default(), &mut trial);
            if trial.counts.records + trial.counts.over_limit > trial.counts.unparsed {
                return Ok(true);
            }
            if end == self.text.len() {
                break;
            }
            (start, want) = (start + cut.length, want * 2);
        }
        let Some(first) = trial.notices.iter().find(|notice| notice.kind == NoticeKind::Unparsed)
        else {
            return Ok(self.is_last());
        };
        let evident =
            self.evident_format().filter(|it| *syntax != Syntax::Text && *it != syntax.format());
        if !self.is_conclusive(trial.counts.unparsed)
            && (evident.is_none() || self.extent == Extent::Part)
        {
            return Ok(self.is_last());
        }
        let evident =
            if self.starts_with_envelope(Runtime::Docker) { Some(Format::Docker) } else { evident };
        let why = first.cause.trim_end_matches(KEPT_RAW);
        Err(match syntax.format() {
            Format::Text => "no line matches --pattern; fix it, or leave it out".into(),
            Format::Access if self.settings.line_format.is_some() => {
                "no line matches --line-format; give the string in the server's configuration"
                    .into()
            }
            format => {
                let likely = evident.unwrap_or_else(|| self.likely_format());
                let line = first.line;
                format!("nothing parses as {format} (line {line}: {why}); try --format {likely}")
            }
        })
    }

    /// Whether `bad_lines` unparsed lines, and none parsed, are enough to refuse the input.
    fn is_conclusive(&self, bad_lines: u64) -> bool {
        let enough_seen = self.extent == Extent::SoFar || self.text.len() >= BAD_BYTES_MIN;
        self.is_all() || (bad_lines >= BAD_LINES_MIN && enough_seen)
    }

    /// The format that the first line unmistakably has.
    fn evident_format(&self) -> Option<Format> {
        if json::spans_lines_or_shares_them(self.text) {
            return Some(Format::Json);
        }
        let first = self.first_line()?;
        if json::object(first, &mut Fields::default()).is_ok() {
            return Some(Format::Jsonl);
        }
        if Runtime::Cri.envelope(first, &mut Fields::default()).is_some() {
            return Some(Format::Cri);
        }
        if w3c::start_of(self.whole_lines()) == w3c::Start::HasFields {
            return Some(Format::W3c);
        }
        access::entry(first, &mut Fields::default()).map(|()| Format::Access)
    }

    fn is_mostly_json_lines(&self) -> bool {
        let lines = lines::Lines::new(self.whole_lines()).filter(|line| !lines::is_blank(line));
        let vote = |line| if json::object(line, &mut Fields::default()).is_ok() { 1 } else { -1 };
        lines.take(BAD_LINES_MIN as usize).map(vote).sum::<i32>() > 0
    }

    fn likely_format(&self) -> Format {
        let second_line = lines::next_line(self.text, 0);
        let rest = self.text[second_line..].trim_ascii_start();
        let (first, mut fields) = (self.first_line().unwrap_or_default(), Fields::default());
        // Many programs' lines start with a date in digits, and would pass for syslog.
        if !first.first().is_some_and(u8::is_ascii_digit)
            && syslog::entry(first, None, self.settings.year(), &mut fields).is_ok()
        {
            Format::Syslog
        } else if logfmt::entry(first, &mut fields).is_ok() {
            Format::Logfmt
        } else if rest.contains(&b'{') && json::spans_lines_or_shares_them(rest) {
            Format::Json
        } else if csv::looks_like_table(self.whole_lines()) {
            Format::Csv
        } else {
            Format::Text
        }
    }
}

fn wrong_format(assumed: Format, evident: Format) -> String {
    format!("this is not {assumed}; try --format {evident}")
}
