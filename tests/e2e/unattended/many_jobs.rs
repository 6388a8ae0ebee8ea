//! A process with more jobs than it keeps dataflows for.

use crate::support::*;

const JOBS: u64 = 40;

#[test]
fn idle_jobs_are_suspended_and_resume_for_new_records_edits_and_splits() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    let job = |n| {
        format!("[[ship]]\nname = 'j{n}'\nlogstore = 'logs'\nbucket = 'out{n}'\ninterval = '1s'\n")
    };
    sandbox.file("job.toml", String::from_iter((0..JOBS).map(job)));
    let running = sandbox.spawn("cluster -n 2 -w 1 job.toml");
    let all_have =
        |jobs: u64, count| (0..jobs).all(|n| sandbox.shipped(&format!("out{n}")).len() == count);
    let last = format!("j{}", JOBS - 1);
    wait_until("the jobs run", || {
        sandbox.output(&format!("status {last} --check")).status.success()
    });

    sandbox.ok(&format!("job stop {last}"));
    wait_until("it has stopped", || sandbox.json(&format!("status {last}"))["state"] == "stopped");
    sandbox.write("logs", records(0..10));
    wait_until("the others have shipped", || all_have(JOBS - 1, 10));
    sandbox.ok(&format!("job start {last}"));
    wait_until("it has too", || all_have(JOBS, 10));

    wait_until("idle jobs are suspended", || running.stderr().contains("suspending idle jobs"));
    sandbox.ok("logstore split logs 0");
    sandbox.write("logs", records(10..20));
    wait_until("all have shipped again", || all_have(JOBS, 20));
    assert!(!running.stop().contains("it is stopped"));
    (0..JOBS).for_each(|n| assert_once(numbers_of(&sandbox.shipped(&format!("out{n}"))), 0..20));
}
