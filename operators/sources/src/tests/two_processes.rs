//! One process keeps a file open that has left the paths, while another sees only what replaced it.

use super::*;

fn rotate_and_compress(fixture: &Fixture) {
    fixture.rename("app.log", "app.log.1");
    fixture.put("app.log.1.gz", gzip(fixture.content("app.log.1")));
    fixture.retire("app.log.1", "app.log.1.gz");
}

#[test]
fn an_open_deleted_file_is_not_new_once_another_process_has_its_replacement() {
    let ways: [fn(&Fixture); 3] = [
        rotate_and_compress,
        |fixture| {
            fixture.put("app.log.1", fixture.content("app.log"));
            fixture.retire("app.log", "app.log.1");
        },
        |fixture| {
            fixture.put(".new", fixture.content("app.log"));
            fixture.rename(".new", "app.log");
        },
    ];
    for (replace, n) in ways.into_iter().flat_map(|way| [(way, 1), (way, 200)]) {
        let fixture = Fixture::new("app.log*");
        fixture.put("app.log", lines(0..n));
        let mut run = fixture.follow();
        run.until_first_batch();
        fixture.append("app.log", lines(n..n + 1));
        replace(&fixture);
        fixture.drain();
        run.run_for(100.0);
        fixture.assert_holds(&lines(0..n + 1));
        assert_eq!(fixture.status().unread_bytes, 0);
    }
}

#[test]
fn a_file_that_was_opened_and_never_journaled_is_known_by_its_archive() {
    let fixture = Fixture::new("app.log*");
    fixture.put("app.log", "");
    let mut run = fixture.follow();
    run.catch_up();
    fixture.append("app.log", lines(0..200));
    rotate_and_compress(&fixture);
    fixture.drain();
    run.run_for(100.0);
    fixture.assert_holds(&lines(0..200));
}

#[test]
fn lines_written_to_the_deleted_file_after_its_archive_was_made_are_stored() {
    let fixture = Fixture::new("app.log*");
    fixture.put("app.log", lines(0..200));
    let mut writer = File::options().append(true).open(fixture.path("app.log")).unwrap();
    let mut run = fixture.follow();
    run.until_first_batch();
    rotate_and_compress(&fixture);
    fixture.drain();
    for n in 200..202 {
        writer.write_all(lines(n..n + 1).as_bytes()).unwrap();
        run.run_for(5.0);
        fixture.drain();
    }
    run.run_for(100.0);
    fixture.drain();
    fixture.assert_holds(&lines(0..202));
}
