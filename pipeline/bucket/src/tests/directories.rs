//! A directory never shows a partial or leftover file.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use super::*;
use crate::directory::atomic_write::{self, STAGING};

/// A bucket that does not exist yet, at `out` in an empty directory.
fn fresh() -> (TempDir, Bucket) {
    let place = TempDir::new().unwrap();
    let bucket = open_in(place.path());
    (place, bucket)
}

fn open_in(place: &Path) -> Bucket {
    Bucket::open(&spec(place.join("out").to_str().unwrap()), &place.join("scratch")).unwrap()
}

#[test]
fn objects_come_back_whatever_their_size_and_however_they_were_written() {
    let (place, bucket) = fresh();
    let mut random = fastrand::Rng::with_seed(7);
    for length in [0, 1, 256 << 10, (256 << 10) + 1, 300 << 10, 3 * MIB] {
        for header in [0, length.min(5), length] {
            let mut bytes = noise(length);
            let (mut spool, mut rest) = (bucket.spool().unwrap(), &bytes[..]);
            while !rest.is_empty() {
                let piece = random.usize(..=rest.len().min(400_000));
                spool.write(rest.split_off(..piece).unwrap()).unwrap();
            }
            if header > 0 {
                bytes[..header].reverse();
                spool.overwrite_start(&bytes[..header]).unwrap();
            }
            assert!(spool.overwrite_start(&vec![0; length + 1]).is_err());
            assert_eq!(wait(bucket.publish("a/b", "", spool)), Ok(stored(&bytes)));
            assert!(fs::read(place.path().join("out/a/b")).unwrap() == bytes);
            assert_eq!(wait(bucket.inspect("a/b")), Ok(Some(stored(&bytes))));
            assert_eq!(tree(&place.path().join("out")), ["a", "a/b"]);
        }
    }
}

#[test]
fn spooling_probing_and_reading_create_nothing() {
    let (place, bucket) = fresh();
    let spool = spooled(&bucket, &noise(MIB));
    wait(bucket.probe("deep/down/")).unwrap();
    wait(bucket.probe("")).unwrap();
    wait(bucket.sweep("")).unwrap();
    assert_eq!(wait(bucket.get("a")), Ok(None));
    assert_eq!(wait(bucket.inspect("a")), Ok(None));
    assert_eq!(wait(bucket.list("")), Ok(vec![]));
    assert_eq!(tree(place.path()), [""; 0]);
    drop(spool);
}

#[test]
fn objects_have_the_permissions_of_any_new_file() {
    let (place, bucket) = fresh();
    let ordinary = File::create(place.path().join("ordinary")).unwrap().metadata().unwrap();
    for (key, length) in [("small", 1), ("large", MIB), ("large", MIB), ("small", 2)] {
        publish(&bucket, key, &noise(length)).unwrap();
        let metadata = fs::metadata(place.path().join("out").join(key)).unwrap();
        assert_eq!(metadata.permissions(), ordinary.permissions());
    }
}

#[test]
fn keys_stay_inside_the_bucket() {
    let (place, bucket) = fresh();
    let absolute = place.path().join("absolute");
    for key in ["../up", "a/../../up", absolute.to_str().unwrap(), "", "a//b", "a/", ".", "a\0b"] {
        assert_says(publish(&bucket, key, b"x").unwrap_err(), &["the path", "remove it"]);
        assert!(wait(bucket.get(key)).is_err());
    }
    assert!(wait(bucket.list("../")).is_err());
    assert!(wait(bucket.sweep("../")).is_err());
    assert!(wait(bucket.probe("..")).is_err());
    assert!(publish(&bucket, &format!("{STAGING}/a"), b"x").is_err());
    assert_eq!(tree(place.path()), [""; 0]);
}

#[test]
fn a_blocked_path_is_named_and_works_once_cleared() {
    let (place, bucket) = fresh();
    let out = place.path().join("out");
    fs::write(&out, "a file").unwrap();
    assert_says(wait(bucket.probe("logs")).unwrap_err(), &[out.to_str().unwrap(), "in the way"]);
    let error = publish(&bucket, "logs/a", &noise(MIB)).unwrap_err();
    assert!(!error.is_missing_bucket());
    assert_says(error, &[out.to_str().unwrap(), "in the way"]);

    // This spool had to wait in the scratch directory.
    let spool = spooled(&bucket, &noise(MIB));
    fs::remove_file(&out).unwrap();
    wait(bucket.publish("logs/a", "", spool)).unwrap();
    assert!(fs::read(out.join("logs/a")).unwrap() == noise(MIB));
    assert_says(publish(&bucket, "logs", b"x").unwrap_err(), &["in the way"]);
    assert_eq!(tree(place.path()), ["out", "out/logs", "out/logs/a", "scratch"]);

    fs::remove_dir_all(&out).unwrap();
    publish(&bucket, "logs/b", b"x").unwrap();
    assert_eq!(tree(&out), ["logs", "logs/b"]);
}

#[test]
fn a_file_system_without_unnamed_files_gets_a_copy() {
    let place = TempDir::new().unwrap();
    let target = place.path().join("object");
    for length in [3 * MIB + 1, 0] {
        atomic_write::copy_into_place(&Bytes::from(noise(length)).into(), place.path(), &target)
            .unwrap();
        assert!(fs::read(&target).unwrap() == noise(length));
        assert_eq!(tree(place.path()), ["object"]);
    }
}

#[test]
fn sweeping_removes_unlocked_staging_files_and_keeps_locked_ones() {
    let (place, bucket) = fresh();
    publish(&bucket, "day/a", b"x").unwrap();
    let staging = place.path().join("out/day").join(STAGING);
    fs::create_dir(&staging).unwrap();
    let locked = File::create(staging.join("locked")).unwrap();
    locked.lock().unwrap();
    for prefix in ["day/a", "day/", "d", ""] {
        fs::write(staging.join("dead"), "x").unwrap();
        assert_eq!(wait(bucket.list("")).unwrap(), ["day/a"]);
        wait(bucket.sweep(prefix)).unwrap();
        assert_eq!(tree(&staging), ["locked"]);
    }
    locked.unlock().unwrap();
    wait(bucket.sweep("day/a")).unwrap();
    assert!(!staging.exists());
}

#[test]
fn racing_overwrites_all_succeed_and_readers_see_whole_objects() {
    let (place, bucket) = fresh();
    let versions = [noise(10), noise(300_000), noise(1000), noise(400_000)];
    std::thread::scope(|scope| {
        for version in &versions {
            scope.spawn(|| {
                for _ in 0..25 {
                    publish(&bucket, "key", version).unwrap();
                    assert!(versions.contains(&fs::read(place.path().join("out/key")).unwrap()));
                }
            });
        }
    });
    assert_eq!(tree(place.path()), ["out", "out/key"]);
}

#[test]
fn a_write_succeeds_beside_deletions_that_empty_its_directory() {
    let (place, bucket) = fresh();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let (bucket, key) = (&bucket, format!("deep/down/{name}"));
            scope.spawn(move || {
                for _ in 0..150 {
                    publish(bucket, &key, b"text").unwrap();
                    assert_eq!(wait(bucket.get(&key)), Ok(Some("text".into())));
                    wait(bucket.delete(std::slice::from_ref(&key))).unwrap();
                }
            });
        }
    });
    assert_eq!(tree(place.path()), ["out"]);
}

/// The test starts itself again as the writer that it kills.
#[test]
fn a_killed_writer_leaves_only_whole_objects() {
    const PLACE: &str = "LOGFERRY_TEST_WRITE_IN";
    let object = noise(2 * MIB);
    if let Some(place) = std::env::var_os(PLACE) {
        let bucket = open_in(Path::new(&place));
        return (0..500).for_each(|n| assert!(publish(&bucket, &n.to_string(), &object).is_ok()));
    }
    for delay_ms in [0, 3, 7, 12, 20] {
        let place = TempDir::new().unwrap();
        let out = place.path().join("out");
        let mut writer = Command::new(std::env::current_exe().unwrap());
        writer.arg("a_killed_writer_leaves_only").env(PLACE, place.path()).stdout(Stdio::null());
        let mut writer = writer.spawn().unwrap();
        until("an object appears", || out.join("0").exists());
        std::thread::sleep(Duration::from_millis(delay_ms));
        writer.kill().unwrap();
        writer.wait().unwrap();
        for name in tree(&out) {
            assert!(
                name.parse::<u32>().is_ok() && fs::read(out.join(&name)).unwrap() == object,
                "{name}"
            );
        }
    }
}
