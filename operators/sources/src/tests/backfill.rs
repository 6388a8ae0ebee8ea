use std::os::unix::ffi::OsStrExt;

use logferry_record::{HashKey, ShardId};

use super::*;

#[test]
fn many_files_arrive_oldest_first_with_their_paths_and_a_second_run_reads_nothing() {
    let fixture = Fixture::new("**/*.gz");
    let name = |n: u64| format!("{}/é {}.gz", n % 7, 999 - n);
    for n in 0..300 {
        fixture.put(&name(n), gzip(lines(n * 10..n * 10 + 10)));
        fixture.set_modified(&name(n), std::time::UNIX_EPOCH + Duration::from_secs(n));
    }
    assert_eq!(fixture.status(), Default::default());
    fixture.drain();
    fixture.assert_holds(&lines(0..3000));
    for numbers in fixture.numbers_by_shard() {
        assert!(numbers.is_sorted() && numbers.len() == 1500);
    }
    let paths = fixture.by_shard(|it| it.origin.tag("__path__").unwrap().to_owned()).concat();
    for (path, n) in paths.iter().zip(fixture.numbers_by_shard().concat()) {
        assert_eq!(path, fixture.path(&name(n / 10)).to_str().unwrap());
    }
    let (files, planned, read, counts) = fixture.totals();
    assert_eq!((files, read, counts.lines, counts.records), (300, planned, 3000, 3000));

    let status = fixture.status();
    assert_eq!(
        (status.files, status.counts, status.caught_up),
        (300, counts, Some(Timestamp::MAX))
    );
    fixture.drain();
    assert_eq!(fixture.totals(), Default::default());
    fixture.home().store().remove(&format!("{}/note", fixture.job().folder())).unwrap();
    assert_eq!(
        fixture.status(),
        crate::IngestStatus { caught_up: None, measured_at: None, ..status }
    );
}

#[test]
fn bad_files_are_named_and_the_others_go_on() {
    let fixture = Fixture::new("*");
    let archive = gzip(lines(0..5000));
    fixture.put("a.gz", &archive[..archive.len() / 2]);
    fixture.put("b.zip", b"PK\x03\x04");
    fixture.put("c.log", format!("{}\n{}", "x".repeat(17 << 20), lines(5000..5001)));
    fixture.put("d.log", lines(5001..5002));
    let error = fixture.try_drain().unwrap_err();
    let causes =
        ["a.gz: the archive is truncated", "b.zip: this is a zip", "c.log: 1 line was too long"];
    assert!(error.lines().count() == 3 && causes.iter().all(|it| error.contains(it)), "{error}");
    assert!(fixture.stored().len() > 1000);

    fixture.put("a.gz", archive);
    fixture.remove("b.zip");
    fixture.drain();
    fixture.assert_holds(&lines(0..5002));
}

#[test]
fn nothing_to_read_is_an_error_only_in_a_job_that_never_had_a_file() {
    let fixture = Fixture::new("*.log");
    assert!(fixture.try_drain().unwrap_err().starts_with("no file matches *.log in "));
    fixture.put("a.log", lines(0..1));
    fixture.drain();
    fixture.remove("a.log");
    fixture.drain();
}

#[test]
fn a_directory_gives_all_its_files_but_not_hidden_files_loops_or_the_home() {
    let fixture = Fixture::new("..");
    fixture.put("deep/er/a", lines(0..1));
    fs::write(fixture.path("").join(std::ffi::OsStr::from_bytes(b"caf\xe9")), lines(1..2)).unwrap();
    fixture.put(".a.swp", lines(8..9));
    fixture.put("deep/_SUCCESS", lines(9..10));
    std::os::unix::fs::symlink("..", fixture.path("deep/loop")).unwrap();
    std::os::unix::fs::symlink("nowhere", fixture.path("dangling")).unwrap();
    fixture.drain();
    fixture.assert_holds(&lines(0..2));
}

#[test]
fn small_additions_spread_over_the_shards() {
    let fixture = Fixture::new("a.log");
    for n in 10..20 {
        fixture.append("a.log", lines(n..n + 1));
        fixture.drain();
    }
    assert_eq!(Vec::from_iter(fixture.numbers_by_shard().iter().map(Vec::len)), [5, 5]);
}

#[test]
fn keys_go_to_their_shards_in_order_through_a_split() {
    let mut fixture = Fixture::new("a.csv");
    fixture.options = ReadOptions { key_field: Some("key".into()), ..ReadOptions::default() };
    fixture.memory_bytes = 1 << 20;
    let rows: String = (0..200_000).map(|n| format!("{n},{}\n", n % 50)).collect();
    fixture.put("a.csv", format!("n,key\n{rows}"));
    let mut run = fixture.start_drain();
    run.until_first_batch();
    fixture.home().split_shard(&fixture.logstore().name, ShardId(0), &[]).unwrap();
    run.finish().unwrap();
    let shards = fixture.numbers_by_shard();
    assert_eq!(shards.concat().len(), 200_000);
    for (shard, numbers) in fixture.logstore().shards.iter().zip(shards) {
        assert!(!numbers.is_empty() && numbers.is_sorted_by(|a, b| a < b));
        let key = |n: &u64| HashKey::of((n % 50).to_string().as_bytes());
        assert!(numbers.iter().step_by(97).all(|n| shard.range.contains(key(n))));
    }
}

#[test]
fn notices_are_bounded_over_all_files() {
    let mut fixture = Fixture::new("*");
    fixture.options.format = None;
    (0..100).for_each(|n| fixture.put(&n.to_string(), format!("{{\"n\":{n}}}\nnot JSON\n")));
    fixture.drain();
    assert_eq!((fixture.notices().len(), fixture.totals().3.unparsed), (51, 100));
}

#[test]
fn a_spec_is_checked_and_sampled_without_a_home() {
    let mut fixture = Fixture::new("*.gz");
    assert_eq!(fixture.spec().sample().unwrap().files, 0);
    fixture.put("b.gz", gzip(lines(0..3)));
    fixture.set_modified("b.gz", std::time::UNIX_EPOCH);
    fixture.put("a.gz", gzip(lines(3..9)));
    let sample = fixture.spec().sample().unwrap();
    assert_eq!(
        (sample.files, sample.counts.records, sample.batch.unwrap().size.records),
        (2, 3, 3)
    );
    assert!(sample.first_file.unwrap().ends_with("b.gz") && !fixture.root.join("home").exists());
    fixture.options.format = Some(Format::Jsonl);
    assert!(fixture.spec().sample().unwrap_err().contains("nothing parses"));

    for paths in [&[][..], &[""], &["-"], &["a["], &["a**b"], &["ftp://a/b"], &["s3:///b"]] {
        fixture.paths = paths.iter().map(ToString::to_string).collect();
        assert_eq!(fixture.spec().validate().unwrap_err().key, "paths", "{paths:?}");
    }
}

/// A following job with little memory, so that its backlog of old files takes many steps.
fn with_backlog() -> (Fixture, String) {
    let fixture = Fixture { memory_bytes: 1 << 20, ..Fixture::new("*.log*") };
    for n in 0..1200 {
        let name = format!("old-{n}.log");
        fixture.put(&name, lines(n..n + 1));
        fixture.set_modified(&name, std::time::UNIX_EPOCH + Duration::from_secs(n));
    }
    fixture.put("live.log", "first\n");
    (fixture, lines(0..1200) + "first\n")
}

/// Steps as if each step took a while, since a backlog's turn is measured by the clock.
fn step_until(run: &mut TestRun<'_>, line: &str) {
    let fixture = run.fixture;
    run.until(line, || {
        fixture.clock.advance(Duration::from_millis(150));
        fixture.stored().iter().any(|stored| stored == line)
    });
}

#[test]
fn live_files_keep_flowing_during_a_backfill() {
    let (fixture, text) = with_backlog();
    let mut run = fixture.follow();
    step_until(&mut run, "first");
    step_until(&mut run, lines(0..1).trim_end());
    fixture.append("live.log", "second\n");
    step_until(&mut run, "second");
    assert!(fixture.stored().len() < 1000, "the backlog came first");
    assert!(fixture.status().caught_up.is_none());
    run.catch_up();
    fixture.assert_holds(&(text + "second\n"));
}

#[test]
fn a_backlog_that_changes_while_it_is_read_is_stored_once() {
    let (fixture, text) = with_backlog();
    let mut run = fixture.follow();
    step_until(&mut run, lines(0..1).trim_end());
    fixture.append("old-1100.log", "grown\n");
    fixture.rename("old-1101.log", "old-1101.log.1");
    fixture.put("old-1102.log.gz", gzip(fixture.content("old-1102.log")));
    fixture.retire("old-1102.log", "old-1102.log.gz");
    step_until(&mut run, "grown");
    assert!(fixture.stored().len() < 1200, "the backlog came first");
    let mut second = fixture.follow();
    for _ in 0..6 {
        [&mut run, &mut second].into_iter().for_each(|run| _ = run.step());
    }
    run.catch_up();
    fixture.assert_holds(&(text + "grown\n"));
}

#[test]
fn excluded_files_and_directories_are_not_read() {
    let mut fixture = Fixture::new("**/*.log*");
    let excluded = ["*.gz", "**/system_*/**", "top/*.log", "cache"];
    fixture.exclude = excluded.map(String::from).into();
    fixture.exclude.push(glob::Pattern::escape(fixture.path("exact.log").to_str().unwrap()));
    for name in ["a.log.gz", "x/system_a/y/a.log", "top/a.log", "x/cache/a.log", "exact.log"] {
        fixture.put(name, format!("{name}\n"));
    }
    let read = ["a.log", "system_a.log", "top/x/a.log", "x/top/a.log"];
    read.iter().for_each(|name| fixture.put(name, format!("{name}\n")));
    fixture.drain();
    assert_eq!(fixture.stored(), read);

    fixture.exclude.push("a.log".into());
    fixture.append("a.log", "after the edit\n");
    fixture.drain();
    assert_eq!(fixture.stored(), read);
}
