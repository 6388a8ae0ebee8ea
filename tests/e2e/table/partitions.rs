//! Which directory a record goes to.

use serde_json::json;

use super::*;

#[test]
fn by_receive_time_a_window_ends_with_its_day() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    let times = ["01T23:58:00Z", "01T23:59:59.999999999Z", "02T00:00:00Z", "02T00:01:00Z"];
    for (n, time) in (0..).zip(times) {
        sandbox.write(&format!("logs --receive-time 2026-03-{time}"), event(n, "2020-01-01"));
    }
    define(&sandbox, "partition = '%F/part'\npartition_time = 'receive'\ninterval = '24h'");
    drain_through_kills(&sandbox);
    assert_eq!(json!(by_directory(&sandbox)), json!({"2026-03-01": [0, 1], "2026-03-02": [2, 3]}));
    assert_eq!(objects(&sandbox).len(), 2);
}

#[test]
fn by_event_time_one_write_goes_to_three_directories() {
    let sandbox = Sandbox::new();
    let times = ["2026-03-04T23:59:59Z", "2026-03-05T00:00:00Z", "2026-03-02T12:00:00Z"];
    sandbox.write("logs", String::from_iter((0..6).map(|n| event(n, times[n as usize % 3]))));
    define(&sandbox, "partition = '%F/part'\npartition_time = 'event'");
    drain_through_kills(&sandbox);
    let expected = json!({"2026-03-02": [2, 5], "2026-03-04": [0, 3], "2026-03-05": [1, 4]});
    assert_eq!(json!(by_directory(&sandbox)), expected);
    assert_eq!(objects(&sandbox).len(), 3);
}

#[test]
fn the_hour_that_berlin_has_twice_is_one_directory_marked_after_its_second_pass() {
    const SECOND_PASS_AT_0230: u64 = 1_792_891_800;
    for time in ["receive", "event"] {
        let sandbox = Sandbox::new();
        let write = |n, at| sandbox.write(&format!("logs --receive-time {at}"), event(n, at));
        let settings = HOURLY.replace("event", time) + "\ntime_zone = 'Europe/Berlin'\n";
        write(0, "2026-10-24T23:30:00Z");
        write(1, "2026-10-25T00:30:00Z");
        // The delay puts the job's present in the middle of the second pass.
        let now = unix_seconds();
        define(&sandbox, &format!("{settings}delay = '{}s'", now - SECOND_PASS_AT_0230));
        drain_through_kills(&sandbox);
        assert_eq!(by_directory(&sandbox)["day=2026-10-25/hour=02"], [1]);
        assert_eq!(marked_rows(&sandbox), json!({"day=2026-10-25/hour=01": 1}), "{time}");

        write(2, "2026-10-25T01:30:00Z");
        define(&sandbox, &settings);
        drain_through_kills(&sandbox);
        assert_eq!(by_directory(&sandbox)["day=2026-10-25/hour=02"], [1, 2]);
        let marker = &markers(&sandbox)["day=2026-10-25/hour=02"];
        assert_eq!(marker["rows"], 2);
        assert_eq!(marker["period_end"], "2026-10-25T02:00:00Z");
    }
}

#[test]
fn any_value_of_a_field_is_one_safe_segment_that_duckdb_reads_back() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(2000);
    let values = ["", "eu/west", "..", "k=v", "杭州", "50% a+b", &long];
    let lines = (1..).zip(values).map(|(n, value)| format!("{}\n", json!({"n": n, "r": value})));
    sandbox.write("logs", "{\"n\":0}\n".to_owned() + &String::from_iter(lines));
    define(&sandbox, "partition = 'region={r}/part'");
    drain_through_kills(&sandbox);

    let mut found = by_directory(&sandbox);
    let (cut, numbers) = found.extract_if(.., |name, _| name.contains("xxx")).next().unwrap();
    assert!(cut.len() <= 255 && numbers == [7], "{cut}");
    let expected = json!({
        "region=__HIVE_DEFAULT_PARTITION__": [0, 1], "region=eu%2Fwest": [2], "region=%2E%2E": [3],
        "region=k%3Dv": [4], "region=杭州": [5], "region=50%25 a+b": [6],
    });
    assert_eq!(json!(found), expected);
    assert_eq!(
        query(&sandbox, "select list(region order by n) from archive where n < 7"),
        json!([[[null, null, "eu/west", "..", "k=v", "杭州", "50% a+b"]]])
    );
}

#[test]
fn a_field_with_many_values_gives_one_object_each_and_a_warning() {
    const VALUES: u64 = 1200;
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    // Each value is in three batches, and the window is larger than the memory.
    let bulk = "x".repeat(6000);
    let line = |n| format!("{{\"n\":{n},\"user\":{},\"bulk\":\"{bulk}\"}}\n", n % VALUES);
    sandbox.write("logs", String::from_iter((0..3 * VALUES).map(line)));
    define(&sandbox, "partition = 'user={user}/part'\ncolumns = [{ name = 'n', type = 'int64' }]");
    assert!(sandbox.killed_at("after-upload:50", DRAIN));
    let said = sandbox.exits(0, &format!("{DRAIN_ON_TWO} --memory 16MiB"));
    assert!(said.contains("warning") && said.contains("{user} has over"), "{said}");

    let expected = |user| (format!("user={user}"), vec![user, user + VALUES, user + 2 * VALUES]);
    assert_eq!(by_directory(&sandbox), (0..VALUES).map(expected).collect());
    assert_eq!(objects(&sandbox).len() as u64, VALUES);
}
