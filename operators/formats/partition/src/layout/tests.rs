use std::collections::HashMap;
use std::time::Duration;

use chrono::DateTime;

use super::*;

pub(crate) fn time(text: &str) -> Timestamp {
    Timestamp::from_datetime(DateTime::parse_from_rfc3339(text).unwrap()).unwrap()
}

fn spec(partition: &str) -> LayoutSpec {
    LayoutSpec { prefix: "logs".into(), partition: partition.into(), ..LayoutSpec::default() }
}

pub(crate) fn layout(partition: &str, partition_time: PartitionTime, zone: &str) -> Layout {
    let spec = LayoutSpec { partition_time, time_zone: zone.into(), ..spec(partition) };
    Layout::new(&spec, ".json").unwrap()
}

fn received(partition: &str, zone: &str) -> Layout {
    layout(partition, PartitionTime::Receive, zone)
}

#[test]
fn the_log_service_examples_come_out_as_printed() {
    // Its page prints 2022 in the directories beside nanoseconds of the same moment in 2017.
    let first_time = Timestamp::from_nanos(1_484_913_043_351_525_351);
    let shipped_at = time("2022-01-20T19:50:43+08:00");
    for (prefix, partition, start) in [
        ("test-table", "%Y/%m/%d/%H/%M", "test-table/2022/01/20/19/50"),
        (
            "log_ship_oss_example",
            "year=%Y/mon=%m/day=%d/log_%H%M",
            "log_ship_oss_example/year=2022/mon=01/day=20/log_1950",
        ),
        ("log_ship_oss_example", "ds=%Y%m%d/%H", "log_ship_oss_example/ds=20220120/19"),
        ("log_ship_oss_example", "%Y%m%d/", "log_ship_oss_example/20220120/"),
        ("log_ship_oss_example", "%Y%m%d%H", "log_ship_oss_example/2022012019"),
    ] {
        let spec = LayoutSpec {
            prefix: prefix.into(),
            time_zone: "+0800".into(),
            suffix: Some(".suffix".into()),
            ..spec(partition)
        };
        let layout = Layout::new(&spec, ".json").unwrap();
        let text = layout.partition_of_window(shipped_at).unwrap().text;
        let key = layout.key(&text, first_time, "2850008");
        assert_eq!(key, format!("{start}_1484913043351525351_2850008.suffix"));
        assert_eq!(layout.warnings().len(), usize::from(partition == "%Y%m%d/"));
    }
}

#[test]
fn a_prefix_is_optional_and_may_end_with_a_slash() {
    for (prefix, key) in [("", "p_5_7.csv"), ("a/b", "a/b/p_5_7.csv"), ("a/", "a/p_5_7.csv")] {
        let spec = LayoutSpec { prefix: prefix.into(), ..spec("p") };
        assert_eq!(
            Layout::new(&spec, ".csv").unwrap().key("p", Timestamp::from_nanos(5), "7"),
            key
        );
    }
}

#[test]
fn the_stored_form_is_spelt_as_in_job_files() {
    assert_eq!(
        serde_json::to_string(&LayoutSpec::default()).unwrap(),
        r#"{"prefix":"","partition":"%Y/%m/%d/%H/%M","partition_time":"first_receive","time_zone":"UTC","suffix":null}"#
    );
}

#[test]
fn wrong_settings_are_refused_with_their_cause() {
    let refused = |spec: LayoutSpec, key: &str, cause: &str| {
        let error = Layout::new(&spec, ".json").unwrap_err();
        assert!(error.key == key && error.message.contains(cause), "{spec:?}: {error}");
    };
    let (long_name, long_key) = ("x".repeat(256), "x/".repeat(600));
    for (path, cause) in [
        ("/a", "cannot start"),
        ("\\a", "cannot start"),
        ("a//b", "empty"),
        ("a/../b", ". or .."),
        ("./a", ". or .."),
        ("a\nb", "control"),
        (&long_name, "255"),
        (&long_key, "1024"),
    ] {
        refused(spec(path), "partition", cause);
        refused(LayoutSpec { prefix: path.into(), ..spec("p") }, "prefix", cause);
    }
    for (partition, cause) in [
        ("%Y/%Q/%d", "%Q is not"),
        ("%Y%", "% is not"),
        ("%%%S%.3f", "%.3f is not"),
        ("%f", "%f is not"),
        ("%+", "%+ is not"),
        ("%#z", "%#z is not"),
        ("a%n", "%n is not"),
        ("{a", "brace"),
        ("a}", "brace"),
        ("{a{b}}", "brace"),
        ("{}", "no name"),
        ("{__time__}", "strftime"),
        (&"%c".repeat(11), "255"),
        (&"{a}".repeat(10), "255"),
        (&"{a}/".repeat(40), "1024"),
    ] {
        refused(spec(partition), "partition", cause);
    }
    refused(LayoutSpec { suffix: Some("/../x".into()), ..spec("p") }, "suffix", "slash");
    refused(LayoutSpec { time_zone: "Mars".into(), ..spec("p") }, "time_zone", "Mars");
}

#[test]
fn names_that_readers_skip_or_misread_earn_a_warning() {
    for (partition, cause) in [
        ("%Y%m%d/", "start with _"),
        ("", "start with _"),
        ("_raw/%Y", "\"_raw\""),
        ("{region}/part", "NAME={region}"),
        ("dt=%F/hour=%H", "no directory"),
    ] {
        let warnings = received(partition, "UTC").warnings();
        assert!(warnings.len() == 1 && warnings[0].contains(cause), "{partition}: {warnings:?}");
    }
    assert_eq!(received("dt=%F/region={region}/part", "UTC").warnings(), [""; 0]);
}

#[test]
fn directory_keys_name_the_hive_levels() {
    let keys = received("dt=%F/raw/app={a.io/name}/%H=x/%D", "UTC").directory_keys();
    let keys: Vec<_> = keys.iter().map(|key| (key.name.as_deref(), &*key.pattern)).collect();
    let unnamed = |pattern| (None, pattern);
    let (dt, app) = ((Some("dt"), "%F"), (Some("app"), "{a.io/name}"));
    assert_eq!(keys, [dt, unnamed("raw"), app, unnamed("%H=x"), unnamed("%m"), unnamed("%d")]);
}

#[test]
fn only_event_times_and_fields_need_splitting() {
    let whole = |partition, time| {
        layout(partition, time, "UTC").partition_of_window(Timestamp::default()).is_some()
    };
    assert!(whole("%Y", PartitionTime::Receive) && whole("all", PartitionTime::Event));
    assert!(!whole("%Y", PartitionTime::Event) && !whole("{a}", PartitionTime::FirstReceive));
}

#[test]
fn only_receive_time_cuts_windows() {
    let now = time("2026-03-01T23:58:30.5Z");
    let boundary = |partition, time| layout(partition, time, "UTC").boundary_after(now);
    assert_eq!(boundary("%F/{a}/%H%M", PartitionTime::Receive), Some(time("2026-03-01T23:59:00Z")));
    assert_eq!(boundary("%Y/p", PartitionTime::Receive), Some(time("2027-01-01T00:00:00Z")));
    assert_eq!(boundary("all", PartitionTime::Receive), None);
    assert_eq!(boundary("%F", PartitionTime::FirstReceive), None);
    assert_eq!(boundary("%F", PartitionTime::Event), None);
}

#[test]
fn markers_need_directories_that_advance() {
    let passes = |partition: &str| received(partition, "UTC").check_markers().is_ok();
    for partition in [
        "%Y/p",
        "%Y/%m/%d/%H/%M",
        "dt=%F/h=%H/r={r}/p",
        "%G/%V/p",
        "%Y/%W/%a/p",
        "%Y/%j/%I%p/p",
        "%Y/%b/p",
        "%Y/q%q/p",
        "%s/p",
        "%Y/%-m/%-d/p",
        "%F/%H%z/p",
        "%Y/{r}/%H/p",
    ] {
        assert!(passes(partition), "{partition}");
    }
    for partition in [
        "%H/p",
        "%Y/%d/p",
        "%m/%d/p",
        "{r}/%F/p",
        "%F-{r}/p",
        "%Y%m%d%H",
        "all/p",
        "%Y/%V/p",
        "%G/%m/p",
        "%F/%I/p",
        "%F/%M/p",
        "%y%m%d/p",
        "%Y%-m%-d/p",
        "%Y/%Z/p",
        "%Y/%a/p",
    ] {
        assert!(!passes(partition), "{partition}");
    }
    let first_receive = layout("%F/p", PartitionTime::FirstReceive, "UTC");
    assert!(first_receive.check_markers().unwrap_err().message.contains("partition_time"));
    assert_eq!(first_receive.partition_of_window(Timestamp::default()).unwrap().period, None);
}

#[test]
fn a_period_ends_after_its_last_instant() {
    const BERLIN: &str = "Europe/Berlin";
    for (zone, partition, at, directory, end) in [
        (BERLIN, "%F/%H/p", "2026-10-25T00:30", "2026-10-25/02", "2026-10-25T02:00"),
        (BERLIN, "%F/%H/p", "2026-10-25T01:30", "2026-10-25/02", "2026-10-25T02:00"),
        (BERLIN, "%F/%H%M/p", "2026-10-25T00:30", "2026-10-25/0230", "2026-10-25T01:31"),
        (BERLIN, "%F/%H%Z/p", "2026-10-25T00:30", "2026-10-25/02CEST", "2026-10-25T01:00"),
        (BERLIN, "%F/raw/%H", "2026-10-24T22:00", "2026-10-25", "2026-10-25T23:00"),
        (BERLIN, "%F/p", "2026-03-28T23:00", "2026-03-29", "2026-03-29T22:00"),
        (BERLIN, "%G/%V/p", "2026-12-31T12:00", "2026/53", "2027-01-03T23:00"),
        ("Asia/Kolkata", "%F/%H/p", "2026-01-01T00:00", "2026-01-01/05", "2026-01-01T00:30"),
        ("-03:30", "%Y/%m/p", "2028-02-01T03:30", "2028/02", "2028-03-01T03:30"),
        ("UTC", "%Y/%W/p", "2026-12-29T00:00", "2026/52", "2027-01-01T00:00"),
        ("Pacific/Apia", "%F/p", "2011-12-29T12:00", "2011-12-29", "2011-12-30T10:00"),
    ] {
        let [at, end] = [at, end].map(|text| time(&format!("{text}:00Z")));
        let layout = received(partition, zone);
        let Partition { text, period } = layout.partition_of_window(at).unwrap();
        let key = layout.key(&text, at, "1");
        assert!(layout.matches(&key) && !layout.matches(&key.replace("logs/", "logs/more/")));
        assert_eq!(layout.period_of_key(&key), period, "{key}");
        assert_eq!(period, Some(Period { end, directory: format!("logs/{directory}") }), "{at}");
    }
}

#[test]
fn ends_and_boundaries_agree_with_trying_every_minute() {
    for (zone, change) in [
        ("Europe/Berlin", "2026-10-25T01:00:00Z"),
        ("Europe/Berlin", "2026-03-29T01:00:00Z"),
        ("Australia/Lord_Howe", "2026-04-04T15:00:00Z"),
        ("Pacific/Chatham", "2026-04-04T14:00:00Z"),
        ("America/Havana", "2026-11-01T05:00:00Z"),
        ("America/Sao_Paulo", "2018-11-04T03:00:00Z"),
        // Set back from 00:01, into the day before.
        ("America/St_Johns", "2006-10-29T02:31:00Z"),
    ] {
        let minute = |count: usize| Duration::from_secs(60 * count as u64);
        let start = time(change) - minute(150);
        for partition in ["%F/p", "%F/%p/p", "%F/%H/p", "%F/%H/%M/p", "%F/%H%z/p"] {
            let layout = received(partition, zone);
            let text = |index| layout.pattern().calendar.text(start + minute(index));
            let texts: Vec<String> = (0..1800).map(text).collect();
            let last: HashMap<&String, usize> = texts.iter().zip(0..).collect();
            for index in 0..300 {
                let at = start + minute(index) + Duration::from_millis(59_999);
                let next = (index..).find(|&later| texts[later] != texts[index]).unwrap();
                let found = (layout.boundary_after(at), layout.period(at, None).unwrap().end);
                let end = start + minute(last[&texts[index]] + 1);
                assert_eq!(found, (Some(start + minute(next)), end), "{zone} {partition} {at}");
            }
        }
    }
}

#[test]
fn the_ends_of_time_have_periods() {
    let layout = received("%F/%H/p", "Pacific/Auckland");
    assert_eq!(layout.period(Timestamp::MAX, None).unwrap().end, Timestamp::MAX);
    let earliest = Timestamp::from_nanos(i64::MIN);
    assert!(layout.period(earliest, None).unwrap().end.since(earliest).as_secs() <= 3600);
}
