//! A logstore that has reached its `max_size`.

use crate::etl::etl_job;
use crate::ship::ship_job;
use crate::support::*;

#[test]
fn a_full_logstore_holds_its_writers_until_its_reader_has_made_room() {
    let sandbox = Sandbox::new();
    sandbox.exits(2, "logstore create logs --max-size 1KiB");
    sandbox.ok("logstore create raw --shards 1");
    sandbox.ok("logstore create logs --shards 1 --ttl 1s --max-size 1KiB");
    sandbox.write_in_pieces("raw", 0..600, 100);
    let copy = etl_job("function = { template = 'replicate' }\nsize = '1KiB'\ninterval = '1s'");
    sandbox.file("job.toml", ship_job("interval = '1s'") + &copy);
    sandbox.file("out", "a file where the bucket should be");
    let running = sandbox.spawn("run job.toml");
    let status = || String::from_utf8_lossy(&sandbox.output("status clean").stdout).into_owned();
    wait_until("the ETL job waits", || status().contains("max_size"));
    assert!(sandbox.read("logs").len() <= 200);
    sandbox.file("more.jsonl", records(600..601));
    assert!(sandbox.exits(1, "write logs more.jsonl").contains("max_size"));

    std::fs::remove_file(sandbox.path("out")).unwrap();
    wait_until("everything is shipped", || sandbox.shipped("out").len() == 600);
    running.stop();
    assert_once(numbers_of(&sandbox.shipped("out")), 0..600);
}
