//! Finds a table's delimiter and its header, which may have a title above it. Whatever is skipped
//! or renamed is reported.

use std::collections::HashSet;

use logferry_record::parse_time;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Table, row};
use crate::formats::lines::{count_line_ends, next_line, strip_line_end};
use crate::formats::{INVALID_BYTES, Preamble, Syntax, count_invalid};
use crate::limits::FIELDS_MAX;
use crate::report::{Counts, Notice, NoticeKind, excerpt};

/// In order of preference, where they divide the rows equally well.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const SAMPLE_ROWS_MAX: usize = 40;
/// With this many rows of a growing file, the header is chosen even if no two agree.
const SAMPLE_ROWS_ENOUGH: usize = 6;

/// A row that is not empty.
struct SampleRow {
    start: usize,
    end: usize,
    /// Trimmed.
    cells: Vec<String>,
    follows_empty_row: bool,
    has_bad_quote: bool,
}

impl SampleRow {
    fn width(&self) -> usize {
        self.cells.len()
    }

    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    fn could_be_names(&self) -> bool {
        !self.filled().any(|cell| is_number(cell) || is_date_or_address(cell))
    }

    /// Names such as `2025` or `404` occur, but they are few.
    fn must_be_data(&self) -> bool {
        self.filled().any(|cell| is_date_or_address(cell))
            || 2 * self.filled().filter(|cell| is_number(cell)).count() > self.filled().count()
    }
}

fn is_number(cell: &str) -> bool {
    cell.contains(|letter: char| letter.is_ascii_digit())
        && cell.chars().all(|letter| letter.is_ascii_digit() || "+-.,:/ ".contains(letter))
}

fn has_delimiter(cell: &str) -> bool {
    cell.bytes().any(|byte| DELIMITERS.contains(&byte))
}

fn is_date_or_address(cell: &str) -> bool {
    (cell.len() >= 10 && parse_time(cell.as_bytes()).is_some())
        || cell.parse::<std::net::IpAddr>().is_ok()
}

/// The first rows, as one delimiter divides them.
struct Candidate {
    delimiter: u8,
    rows: Vec<SampleRow>,
    /// The usual number of cells, and how many rows have it.
    width: usize,
    agreeing: usize,
}

impl Candidate {
    fn new(text: &[u8], mut start: usize, delimiter: u8) -> Self {
        let (mut rows, mut follows_empty_row) = (Vec::new(), false);
        let (mut scratch, mut pieces) = (Vec::new(), Vec::new());
        while start < text.len() && rows.len() < SAMPLE_ROWS_MAX {
            let row::Row { end, has_bad_quote, .. } =
                row::split(text, start, delimiter, false, &mut scratch, |piece| {
                    pieces.extend((pieces.len() <= FIELDS_MAX).then_some(piece));
                });
            let cells = pieces.drain(..).map(|piece| piece.bytes(&scratch));
            let cells = cells.map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
            let row = SampleRow { start, end, cells, follows_empty_row, has_bad_quote };
            follows_empty_row = row.filled().next().is_none() && !has_bad_quote;
            rows.extend((!follows_empty_row).then_some(row));
            start = end;
        }
        // Lines of title may outnumber the rows of a short table.
        let titles = rows.iter().take_while(|row| row.width() <= 1).count();
        let (width, agreeing) = match usual_width(&rows[titles..]) {
            (width, agreeing) if agreeing > 1 && 2 * agreeing > rows.len() - titles => {
                (width, agreeing)
            }
            _ => usual_width(&rows),
        };
        Self { delimiter, rows, width, agreeing }
    }

    /// Tries each delimiter. The best gives a header of several names, none of which contains
    /// another delimiter, and then the most rows of one width.
    fn best(text: &[u8], start: usize) -> Self {
        let candidates =
            DELIMITERS.iter().rev().map(|&delimiter| Self::new(text, start, delimiter));
        let best = candidates.max_by_key(|candidate| match candidate.header() {
            Some(header) if candidate.rows[header].width() > 1 => {
                let header = &candidate.rows[header];
                let is_clean = !header.cells.iter().any(|cell| has_delimiter(cell));
                (true, !header.must_be_data(), is_clean, candidate.agreeing, header.width())
            }
            _ => (false, false, candidate.delimiter == b',', 0, 0),
        });
        best.expect("there are delimiters")
    }

    /// The index of the first row that is not a title.
    fn header(&self) -> Option<usize> {
        let is_heading = |row: &SampleRow| {
            self.width > 1 && row.cells.iter().skip(1).all(String::is_empty) && !row.has_bad_quote
        };
        let first = self.rows.iter().position(|row| !is_heading(row));
        let is_full = |row: &SampleRow| row.width() >= self.width && !is_heading(row);
        let (Some(first), Some(full)) = (first, self.rows.iter().position(is_full)) else {
            return first.or((!self.rows.is_empty()).then_some(0));
        };
        // A spreadsheet pads a title such as `Exported by,Ops` to the table's width.
        let is_sparse = |row: &SampleRow| 2 * row.filled().count() <= self.width;
        let wide = self.rows.iter().position(|row| is_full(row) && !is_sparse(row));
        let is_set_apart = |index: usize| {
            self.rows[index].follows_empty_row
                || self.rows.get(index + 1).is_some_and(|data| !data.could_be_names())
        };
        if let Some(wide) = wide.filter(|&wide| wide > full)
            && self.rows[wide].could_be_names()
            && is_set_apart(wide)
        {
            return Some(wide);
        }
        // Short rows at the top are titles, or else a header over rows that have more cells.
        let short = &self.rows[first];
        let is_title = is_sparse(short) || !short.could_be_names() || is_set_apart(full);
        Some(if is_title && self.rows[full].could_be_names() { full } else { first })
    }
}

/// The most common number of cells, and how many rows have it.
fn usual_width(rows: &[SampleRow]) -> (usize, usize) {
    let sound = || rows.iter().filter(|row| !row.has_bad_quote);
    let agreeing = |width| sound().filter(|row| row.width() == width).count();
    let best = sound().map(|row| (agreeing(row.width()), row.width())).max();
    best.map_or((0, 0), |(agreeing, width)| (width, agreeing))
}

/// Whether `text` has names over rows that nearly all have as many cells.
pub(crate) fn looks_like_table(text: &[u8]) -> bool {
    let candidate = Candidate::best(text, 0);
    candidate.width > 1
        && candidate.agreeing > 1
        && 4 * candidate.agreeing >= 3 * candidate.rows.len()
        && candidate.header().is_some_and(|header| candidate.rows[header].could_be_names())
}

/// Finds the header in whole lines. Returns `None` if it needs more lines, unless `is_last`.
pub(crate) fn find_header(
    text: &[u8],
    delimiter: Option<u8>,
    is_last: bool,
) -> Result<Option<Preamble>, String> {
    let first_line_end = next_line(text, 0);
    let candidate = match (strip_line_end(&text[..first_line_end]), delimiter) {
        // Excel's way to name the delimiter.
        (&[b's', b'e', b'p', b'=', named @ ..=127], _) if named != b'"' => {
            Candidate::new(text, first_line_end, delimiter.unwrap_or(named))
        }
        (_, Some(delimiter)) => Candidate::new(text, 0, delimiter),
        (_, None) => Candidate::best(text, 0),
    };
    let is_settled = (candidate.width > 1 && candidate.agreeing > 1)
        || candidate.rows.len() >= SAMPLE_ROWS_ENOUGH;
    if !is_settled && !is_last {
        return Ok(None);
    }
    let Some(index) = candidate.header() else {
        return Err("no header row was found; try --format text".into());
    };
    let (titles, header) = (&candidate.rows[..index], &candidate.rows[index]);
    let line_of = |row: &SampleRow| 1 + count_line_ends(&text[..row.start]);
    let shown = |row: &SampleRow| excerpt(strip_line_end(&text[row.start..row.end]));
    check_header(header, delimiter.is_some())
        .map_err(|why| format!("line {}, {}, {why}", line_of(header), shown(header)))?;

    let mut notices: Vec<_> = (titles.iter())
        .map(|title| {
            let cause = format!("{} stands above the header and is skipped", shown(title));
            Notice::new(NoticeKind::Header, line_of(title), cause)
        })
        .collect();
    let mut notice = |cause| notices.push(Notice::new(NoticeKind::Header, line_of(header), cause));
    let invalid_bytes = count_invalid(&text[header.start..header.end]);
    if invalid_bytes > 0 {
        notice(INVALID_BYTES.into());
    }
    if delimiter.is_none() && is_divided_by_spaces(&candidate.rows[index..]) {
        notice(
            "this is read as one column; if spaces separate its values, give --delimiter ' '"
                .into(),
        );
    }
    let table = Table {
        delimiter: candidate.delimiter,
        spaced: is_spaced(text, &candidate.rows[index..], candidate.delimiter),
        names: distinct_names(&header.cells, notice),
        header_hash: hash(header.cells.iter().map(String::as_bytes)),
    };
    let lines = 1 + count_line_ends(strip_line_end(&text[..header.end]));
    let counts = Counts { lines, skipped: lines, invalid_bytes, ..Counts::default() };
    Ok(Some(Preamble { syntax: Syntax::Csv(table), preamble_bytes: header.end, counts, notices }))
}

/// Whether a header and the rows under it are all typed like `a, b, c`.
fn is_spaced(text: &[u8], rows: &[SampleRow], delimiter: u8) -> bool {
    rows[0].width() > 1
        && rows.iter().all(|row| {
            let pairs = text[row.start..row.end].windows(2);
            let spaced = pairs.filter(|pair| *pair == [delimiter, b' ']).count();
            spaced + 1 >= row.filled().count()
        })
}

/// Whether a header of one name, and most of the rows under it, have spaces.
fn is_divided_by_spaces(rows: &[SampleRow]) -> bool {
    let has_spaces = |row: &&SampleRow| matches!(&row.cells[..], [only] if only.contains(' '));
    has_spaces(&&rows[0]) && 2 * rows.iter().filter(has_spaces).count() > rows.len()
}

fn check_header(header: &SampleRow, delimiter_was_given: bool) -> Result<(), String> {
    if header.has_bad_quote {
        Err("has a quote that does not close; fix the header, or check --delimiter".into())
    } else if header.width() > FIELDS_MAX {
        Err(format!("has more names than the limit of {FIELDS_MAX}"))
    } else if header.must_be_data() {
        Err("is data and not a header; add a line that names the columns, or use --pattern".into())
    } else if delimiter_was_given && matches!(&header.cells[..], [only] if has_delimiter(only)) {
        Err("is not divided by --delimiter; fix that, or leave it out".into())
    } else {
        Ok(())
    }
}

/// Encoders keep only the last of a repeated key, so a repeated name gets its column's number.
pub(crate) fn distinct_names(cells: &[String], mut notice: impl FnMut(String)) -> Vec<String> {
    let written: HashSet<&String> = cells.iter().collect();
    let mut seen = HashSet::new();
    let distinct = |(column, cell): (usize, &String)| {
        if cell.is_empty() || seen.insert(cell.clone()) {
            return cell.clone();
        }
        let mut name = format!("{cell}_{column}");
        while written.contains(&name) {
            name.push('_');
        }
        let (old, new) = (excerpt(cell.as_bytes()), excerpt(name.as_bytes()));
        notice(format!("the name {old} is repeated; column {column} is stored as {new}"));
        name
    };
    (1..).zip(cells).map(distinct).collect()
}

/// A digest of a row's trimmed cells.
pub(super) fn hash<'a>(cells: impl Iterator<Item = &'a [u8]>) -> u64 {
    cells.fold(0, |hash, cell| xxh3_64_with_seed(cell.trim_ascii(), hash))
}
