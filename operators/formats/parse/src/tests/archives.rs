//! gzip and zstd: whole, joined, cut off and damaged.

use std::io::{self, Read};

use super::*;

const PACKERS: [fn(String) -> Vec<u8>; 2] = [gzip, zstd];

#[test]
fn members_are_read_in_turn_whatever_the_name() {
    for pack in PACKERS {
        let joined =
            [pack("{\"n\":0}\n{\"n\"".into()), pack(String::new()), pack(":1}\n".into())].concat();
        for content in [stream, file, |bytes| Content::Live(Box::new(Cursor::new(bytes)))] {
            let outcome = Outcome::of(&[], input("a.log", content(joined.clone())));
            assert_eq!(outcome.records, ["n:0", "n:1"]);
        }
        let progress = read("-", &[], &joined).chunks.iter().map(|c| c.input_bytes).sum::<u64>();
        assert_eq!(progress, joined.len() as u64);
    }
}

#[test]
fn a_truncated_archive_gives_its_whole_lines_and_then_an_error() {
    for pack in PACKERS {
        let whole = pack(numbered(0..50_000));
        let cut = &whole[..whole.len() * 3 / 4];
        let outcome = Outcome::of(&[], input("old.gz", file(cut)));
        let count = outcome.records.len();
        assert!(count > 10_000 && outcome.counts.unparsed == 0);
        let message = outcome.error.as_ref().unwrap().to_string();
        assert!(message.starts_with(&format!(
            "old.gz: the archive is truncated or damaged after line {count} "
        )));

        let growing = Outcome::of(&[], Input { finished: false, ..input("-", file(cut)) });
        assert!(growing.error.is_none() && growing.records.len() == count);
        let rest = Outcome::of(&[], Input { resume: growing.end(), ..input("-", file(&whole)) });
        assert_eq!((&rest.records[0], rest.records.len()), (&format!("n:{count}"), 50_000 - count));

        for length in 4..12 {
            let outcome = Outcome::of(&[], input("-", stream(&whole[..length])));
            assert!(matches!(outcome.error, Some(ReadError::BrokenArchive { line: 0, .. })));
        }
    }
}

#[test]
fn corruption_is_distinguished_from_an_io_error() {
    struct Reset;
    impl Read for Reset {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    let mut archive = gzip(numbered(0..100));
    for start in [archive[..100].to_vec(), b"{}\n{".to_vec()] {
        let content = Content::Stream(Box::new(Cursor::new(start).chain(Reset)));
        let outcome = Outcome::of(&[], Input { finished: false, ..input("-", content) });
        assert!(matches!(outcome.error, Some(ReadError::Io { .. })));
        assert_eq!(outcome.counts.unparsed, 0);
    }
    let checksum = archive.len() - 6;
    archive[checksum] ^= 1;
    let outcome = Outcome::of(&[], Input { finished: false, ..input("-", stream(archive)) });
    assert!(matches!(outcome.error, Some(ReadError::BrokenArchive { .. })));
}
