use std::process::Stdio;

use super::faulty::{AppendFault, faulty_home};
use super::*;
use crate::{Write, WriteError};

impl Fixture {
    pub(super) fn writer(&self) -> Write {
        let (logstore, options) = (LOGSTORE.parse().unwrap(), self.options.clone());
        let memory_bytes = self.memory_bytes;
        Write { home: self.home(), logstore, options, receive_time: None, threads: 2, memory_bytes }
    }

    fn write_with(&self, write: Write, names: &[&str]) -> Result<(), WriteError> {
        let path = |name: &&str| self.path(name).to_str().unwrap().to_owned();
        write.run(&Vec::from_iter(names.iter().map(path)), &|event| self.record(event))
    }

    pub(super) fn write(&self, names: &[&str]) -> Result<(), WriteError> {
        self.write_with(self.writer(), names)
    }
}

#[test]
fn files_are_appended_in_the_order_given_and_twice_if_written_twice() {
    let fixture = Fixture::new("");
    fixture.put("z", lines(0..10));
    fixture.put("big", lines(10..150_000));
    fixture.put("more/a.gz", gzip(lines(150_000..150_010)));
    fixture.write(&["z", "big", "more"]).unwrap();
    assert!(fixture.numbers_by_shard().iter().all(|it| it.len() > 1000 && it.is_sorted()));
    assert!(fixture.by_shard(|record| record.origin.tags.len()).concat().iter().all(|n| *n == 0));
    let (files, planned, read, counts) = fixture.totals();
    assert_eq!((files, read, counts.records), (3, planned, 150_010));
    fixture.write(&["z"]).unwrap();
    fixture.assert_holds(&(lines(0..150_010) + &lines(0..10)));
}

#[test]
fn a_small_file_written_again_and_again_spreads() {
    let fixture = Fixture::new("");
    fixture.put("a", lines(0..1));
    (0..6).for_each(|_| fixture.write(&["a"]).unwrap());
    assert_eq!(fixture.numbers_by_shard(), [[0; 3]; 2]);
}

#[test]
fn what_can_be_refused_is_refused_before_anything_is_created() {
    let fixture = Fixture::new("");
    fixture.put("a", lines(0..1));
    let future = Some(SystemClock.now() + Duration::from_secs(60));
    let options = ReadOptions { time_zone: Some("Mars".into()), ..ReadOptions::default() };
    for (result, cause) in [
        (fixture.write(&["a", "missing"]), "missing: there is no such file"),
        (fixture.write_with(Write { receive_time: future, ..fixture.writer() }, &["a"]), "future"),
        (fixture.write_with(Write { options, ..fixture.writer() }, &["a"]), "time_zone"),
    ] {
        let error = result.unwrap_err();
        assert!(error.is_usage() && error.to_string().contains(cause), "{error}");
    }
    let as_json = Write { options: ReadOptions::default(), ..fixture.writer() };
    assert!(
        fixture.write_with(as_json, &["a"]).unwrap_err().to_string().contains("nothing parses")
    );
    assert!(!fixture.root.join("home").exists());
}

#[test]
fn history_is_imported_in_order_only() {
    let fixture = Fixture::new("");
    fixture.put("a", lines(0..1));
    let write_at = |seconds| {
        let receive_time = Timestamp::from_parts(seconds, 0);
        fixture.write_with(Write { receive_time, ..fixture.writer() }, &["a"])
    };
    write_at(2000).unwrap();
    // The other shard is empty and would take it.
    assert!(write_at(1999).unwrap_err().is_usage());
    write_at(2000).unwrap();
    assert_eq!(fixture.by_shard(|record| record.time.seconds()), [[2000], [2000]]);
}

#[test]
fn a_bad_file_is_named_and_the_others_are_written() {
    let fixture = Fixture::new("");
    let archive = gzip(lines(0..5000));
    fixture.put("a.gz", &archive[..archive.len() / 2]);
    fixture.put("b", lines(5000..5001));
    let message = fixture.write(&["a.gz", "b"]).unwrap_err().to_string();
    let count = fixture.stored().len() as u64;
    fixture.assert_holds(&(lines(0..count - 1) + &lines(5000..5001)));
    let end = format!("stored up to line {})\n{count} records are durable", count - 1);
    assert!(message.contains("a.gz: the archive") && message.ends_with(&end), "{message}");
}

#[test]
fn a_full_disk_fails_at_once_and_says_exactly_what_is_durable() {
    for room in [1, 4, 5, 8] {
        let fixture = low_memory();
        fixture.put("a", lines(0..600_000));
        let home = faulty_home(&fixture, "home", move |_, nth| {
            (nth >= room).then_some(AppendFault::Refuse)
        });
        let error = fixture.write_with(Write { home, ..fixture.writer() }, &["a"]).unwrap_err();
        let WriteError::Failed { message, durable_records } = error else { panic!("{error}") };
        let mut numbers = fixture.numbers_by_shard().concat();
        numbers.sort_unstable();
        assert_eq!(durable_records, numbers.len() as u64, "{message}");
        let line = message.split_once("up to line ").map(|(_, rest)| rest.split(' ').next());
        let line: u64 = line.flatten().map_or(0, |line| line.parse().unwrap());
        assert!(numbers.starts_with(&Vec::from_iter(0..line)), "{message}");
        assert_eq!(line < durable_records, message.contains("scattered"), "{message}");
        assert!(message.contains("No space left") && (room < 4 || line > 0), "{message}");
    }
}

#[test]
fn an_object_store_that_loses_replies_gets_each_record_once() {
    let fixture = low_memory();
    fixture.put("a", lines(0..100_000));
    let faults = [Some(AppendFault::LoseReply), None, Some(AppendFault::Refuse), None, None];
    let home = faulty_home(&fixture, "s3://home", move |_, nth| faults[nth % faults.len()]);
    fixture.write_with(Write { home, ..fixture.writer() }, &["a"]).unwrap();
    fixture.assert_holds(&lines(0..100_000));
}

#[test]
fn a_logstore_that_is_deleted_meanwhile_is_a_failure() {
    let fixture = Fixture::new("");
    fixture.put("a", lines(0..1));
    let delete = |event| {
        if let IngestEvent::Stored(_) = event {
            fixture.home().delete_logstore(&LOGSTORE.parse().unwrap()).unwrap();
        }
    };
    let error = fixture.writer().run(&[fixture.path("a").display().to_string()], &delete);
    let message = error.unwrap_err().to_string();
    assert!(message.ends_with("has been deleted\n0 records are durable"), "{message}");
}

#[test]
fn lines_from_a_pipe_are_durable_as_they_arrive() {
    let fixture = Fixture::new("");
    if fixture.is_second_process() {
        return fixture.write(&[]).unwrap();
    }
    let mut process = fixture.second_process().stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = process.stdin.take().unwrap();
    for n in 0..3 {
        pipe.write_all(lines(n..n + 1).as_bytes()).unwrap();
        wait_for("the line", || fixture.stored().len() as u64 > n);
    }
    drop(pipe);
    assert!(process.wait().unwrap().success());
    fixture.assert_holds(&lines(0..3));
}
