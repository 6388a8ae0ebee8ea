//! What a job shows while it is behind, blocked or has nothing to read.

use std::os::unix::fs::symlink;

use super::faulty::{AppendFault, faulty_home};
use super::*;

#[test]
fn unread_bytes_fall_during_a_backfill_and_read_bytes_rise() {
    let text = noisy_lines(12_000);
    for (name, content) in [("app.log", text.clone().into_bytes()), ("app.log.gz", gzip(&text))] {
        let (fixture, size) = (low_memory(), content.len() as u64);
        fixture.put(name, content);
        let (mut run, mut unread) = (fixture.follow(), Vec::new());
        while unread.last() != Some(&0) {
            run.step();
            fixture.clock.advance(Duration::from_secs(2));
            let status = fixture.status();
            assert_eq!(status.unread_since.is_some(), status.unread_bytes > 0);
            assert!((status.unread_bytes + status.bytes_read).abs_diff(size) < 64, "{status:?}");
            unread.push(status.unread_bytes);
        }
        assert!(unread.len() > 3 && unread.is_sorted_by(|a, b| a >= b), "{unread:?}");
        fixture.assert_holds(&text);
    }
}

#[test]
fn paths_that_match_nothing_are_shown_until_a_file_comes() {
    let fixture = Fixture::new("*.log");
    let mut run = fixture.follow();
    run.catch_up();
    assert!(fixture.status().no_match.unwrap().starts_with("no file matches *.log in "));
    fixture.put("a.log", lines(0..1));
    run.catch_up();
    assert_eq!(fixture.status().no_match, None);
}

#[test]
fn input_that_cannot_be_opened_is_an_error_and_holds_the_watermark() {
    let fixture = Fixture::new("*.log");
    fixture.put("a.log", lines(0..1));
    let mut run = fixture.follow();
    run.catch_up();
    // Unlike missing permissions, a link to itself stops the superuser too.
    symlink("b.log", fixture.path("b.log")).unwrap();
    let broken_at = SystemClock.now();
    run.run_for(100.0);
    let status = fixture.status();
    assert!(status.caught_up < Some(broken_at) && status.input_error.unwrap().contains("b.log"));
    assert!(fixture.error().unwrap().contains("b.log"));
    assert!(fixture.try_drain().unwrap_err().contains("b.log"));
    assert_eq!(fixture.status().caught_up, None);

    fixture.remove("b.log");
    run.catch_up();
    assert_eq!((fixture.error(), fixture.status().input_error), (None, None));
}

#[test]
fn a_journal_that_refuses_piles_up_no_blobs_and_the_backlog_is_shown() {
    let fixture = Fixture::new("app.log");
    fixture.put("app.log", lines(0..100));
    let home = faulty_home(&fixture, "home", |_, nth| (nth < 20).then_some(AppendFault::Refuse));
    let mut run = fixture.run_in(&home, None);
    run.run_for(100.0);
    assert!(fixture.error().unwrap().contains("No space left"));
    assert_eq!(fixture.status().unread_bytes, lines(0..100).len() as u64);
    assert_eq!(home.store().list(&format!("{}/staged", fixture.job().folder())).unwrap().len(), 1);
    run.catch_up();
    fixture.assert_holds(&lines(0..100));
    assert_eq!(fixture.error(), None);
}

#[test]
fn a_drain_waits_for_a_full_logstore_for_as_long_as_room_is_being_made() {
    let (fixture, text) = (low_memory(), noisy_lines(12_000));
    fixture.put("app.log", &text);
    let (home, ttl) = (fixture.home(), Some(Duration::from_secs(10)));
    let limited =
        Logstore { ttl, max_size: Some(300 << 10), ..Logstore::clone(&fixture.logstore()) };
    home.update(|_| Ok::<_, HomeError>(vec![Change::PutLogstore(limited.clone().into())])).unwrap();
    let limit = Duration::from_secs(30);
    assert!(fixture.run_in(&home, Some(limit)).finish().unwrap_err().contains("max_size"));
    assert!(fixture.status().unread_bytes > 0);

    // The records expire after every 20 s of waiting.
    let (mut run, mut waits) = (fixture.run_in(&home, Some(limit)), 0);
    let mut last_expiry = fixture.clock.instant();
    while matches!(run.step(), Step::After(_)) {
        if fixture.clock.elapsed(last_expiry).as_secs() >= 20 {
            assert!(fixture.error().unwrap().contains("max_size"));
            (waits, last_expiry) = (waits + 1, fixture.clock.instant());
            fixture.clock.set_wall_offset(waits * 20);
        }
    }
    assert!(waits > 2, "{waits}");
    assert_eq!(fixture.totals().3.records, 12_000);
    assert_eq!(fixture.status().caught_up, Some(Timestamp::MAX));
}
