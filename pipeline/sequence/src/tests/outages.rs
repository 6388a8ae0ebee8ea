//! The directory back end on the simulated disk: a full disk, failed fsyncs, crashes, power cuts.

use bytes::Bytes;
use fastrand::Rng;

use super::{append, assert_fails, assert_holds, content, fill};
use crate::StoreError::{self, Unavailable};
use crate::{Appended, Outage, Sequence, SimulatedDisk, Store};

#[test]
fn a_full_disk_fails_the_append_and_keeps_earlier_data() {
    // In the middle of a segment, and at the start of one.
    for count in [3, 8] {
        let disk = SimulatedDisk::new(0);
        let log = disk.open().unwrap().sequence("log");
        fill(&*log, 0..count, 100);
        for free in 0..190 {
            disk.set_free_bytes(Some(free));
            assert_fails!(append(&*log, count, 100), Unavailable(_), "free some space");
            assert_holds(&*disk.open().unwrap().sequence("log"), 0..count, 100);
        }
        disk.set_free_bytes(Some(190));
        fill(&*log, count..count + 1, 100);
        disk.suffer(Outage::PowerCut);
        assert_holds(&*disk.open().unwrap().sequence("log"), 0..count + 1, 100);
    }
}

#[test]
fn a_trim_makes_room_on_a_full_disk() {
    let disk = SimulatedDisk::new(0);
    let log = disk.open().unwrap().sequence("log");
    fill(&*log, 0..10, 100);
    disk.set_free_bytes(Some(0));
    log.trim(9).unwrap();
    fill(&*log, 10..12, 100);
    assert_holds(&*log, 9..12, 100);
}

#[test]
fn a_failed_fsync_ends_that_writer() {
    let disk = SimulatedDisk::new(0);
    let log = disk.open().unwrap().sequence("log");
    fill(&*log, 0..2, 100);
    disk.fail_sync_after(0);
    for _ in 0..2 {
        assert_fails!(append(&*log, 2, 100), Unavailable(_), "restart");
    }
    assert_holds(&*log, 0..2, 100);
    fill(&*disk.open().unwrap().sequence("log"), 2..3, 100);
}

#[test]
fn an_entry_that_was_seen_after_a_failed_fsync_survives_a_power_cut() {
    let mut seen_unacknowledged = 0;
    for calls in 0..30 {
        let disk = SimulatedDisk::new(calls);
        let log = disk.open().unwrap().sequence("log");
        fill(&*log, 0..1, 100);
        disk.fail_sync_after(0);
        disk.suffer_after(calls, Outage::Crash);
        assert_fails!(append(&*log, 1, 100), Unavailable(_));
        disk.suffer(Outage::Crash);
        disk.fail_sync_after(u64::MAX);
        let seen = disk.open().unwrap().sequence("log").entries(0, 9).unwrap();
        if seen.len() == 2 {
            seen_unacknowledged += 1;
            disk.suffer(Outage::PowerCut);
            assert_holds(&*disk.open().unwrap().sequence("log"), 0..2, 100);
        }
    }
    assert!(seen_unacknowledged > 0);
}

#[test]
fn idle_polls_and_start_up_do_not_grow_with_history() {
    let calls = [16, 1600].map(|count| {
        let disk = SimulatedDisk::new(0);
        fill(&*disk.open().unwrap().sequence("log"), 0..count, 10);
        let log = disk.open().unwrap().sequence("log");
        let start = disk.calls();
        assert_eq!(log.last().unwrap().unwrap().position, count - 1);
        assert_eq!(log.entries(count / 4 - 1, 1).unwrap().len(), 1);
        let started = disk.calls();
        assert_eq!(log.entries(count, 100).unwrap(), []);
        assert_eq!(disk.calls() - started, 2);
        started - start
    });
    assert_eq!(calls[0], calls[1]);
}

/// What was acknowledged or read, all of which must survive.
#[derive(Default)]
struct Model {
    /// The head of each entry, which is also the seed of its body.
    heads: Vec<Bytes>,
    floor_asked: u64,
    blobs: u64,
}

fn body_for(head: &[u8]) -> Bytes {
    let seed = u64::from_le_bytes(head.try_into().unwrap());
    content(seed, [0, 30, 700, 40_000][seed as usize % 4])
}

impl Model {
    fn read(&mut self, log: &dyn Sequence) -> Result<(), StoreError> {
        let floor = log.floor()?;
        assert!(floor <= self.floor_asked, "more was trimmed than asked");
        let entries = log.entries(floor, usize::MAX)?;
        let end = floor as usize + entries.len();
        assert!(end >= self.heads.len(), "an entry is gone");
        for entry in entries {
            match self.heads.get(entry.position as usize) {
                Some(head) => assert_eq!(entry.head, head),
                None => self.heads.push(entry.head.clone()),
            }
            assert!(log.body(entry.position, 0..entry.body_bytes)? == body_for(&entry.head));
        }
        Ok(())
    }

    fn step(
        &mut self,
        store: &dyn Store,
        log: &dyn Sequence,
        random: &mut Rng,
    ) -> Result<(), StoreError> {
        let next = self.heads.len() as u64;
        match random.u8(..10) {
            0 => self.read(log)?,
            1 => {
                let floor = random.u64(..=next);
                self.floor_asked = self.floor_asked.max(floor);
                log.trim(floor)?;
            }
            2 => {
                let name = format!("blobs/{}/part", self.blobs);
                store.put_blob(&name, &vec![content(self.blobs, 50)])?;
                self.blobs += 1;
            }
            _ => {
                let head = Bytes::copy_from_slice(&random.u64(..).to_le_bytes());
                match log.append(next, &head, &vec![body_for(&head)])? {
                    Appended::Won => self.heads.push(head),
                    Appended::Lost => self.read(log)?,
                }
            }
        }
        Ok(())
    }
}

fn run_with_outages(disk: &SimulatedDisk, seed: u64) {
    let (mut random, mut model) = (Rng::with_seed(!seed), Model::default());
    for _ in 0..12 {
        let store = disk.open().unwrap();
        let logs = [(); 2].map(|()| store.sequence("a/b/log"));
        let outage = [Outage::Crash, Outage::PowerCut][random.usize(..2)];
        disk.suffer_after(random.u64(..250), outage);
        disk.fail_sync_after(random.u64(..40));
        disk.set_free_bytes((random.u8(..5) == 0).then(|| random.u64(..50_000)));
        for _ in 0..12 {
            match model.step(&*store, &*logs[random.usize(..2)], &mut random) {
                Ok(()) | Err(Unavailable(_)) => {}
                Err(error) => panic!("{error}"),
            }
        }
        disk.suffer(outage);
    }
    disk.fail_sync_after(u64::MAX);
    disk.set_free_bytes(None);
    disk.suffer(Outage::PowerCut);
    let store = disk.open().unwrap();
    model.read(&*store.sequence("a/b/log")).unwrap();
    for blob in 0..model.blobs {
        let stored = store.blob(&format!("blobs/{blob}/part"), 0..50);
        assert_eq!(stored.unwrap(), content(blob, 50));
    }
}

fn matches_the_model(seed: u64, prepare: fn(&SimulatedDisk)) -> bool {
    std::panic::catch_unwind(|| {
        let disk = SimulatedDisk::new(seed);
        prepare(&disk);
        run_with_outages(&disk, seed);
    })
    .is_ok()
}

#[test]
fn whatever_was_acknowledged_or_seen_survives_outages() {
    let seeds = std::env::var("LOGFERRY_TEST_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        assert!(matches_the_model(seed, |_| {}), "seed {seed}");
    }
}

#[test]
fn the_outages_notice_missing_fsyncs() {
    assert!((0..5).any(|seed| !matches_the_model(seed, SimulatedDisk::ignore_syncs)));
}
