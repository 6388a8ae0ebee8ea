//! One suite for every back end. Each call of `open` stands for another process.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::memory::InMemory;

use super::{append, assert_fails, assert_holds, content, fill};
use crate::StoreError::{Damaged, Missing, Trimmed, Unavailable, Unusable};
use crate::{Appended, Body, SimulatedDisk, Store, StoreError, open_directory, open_objects_on};

struct BackEnd {
    open: Box<dyn Fn() -> Arc<dyn Store> + Sync>,
    /// How many entries each writer of a race adds.
    race_entries: usize,
}

fn directory() -> BackEnd {
    let folder = tempfile::tempdir().unwrap();
    BackEnd {
        open: Box::new(move || open_directory(&folder.path().join("home")).unwrap()),
        race_entries: 40,
    }
}

fn simulated() -> BackEnd {
    let disk = SimulatedDisk::new(0);
    BackEnd { open: Box::new(move || disk.open().unwrap()), race_entries: 200 }
}

fn objects(store: Arc<dyn ObjectStore>, race_entries: usize) -> BackEnd {
    let prefix = format!("sequence/{:016x}", fastrand::u64(..));
    let url = format!("s3://test/{prefix}");
    let open = move || open_objects_on(store.clone(), (&*prefix).into(), &url, Duration::ZERO);
    BackEnd { open: Box::new(move || open().unwrap()), race_entries }
}

fn memory() -> BackEnd {
    objects(Arc::new(InMemory::new()), 200)
}

fn seaweed() -> BackEnd {
    let endpoint = std::env::var("LOGFERRY_TEST_S3").expect("no S3 server: run tests/run");
    let store = AmazonS3Builder::new()
        .with_endpoint(endpoint)
        .with_allow_http(true)
        .with_bucket_name("test")
        .with_region("us-east-1")
        .with_access_key_id("testkey")
        .with_secret_access_key("testsecret");
    objects(Arc::new(store.build().unwrap()), 1)
}

macro_rules! on_every_back_end {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn directory() { super::$test(&super::directory()) }
            #[test]
            fn simulated() { super::$test(&super::simulated()) }
            #[test]
            fn memory() { super::$test(&super::memory()) }
            #[test]
            fn seaweed() { super::$test(&super::seaweed()) }
        }
    )*};
}

on_every_back_end!(
    entries_come_back,
    bodies_of_every_size_come_back,
    a_failing_body_leaves_no_entry,
    races_have_one_winner,
    trimmed_positions_stay_gone,
    blobs_and_notes,
    folders_are_removed_whole,
    names_cannot_leave_the_home,
);

fn entries_come_back(back_end: &BackEnd) {
    let (writer, reader) = ((back_end.open)(), (back_end.open)());
    let (writer, reader) = (writer.sequence("a/b"), reader.sequence("a/b"));
    assert_holds(&*reader, 0..0, 0);
    assert_eq!(reader.floor().unwrap(), 0);
    reader.trim(5).unwrap();

    fill(&*writer, 0..20, 10);
    assert_holds(&*reader, 0..20, 10);
    assert_eq!(reader.entries(6, 5).unwrap().len(), 5);
    assert_eq!(reader.entries(6, 0).unwrap(), []);
    assert_eq!(reader.entries(20, 5).unwrap(), []);
    assert_eq!(reader.entries(u64::MAX, 5).unwrap(), []);
    assert_fails!(reader.body(20, 0..1), Missing(_));

    let late = (back_end.open)().sequence("a/b");
    assert_eq!(append(&*late, 19, 50_000).unwrap(), Appended::Lost);
    fill(&*late, 20..21, 10);
    assert_holds(&*writer, 0..21, 10);
}

fn bodies_of_every_size_come_back(back_end: &BackEnd) {
    let (writer, reader) = ((back_end.open)(), (back_end.open)());
    let (writer, reader) = (writer.sequence("log"), reader.sequence("log"));
    for (position, bytes) in (0..).zip([0, 1, 32 << 10, (32 << 10) + 1, (8 << 20) + 70_000]) {
        let whole = content(position, bytes);
        let chunks = vec![whole.slice(..bytes / 3), Bytes::new(), whole.slice(bytes / 3..)];
        let head = content(position, bytes.min(40_000));
        assert_eq!(writer.append(position, &head, &chunks).unwrap(), Appended::Won);
        assert!(reader.last().unwrap().unwrap().head == head);
        for range in [0..bytes, bytes / 2..bytes * 3 / 4, bytes..bytes] {
            let read = reader.body(position, range.start as u64..range.end as u64);
            assert!(read.unwrap() == whole[range]);
        }
        assert_fails!(reader.body(position, 0..bytes as u64 + 1), Damaged { .. });
    }
}

/// States one length, and then gives these chunks.
struct Unreliable(u64, Vec<Result<Bytes, StoreError>>);

impl Body for Unreliable {
    fn bytes(&self) -> u64 {
        self.0
    }

    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_> {
        Box::new(self.1.iter().cloned())
    }
}

fn a_failing_body_leaves_no_entry(back_end: &BackEnd) {
    let store = (back_end.open)();
    let log = store.sequence("log");
    fill(&*log, 0..1, 10);
    let chunk = || Ok(content(0, 100_000));
    for stated in [10, 200_000, 20 << 20] {
        let body = Unreliable(stated, vec![chunk()]);
        assert_fails!(log.append(1, b"", &body), Unavailable(_), "length");
    }
    let body = Unreliable(20 << 20, vec![chunk(), Err(Missing("source".into()))]);
    assert_fails!(log.append(1, b"", &body), Missing(_), "source");
    assert_fails!(store.put_blob("some/blob", &body), Missing(_), "source");
    assert_eq!(store.list("some").unwrap(), []);
    fill(&*log, 1..2, 10);
    assert_holds(&*(back_end.open)().sequence("log"), 0..2, 10);
}

fn races_have_one_winner(back_end: &BackEnd) {
    let write = |writer: u8| {
        let log = (back_end.open)().sequence("log");
        let (mut won, mut next) = (Vec::new(), 0);
        while won.len() < back_end.race_entries {
            let body = vec![Bytes::from(vec![writer; if next % 5 == 0 { 40_000 } else { 9 }])];
            match log.append(next, &[writer], &body).unwrap() {
                Appended::Won => won.push((next, writer)),
                Appended::Lost => assert_ne!(log.entries(next, 1).unwrap()[0].head[0], writer),
            }
            next = log.last().unwrap().unwrap().position + 1;
        }
        won
    };
    let mut won: Vec<_> = std::thread::scope(|scope| {
        let writers = [0, 1, 2].map(|writer| scope.spawn(move || write(writer)));
        (writers.into_iter()).flat_map(|writer| writer.join().unwrap()).collect()
    });
    won.sort_unstable();
    let log = (back_end.open)().sequence("log");
    let entries = log.entries(0, usize::MAX).unwrap();
    let stored: Vec<_> = (entries.iter()).map(|entry| (entry.position, entry.head[0])).collect();
    assert_eq!(stored, won);
    for (position, writer) in won {
        assert_eq!(log.body(position, 3..4).unwrap()[..], [writer]);
    }
}

fn trimmed_positions_stay_gone(back_end: &BackEnd) {
    let [log, stalled_writer, stalled_reader] = [(); 3].map(|()| (back_end.open)().sequence("log"));
    fill(&*stalled_writer, 0..2, 70_000);
    assert_holds(&*stalled_reader, 0..2, 70_000);
    fill(&*log, 2..5, 70_000);
    log.trim(4).unwrap();
    assert!(log.floor().unwrap() <= 4);
    fill(&*log, 5..6, 70_000);
    log.trim(u64::MAX).unwrap();
    assert_eq!(log.floor().unwrap(), 5);

    assert_eq!(append(&*stalled_writer, 2, 10).unwrap(), Appended::Lost);
    assert_fails!(stalled_reader.entries(2, 10), Trimmed { floor: 5 });
    assert_fails!(stalled_reader.body(1, 0..10), Trimmed { floor: 5 });
    assert_holds(&*stalled_reader, 5..6, 70_000);

    let fresh = || (back_end.open)().sequence("log");
    assert_eq!(append(&*fresh(), 0, 10).unwrap(), Appended::Lost);
    assert_fails!(fresh().entries(0, 1), Trimmed { floor: 5 });
    assert_eq!(fresh().last().unwrap().unwrap().position, 5);
    fresh().trim(1).unwrap();
    assert_eq!(fresh().floor().unwrap(), 5);
}

fn names(store: &dyn Store, folder: &str) -> Vec<String> {
    (store.list(folder).unwrap().into_iter()).map(|(name, _)| name).collect()
}

fn blobs_and_notes(back_end: &BackEnd) {
    let (writer, reader) = ((back_end.open)(), (back_end.open)());
    assert_eq!(reader.note("job/note").unwrap(), None);
    assert_fails!(reader.blob("job/parts/1", 0..1), Missing(_), "job/parts/1");
    assert_fails!(reader.blob("job/parts/1", 0..0), Missing(_));
    assert_eq!(reader.list("job").unwrap(), []);

    let blob = content(1, 1000);
    writer.put_blob("job/parts/1", &vec![blob.clone()]).unwrap();
    assert_eq!(reader.blob("job/parts/1", 10..1000).unwrap(), blob[10..]);
    assert_eq!(reader.blob("job/parts/1", 1000..1000).unwrap(), "");
    assert_fails!(reader.blob("job/parts/1", 10..1001), Damaged { .. });
    assert_fails!(reader.blob("job/parts/1", 2000..2001), Damaged { .. });
    for text in ["a long first note", "", "second"] {
        writer.put_note("job/note", text.into()).unwrap();
        assert_eq!(reader.note("job/note").unwrap().unwrap(), text);
    }

    writer.put_note("job2/note", "other".into()).unwrap();
    fill(&*writer.sequence("job/journal"), 0..1, 40_000);
    assert_eq!(names(&*reader, "job"), ["job/note", "job/parts/1"]);
    assert_eq!(names(&*reader, "job/parts/"), ["job/parts/1"]);
    let written = reader.list("job").unwrap()[0].1;
    assert!(written > crate::checks::system_time() - Duration::from_secs(600));

    for _ in 0..2 {
        writer.remove("job/parts/1").unwrap();
    }
    assert_eq!(names(&*reader, "job"), ["job/note"]);
    assert!(writer.scratch().is_dir());
}

fn folders_are_removed_whole(back_end: &BackEnd) {
    let store = (back_end.open)();
    for folder in ["job", "job2"] {
        fill(&*store.sequence(&format!("{folder}/0")), 0..2, 40_000);
        store.put_note(&format!("{folder}/note"), "x".into()).unwrap();
    }
    for _ in 0..2 {
        store.remove_folder("job").unwrap();
    }
    assert_holds(&*store.sequence("job/0"), 0..0, 0);
    assert_eq!(store.list("job").unwrap(), []);
    assert_holds(&*store.sequence("job2/0"), 0..2, 40_000);
    assert_eq!(names(&*store, "job2"), ["job2/note"]);
}

fn names_cannot_leave_the_home(back_end: &BackEnd) {
    let store = (back_end.open)();
    for name in ["", "/a", "../a", "a//b", "a/./b", "a/LOCK", "a b"] {
        assert_fails!(store.put_note(name, "x".into()), Unusable(_));
        assert_fails!(store.remove_folder(name), Unusable(_));
        assert_fails!(append(&*store.sequence(name), 0, 1), Unusable(_));
    }
}
