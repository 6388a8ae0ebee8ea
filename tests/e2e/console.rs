//! The console in a real Chromium. Each test is a function in a script under `console/`.

use crate::support::s3::S3;
use crate::support::{Running, Sandbox, wait_until};

const ROOT_KEY: [(&str, &str); 2] =
    [("LOGFERRY_ACCESS_KEY_ID", "root"), ("LOGFERRY_ACCESS_KEY_SECRET", "dummy")];
const JOB_FILE: &str = "[[bucket]]\nname = 'lake'\nurl = 'disk/lake'\n";

fn in_chromium(scenario: &str, jobs: &str) {
    let [python, chromium] = ["LOGFERRY_TEST_PYTHON", "LOGFERRY_TEST_CHROMIUM"]
        .map(|name| std::env::var(name).expect("run tests/run"));
    let sandbox = Sandbox::new().with_env(ROOT_KEY);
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

/// Runs a scenario that starts and restarts its own servers. See `console/servers.py`.
fn with_own_servers(sandbox: Sandbox, script: &str, scenario: &str) {
    let [python, chromium, programs] =
        ["LOGFERRY_TEST_PYTHON", "LOGFERRY_TEST_CHROMIUM", "LOGFERRY_TEST_PROGRAMS"]
            .map(|name| std::env::var(name).expect("run tests/run"));
    let sandbox = sandbox.with_env(ROOT_KEY).with_env([("LOGFERRY_TEST_PROGRAMS", programs)]);
    let mut command = sandbox.program(python);
    command.arg(format!("{}/tests/e2e/console/{script}.py", env!("CARGO_MANIFEST_DIR")));
    command.args([scenario, env!("CARGO_BIN_EXE_logferry"), &chromium]);
    let mut browser = Running::start(command);
    browser.child.wait().unwrap();
    browser.exits(0);
}

#[test]
fn a_job_follows_its_named_bucket_and_function_across_restarts() {
    with_own_servers(Sandbox::new(), "edits", "names");
}

#[test]
fn a_change_that_is_based_on_an_old_version_is_refused() {
    with_own_servers(Sandbox::new(), "edits", "versions");
}

#[test]
fn a_form_keeps_what_was_typed_and_what_it_has_no_field_for() {
    with_own_servers(Sandbox::new(), "edits", "forms");
}

#[test]
fn the_form_makes_an_iceberg_table() {
    with_own_servers(Sandbox::new(), "iceberg_form", "iceberg");
}

#[test]
fn sessions_outlive_a_server_and_keys_are_made_and_revoked() {
    with_own_servers(Sandbox::new(), "edits", "sessions");
}

#[test]
fn the_objects_that_are_shown_follow_a_compaction() {
    with_own_servers(Sandbox::new(), "edits", "compacted");
}

#[test]
fn each_sentence_about_health_is_true_for_its_key() {
    with_own_servers(Sandbox::new(), "health", "sentences");
}

#[test]
fn a_stuck_job_has_the_button_that_frees_it() {
    with_own_servers(Sandbox::new(), "health", "remedies");
}

#[test]
fn a_failing_s3_bucket_is_corrected_and_replanned() {
    let s3 = S3::shared();
    let sandbox = Sandbox::new().with_env(s3.env()).with_env([("BUCKET_URL", s3.url())]);
    with_own_servers(sandbox, "health", "s3");
    assert_eq!(s3.keys().len(), 1);
}

#[test]
fn the_graph_stays_readable_with_a_hundred_jobs() {
    with_own_servers(Sandbox::new(), "health", "graph");
}

#[test]
fn a_search_is_narrowed_paged_and_shared_by_its_address() {
    with_own_servers(Sandbox::new(), "search", "search");
}

#[test]
fn the_tail_filters_on_the_server_and_marks_what_it_leaves_out() {
    with_own_servers(Sandbox::new(), "search", "tail");
}
