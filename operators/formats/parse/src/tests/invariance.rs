//! Seeded properties: the records do not depend on how the bytes arrive, how they are cut into
//! blocks, or where a read stops and resumes.

use std::io::{self, Read};

use fastrand::Rng;

use super::*;

struct Kind {
    name: &'static str,
    settings: &'static [&'static str],
    /// Enough to settle the layout.
    start: &'static str,
    /// Strung together at random, they make both good records and junk.
    pieces: &'static [&'static str],
}

const ACCESS: &str = "h - - [01/Mar/2026:10:00:00 +0000] \"GET /é HTTP/1.1\" 200 5";
const TABLE_PIECES: &[&str] = &[
    "\n", "\r\n", ",", ",", "\t", "\"", "\"\"", "\"x\ny\"", "x", "é😀", " ", "\na,b\n", "\u{feff}",
];
const KINDS: [Kind; 11] = [
    Kind {
        name: "a.log",
        settings: &["format=jsonl", "time_field=t"],
        start: "{}\n",
        pieces: &["\n", "\r\n", "{\"t\":1,\"é\":\"\\n😀\"}\n", "{\"__topic__\":\"x\"}\n", "{", " "],
    },
    Kind {
        name: "a.json",
        settings: &["format=json"],
        start: "[{},",
        pieces: &[
            "\n",
            " ",
            ",",
            "[",
            "]",
            "{",
            "}",
            "\"",
            "\\",
            "12",
            "tru",
            "\"a\":",
            "{\"é\":\n[1, {}]}",
            "\n {\"b\":\"}\"}",
            "\u{feff}",
        ],
    },
    Kind { name: "a.csv", settings: &["delimiter=,"], start: "TABLE", pieces: TABLE_PIECES },
    Kind { name: "a.tsv", settings: &["delimiter=tab"], start: "TABLE", pieces: TABLE_PIECES },
    Kind {
        name: "a.log",
        settings: &["format=access"],
        start: "h - - [t] \"\" 1 1\n",
        pieces: &["\n", "\n", ACCESS, ACCESS, " \"", "\"", "\\", "\\x4", "[", "] \"", ", ", "-"],
    },
    Kind { name: "a.txt", settings: &[], start: "x\n", pieces: &["\n", "\r\n", "é", " ", "😀"] },
    Kind {
        name: "a.log",
        settings: &["multiline=^\\d$|^\\d ", "pattern=^(?<n>\\d) (?<m>.*)"],
        start: "1 x\n2 y\n",
        pieces: &["\n", "\n", "\r\n", "3", "3 é", " at", "\u{feff}"],
    },
    Kind {
        name: "a.log",
        settings: &[],
        start: "#Version: 1.0\n#Fields: a b\n",
        pieces: &[
            "\n",
            "\r\n",
            "\n#Fields:",
            "#Fields: ",
            "\u{feff}",
            " ",
            "\t",
            "é",
            "-",
            "\"",
            "\n1 2",
        ],
    },
    Kind {
        name: "a.log",
        settings: &["format=cri"],
        start: "2026-03-01T10:00:00Z stdout F x\n",
        pieces: &[
            "\n0 stdout P ",
            "\n1 stdout F ",
            "\n2 stderr P ",
            "\n3 stderr F ",
            "\n",
            "\r",
            "{\"é\":",
            "1}",
            " stdout",
        ],
    },
    Kind {
        name: "a.log",
        settings: &["format=logfmt"],
        start: "a=1\n",
        pieces: &["\n", "\r\n", "a=", "a=", "é", " ", "\"", "\\"],
    },
    Kind {
        name: "a.log",
        settings: &["format=syslog"],
        start: "<1>Mar  1 09:00:00 h a: x\n",
        pieces: &["\n", "\n<14>", "1 - h a - - ", "[i k=\"é\"]", "Mar  1 09:00:00 ", "a[1]: ", " "],
    },
];

fn sample(kind: &Kind, rng: &mut Rng) -> Vec<u8> {
    let table = format!("a,b\n{}", "1,2\n".repeat(45));
    let table = if kind.name == "a.tsv" { table.replace(',', "\t") } else { table };
    let mut text = kind.start.replace("TABLE", &table);
    text.extend((0..rng.usize(..80)).map(|_| *rng.choice(kind.pieces).unwrap()));
    let mut bytes = match rng.u8(..4) {
        0 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        _ => text.into_bytes(),
    };
    if bytes.len() > 250 && rng.bool() {
        let at = rng.usize(bytes.len() - 40..bytes.len());
        bytes[at] = 0xd8;
    }
    bytes
}

/// Gives a few bytes at each read.
struct Trickle(Cursor<Vec<u8>>, Rng);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.1.usize(1..9));
        self.0.read(&mut buffer[..length])
    }
}

fn for_each_sample(seeds: u64, mut check: impl FnMut(&Kind, &[u8], Outcome, &mut Rng, &str)) {
    for (index, kind) in KINDS.iter().enumerate() {
        for seed in 0..seeds {
            let mut rng = Rng::with_seed(seed);
            let bytes = sample(kind, &mut rng);
            let whole = read(kind.name, kind.settings, &bytes);
            let case = format!("kind {index}, seed {seed}: {:?}", String::from_utf8_lossy(&bytes));
            check(kind, &bytes, whole, &mut rng, &case);
        }
    }
}

#[test]
fn cutting_into_reads_and_blocks_changes_nothing() {
    for_each_sample(200, |kind, bytes, whole, rng, case| {
        let packed = if rng.u8(..4) == 0 { gzip(bytes) } else { bytes.to_vec() };
        let trickle = Box::new(Trickle(Cursor::new(packed), rng.fork()));
        let content =
            if rng.u8(..4) == 0 { Content::Live(trickle) } else { Content::Stream(trickle) };
        let plan = Plan { threads: rng.usize(1..3), block_bytes: rng.usize(1..40) };
        let cut = Outcome::by(plan, kind.settings, input(kind.name, content));
        assert_eq!(cut.records, whole.records, "{case}");
        assert_eq!((cut.counts, cut.end()), (whole.counts, whole.end()), "{case}");
        assert_eq!(cut.notices.len(), whole.notices.len(), "{case}");
        assert!(cut.notices.iter().all(|notice| whole.notices.contains(notice)), "{case}");
    });
}

#[test]
fn resuming_at_any_chunk_changes_nothing() {
    for_each_sample(25, |kind, bytes, whole, rng, case| {
        let plan = Plan { threads: 1, block_bytes: rng.usize(1..40) };
        let (mut counts, packed) = (Counts::default(), gzip(bytes));
        for chunk in Outcome::by(plan, kind.settings, input(kind.name, stream(bytes))).chunks {
            counts += chunk.counts;
            let content = if rng.bool() { file(bytes) } else { stream(&packed) };
            let resumed = Input { resume: Some(chunk.end), ..input("renamed", content) };
            let mut rest = Outcome::of(kind.settings, resumed);
            assert_eq!(rest.records, whole.records[counts.records as usize..], "{case}");
            rest.counts += counts;
            assert_eq!(rest.counts, whole.counts, "{case}");
        }
    });
}

#[test]
fn following_a_file_that_grows_a_byte_at_a_time_changes_nothing() {
    for_each_sample(25, |kind, bytes, whole, _, case| {
        let (mut records, mut counts, mut position) = (Vec::new(), Counts::default(), None);
        for length in 0..=bytes.len() {
            let (resume, finished) = (position.clone(), length == bytes.len());
            let input = Input { resume, finished, ..input(kind.name, stream(&bytes[..length])) };
            let step = Outcome::of(kind.settings, input);
            assert!(step.error.is_none(), "{case}: {:?}", step.error);
            position = step.end().or(position);
            records.extend(step.records);
            counts += step.counts;
        }
        assert_eq!(records, whole.records, "{case}");
        assert_eq!((counts, position), (whole.counts, whole.end()), "{case}");
    });
}
