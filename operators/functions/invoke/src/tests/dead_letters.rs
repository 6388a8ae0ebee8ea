use super::*;
use crate::original_records;

/// Copies its input, noting each call's event, and fails afterwards if it saw one of `bad`.
fn fails_on(bad: &str) -> Stage {
    sh(&format!(
        r#"echo "$LOGFERRY_EVENT" >> calls; tee rows; ! grep -Eq '"n":({bad}),' rows || exit 9"#
    ))
}

fn originals(dead_letters: &SpillBuffer, job: &str) -> Vec<StoredBatch> {
    batches(dead_letters).iter().flat_map(|batch| original_records(batch, job).unwrap()).collect()
}

#[test]
fn all_but_the_failing_records_are_output_once() {
    let input = numbered(100, 3);
    let fixture = Fixture::new([fails_on("0|47|99")]).isolating(3);
    let CallOutput { output, dead_letters, .. } = fixture.outcome(&input);
    assert_eq!(numbers(&output), all_but(0..100, &[0, 47, 99]));
    assert_eq!(column(&dead_letters, "__cursor__"), ["100", "104", "109"]);
    assert_eq!(column(&dead_letters, "__shard__"), ["3"; 3]);
    assert!(column(&dead_letters, "__error__")[0].contains("exited with status 9"));
    assert_eq!(
        whole(&originals(&dead_letters, "clean")),
        [0, 47, 99].map(|n| whole(&input)[n].clone())
    );

    let event_call = fixture.lines("calls").into_iter().take(3).map(|line| {
        let event: serde_json::Value = line.parse().unwrap();
        json!([event["taskId"], event["source"]["endCursor"]])
    });
    let expected = [["task", "MTAy"], ["task.0-0", "MTAw"], ["task.0-50", "MTA1"]];
    assert_eq!(Vec::from_iter(event_call), expected.map(|pair| json!(pair)));
}

#[test]
fn a_function_that_takes_only_twenty_records_loses_nothing() {
    let fixture = Fixture::new([sh("tee rows; test $(wc -l < rows) -le 20")]).isolating(0);
    let CallOutput { output, dead_letters, .. } = fixture.outcome(&numbered(205, 0));
    assert_eq!(numbers(&output), all_but(0..205, &[]));
    assert!(dead_letters.sizes().is_empty());
}

#[test]
fn a_record_that_hangs_the_function_is_found() {
    let fixture = Fixture::new([sh(r#"tee rows; ! grep -q '"n":0,' rows || sleep 600"#)]);
    let outcome = fixture.isolating(1).within(Duration::from_secs(2)).outcome(&numbered(2, 0));
    assert_eq!((numbers(&outcome.output), numbers(&outcome.dead_letters)), (vec![1], vec![0]));
}

#[test]
fn an_outage_makes_no_dead_letter() {
    let fixture = Fixture::new([sh("echo >> calls; exit 1")]).isolating(100);
    assert_fails(fixture.call(&numbered(8, 0)), "outage");
    assert_eq!(fixture.lines("calls").len(), 2);

    let up_for_the_second_call = sh("echo >> calls; test $(wc -l < calls) -eq 2");
    assert_fails(
        Fixture::new([up_for_the_second_call]).isolating(100).call(&numbered(8, 0)),
        "outage",
    );
}

#[test]
fn too_many_failures_end_the_search_early() {
    let fixture = Fixture::new([fails_on("[0-9]+")]).isolating(2);
    assert_fails(fixture.call(&numbered(1000, 0)), "more than 2 records fail");
    assert!(fixture.lines("calls").len() < 25);
}

#[test]
fn a_dead_letter_is_the_input_whichever_stage_fails() {
    let input = numbered(70, 3);
    let stages = [
        vrl("assert!(.n != 5 && .n != 64); .noise = \"masked\""),
        fails_on("31"),
        vrl("assert!(.n != 12); .seen = true"),
    ];
    let CallOutput { output, dead_letters, .. } =
        Fixture::new(stages.clone()).isolating(4).outcome(&input);
    let failing = [5, 12, 31, 64];
    assert_eq!(numbers(&output), all_but(0..70, &failing));
    assert_eq!(column(&output, "seen"), ["true"; 66]);
    assert_eq!(
        whole(&originals(&dead_letters, "clean")),
        failing.map(|n| whole(&input)[n].clone())
    );
    assert_eq!(column(&dead_letters, "__cursor__"), ["100", "101", "103", "106"]);
    let steps = column(&dead_letters, "__error__").into_iter().map(|error| error[..6].to_owned());
    assert_eq!(Vec::from_iter(steps), ["step 1", "step 3", "step 2", "step 1"]);
    assert_fails(Fixture::new(stages).isolating(3).call(&input), "more than 3");
}

#[test]
fn restoring_removes_one_jobs_fields_and_no_others() {
    let mut fixture = Fixture::new([vrl("assert!(false)")]).isolating(9);
    let input = numbered(2, 3);
    let once = batches(&fixture.outcome(&input).dead_letters);
    fixture.call.job = "second".into();
    let twice = fixture.outcome(&once).dead_letters;
    assert_eq!(whole(&originals(&twice, "second")), whole(&once));
    assert!(originals(&twice, "clean").is_empty());
    assert!(original_records(&input[0], "clean").unwrap().is_empty());
}
