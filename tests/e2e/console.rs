//! The console in a real Chromium. Each test is a function in `console/scenarios.py`.

use crate::support::{Running, Sandbox, wait_until};

const JOB_FILE: &str = "[[bucket]]\nname = 'lake'\nurl = 'disk/lake'\n";

fn in_chromium(scenario: &str, jobs: &str) {
    let [python, chromium] = ["LOGFERRY_TEST_PYTHON", "LOGFERRY_TEST_CHROMIUM"]
        .map(|name| std::env::var(name).expect("run tests/run"));
    let root = [("LOGFERRY_ACCESS_KEY_ID", "root"), ("LOGFERRY_ACCESS_KEY_SECRET", "dummy")];
    let sandbox = Sandbox::new().with_env(root);
    sandbox.file("jobs.toml", format!("{JOB_FILE}{jobs}"));
    let server = sandbox.spawn("serve jobs.toml --listen 127.0.0.1:0 --workers 1 --json");
    let announced = || serde_json::from_str::<serde_json::Value>(&server.stdout()).ok();
    wait_until("the server listens", || announced().is_some());

    let mut command = sandbox.program(python);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/console/scenarios.py"));
    let url = announced().unwrap()["url"].as_str().unwrap().to_owned();
    command.args([scenario, &url, env!("CARGO_BIN_EXE_logferry"), &chromium]);
    // Each of its steps has a deadline, and together they may take longer than one command.
    let mut browser = Running::start(command);
    browser.child.wait().unwrap();
    browser.exits(0);
    server.stop();
}

#[test]
fn from_an_empty_home_to_an_object_and_a_broken_bucket() {
    in_chromium("shipping", "");
}

#[test]
fn an_etl_job_is_made_fixed_and_replayed() {
    in_chromium("etl", "");
}

#[test]
fn a_key_reaches_only_what_it_may_and_other_sites_nothing() {
    let jobs = "[[ship]]\nname = 'shop/archive'\nlogstore = 'shop/web'\nbucket = 'lake'\n\
                [[etl]]\nname = 'shop/hash'\nlogstore = 'shop/web'\ntarget = 'shop/clean'\n\
                function = { template = 'mask' }\nparameter = { hash = 'a', hash_key = 'pepper' }\n\
                on_failure = 'dead_letter'\ndead_letter = 'shop/dead'\n\
                [[ship]]\nname = 'bank/vault'\nlogstore = 'bank/web'\nbucket = 'lake'\nprefix = 'b'";
    in_chromium("rights", jobs);
}
