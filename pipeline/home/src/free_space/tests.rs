//! A home that fills its simulated disk, and empties it again with no help.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use logferry_record::{BatchBuilder, Origin, ShardId, StoredBatch, Timestamp, Value};
use logferry_sequence::SimulatedDisk;

use crate::journal::{Cut, Done, Event};
use crate::*;

fn incompressible_batch(seed: u64) -> StoredBatch {
    let words = (0..1024).map(|n| xxhash_rust::xxh3::xxh3_64_with_seed(&seed.to_le_bytes(), n));
    let bytes = Vec::from_iter(words.flat_map(u64::to_le_bytes));
    let mut builder = BatchBuilder::default();
    builder.push(None, &Origin::default(), [("noise", Value::text_or_bytes(&bytes))]);
    builder.finish().unwrap()
}

#[test]
fn a_full_home_can_finish_its_backlog_and_then_takes_records_again() {
    for is_etl in [false, true] {
        let (disk, seconds) = (SimulatedDisk::new(0), Arc::new(AtomicI64::new(1000)));
        let clock = seconds.clone();
        let clock = move || Timestamp::from_parts(clock.load(Ordering::SeqCst), 0).unwrap();
        let home = Home::on(disk.open().unwrap(), Arc::new(clock)).unwrap();
        let [raw, clean] = ["raw", "clean"].map(|name| {
            let ttl = Some(Duration::from_secs(1));
            let logstore = Logstore::new(name.parse().unwrap(), 1, ttl, home.now()).unwrap();
            home.create_logstore(logstore).unwrap()
        });
        let outputs = Vec::from_iter(is_etl.then_some(clean.id));
        let job =
            Job { source: Some(raw.id), outputs, ..Job::new("job".parse().unwrap(), home.now()) };
        home.update(|_| Ok::<_, HomeError>(vec![Change::PutJob(job.clone().into())])).unwrap();
        disk.set_free_bytes(Some(1 << 20));

        let [to_raw, to_clean] = [&raw, &clean].map(|it| TargetShard::at(it, &it.shards[0], None));
        let write =
            |seed| home.append(&to_raw, vec![incompressible_batch(seed)].into(), None, None);
        let stored = (0..).take_while(|&seed| write(seed).is_ok()).count() as u64;
        assert!(matches!(write(stored), Err(HomeError::Full(_))));
        assert!(stored > if is_etl { 25 } else { 100 }, "only {stored} batches fit");

        // The whole backlog is one task.
        let folder = job.shard_folder(ShardId(0));
        let (begin, end) =
            (Bookmark::default(), home.shard(&raw, ShardId(0)).unwrap().tail().unwrap().end);
        let cut = Cut {
            task: 0,
            begin,
            end,
            first_time: home.now(),
            last_time: home.now(),
            version: SpecVersion(0),
            key_format: Default::default(),
            endpoint: None,
        };
        let mut journal = home.journal(&folder);
        assert!(journal.append(vec![Event::Cut(cut)]).unwrap());
        if is_etl {
            let output =
                Vec::from_iter((0..stored).map(|it| (to_clean.clone(), incompressible_batch(it))));
            home.deliver(&folder, 0, &home.stage_batches(&folder, 0, &output).unwrap()).unwrap();
            home.sweep_staged(&folder, 1).unwrap();
        }
        let done = Done { cut, output: Default::default(), finished: home.now() };
        assert!(journal.append(vec![Event::Done(done.into())]).unwrap());

        seconds.fetch_add(2, Ordering::SeqCst);
        [&raw, &clean].iter().for_each(|logstore| home.expire(&logstore.name).unwrap());
        home.check_free_space().unwrap();
        write(stored).unwrap();
        home.set_min_free(1 << 20);
        assert!(matches!(home.check_free_space(), Err(HomeError::Full(_))));
    }
}
