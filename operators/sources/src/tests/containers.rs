//! Containers' logs, whose lines are split into fragments that rotation can put in different files.

use std::collections::VecDeque;

use fastrand::Rng;

use super::crashes::{STEPS, kill_at};
use super::random::seeds;
use super::*;

const LIVE: &str = "shop_web_1/app/0.log";
const STREAMS: [&str; 2] = ["stdout", "stderr"];

fn fixture_of(format: Format) -> Fixture {
    let mut fixture = Fixture::new("**/*.log*");
    fixture.options.format = Some(format);
    fixture
}

fn envelope(format: Format, stream: &str, content: &[u8], is_last: bool) -> Vec<u8> {
    let time = "2026-03-01T10:00:00.5Z";
    if format == Format::Cri {
        let start = format!("{time} {stream} {} ", if is_last { 'F' } else { 'P' });
        return [start.as_bytes(), content, b"\n"].concat();
    }
    let log = format!("{}{}", str::from_utf8(content).unwrap(), if is_last { "\n" } else { "" });
    format!("{}\n", serde_json::json!({ "log": log, "stream": stream, "time": time })).into()
}

fn cri(content: &str, is_last: bool) -> Vec<u8> {
    envelope(Format::Cri, "stdout", content.as_bytes(), is_last)
}

/// Each record as its stream and its content, sorted.
fn contents(fixture: &Fixture) -> Vec<String> {
    let stored = fixture.stored().into_iter();
    stored.map(|record| record.split_once(',').expect(&record).1.to_owned()).collect()
}

/// Random records as [`contents`] shows them, and their interleaved envelopes.
fn print(format: Format, is_multiline: bool, rng: &mut Rng) -> (Vec<String>, Vec<Vec<u8>>) {
    let pieces = ["a", " ", "é", "😀", "\"", "\\", " stdout F ", "stderr", "{}"];
    let (mut records, mut streams) = (Vec::new(), [VecDeque::new(), VecDeque::new()]);
    for number in 0..60 {
        let mut record = format!("#{number}");
        for _ in 0..rng.usize(..12) {
            record +=
                if is_multiline && rng.u8(..6) == 0 { "\n at" } else { pieces[rng.usize(..9)] };
        }
        let stream = rng.usize(..2);
        for line in record.lines() {
            let mut cuts = Vec::from_iter((0..rng.usize(..4)).map(|_| rng.usize(..=line.len())));
            // Only CRI can carry half a character.
            cuts.retain(|&at| format == Format::Cri || line.is_char_boundary(at));
            cuts.extend([0, line.len()]);
            cuts.sort_unstable();
            for (index, ends) in cuts.windows(2).enumerate() {
                let (content, is_last) =
                    (&line.as_bytes()[ends[0]..ends[1]], index + 2 == cuts.len());
                streams[stream].push_back(envelope(format, STREAMS[stream], content, is_last));
            }
        }
        records.push(format!("{},{record}", STREAMS[stream]));
    }
    let next = || {
        let first = rng.usize(..2);
        streams[first].pop_front().or_else(|| streams[1 - first].pop_front())
    };
    records.sort_unstable();
    (records, std::iter::from_fn(next).collect())
}

/// Rotates for the time `number`, as the kubelet or Docker does, with a `pause` after each step.
fn rotate(fixture: &Fixture, number: usize, pause: &mut dyn FnMut()) {
    if fixture.options.format == Some(Format::Cri) {
        let dated = |number| format!("{LIVE}.20260301-1000{number:02}");
        if let Some(plain) = number.checked_sub(1).map(dated) {
            fixture.put(&format!("{plain}.tmp"), gzip(fixture.content(&plain)));
            pause();
            fixture.rename(&format!("{plain}.tmp"), &format!("{plain}.gz"));
            pause();
            fixture.remove(&plain);
            pause();
        }
        fixture.rename(LIVE, &dated(number));
    } else {
        for older in (1..=number).rev() {
            fixture.rename(&format!("{LIVE}.{older}"), &format!("{LIVE}.{}", older + 1));
            pause();
        }
        fixture.rename(LIVE, &format!("{LIVE}.1"));
    }
    pause();
    fixture.put(LIVE, "");
    pause();
}

/// Logs and rotates at random, and returns the records. `pause` is called between any two steps.
fn log_and_rotate(fixture: &Fixture, seed: u64, pause: &mut dyn FnMut(&mut Rng)) -> Vec<String> {
    println!("seed {seed}");
    let (mut rng, options) = (Rng::with_seed(seed), &fixture.options);
    let (records, envelopes) =
        print(options.format.unwrap(), options.multiline.is_some(), &mut rng);
    let (mut rest, mut rotations) = (&envelopes[..], 0);
    fixture.put(LIVE, "");
    while !rest.is_empty() {
        let count = rest.len().min([1, 2, 30][rng.usize(..3)]);
        fixture.append(LIVE, rest.split_off(..count).unwrap().concat());
        pause(&mut rng);
        if rng.u8(..3) == 0 {
            rotate(fixture, rotations, &mut || pause(&mut rng));
            rotations += 1;
        }
    }
    records
}

fn format_of(seed: u64) -> Format {
    if seed.is_multiple_of(2) { Format::Cri } else { Format::Docker }
}

#[test]
fn drains_between_any_steps_give_each_line_back_once() {
    for seed in seeds(12) {
        let (fixture, one_in) = (fixture_of(format_of(seed)), [2, 6, 30][seed as usize / 2 % 3]);
        let records = log_and_rotate(&fixture, seed, &mut |rng| {
            if rng.u8(..one_in) == 0 {
                fixture.drain();
            }
        });
        fixture.drain();
        assert_eq!(contents(&fixture), records);
    }
}

#[test]
fn processes_that_follow_and_restart_give_each_line_back_once() {
    for seed in seeds(12) {
        let fixture = fixture_of(format_of(seed));
        let mut runs = [fixture.follow(), fixture.follow()];
        let records = log_and_rotate(&fixture, seed, &mut |rng| match rng.u8(..16) {
            0 => runs[0] = fixture.follow(),
            n @ 1..7 => (0..rng.u8(..9)).for_each(|_| _ = runs[usize::from(n == 1)].step()),
            _ => {}
        });
        runs[0].run_for(70.0);
        runs.iter_mut().for_each(|run| run.run_for(10.0));
        assert_eq!(contents(&fixture), records);
    }
}

#[test]
fn multiline_records_cross_files_in_a_drain_and_in_write() {
    for seed in seeds(12) {
        let mut fixture = fixture_of(format_of(seed));
        fixture.options.multiline = Some("^#".into());
        let records = log_and_rotate(&fixture, seed, &mut |_| {});
        if seed % 4 < 2 {
            fixture.drain();
        } else {
            fixture.write(&["shop_web_1"]).unwrap();
        }
        assert_eq!(contents(&fixture), records);
        let pods = fixture.by_shard(|it| it.origin.tag("pod") == Some("web")).concat();
        assert!(pods.iter().all(|is_right| *is_right));
    }
}

#[test]
fn a_kill_at_any_step_keeps_an_open_line_once() {
    if fixture_of(Format::Cri).is_second_process() {
        return fixture_of(Format::Cri).drain();
    }
    for step in STEPS {
        let fixture = fixture_of(Format::Cri);
        fixture.put(LIVE, [cri("first", true), cri("a", false)].concat());
        kill_at(&fixture, step, 1);
        fixture.drain();
        rotate(&fixture, 0, &mut || {});
        fixture.put(LIVE, [cri("b", true), cri("c", false)].concat());
        kill_at(&fixture, step, 1);
        fixture.append(LIVE, cri("d", true));
        fixture.drain();
        assert_eq!(contents(&fixture), ["stdout,ab", "stdout,cd", "stdout,first"], "{step}");
    }
}

#[test]
fn a_line_goes_on_from_the_latest_file_though_an_older_one_is_read_again() {
    let fixture = fixture_of(Format::Cri);
    fixture.put(&format!("{LIVE}.2"), cri("first", true));
    fixture.put(&format!("{LIVE}.1"), cri("a", false));
    fixture.wait_for_file_time_to_advance();
    fixture.drain();
    fixture.append(&format!("{LIVE}.2"), cri("late", true));
    fixture.put(LIVE, cri("b", true));
    fixture.drain();
    assert_eq!(contents(&fixture), ["stdout,ab", "stdout,first", "stdout,late"]);
}

#[test]
fn a_file_with_only_an_empty_fragment_ends_its_line() {
    let fixture = fixture_of(Format::Cri);
    fixture.put(&format!("{LIVE}.2"), cri("a", false));
    fixture.put(&format!("{LIVE}.1"), cri("", true));
    fixture.put(LIVE, cri("b", true));
    fixture.follow().run_for(10.0);
    assert_eq!(contents(&fixture), ["stdout,a", "stdout,b"]);
}

#[test]
fn converted_line_ends_get_a_warning() {
    let fixture = fixture_of(Format::Cri);
    fixture.put(LIVE, [cri("a\r", false), cri("b\r", true)].concat());
    fixture.drain();
    assert!(fixture.notices()[0].contains("CRLF"));
}

#[test]
fn a_line_that_is_never_finished_is_stored_after_a_minute_though_its_file_is_gone() {
    let fixture = fixture_of(Format::Cri);
    fixture.put(LIVE, [cri("first", true), cri("last words", false)].concat());
    fixture.drain();
    assert_eq!(contents(&fixture), ["stdout,first"]);
    assert!(fixture.notices()[0].contains("its last line is unfinished"));
    fixture.remove(LIVE);
    fixture.put("shop_web_1/app/1.log", cri("restarted", true));
    fixture.clock.set_wall_offset(61);
    for _ in 0..2 {
        fixture.drain();
        assert_eq!(contents(&fixture), ["stdout,first", "stdout,last words", "stdout,restarted"]);
    }
}
