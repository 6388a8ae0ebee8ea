//! Each way to rotate a file, with a fresh run after each step that a run could see.

use super::*;

/// Below every hashed length of a fingerprint, below the distinctive size, and above them all.
const SIZES: [u64; 3] = [1, 10, 1000];

fn banner() -> String {
    "# a banner that every file of this log starts with\n".repeat(400)
}

#[test]
fn a_renamed_file_goes_on_whether_or_not_the_glob_still_matches() {
    for (pattern, n) in [("app.log*", 1), ("app.log*", 1000), ("app.log", 1), ("app.log", 1000)] {
        let fixture = Fixture::new(pattern);
        fixture.put("app.log", lines(0..n));
        fixture.drain();
        fixture.append("app.log", lines(n..n + 2));
        fixture.rename("app.log", "app.log.1");
        fixture.put("app.log", lines(n + 2..n + 4));
        fixture.drain();
        fixture.append("app.log.1", lines(n + 4..n + 5));
        fixture.drain();
        fixture.append("app.log.1", lines(n + 5..n + 6));
        fixture.rename("app.log.1", "put away");
        fixture.drain();
        fixture.assert_holds(&lines(0..n + 6));
        assert_eq!(fixture.status().files, 2);
    }
}

#[test]
fn copy_and_truncate_counts_once_whichever_steps_are_seen() {
    for (n, seen) in SIZES.into_iter().flat_map(|n| (0..16).map(move |seen| (n, seen))) {
        let fixture = Fixture::new("app.log*");
        let look = |step: u32| (seen >> step & 1 == 1).then(|| fixture.drain());
        fixture.put("app.log", lines(0..n));
        look(0);
        fixture.append("app.log", lines(n..2 * n));
        let content = fixture.content("app.log");
        let (first, second) = content.split_at(content.len() * 2 / 3);
        fixture.put("app.log.1", first);
        look(1);
        fixture.append("app.log.1", second);
        look(2);
        fixture.put("app.log", "");
        look(3);
        fixture.append("app.log", lines(2 * n..5 * n));
        fixture.drain();
        fixture.assert_holds(&lines(0..5 * n));
    }
}

#[test]
fn lines_read_between_the_copy_and_the_truncation_do_not_make_the_copy_new() {
    for n in SIZES {
        let fixture = Fixture::new("app.log*");
        fixture.put("app.log", lines(0..n));
        fixture.drain();
        fixture.wait_for_file_time_to_advance();
        fixture.put("not yet listed", lines(0..n));
        fixture.append("app.log", lines(n..n + 3));
        fixture.drain();
        fixture.rename("not yet listed", "app.log.1");
        fixture.put("app.log", lines(n + 3..n + 4));
        fixture.drain();
        fixture.put("app.log.2.gz", gzip(lines(0..n)));
        fixture.remove("app.log.1");
        fixture.drain();
        fixture.assert_holds(&lines(0..n + 4));
    }
}

#[test]
fn a_short_copy_is_known_at_any_time_once_the_next_log_shows_that_it_is_no_header() {
    let fixture = Fixture::new("app.log*");
    fixture.put("app.log", lines(0..1000));
    fixture.drain();
    fixture.put("app.log", lines(1000..1010));
    fixture.put("app.log.1", lines(0..500));
    fixture.drain();
    fixture.append("app.log.1", lines(500..1000));
    fixture.drain();
    fixture.assert_holds(&lines(0..1010));
}

#[test]
fn an_earlier_short_log_with_the_same_header_is_not_taken_for_a_copy() {
    let fixture = Fixture::new("app.log*");
    let [earlier, later, last] = [0..1, 1..50, 50..51].map(|it| banner() + &lines(it));
    fixture.put("app.log", &earlier);
    fixture.put("not yet listed", &earlier);
    fixture.put("app.log", &later);
    fixture.drain();
    fixture.put("app.log", &last);
    fixture.rename("not yet listed", "app.log.2");
    fixture.drain();
    fixture.assert_holds(&[earlier, later, last].concat());
}

#[test]
fn unread_lines_are_found_in_a_copy_or_an_archive_outside_the_glob() {
    let fixture = Fixture::new("app.log");
    fixture.put("app.log.9", lines(900..910));
    fixture.put("app.log", lines(0..5));
    fixture.drain();
    fixture.put("app.log.1", lines(0..8));
    fixture.put("app.log", lines(8..10));
    fixture.drain();
    fixture.put("app.log-20260301.gz", gzip(lines(8..14)));
    fixture.remove("app.log");
    fixture.drain();
    fixture.assert_holds(&lines(0..14));
}

#[test]
fn a_file_that_is_edited_out_of_the_paths_is_left_alone() {
    let mut fixture = Fixture::new("*.log");
    fixture.put("a.log", lines(0..1));
    fixture.put("b.log", lines(1..2));
    fixture.drain();
    fixture.paths = vec!["a.log".into()];
    fixture.append("b.log", lines(2..3));
    fixture.drain();
    fixture.assert_holds(&lines(0..2));
    fixture.paths = vec!["*".into()];
    fixture.drain();
    fixture.assert_holds(&lines(0..3));
}

#[test]
fn compression_counts_once_however_little_of_the_archive_is_written() {
    let zstd = |text: String| zstd::encode_all(text.as_bytes(), 1).unwrap();
    for (n, is_gzip) in SIZES.into_iter().flat_map(|n| [(n, true), (n, false)]) {
        let fixture = Fixture::new("app.log*");
        let name = if is_gzip { "app.log.1.gz" } else { "app.log.1.zst" };
        let archive = if is_gzip { gzip(lines(0..2 * n)) } else { zstd(lines(0..2 * n)) };
        fixture.put("app.log.1", lines(0..n));
        fixture.drain();
        fixture.append("app.log.1", lines(n..2 * n));
        for length in [0, 1, 3, 12, archive.len() / 2, archive.len() - 1, archive.len()] {
            fixture.put(name, &archive[..length]);
            fixture.drain();
        }
        fixture.remove("app.log.1");
        fixture.drain();
        fixture.rename(name, &name.replace('1', "2"));
        fixture.drain();
        assert_eq!(fixture.totals().2, 0);
        fixture.assert_holds(&lines(0..2 * n));
    }
}

#[test]
fn a_cut_off_archive_of_a_vanished_file_is_named_and_not_stored_again() {
    let fixture = Fixture::new("*");
    fixture.put("app.log", lines(0..5000));
    fixture.drain();
    fixture.remove("app.log");
    let archive = gzip(lines(0..5010));
    fixture.put("monday.gz", &archive[..archive.len() / 2]);
    let error = fixture.try_drain().unwrap_err();
    assert!(error.contains("monday.gz: the archive is truncated"), "{error}");
    fixture.put("monday.gz", archive);
    fixture.drain();
    fixture.assert_holds(&lines(0..5010));
}

#[test]
fn a_new_file_that_starts_like_the_old_one_is_read_from_its_start() {
    let ways: [fn(&Fixture); 3] = [
        |fixture| fixture.rename("app.log", "app.log.1"),
        |fixture| fixture.put("app.log", ""),
        // On most file systems the next file gets the same inode.
        |fixture| fixture.remove("app.log"),
    ];
    for (header, rotate) in
        ["started\n".into(), banner()].iter().flat_map(|it| ways.map(|way| (it, way)))
    {
        let fixture = Fixture::new("app.log*");
        let mut all = String::new();
        // The same length, then shorter, then longer, and last the header with its lines to come.
        for numbers in [100..110, 110..120, 120..121, 200..900, 0..0] {
            if !all.is_empty() {
                rotate(&fixture);
            }
            let text = format!("{header}{}", lines(numbers));
            fixture.append("app.log", &text);
            all += &text;
            fixture.drain();
        }
        fixture.append("app.log", lines(0..3));
        fixture.drain();
        fixture.assert_holds(&(all + &lines(0..3)));
    }
}

#[test]
fn a_rewrite_that_keeps_the_inode_the_size_and_the_time_is_still_noticed() {
    let fixture = Fixture::new("app.log");
    let long_ago = std::time::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    for numbers in [100..200, 200..300] {
        fixture.put("app.log", lines(numbers));
        fixture.set_modified("app.log", long_ago);
        // The file is old enough by now for its version to be trusted.
        fixture.wait_for_file_time_to_advance();
        fixture.clock.set_wall_offset(5);
        fixture.drain();
    }
    fixture.assert_holds(&lines(100..300));
}

#[test]
fn a_short_file_grows_past_every_hashed_length_and_is_still_known_as_an_archive() {
    let fixture = Fixture::new("*");
    for edges in [0, 1, 2, 3, 9, 40, 150, 700].windows(2) {
        fixture.append("app.log", lines(edges[0]..edges[1]));
        fixture.drain();
    }
    fixture.put("another name.gz", gzip(lines(0..701)));
    fixture.remove("app.log");
    fixture.drain();
    fixture.assert_holds(&lines(0..701));
    assert_eq!(fixture.status().files, 1);
}

#[test]
fn different_files_with_the_same_content_each_count() {
    for n in SIZES {
        let fixture = Fixture::new(".");
        for name in ["a/app.log", "b/app.log", "part-1.log"] {
            fixture.put(name, lines(0..n));
        }
        fixture.drain();
        fixture.put("part-2.log", lines(0..n));
        fixture.put("a/app-error.log", lines(0..n));
        fixture.put("a/app.log.bak", lines(0..n));
        fs::hard_link(fixture.path("part-1.log"), fixture.path("linked.log")).unwrap();
        fixture.drain();
        fixture.assert_holds(&lines(0..n).repeat(5));
        assert!(fixture.notices()[0].contains("app.log.bak: a copy of"));
    }
}

#[test]
fn a_short_message_that_comes_again_after_its_file_was_seen_to_go_counts_again() {
    let fixture = Fixture::new("*");
    fixture.put("monday", "backup done\n");
    fixture.drain();
    fixture.remove("monday");
    fixture.put("tuesday", "backup done\n");
    fixture.drain();
    fixture.put("tuesday", "");
    fixture.drain();
    fixture.put("tuesday", "backup done\n");
    fixture.drain();
    fixture.assert_holds(&"backup done\n".repeat(3));
}

#[test]
fn a_file_that_is_replaced_by_a_longer_self_goes_on() {
    for n in SIZES {
        let fixture = Fixture::new("*.log");
        for end in [n, n + 1, n + 2] {
            fixture.put(".app.log.part", lines(0..end));
            fixture.rename(".app.log.part", "app.log");
            fixture.drain();
        }
        fixture.assert_holds(&lines(0..n + 2));
    }
}

#[test]
fn a_writer_that_keeps_its_offset_after_a_truncation_loses_nothing() {
    let fixture = Fixture::new("app.log*");
    let mut writer = File::create(fixture.path("app.log")).unwrap();
    for round in 0..3 {
        writer.write_all(lines(round * 1000..round * 1000 + 900).as_bytes()).unwrap();
        fixture.drain();
        writer.write_all(lines(round * 1000 + 900..round * 1000 + 1000).as_bytes()).unwrap();
        fixture.put(&format!("app.log.{round}"), fixture.content("app.log"));
        writer.set_len(0).unwrap();
    }
    fixture.drain();
    fixture.assert_holds(&lines(0..3000));
}

#[test]
fn empty_files_and_empty_archives_are_no_error() {
    let fixture = Fixture::new("app.log*");
    fixture.put("app.log", "");
    fixture.put("app.log.1.gz", gzip(""));
    fixture.drain();
    fixture.assert_holds("");
}
