//! The directory back end on real files: what it creates, torn tails, damage and locks.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;

use super::{append, assert_fails, assert_holds, content, fill, head, raise_version};
use crate::StoreError::{Damaged, Missing, Unavailable, Unusable};
use crate::directory::disk::SystemDisk;
use crate::directory::frame::MARK_BYTES;
use crate::directory::{Limits, open_on};
use crate::{
    Appended, Body, Entry, FlawKind, Sequence, Store, StoreError, Version, open_directory,
};

const BODY_BYTES: usize = 10;
/// Header, head, parity, body, checksum and mark of a standard entry with a one-digit position.
const FRAME_BYTES: usize = 48 + 6 + 8 + BODY_BYTES + 8 + MARK_BYTES;

/// A home with one sequence, in segments of four entries.
struct Fixture(TempDir);

impl Fixture {
    fn with_entries(count: u64) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        fill(&*fixture.open(), 0..count, BODY_BYTES);
        fixture
    }

    fn open(&self) -> Arc<dyn Sequence> {
        self.store().sequence("log")
    }

    fn store(&self) -> Arc<dyn Store> {
        let limits = Limits {
            segment_entries: 4,
            lock_deadline: Duration::from_millis(200),
            ..Limits::STANDARD
        };
        let root = self.0.path();
        let store = open_on(Box::new(SystemDisk), root.into(), root.join("tmp"), limits);
        store.unwrap()
    }

    fn segment(&self, first: u64) -> PathBuf {
        (self.0.path()).join(format!("sequences/log/{first:020}.segment"))
    }

    fn edit(&self, first: u64, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut bytes = fs::read(self.segment(first)).unwrap();
        change(&mut bytes);
        fs::write(self.segment(first), &bytes).unwrap();
        bytes
    }
}

#[test]
fn nothing_is_created_before_the_first_write() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("deep/home");
    let store = open_directory(&home).unwrap();
    let log = store.sequence("log");
    assert_holds(&*log, 0..0, 0);
    log.trim(3).unwrap();
    assert_eq!(store.list("a").unwrap(), []);
    assert_eq!(store.note("a").unwrap(), None);
    store.remove("a/b").unwrap();
    store.remove_folder("a").unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    fill(&*log, 0..1, 1);
    assert_eq!(fs::metadata(&home).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(fs::read(home.join("format")).unwrap(), b"logferry home 2\nlogferry home 2\n");
    assert_eq!(store.scratch(), home.join("tmp"));
}

#[test]
fn a_later_home_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let opened_earlier = open_directory(folder.path()).unwrap();
    let marker = folder.path().join("format");
    fs::write(&marker, "logferry home 3\n").unwrap();
    assert_fails!(open_directory(folder.path()), Unusable(_), "version 3");
    assert_fails!(append(&*opened_earlier.sequence("log"), 0, 1), Unusable(_));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_fails!(open_directory(&marker), Unusable(_), "is a file");
}

#[test]
fn a_later_entry_is_refused_untouched() {
    let fixture = Fixture::with_entries(2);
    let bytes = fixture.edit(0, |bytes| {
        raise_version(&mut bytes[FRAME_BYTES..]);
        bytes.truncate(FRAME_BYTES + 50);
    });
    assert_fails!(fixture.open().entries(0, 9), Unusable(_), "version 3");
    assert_fails!(append(&*fixture.open(), 1, 1), Unusable(_));
    assert_eq!(fs::read(fixture.segment(0)).unwrap(), bytes);
}

#[test]
fn a_last_entry_cut_at_any_byte_is_a_torn_tail() {
    let fixture = Fixture::with_entries(2);
    let whole = fixture.edit(0, |_| {});
    assert_eq!(whole.len(), 2 * FRAME_BYTES);
    for length in FRAME_BYTES..whole.len() {
        fs::write(fixture.segment(0), &whole[..length]).unwrap();
        assert_holds(&*fixture.open(), 0..1, BODY_BYTES);
        fs::write(fixture.segment(0), &whole[..length]).unwrap();
        fill(&*fixture.open(), 1..2, BODY_BYTES);
        assert_eq!(fs::read(fixture.segment(0)).unwrap(), whole, "cut at {length}");
    }
}

#[test]
fn an_unmarked_last_entry_counts_only_if_it_is_intact() {
    let fixture = Fixture::with_entries(2);
    let marked = fixture.edit(0, |_| {});
    let mark = marked.len() - MARK_BYTES;
    let unmarked = fixture.edit(0, |bytes| bytes[mark..].fill(0));
    assert_holds(&*fixture.open(), 0..2, BODY_BYTES);
    assert_eq!(fs::read(fixture.segment(0)).unwrap(), marked);
    // One wrong byte before the body is corrected, so this makes two wrong.
    let parity = FRAME_BYTES + 48 + 6..FRAME_BYTES + 48 + 6 + 8;
    for offset in (FRAME_BYTES..mark).filter(|offset| !parity.contains(offset)) {
        fixture.edit(0, |bytes| {
            bytes.clone_from(&unmarked);
            bytes[offset] ^= 1;
            bytes[offset ^ 1] ^= 1;
        });
        assert_holds(&*fixture.open(), 0..1, BODY_BYTES);
    }
}

#[test]
fn marks_inside_a_body_prove_nothing() {
    let fixture = Fixture::with_entries(3);
    let copy = Bytes::from(fixture.edit(0, |_| {}));
    fixture.edit(0, |bytes| bytes.truncate(FRAME_BYTES));
    assert_eq!(fixture.open().append(1, b"", &vec![copy]).unwrap(), Appended::Won);
    fixture.edit(0, |bytes| {
        bytes[FRAME_BYTES..][..2].fill(0);
        bytes.truncate(bytes.len() - MARK_BYTES);
    });
    assert_holds(&*fixture.open(), 0..1, BODY_BYTES);
}

#[test]
fn two_wrong_bytes_anywhere_are_never_the_end() {
    let fixture = Fixture::with_entries(7);
    for (first, count) in [(0, 4), (4, 3)] {
        for offset in (0..count * FRAME_BYTES).step_by(2) {
            let whole = fixture.edit(first, |_| {});
            fixture.edit(first, |bytes| bytes[offset..][..2].iter_mut().for_each(|it| *it ^= 0x10));
            let (hit, within) = (first + (offset / FRAME_BYTES) as u64, offset % FRAME_BYTES);
            let log = fixture.open();
            if within < 48 + 6 {
                assert_fails!(
                    log.entries(0, 9),
                    Damaged { position, .. } if position == Some(hit),
                    ".segment"
                );
            } else {
                // Bodies are checked by their readers.
                assert_eq!(log.entries(0, 9).unwrap().len(), 7, "{first} at {offset}");
            }
            for other in (0..7).filter(|&other| other != hit) {
                assert_eq!(log.entries(other, 1).unwrap()[0].head, head(other));
                assert_eq!(log.body(other, 0..10).unwrap(), content(other, BODY_BYTES));
            }
            assert_eq!(append(&*log, 6, 1).unwrap(), Appended::Lost);
            fs::write(fixture.segment(first), whole).unwrap();
        }
    }
}

#[test]
fn one_wrong_byte_outside_a_body_is_corrected_in_either_version() {
    for (version, frame_bytes) in [(Version::V1, FRAME_BYTES - 8), (Version::V2, FRAME_BYTES)] {
        let fixture = Fixture::with_entries(0);
        let store = fixture.store();
        let maintenance = store.maintenance().unwrap();
        for position in 0..6 {
            let entry = Entry { position, head: head(position).into(), body_bytes: 0 };
            let body = vec![content(position, BODY_BYTES)];
            maintenance.import("log", version, 0, &[(&entry, &body)]).unwrap();
        }
        let body_end = frame_bytes - MARK_BYTES - 8;
        let is_in_body = |at| (body_end - BODY_BYTES..body_end).contains(&(at % frame_bytes));
        // The end of a closed segment, and of the newest.
        for (first, frame) in [(0, 3), (4, 1)] {
            let whole = fixture.edit(first, |_| {});
            for offset in (frame * frame_bytes..whole.len()).filter(|&at| !is_in_body(at)) {
                fixture.edit(first, |bytes| bytes[offset] ^= offset as u8 | 1);
                let flaws = maintenance.scrub("log", false).unwrap();
                if version == Version::V1 && (48..54).contains(&(offset % frame_bytes)) {
                    assert_eq!(flaws[0].kind, FlawKind::Correctable);
                    assert_fails!(fixture.open().entries(0, 9), Damaged { .. });
                } else {
                    assert_holds(&*fixture.open(), 0..6, BODY_BYTES);
                }
                assert_eq!(maintenance.scrub("log", true).unwrap().len(), flaws.len());
                assert_eq!(fixture.edit(first, |_| {}), whole, "{version:?} at {offset}");
            }
        }
    }
}

#[test]
fn a_trim_removes_the_bytes_of_part_of_a_segment() {
    let fixture = Fixture::with_entries(3);
    let (log, stale) = (fixture.open(), fixture.open());
    assert_holds(&*stale, 0..3, BODY_BYTES);
    log.trim(1).unwrap();
    assert!(!fixture.segment(0).exists());
    assert_eq!(fs::read(fixture.segment(1)).unwrap().len(), 2 * FRAME_BYTES);
    fill(&*stale, 3..4, BODY_BYTES);
    assert_fails!(stale.body(0, 0..1), StoreError::Trimmed { floor: 1 });
    assert_holds(&*fixture.open(), 1..4, BODY_BYTES);
    assert!(fixture.store().maintenance().unwrap().scrub("log", false).unwrap().is_empty());

    // A large remainder is copied once the file is an hour old.
    fill(&*log, 4..5, 2 << 20);
    log.trim(4).unwrap();
    assert_eq!(log.floor().unwrap(), 3);
    let long_ago = crate::checks::system_time() - Duration::from_secs(3601);
    File::open(fixture.segment(3)).unwrap().set_modified(long_ago).unwrap();
    log.trim(4).unwrap();
    assert_eq!(log.floor().unwrap(), 4);
    assert_holds(&*fixture.open(), 4..5, 2 << 20);
}

#[test]
fn a_missing_or_shortened_segment_is_damage() {
    let fixture = Fixture::with_entries(10);
    fixture.edit(4, |bytes| bytes.truncate(2 * FRAME_BYTES + 60));
    assert_fails!(fixture.open().entries(0, 20), Damaged { position: Some(6), .. });
    fs::remove_file(fixture.segment(4)).unwrap();
    assert_fails!(fixture.open().entries(0, 20), Damaged { position: Some(4), .. });
    assert_holds(&*fixture.open(), 8..10, BODY_BYTES);
    assert_fails!(append(&*fixture.open(), 11, 1), Damaged { position: Some(10), .. });
}

#[test]
fn a_removed_sequence_is_not_brought_back() {
    let folder = tempfile::tempdir().unwrap();
    let store = open_directory(folder.path()).unwrap();
    let log = store.sequence("job/0");
    fill(&*log, 0..2, 1);
    store.remove_folder("job").unwrap();
    assert_fails!(append(&*log, 2, 1), Missing(_));
    assert_holds(&*log, 0..0, 0);
}

#[test]
fn a_held_lock_names_its_holder_and_lets_readers_by() {
    let fixture = Fixture::with_entries(1);
    let lock = File::open(fixture.0.path().join("sequences/log/LOCK")).unwrap();
    lock.lock().unwrap();
    let holder = format!("process {}", std::process::id());
    assert_fails!(append(&*fixture.open(), 1, 1), Unavailable(_), &holder);
    assert_holds(&*fixture.open(), 0..1, BODY_BYTES);

    // An entry whose mark a power cut took may have been acknowledged, so it is not the end.
    fixture.edit(0, |bytes| bytes[FRAME_BYTES - MARK_BYTES..].fill(0));
    assert_fails!(fixture.open().entries(0, 9), Unavailable(_), &holder);
}

#[test]
fn a_whole_frame_is_not_trusted_while_its_writer_lives() {
    let fixture = Fixture::with_entries(2);
    fixture.edit(0, |bytes| bytes[2 * FRAME_BYTES - MARK_BYTES..].fill(0));
    let writer = File::open(fixture.segment(0)).unwrap();
    writer.lock().unwrap();
    let reader = fixture.open();
    assert_holds(&*reader, 0..1, BODY_BYTES);
    // Its fsync fails, and it takes the frame back.
    fixture.edit(0, |bytes| bytes.truncate(FRAME_BYTES));
    drop(writer);
    fill(&*fixture.open(), 1..2, 99);
    assert_holds(&*reader, 1..2, 99);
}

/// Meets the test twice after its first half has been written.
struct Stalling(Barrier);

impl Body for Stalling {
    fn bytes(&self) -> u64 {
        200_000
    }

    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_> {
        Box::new((0..2).map(|half| {
            (0..2 * half).for_each(|_| _ = self.0.wait());
            Ok(content(0, 100_000))
        }))
    }
}

#[test]
fn readers_do_not_wait_for_a_stalled_writer() {
    let fixture = Fixture::with_entries(1);
    let (shared, body) = (fixture.open(), Stalling(Barrier::new(2)));
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| shared.append(1, b"", &body).unwrap());
        body.0.wait();
        let seen = [&shared, &fixture.open()].map(|log| log.entries(0, 9));
        body.0.wait();
        seen
    });
    assert_eq!(seen.map(|entries| entries.unwrap().len()), [1, 1]);
    assert_eq!(shared.last().unwrap().unwrap().body_bytes, 200_000);
}

#[test]
fn a_follower_beside_rolls_and_trims_sees_no_damage_and_no_false_end() {
    let fixture = Fixture::with_entries(1);
    let written = std::sync::atomic::AtomicU64::new(1);
    let order = std::sync::atomic::Ordering::SeqCst;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let log = fixture.open();
            for position in 1..300 {
                fill(&*log, position..position + 1, BODY_BYTES);
                written.store(position + 1, order);
                log.trim(position - position % 3).unwrap();
            }
        });
        let (log, mut next) = (fixture.open(), 0);
        while !writer.is_finished() {
            let due = written.load(order);
            assert!(fixture.open().last().unwrap().unwrap().position + 1 >= due);
            match log.entries(next, usize::MAX) {
                Err(StoreError::Trimmed { floor }) => next = floor,
                entries => {
                    next += entries.unwrap().len() as u64;
                    assert!(next >= due);
                }
            }
        }
    });
}
