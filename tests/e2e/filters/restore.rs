//! A restored home finds what a filtered job has shipped, though some windows left no object.

use std::fs;

use super::sorted;
use crate::recovery::restored_home::{ADOPT, with_job};
use crate::support::*;
use crate::table::{DRAIN, define};

/// Writes one record in each of the first `count` minutes of an hour, and backs the home up.
fn write_and_back_up(sandbox: &Sandbox, count: u64) {
    for n in 0..count {
        sandbox.write(&format!("logs --receive-time 2026-03-01T10:{n:02}:00Z"), records(n..n + 1));
    }
    sandbox.ok("backup backup");
}

fn restore(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.path(".logferry")).unwrap();
    fs::rename(sandbox.path("backup"), sandbox.path(".logferry")).unwrap();
}

#[test]
fn however_the_windows_are_cut_again() {
    for partition in ["%H/%M/part", "{key}/part"] {
        for (before, after) in [("1m", "1h"), ("1h", "1m"), ("3m", "2m")] {
            let settings = |interval| {
                format!("where = 'n >= 11'\npartition = '{partition}'\ninterval = '{interval}'")
            };
            let sandbox = with_job(&settings(before));
            write_and_back_up(&sandbox, 13);
            sandbox.ok(DRAIN);
            restore(&sandbox);

            define(&sandbox, &settings(after));
            let said = sandbox.exits(1, DRAIN);
            assert!(said.contains(ADOPT), "{partition} {before} {after}: {said}");
            sandbox.ok(ADOPT);
            sandbox.ok(DRAIN);
            assert_eq!(sorted(&sandbox.shipped("out")), [11, 12], "{partition} {before} {after}");
            sandbox.ok("verify archive");
            assert_eq!(sandbox.json("status archive")["totals"]["filtered"], 11);
        }
    }
}

#[test]
fn a_window_is_adopted_by_the_filter_that_wrote_it() {
    let settings =
        |query| format!("where = '{query}'\npartition = '{{key}}/part'\ninterval = '1h'");
    let sandbox = with_job(&settings("n < 1 or n > 7"));
    write_and_back_up(&sandbox, 10);
    sandbox.write("logs --receive-time 2026-03-01T10:30:00Z", records(10..11));
    sandbox.ok(DRAIN);
    restore(&sandbox);

    define(&sandbox, &settings("n < 100"));
    sandbox.exits(1, DRAIN);
    sandbox.ok(ADOPT);
    sandbox.ok(DRAIN);
    assert_eq!(sorted(&sandbox.shipped("out")), [0, 8, 9, 10]);
    sandbox.ok("verify archive");
}
