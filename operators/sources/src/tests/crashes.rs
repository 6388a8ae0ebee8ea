use std::os::unix::process::ExitStatusExt;

use logferry_record::ShardId;

use super::faulty::{AppendFault, TRIM, faulty_home};
use super::*;

pub(super) const STEPS: [&str; 5] = [
    "ingest-after-stage",
    "ingest-after-result",
    "after-part",
    "ingest-after-delivery",
    "ingest-after-done",
];

pub(super) fn kill_at(fixture: &Fixture, step: &str, pass: u32) {
    let fault = format!("kill:{step}:{pass}");
    let status = fixture.second_process().env("LOGFERRY_FAULT", &fault).status().unwrap();
    assert_eq!(status.signal(), Some(9), "{fault}");
}

#[test]
fn a_kill_at_any_step_loses_and_repeats_nothing_inside_an_archive_too() {
    if low_memory().is_second_process() {
        return low_memory().drain();
    }
    let text = noisy_lines(12_000);
    for (name, content) in [("app.log", text.clone().into_bytes()), ("app.log.gz", gzip(&text))] {
        for step in STEPS {
            let fixture = low_memory();
            fixture.put(name, &content);
            kill_at(&fixture, step, 1);
            kill_at(&fixture, step, 2);
            assert!((1..12_000).contains(&fixture.stored().len()), "{name}, {step}");
            fixture.drain();
            fixture.assert_holds(&text);
            assert_eq!(fixture.status().counts.records, 12_000);
            let staged = format!("{}/staged", fixture.job().folder());
            assert_eq!(fixture.home().store().list(&staged).unwrap(), []);
        }
    }
}

#[test]
fn a_result_is_delivered_though_its_file_is_gone_and_its_shard_is_split() {
    let fixture = low_memory();
    if fixture.is_second_process() {
        return fixture.drain();
    }
    fixture.put("app.log", lines(0..100));
    kill_at(&fixture, "ingest-after-result", 1);
    fixture.remove("app.log");
    fixture.home().split_shard(&fixture.logstore().name, ShardId(0), &[]).unwrap();
    fixture.drain();
    fixture.assert_holds(&lines(0..100));
}

#[test]
fn processes_that_run_one_job_at_once_harm_nothing() {
    let fixture = low_memory();
    if fixture.is_second_process() {
        return fixture.drain();
    }
    let text = noisy_lines(12_000);
    fixture.put("app.log", &text);
    (0..50).for_each(|n| fixture.put(&format!("app.log-{n}"), lines(n..n + 1)));
    fixture.job();
    let others = [(); 3].map(|()| fixture.second_process().spawn().unwrap());
    for mut other in others {
        assert!(other.wait().unwrap().success());
    }
    fixture.assert_holds(&(text + &lines(0..50)));
    assert_eq!(fixture.status().counts.records, 12_050);
}

#[test]
fn a_home_that_fails_is_waited_for_and_then_given_up_on() {
    let (fixture, text) = (low_memory(), noisy_lines(6000));
    fixture.put("app.log", &text);
    let run = |home, limit| fixture.run_in(&home, Some(limit)).finish();
    let full = faulty_home(&fixture, "home", |_, nth| (nth > 5).then_some(AppendFault::Refuse));
    assert!(run(full, Duration::from_millis(100)).unwrap_err().contains("No space left"));
    assert_eq!(fixture.status().caught_up, None);

    let faults =
        [None, None, Some(AppendFault::LoseReply), None, None, None, Some(AppendFault::Refuse)];
    let flaky = faulty_home(&fixture, "home", move |_, nth| faults[nth % faults.len()]);
    run(flaky, Duration::from_secs(60)).unwrap();
    fixture.assert_holds(&text);
    assert_eq!(fixture.status().counts.records, 6000);
}

#[test]
fn a_long_history_is_trimmed() {
    let fixture = Fixture::new("app.log");
    let (sender, floors) = std::sync::mpsc::channel();
    let home = faulty_home(&fixture, "home", move |name, floor| {
        (name == TRIM).then(|| sender.send(floor)).and(None)
    });
    for n in 0..40 {
        fixture.append("app.log", lines(n..n + 1));
        fixture.run_in(&home, Some(Duration::ZERO)).finish().unwrap();
    }
    assert!(floors.try_iter().max() >= Some(64));
    fixture.assert_holds(&lines(0..40));
}

#[test]
fn a_rotation_in_the_middle_of_a_read_does_not_join_two_files() {
    let (fixture, text) = (low_memory(), noisy_lines(12_000));
    fixture.put("app.log", &text);
    let mut run = fixture.start_drain();
    run.until_first_batch();
    fixture.put("app.log.1", &text);
    fixture.put("app.log", lines(0..150_000));
    run.finish().unwrap();
    fixture.assert_holds(&(text + &lines(0..150_000)));
}

#[test]
fn a_run_that_is_stopped_promises_nothing_and_the_next_goes_on() {
    let (fixture, text) = (low_memory(), noisy_lines(12_000));
    fixture.put("app.log", lines(0..1));
    fixture.drain();
    fixture.append("app.log", &text);
    fixture.start_drain().until_first_batch();
    assert!(fixture.status().caught_up.is_none() && fixture.stored().len() < 12_000);
    fixture.drain();
    fixture.assert_holds(&(lines(0..1) + &text));
}
