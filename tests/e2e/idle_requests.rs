//! What idle jobs cost on a home in a bucket. Requests are counted for each read of the home's
//! activity note, which is due once a second, so the counts hold on a slow machine too.

use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::S3;
use crate::support::*;

/// The reads of the note over which requests are counted.
const ROUNDS: usize = 6;

struct Setup {
    /// Only the running process goes through it.
    proxy: Proxy,
    s3: S3,
    sandbox: Sandbox,
    running: Running,
}

impl Setup {
    /// Runs a shipping job for each of `sources`, which are logstores with that many `shards`.
    fn new(sources: &[&str], shards: usize) -> Self {
        let s3 = S3::shared();
        let proxy = Proxy::start(s3.endpoint());
        let sandbox = Sandbox::new().with_env(s3.env()).with_env([("LOGFERRY_HOME", s3.url())]);
        let tables = sources.iter().enumerate().map(|(n, source)| {
            format!(
                "[[logstore]]\nname = '{source}'\nshards = {shards}\n\
                 [[ship]]\nname = 'j{n}'\nlogstore = '{source}'\nbucket = 'out{n}'\ninterval = '1s'\n"
            )
        });
        sandbox.file("jobs.toml", String::from_iter(tables));
        let mut command = sandbox.command("run jobs.toml");
        command.envs(proxy.env());
        Self { running: Running::start(command), proxy, s3, sandbox }
    }

    /// The requests of the next [`ROUNDS`] rounds.
    fn next_rounds(&self) -> Vec<String> {
        let round = format!("GET /{}/files/activity", &self.s3.url()["s3://".len()..]);
        let (start, mut requests) = (self.proxy.requests().len(), Vec::new());
        wait_until("the rounds have passed", || {
            requests = self.proxy.requests().split_off(start);
            requests.iter().filter(|it| **it == round).count() >= ROUNDS
        });
        requests
    }

    /// Waits until the requests are few: the note and the catalog in each round, a heartbeat, and up
    /// to four for each of two shards that the sweep reaches.
    fn wait_until_at_rest(&self) {
        wait_until("the shards rest", || {
            let requests = self.next_rounds();
            let about_shards = requests.iter().filter(|it| it.contains("/logstores/")).count();
            about_shards <= 8 && requests.len() <= 5 * ROUNDS
        });
    }
}

#[test]
fn idle_jobs_share_a_few_requests_for_any_number_of_shards_and_still_wake() {
    let setup = Setup::new(&["a", "a", "b"], 24);
    setup.wait_until_at_rest();

    // The sweep alone would take minutes to reach every shard.
    let writer = Proxy::start(setup.s3.endpoint());
    setup.sandbox.file("in.jsonl", records(0..200));
    let mut write = setup.sandbox.command("write a in.jsonl --key-field n");
    write.envs(writer.env());
    Running::start(write).exits(0);
    for folder in ["out0", "out1"] {
        wait_until("all is shipped", || setup.sandbox.shipped(folder).len() >= 200);
        assert_once(numbers_of(&setup.sandbox.shipped(folder)), 0..200);
    }
    assert!(writer.requests().iter().any(|it| it.starts_with("PUT") && it.ends_with("/activity")));
    setup.wait_until_at_rest();
    setup.running.stop();
}

#[test]
fn a_write_that_could_not_be_announced_is_still_found() {
    let setup = Setup::new(&["a"], 2);
    setup.wait_until_at_rest();
    let writer = Proxy::start(setup.s3.endpoint());
    writer.set_for("/activity", Fault::Forbidden);
    setup.sandbox.file("in.jsonl", records(0..10));
    let mut write = setup.sandbox.command("write a in.jsonl");
    write.envs(writer.env());
    Running::start(write).exits(0);

    // The note comes first, so a writer that is killed after its append has announced it.
    let requests = writer.requests();
    let mut puts = requests.iter().filter(|it| it.starts_with("PUT") && it.contains("/logstores/"));
    assert!(puts.next().unwrap().ends_with("/activity"), "{requests:?}");
    assert!(!setup.s3.keys().iter().any(|key| key.ends_with("activity")));
    wait_until("it is shipped", || setup.sandbox.shipped("out0").len() == 10);
    setup.running.stop();
}
