use super::*;

#[test]
fn cat_gives_back_every_record_with_its_metadata() {
    let input = large();
    let CallOutput { output, dead_letters, .. } = Fixture::new([command(&["cat"])]).outcome(&input);
    assert!(whole(&batches(&output)) == whole(&input));
    assert!(dead_letters.sizes().is_empty());
}

#[test]
fn python_reads_the_event_and_returns_several_records_for_one() {
    let script = "
import json, os, sys
event = json.loads(os.environ['LOGFERRY_EVENT'])
print('starting', file=sys.stderr)
for line in sys.stdin:
    for copy in range(2):
        print(json.dumps({'n': json.loads(line)['n'], 'event': event}))";
    let command = ["python3", "-c", script].map(String::from).to_vec();
    let stage = Stage::Command { command, parameter: parameter(json!({"city": "杭州"})) };
    let CallResult { result, log } = Fixture::new([stage]).call(&numbered(2, 0));
    let output = result.unwrap().output;
    assert_eq!((numbers(&output), &*log), (vec![0, 0, 1, 1], "starting\n"));
    let expected = json!({
        "source": {"endpoint": "", "projectName": "shop", "logstoreName": "access", "shardId": 3,
            "beginCursor": "MTAw", "endCursor": "MTAy"},
        "parameter": {"city": "杭州"}, "jobName": "clean", "taskId": "task", "cursorTime": 1_700_000_009,
    });
    assert_eq!(column(&output, "event")[0].parse::<serde_json::Value>().unwrap(), expected);
    let metadata = each(&batches(&output), |record| (record.time, record.origin.clone()));
    assert_eq!(metadata[0], (FIRST_TIME, Origin::default()));
}

#[test]
fn a_relative_program_is_found_in_the_jobs_directory() {
    let fixture = Fixture::new([command(&["./shell", "-c", "cat rows"])]);
    std::os::unix::fs::symlink("/bin/sh", fixture.file("shell")).unwrap();
    std::fs::write(fixture.file("rows"), r#"{"n":7}"#).unwrap();
    assert_eq!(numbers(&fixture.outcome(&[]).output), [7]);
}

#[test]
fn a_call_that_fails_keeps_nothing_and_says_why() {
    for (stage, cause) in [
        (
            sh("head -5; echo a >&2; echo KeyError >&2; exit 1"),
            "(sh) exited with status 1: KeyError",
        ),
        (sh("cat; kill -9 $$"), "killed by SIGKILL"),
        (sh("head -2; echo done"), "line 3: not a JSON object"),
        (sh("head -c 20"), "line 1"),
        (command(&["no-such-program"]), "cannot start"),
        (command(&["python3 mask.py"]), "each word"),
    ] {
        assert_fails(Fixture::new([stage]).call(&numbered(10, 0)), cause);
    }
}

#[test]
fn without_a_target_only_the_last_output_goes_unparsed() {
    let mut fixture = Fixture::new([command(&["cat"]), sh("wc -l > count; echo shipped")]);
    fixture.call.keeps_output = false;
    assert!(fixture.outcome(&numbered(40, 0)).output.sizes().is_empty());
    assert_eq!(fixture.lines("count")[0].trim(), "40");
}

#[test]
fn success_needs_no_reading() {
    assert_eq!(numbers(&Fixture::new([sh("head -1")]).outcome(&large()).output), [0]);
}

#[test]
fn unreadable_input_fails_the_call_and_never_looks_complete() {
    for script in ["cat; touch saw_the_end", "true"] {
        let fixture = Fixture::new([sh(script)]).isolating(1000);
        assert_fails(fixture.call_with(&large(), Some("disk gone")), "input: disk gone");
        assert!(!fixture.file("saw_the_end").exists());
    }
}

#[test]
fn a_timeout_stops_the_child_and_its_children() {
    let fixture =
        Fixture::new([sh("sleep 600 & echo $! > fork; echo $$ > child; echo zzz >&2; wait")]);
    let fixture = fixture.within(Duration::from_secs(2));
    let finished = fixture.call(&large());
    assert_eq!(finished.log, "zzz\n");
    assert_fails(finished, "timed out after 2s");
    assert_ends(&fixture.file("child"));
    assert_ends(&fixture.file("fork"));
}

#[test]
fn endless_output_or_log_times_out() {
    for script in ["yes {}", "yes >&2"] {
        let finished = Fixture::new([sh(script)]).within(Duration::from_millis(300)).call(&[]);
        assert!(finished.log.len() < 17 << 10);
        assert_fails(finished, "timed out");
    }
}

#[test]
fn a_flooded_log_keeps_its_ends() {
    let script = "{ echo first; head -c 20000000 /dev/zero; echo last; } >&2; cat";
    let CallResult { result, log } = Fixture::new([sh(script)]).call(&numbered(3, 0));
    assert_eq!(numbers(&result.unwrap().output), [0, 1, 2]);
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.len() < 17 << 10);
}

#[test]
fn a_fork_that_holds_the_pipes_is_stopped_after_the_exit() {
    let fixture = Fixture::new([sh("sleep 600 & echo $! > fork; cat")]);
    let CallResult { result, log } = fixture.call(&numbered(3, 0));
    assert_eq!(numbers(&result.unwrap().output), [0, 1, 2]);
    assert!(log.contains("held its output open"), "{log}");
    assert_ends(&fixture.file("fork"));
}

#[test]
fn output_that_a_fork_is_still_writing_is_kept() {
    let fixture = Fixture::new([sh("cat > rows; (sleep 0.1; cat rows) &")]);
    assert_eq!(numbers(&fixture.outcome(&numbered(3, 0)).output), [0, 1, 2]);
}

#[test]
fn a_missing_scratch_directory_is_no_records_fault() {
    let mut fixture = Fixture::new([command(&["cat"])]).isolating(1000);
    fixture.call.scratch = fixture.file("missing");
    assert_fails(fixture.call(&large()), "cannot use a temporary file");
}
