use super::*;

#[test]
fn a_half_written_line_waits_for_its_other_half() {
    let mut fixture = Fixture::new("later/*.log");
    fixture.options.format = None;
    let mut run = fixture.follow();
    run.until("a notice", || !fixture.notices().is_empty());
    assert!(fixture.notices()[0].starts_with("no file matches later/*.log in "));
    fixture.put("later/app.log", "{\"n\":\"1\"}\n{\"n\":\"tw");
    run.until("the whole line", || !fixture.stored().is_empty());
    let written = SystemClock.now();
    // Longer than the silence that ends a line which parses.
    run.run_for(10.0);
    assert_eq!(fixture.stored(), ["1"]);
    assert!(fixture.status().caught_up < Some(written));
    fixture.append("later/app.log", "o\"}\n");
    run.until("the second line", || fixture.stored().len() > 1);
    assert_eq!(fixture.stored(), ["1", "two"]);
}

#[test]
fn a_stack_trace_followed_by_silence_is_one_record() {
    let mut fixture = Fixture::new("app.log");
    fixture.options.multiline = Some(r"^\d".into());
    fixture.put("app.log", "1 fine\n2 failed\n  at a\n");
    let mut run = fixture.follow();
    run.until("the first record", || !fixture.stored().is_empty());
    fixture.append("app.log", "  at b\n  at c");
    run.catch_up();
    assert_eq!(fixture.stored(), ["1 fine", "2 failed\n  at a\n  at b\n  at c"]);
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
    let mut run = fixture.follow();
    run.until("both files", || fixture.stored().len() == 2);
    fixture.rename("a.log", "elsewhere/a");
    fixture.append("elsewhere/a", lines(2..3));
    fixture.remove("b.log");
    writer.write_all(lines(3..4).as_bytes()).unwrap();
    fixture.put("b.log", lines(4..5));
    run.catch_up();
    fixture.assert_holds(&lines(0..5));
}

#[test]
fn copies_and_replacements_under_any_name_count_once() {
    let fixture = Fixture::new("*");
    fixture.put("copied", lines(0..100));
    fixture.put("packed", lines(100..200));
    fixture.put("replaced", lines(200..300));
    let mut run = fixture.follow();
    run.until("the files", || fixture.stored().len() == 300);
    fixture.put("monday", lines(0..100));
    fixture.put("tuesday.gz", gzip(lines(100..200)));
    fixture.put(".new", lines(200..301));
    fixture.rename(".new", "replaced");
    run.run_for(0.5);
    fixture.put("copied", lines(301..302));
    fixture.remove("packed");
    run.catch_up();
    fixture.assert_holds(&lines(0..302));
}

#[test]
fn a_bad_file_is_an_error_until_it_is_fixed_and_holds_nothing_back() {
    let fixture = Fixture::new("*");
    fixture.put("bad", b"PK\x03\x04 not a log\n");
    fixture.put("good", lines(0..3));
    let mut run = fixture.follow();
    run.catch_up();
    fixture.assert_holds(&lines(0..3));
    assert!(fixture.error().unwrap().contains("bad: this is a zip archive"));
    fixture.put("bad", lines(3..5));
    run.until("the fix", || fixture.error().is_none());
    fixture.assert_holds(&lines(0..5));
}
