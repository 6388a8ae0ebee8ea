//! One wrong byte at each of many places in a home that was left mid-work. `LOGFERRY_TEST_FLIPS`
//! sets how many places; the default is one in each file.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::etl::etl_job;
use crate::ship::ship_job;
use crate::support::*;

const RECORDS: u64 = 120;
const RUN: &str = "run job.toml --drain -w 1";

/// Has every kind of entry: snapshots, a sealed shard, open cuts, and staged output.
fn home_in_mid_work() -> Sandbox {
    let sandbox = Sandbox::new();
    let ingest = "[[ingest]]\nname = 'in'\nlogstore = 'raw'\npaths = ['in/*']\nkey_field = 'key'\n";
    let etl = etl_job("function = { template = 'replicate' }\nkey_field = 'key'");
    sandbox.file("job.toml", format!("{ingest}{etl}{}", ship_job("")));
    sandbox.ok("logstore create raw --shards 1");
    sandbox.ok("logstore create logs --shards 1");
    sandbox.file("in/1.jsonl", records(0..30));
    sandbox.ok(RUN);
    sandbox.ok("logstore split raw 0");
    sandbox.write("raw --key-field key", records(30..60));
    sandbox.file("etl.toml", etl);
    assert!(sandbox.killed_at("after-result:1", "run etl.toml --drain -w 1"));
    sandbox.file("in/2.jsonl", records(60..100));
    sandbox.file("ingest.toml", ingest);
    assert!(sandbox.killed_at("ingest-after-result:1", "run ingest.toml --drain"));
    sandbox.write("raw", records(100..RECORDS));
    sandbox
}

fn distinct(records: &[Value], place: &str) -> BTreeSet<u64> {
    let numbers = BTreeSet::from_iter(numbers_of(records));
    assert_eq!(numbers.len(), records.len(), "{place}: a record is doubled");
    numbers
}

#[test]
fn one_wrong_byte_anywhere_costs_at_most_its_batch() {
    let sandbox = home_in_mid_work();
    let shell =
        |script| assert!(sandbox.program("sh").args(["-c", script]).status().unwrap().success());
    shell("mkdir kept && cp -a .logferry out kept");
    let holds_data =
        |it: &String| it == "format" || it.ends_with(".segment") || it.contains("staged");
    let files = Vec::from_iter(sandbox.files(".logferry").into_iter().filter(holds_data));
    let flips = std::env::var("LOGFERRY_TEST_FLIPS").map_or(files.len(), |it| it.parse().unwrap());
    let (mut random, mut noticed, mut losses) = (fastrand::Rng::with_seed(13), 0, 0);

    for file in files.iter().cycle().take(flips) {
        shell("rm -r .logferry out && cp -a kept/.logferry kept/out .");
        let path = sandbox.path(&format!(".logferry/{file}"));
        let mut bytes = fs::read(&path).unwrap();
        let (offset, mask) = (random.usize(..bytes.len()), random.u8(1..));
        bytes[offset] ^= mask;
        fs::write(path, bytes).unwrap();
        let place = format!("{file} at {offset}, mask {mask}");

        let damage = sandbox.json("doctor --repair")["damage"].as_array().unwrap().clone();
        assert!(damage.len() <= 1, "{place}: {damage:?}");
        let lost = damage.first().map_or(&Value::Null, |it| &it["lost"]);
        let lost_in =
            |name| if lost["logstore"] == name { lost["records"].as_u64().unwrap() } else { 0 };
        (noticed, losses) = (noticed + damage.len(), losses + usize::from(!lost.is_null()));
        sandbox.ok(RUN);
        assert_eq!(sandbox.json("doctor")["damage"], json!([]), "{place}");

        // A record may have been passed on before its batch was damaged.
        let [raw, logs] = ["raw", "logs"].map(|name| distinct(&sandbox.read(name), &place));
        let shipped = distinct(&sandbox.shipped("out"), &place);
        assert_eq!(raw.len() as u64, RECORDS - lost_in("raw"), "{place}");
        assert_eq!(raw.difference(&logs).count() as u64, lost_in("logs"), "{place}");
        assert!(logs.is_subset(&shipped) && shipped.last() < Some(&RECORDS), "{place}");
    }
    eprintln!("{flips} flips: {noticed} were reported, and {losses} cost a batch");
    assert!(noticed > flips / 2 && losses > 0);
}
