//! Ingest jobs beside a second process, a full logstore, and a file that cannot be read.

use std::fs;

use nix::sys::signal::Signal;

use crate::ship::ship_job;
use crate::support::*;

const INGEST: &str = "[[ingest]]\nname = 'in'\nlogstore = 'logs'\npaths = ['app.log*']\n";

/// Records that do not compress, so that a few thousand fill several batches.
fn bulky_records(count: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bulk = || String::from_iter((0..16).map(|_| format!("{:032x}", rng.u128(..))));
    (0..count).map(|n| format!("{{\"n\":{n},\"bulk\":\"{}\"}}\n", bulk())).collect()
}

fn status_of_ingest(sandbox: &Sandbox) -> String {
    String::from_utf8_lossy(&sandbox.output("status in").stdout).into_owned()
}

#[test]
fn an_open_file_is_not_stored_again_after_a_second_process_has_read_its_archive() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs");
    sandbox.file("job.toml", INGEST);
    sandbox.file("app.log", records(0..200));
    let running = sandbox.spawn("run job.toml");
    wait_until("the lines are stored", || sandbox.read("logs").len() == 200);

    running.signal(Signal::SIGSTOP);
    fs::rename(sandbox.path("app.log"), sandbox.path("app.log.1")).unwrap();
    assert!(sandbox.program("gzip").arg("app.log.1").status().unwrap().success());
    sandbox.ok("run job.toml --drain");
    running.signal(Signal::SIGCONT);
    // The job identifies the deleted file once that has been silent for a while. A line with no
    // line end is stored after the same silence, so two in a row outlast it.
    for n in [200, 201] {
        sandbox.file(&format!("app.log-next{n}"), records(n..n + 1).trim_end());
        wait_until("the line is stored", || numbers_of(&sandbox.read("logs")).contains(&n));
    }
    running.stop();
    assert_once(numbers_of(&sandbox.read("logs")), 0..202);
}

#[test]
fn a_backfill_waits_at_max_size_while_the_bucket_is_broken_and_then_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1 --ttl 1s --max-size 300KiB");
    sandbox.file("job.toml", INGEST.to_owned() + &ship_job("interval = '1s'"));
    sandbox.file("app.log", bulky_records(3000));
    sandbox.file("out", "a file where the bucket should be");
    let limits = "-w 1 --memory 16MiB";

    let said = sandbox.exits(1, &format!("run job.toml {limits} --drain --give-up-after 1s"));
    assert!(said.contains("max_size"), "{said}");
    let running = sandbox.spawn(&format!("run job.toml {limits}"));
    wait_until("the job shows why it waits", || status_of_ingest(&sandbox).contains("max_size"));
    assert!((1..1500).contains(&sandbox.read("logs").len()));
    assert!(!sandbox.files(".logferry").iter().any(|name| name.contains("staged/")));

    fs::remove_file(sandbox.path("out")).unwrap();
    wait_until("everything is shipped", || sandbox.shipped("out").len() >= 3000);
    assert!(!status_of_ingest(&sandbox).contains("max_size"));
    running.stop();
    assert_once(numbers_of(&sandbox.shipped("out")), 0..3000);
}

#[test]
fn markers_wait_for_a_file_that_cannot_be_read() {
    let sandbox = Sandbox::new();
    let ship = ship_job("partition = '%Y/part'\npartition_time = 'event'\nmarkers = true");
    sandbox.file("job.toml", INGEST.to_owned() + &ship);
    sandbox.file("app.log", "{\"__time__\":1000000000,\"n\":0}\n");
    // Unlike missing permissions, a link to itself stops the superuser too.
    std::os::unix::fs::symlink("app.log.1", sandbox.path("app.log.1")).unwrap();
    let said = sandbox.exits(1, "run job.toml --drain");
    assert!(said.contains("app.log.1") && said.contains("markers wait for job in"), "{said}");
    assert!(status_of_ingest(&sandbox).contains("app.log.1"));
    assert!(!sandbox.path("out/2001/_SUCCESS").exists());

    fs::remove_file(sandbox.path("app.log.1")).unwrap();
    sandbox.ok("run job.toml --drain");
    assert!(sandbox.path("out/2001/_SUCCESS").exists());
}
