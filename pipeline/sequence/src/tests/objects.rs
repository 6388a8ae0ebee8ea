//! The object back end against a store that misbehaves, and the requests that it makes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::TryStreamExt;
use logferry_runtime::runtime;
use object_store::{ObjectStore, ObjectStoreExt};

use super::faulty_store::FaultyStore;
use super::{append, assert_fails, assert_holds, content, fill, head, raise_version};
use crate::StoreError::{self, Damaged, Trimmed, Unavailable, Unusable};
use crate::{Appended, Entry, Sequence, Store, Version, open_objects, open_objects_on};

const LONG: Duration = Duration::from_secs(3600);
const IN_A_BLOB: usize = 40_000;

#[derive(Default)]
struct Fixture(Arc<FaultyStore>);

impl Fixture {
    fn open(&self, floor_ttl: Duration) -> Result<Arc<dyn Store>, StoreError> {
        open_objects_on(self.0.clone(), "home".into(), "s3://test/home", floor_ttl)
    }

    fn faulty(&self, floor_ttl: Duration) -> Arc<dyn Sequence> {
        self.open(floor_ttl).unwrap().sequence("log")
    }

    /// A handle that is spared the faults, and whose trims delete at once.
    fn other(&self) -> Arc<dyn Sequence> {
        let store = open_objects_on(self.0.inner.clone(), "home".into(), "other", Duration::ZERO);
        store.unwrap().sequence("log")
    }

    fn count(&self, folder: &str) -> usize {
        let listing = self.0.inner.list(Some(&folder.into()));
        runtime().block_on(listing.try_collect::<Vec<_>>()).unwrap().len()
    }

    fn get(&self, key: &str) -> Vec<u8> {
        let get = async { self.0.inner.get(&key.into()).await?.bytes().await };
        runtime().block_on(get).unwrap().into()
    }

    fn put(&self, key: &str, bytes: Vec<u8>) {
        (runtime().block_on(self.0.inner.put(&key.into(), bytes.into()))).unwrap();
    }

    fn verbs(&self) -> String {
        let requests = self.0.take_requests();
        let verbs = requests.iter().filter_map(|line| line.split(' ').next());
        verbs.collect::<Vec<_>>().join(" ")
    }
}

const ENTRIES: &str = "home/sequences/log/ENTRIES";
const BODIES: &str = "home/sequences/log/BODIES";

fn entry_key(position: u64) -> String {
    format!("{ENTRIES}/{position:020}")
}

#[test]
fn stores_without_conditional_writes_are_refused() {
    assert_fails!(open_objects("oss://bucket/home"), Unusable(_), "create-if-absent");
    assert_fails!(open_objects("gs://bucket/home"), Unusable(_), "s3://");
    let fixture = Fixture::default();
    fixture.0.ignores_if_match.store(true, SeqCst);
    assert_fails!(fixture.open(LONG), Unusable(_), "If-Match");
    fixture.0.ignores_if_none_match.store(true, SeqCst);
    assert_fails!(fixture.open(LONG), Unusable(_), "If-None-Match");
    assert_eq!(fixture.count("home"), 0);
}

#[test]
fn later_versions_are_refused_untouched() {
    let fixture = Fixture::default();
    fill(&*fixture.other(), 0..1, 10);
    let mut entry = fixture.get(&entry_key(0));
    raise_version(&mut entry);
    fixture.put(&entry_key(0), entry);
    assert_fails!(fixture.other().last(), Unusable(_), "version 3");

    assert_eq!(fixture.get("home/format"), b"logferry home 2\nlogferry home 2\n");
    fixture.put("home/format", b"logferry home 3\n".into());
    assert_fails!(fixture.open(LONG), Unusable(_), "s3://test/home");
    assert_eq!(fixture.verbs(), "GET");
}

#[test]
fn a_create_that_meets_its_own_first_attempt_has_won() {
    let fixture = Fixture::default();
    fixture.0.loses_replies.store(true, SeqCst);
    let (log, twin) = (fixture.faulty(Duration::ZERO), fixture.faulty(LONG));
    fill(&*log, 0..3, IN_A_BLOB);
    // The very same content from another writer still loses, and takes its blob back.
    assert_eq!(append(&*twin, 0, IN_A_BLOB).unwrap(), Appended::Lost);
    assert_eq!(fixture.count(BODIES), 3);
    log.trim(1).unwrap();
    assert_holds(&*fixture.other(), 1..3, IN_A_BLOB);
}

#[test]
fn a_writer_that_stalls_in_its_create_brings_no_number_back() {
    let fixture = Fixture::default();
    let (log, other) = (fixture.faulty(LONG), fixture.other());
    fill(&*log, 0..1, 10);
    let reader = fixture.faulty(LONG);
    assert_holds(&*reader, 0..1, 10);
    *fixture.0.before_put.lock().unwrap() = Some(Box::new(move || {
        fill(&*other, 1..4, 10);
        other.trim(3).unwrap();
    }));
    assert_fails!(append(&*log, 1, IN_A_BLOB), Unavailable(_), "trimmed");
    assert_eq!(fixture.count(ENTRIES), 2);
    for reader in [log, reader, fixture.other()] {
        assert_fails!(reader.entries(1, 1), Trimmed { floor: 3 });
        assert_holds(&*reader, 3..4, 10);
    }
    fixture.other().trim(3).unwrap();
    assert_eq!((fixture.count(ENTRIES), fixture.count(BODIES)), (1, 0));
}

#[test]
fn a_win_that_was_trimmed_since_is_not_reported_lost() {
    for loses_replies in [false, true] {
        let fixture = Fixture::default();
        let (log, other) = (fixture.faulty(LONG), fixture.other());
        fill(&*log, 0..1, 10);
        let (inner, stranger) = (fixture.0.inner.clone(), Fixture::default());
        fill(&*stranger.other(), 0..2, 10);
        fixture.0.loses_replies.store(loses_replies, SeqCst);
        *fixture.0.after_put.lock().unwrap() = Some(Box::new(move || {
            fill(&*other, 2..3, 10);
            other.trim(2).unwrap();
            // A third, stalled writer creates the freed name, so the retry meets a foreign entry.
            let (path, bytes) = (entry_key(1).into(), stranger.get(&entry_key(1)).into());
            runtime().block_on(inner.put(&path, bytes)).unwrap();
        }));
        assert_fails!(append(&*log, 1, 10), Unavailable(_));
    }
}

#[test]
fn a_stalled_trimmer_does_not_lower_the_floor() {
    let fixture = Fixture::default();
    let (log, other) = (fixture.faulty(Duration::ZERO), fixture.other());
    fill(&*log, 0..9, 10);
    log.trim(1).unwrap();
    *fixture.0.before_put.lock().unwrap() = Some(Box::new(move || other.trim(7).unwrap()));
    log.trim(3).unwrap();
    assert_eq!(fixture.other().floor().unwrap(), 7);
}

#[test]
fn deleting_waits_until_idle_readers_know_the_floor() {
    let fixture = Fixture::default();
    let patient = fixture.faulty(LONG);
    fill(&*patient, 0..6, IN_A_BLOB);
    patient.trim(2).unwrap();
    patient.trim(4).unwrap();
    assert_eq!((patient.floor().unwrap(), fixture.count(ENTRIES)), (2, 6));

    let floor_ttl = Duration::from_millis(10);
    std::thread::sleep(floor_ttl * 7);
    fixture.faulty(floor_ttl).trim(2).unwrap();
    assert_eq!((fixture.count(ENTRIES), fixture.count(BODIES)), (4, 4));
}

#[test]
fn damage_and_holes_are_never_the_end() {
    let fixture = Fixture::default();
    fill(&*fixture.other(), 0..5, 10);
    let whole = fixture.get(&entry_key(2));
    for offset in 0..whole.len() {
        // Two wrong bytes in the header, nonce or head are beyond correction.
        let (mut flipped, at) = (whole.clone(), offset % (48 + 16 + 6));
        flipped[at] ^= 0x10;
        flipped[at ^ 1] ^= 0x10;
        for bytes in [flipped, whole[..offset].to_vec()] {
            fixture.put(&entry_key(2), bytes);
            assert_fails!(fixture.other().entries(0, 9), Damaged { position: Some(2), .. });
        }
    }
    (runtime().block_on(fixture.0.inner.delete(&entry_key(2).into()))).unwrap();
    for from in [0, 2] {
        assert_fails!(fixture.other().entries(from, 9), Damaged { position: Some(2), .. });
    }
}

#[test]
fn one_wrong_byte_in_an_entry_floor_or_hint_is_corrected_in_either_version() {
    for version in [Version::V1, Version::V2] {
        let fixture = Fixture::default();
        let store = fixture.open(LONG).unwrap();
        let maintenance = store.maintenance().unwrap();
        let entry = Entry { position: 5, head: head(5).into(), body_bytes: 0 };
        maintenance.import("log", version, 5, &[(&entry, &vec![content(5, IN_A_BLOB)])]).unwrap();
        assert_eq!(maintenance.sequence_names(None).unwrap(), ["log"]);
        let [floor, hint] = ["FLOOR", "HINT"].map(|name| format!("home/sequences/log/{name}"));
        for key in [entry_key(5), floor, hint] {
            let whole = fixture.get(&key);
            for offset in 0..whole.len() {
                let mut flipped = whole.clone();
                flipped[offset] ^= offset as u8 | 1;
                fixture.put(&key, flipped);
                if version == Version::V2 {
                    assert_holds(&*fixture.other(), 5..6, IN_A_BLOB);
                }
                assert_eq!(maintenance.scrub("log", true).unwrap().len(), 1);
                assert_eq!(fixture.get(&key), whole, "{version:?}, {key} at {offset}");
            }
        }
        assert_holds(&*fixture.other(), 5..6, IN_A_BLOB);
    }
}

#[test]
fn requests_for_appending_and_following() {
    let fixture = Fixture::default();
    let (writer, reader) = (fixture.faulty(LONG), fixture.faulty(LONG));
    fill(&*writer, 0..1, 10);
    assert_holds(&*reader, 0..1, 10);
    fixture.verbs();

    assert_eq!(reader.entries(1, 100).unwrap(), []);
    assert_eq!(fixture.verbs(), "GET");
    fill(&*writer, 1..2, 10);
    assert_eq!(fixture.verbs(), "PUT GET");
    assert_eq!(reader.entries(1, 100).unwrap().len(), 1);
    assert_eq!(fixture.verbs(), "GET GET GET");
    fill(&*writer, 2..3, IN_A_BLOB);
    assert_eq!(fixture.verbs(), "PUT PUT GET");
    assert_eq!(reader.entries(2, 100).unwrap().len(), 1);
    assert!(fixture.0.take_requests().iter().all(|line| !line.contains("BODIES")));
    reader.body(1, 0..10).unwrap();
    reader.body(2, 0..10).unwrap();
    assert_eq!(fixture.verbs(), "GET");
}

#[test]
fn the_tail_of_a_long_sequence_takes_few_requests() {
    let fixture = Fixture::default();
    let count = 64 * 80;
    fill(&*fixture.other(), 0..count, 0);
    let requests_for_last = || {
        let log = fixture.faulty(LONG);
        fixture.verbs();
        assert_eq!(log.last().unwrap().unwrap().position, count - 1);
        let verbs = fixture.verbs();
        assert!(!verbs.contains("LIST"));
        verbs.split(' ').count()
    };
    // The hint is as far behind as it gets.
    assert_eq!(requests_for_last(), 20);
    fixture.put("home/sequences/log/HINT", b"damaged".into());
    assert_eq!(requests_for_last(), 32);
}

/// A test cannot safely set its own environment, so it runs once more as a child that has it.
#[test]
fn a_url_opens_with_keys_from_the_environment() {
    const URL: &str = "LOGFERRY_TEST_CHILD_HOME";
    if let Ok(url) = std::env::var(URL) {
        fill(&*open_objects(&url).unwrap().sequence("log"), 0..3, IN_A_BLOB);
        assert_holds(&*open_objects(&url).unwrap().sequence("log"), 0..3, IN_A_BLOB);
        assert_fails!(open_objects("s3://absent/home"), Unavailable(_), "s3://absent/home");
        return;
    }
    let endpoint = std::env::var("LOGFERRY_TEST_S3").expect("no S3 server: run tests/run");
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("a_url_opens_with_keys_from_the_environment")
        .env_clear()
        .env(URL, format!("s3://test/sequence/{:016x}/", fastrand::u64(..)))
        .env("AWS_ENDPOINT_URL", endpoint)
        .env("AWS_ACCESS_KEY_ID", "testkey")
        .env("AWS_SECRET_ACCESS_KEY", "testsecret")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&child.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}
