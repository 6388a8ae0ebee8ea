//! What concerns a whole process: its environment, its limit on children, and its end.

use std::process::{self, Stdio};
use std::{env, fs, thread};

use super::*;
use crate::children::CHILDREN_MAX;
use crate::stop_children;

/// Set in a process that runs one test, to a directory that it shares with its parent.
const ALONE: &str = "LOGFERRY_TEST_ALONE";

fn this_test_alone(shared: &Path) -> process::Command {
    let mut command = process::Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(ALONE, shared);
    command.env("TMPDIR", shared);
    command
}

/// Runs `test` in a process of its own that has `variables`.
fn alone(variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(ALONE).is_some() {
        return test();
    }
    let shared = tempfile::tempdir().unwrap();
    let output = this_test_alone(shared.path()).envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
fn a_child_inherits_no_secret() {
    let secrets = [
        "LOGFERRY_ACCESS_KEY_ID",
        "LOGFERRY_ACCESS_KEY_SECRET",
        "LOGFERRY_CLUSTER_SECRET",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "OSS_ACCESS_KEY_ID",
        "OSS_ACCESS_KEY_SECRET",
        "OSS_SESSION_TOKEN",
    ];
    let variables = [&secrets.map(|name| (name, "dummy-secret"))[..], &[("AWS_REGION", "here")]];
    alone(&variables.concat(), || {
        let script = "env | grep -e dummy-secret -e ^AWS_REGION= >&2";
        assert_eq!(Fixture::new([sh(script)]).call(&[]).log, "AWS_REGION=here\n");
    });
}

#[test]
fn a_variable_reaches_the_function_and_no_log_or_error() {
    alone(&[("SALT", "pepper\"é")], || {
        let script =
            r#"printf '%s\n' "$LOGFERRY_EVENT" | tee event >&2; echo "no $SALT" >&2; false"#;
        let command = ["sh", "-c", script].map(String::from).to_vec();
        let parameter = parameter(json!({"keys": ["<${SALT}>"]}));
        let fixture = Fixture::new([Stage::Command { command, parameter }]);
        let finished = fixture.call(&[]);
        assert!(fixture.lines("event")[0].contains(r#"["<pepper\"\u00e9>"]"#));
        assert!(finished.log.contains("<***>") && !format!("{finished:?}").contains("pepper"));
        assert_fails(finished, "no ***");
    });
}

#[test]
fn a_shutdown_stops_children_and_blames_no_record() {
    alone(&[], || {
        let script = "grep -q . || exit 0; sleep 600 & echo $! > id; mv id fork; wait";
        let fixture = Fixture::new([sh(script)]).isolating(9);
        thread::scope(|scope| {
            let call = scope.spawn(|| fixture.call(&numbered(1, 0)));
            wait_until(|| fixture.file("fork").exists());
            stop_children();
            assert_fails(call.join().unwrap(), "shutdown");
        });
        assert_ends(&fixture.file("fork"));
    });
}

#[test]
fn children_beyond_the_limit_wait_without_timing_out() {
    alone(&[], || {
        let holders = Fixture::new([sh("echo >> started; exec sleep 600")]);
        let waiter = Fixture::new([sh("touch started")]).within(Duration::from_secs(2));
        fs::write(holders.file("started"), "").unwrap();
        let holders = holders.within(Duration::from_secs(5));
        thread::scope(|scope| {
            let began = SystemClock.instant();
            for _ in 0..CHILDREN_MAX {
                scope.spawn(|| holders.call(&[]));
            }
            wait_until(|| holders.lines("started").len() == CHILDREN_MAX);
            waiter.outcome(&[]);
            assert!(
                SystemClock.elapsed(began) >= holders.call.timeout,
                "it did not wait for a holder's end"
            );
        });
    });
}

#[test]
fn children_do_not_outlive_a_killed_parent() {
    if let Ok(shared) = env::var(ALONE) {
        // It reads first, since input comes only once the child is known to the watchdog.
        let script = "read line; sleep 600 & echo $! > fork; echo $$ > id; mv id child; wait";
        let fixture =
            Fixture::new([command(&["sh", "-c", &format!("cd \"$0\"; {script}"), &shared])]);
        fixture.call(&numbered(1, 0));
        unreachable!("the parent kills this process");
    }
    let shared = tempfile::tempdir().unwrap();
    let mut parent = this_test_alone(shared.path()).stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| shared.path().join("child").exists());
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert_ends(&shared.path().join("child"));
    assert_ends(&shared.path().join("fork"));
}
