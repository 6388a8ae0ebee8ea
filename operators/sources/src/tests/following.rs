use super::*;

#[test]
fn a_half_written_line_waits_for_its_other_half() {
    let mut fixture = Fixture::new("later/*.log");
    fixture.options.format = None;
    fixture.while_following(|| {
        wait_for("a notice", || !fixture.notices().is_empty());
        assert!(fixture.notices()[0].starts_with("no file matches later/*.log in "));
        fixture.put("later/app.log", "{\"n\":\"1\"}\n{\"n\":\"tw");
        wait_for("the whole line", || !fixture.stored().is_empty());
        let written = SystemClock.now();
        // Longer than the silence that ends a line which parses.
        thread::sleep(Duration::from_secs(4));
        assert_eq!(fixture.stored(), ["1"]);
        assert!(fixture.status().caught_up < Some(written));
        fixture.append("later/app.log", "o\"}\n");
        wait_for("the second line", || fixture.stored().len() > 1);
    });
    assert_eq!(fixture.stored(), ["1", "two"]);
}

#[test]
fn a_stack_trace_followed_by_silence_is_one_record() {
    let mut fixture = Fixture::new("app.log");
    fixture.options.multiline = Some(r"^\d".into());
    fixture.put("app.log", "1 fine\n2 failed\n  at a\n");
    fixture.while_following(|| {
        wait_for("the first record", || !fixture.stored().is_empty());
        fixture.append("app.log", "  at b\n  at c");
        fixture.catch_up();
        assert_eq!(fixture.stored(), ["1 fine", "2 failed\n  at a\n  at b\n  at c"]);
    });
    fixture.append("app.log", "\n3 fine");
    fixture.drain();
    assert_eq!(fixture.stored()[2..], ["3 fine"]);
}

#[test]
fn a_file_that_is_moved_away_or_deleted_is_read_to_its_end() {
    let fixture = Fixture::new("*.log");
    fixture.put("elsewhere/keep", "");
    fixture.put("a.log", lines(0..1));
    fixture.put("b.log", lines(1..2));
    let mut writer = File::options().append(true).open(fixture.path("b.log")).unwrap();
    fixture.while_following(|| {
        wait_for("both files", || fixture.stored().len() == 2);
        fixture.rename("a.log", "elsewhere/a");
        fixture.append("elsewhere/a", lines(2..3));
        fixture.remove("b.log");
        writer.write_all(lines(3..4).as_bytes()).unwrap();
        fixture.put("b.log", lines(4..5));
        fixture.catch_up();
    });
    fixture.assert_holds(&lines(0..5));
}

#[test]
fn copies_and_replacements_under_any_name_count_once() {
    let fixture = Fixture::new("*");
    fixture.put("copied", lines(0..100));
    fixture.put("packed", lines(100..200));
    fixture.put("replaced", lines(200..300));
    fixture.while_following(|| {
        wait_for("the files", || fixture.stored().len() == 300);
        fixture.put("monday", lines(0..100));
        fixture.put("tuesday.gz", gzip(lines(100..200)));
        fixture.put(".new", lines(200..301));
        fixture.rename(".new", "replaced");
        thread::sleep(Duration::from_millis(500));
        fixture.put("copied", lines(301..302));
        fixture.remove("packed");
        fixture.catch_up();
    });
    fixture.assert_holds(&lines(0..302));
}

#[test]
fn a_bad_file_is_trouble_until_it_is_fixed_and_holds_nothing_back() {
    let fixture = Fixture::new("*");
    fixture.put("bad", b"PK\x03\x04 not a log\n");
    fixture.put("good", lines(0..3));
    fixture.while_following(|| {
        fixture.catch_up();
        fixture.assert_holds(&lines(0..3));
        assert!(fixture.trouble().unwrap().contains("bad: this is a zip archive"));
        fixture.put("bad", lines(3..5));
        wait_for("the fix", || fixture.trouble().is_none());
    });
    fixture.assert_holds(&lines(0..5));
}
