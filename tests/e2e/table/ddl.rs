//! The printed definition. DuckDB runs it here, and Spark in `tests/spark`.

use serde_json::json;

use super::*;

const ROWS: &str = r#"{"n":1,"it's \"s\"":"a,\"b\"\nc","t":"2026-03-01T10:00:00.5Z","r":"eu/west"}
{"n":2,"it's \"s\"":"","t":"2026-03-02T11:00:00Z"}
{"n":3,"t":"2026-03-02T11:30:00Z","r":"us"}"#;

#[test]
fn duckdb_reads_each_format_with_its_partitions() {
    let sandbox = Sandbox::new();
    sandbox.write("logs --time-field t", ROWS);
    let columns = r#"columns = [{ name = 'n', type = 'int32' }, "it's \"s\"", { name = 't', type = 'timestamp' }]"#;
    let encodings = [
        "format = 'json'".to_owned(),
        format!("format = 'json'\ncompression = 'gzip'\n{columns}"),
        "format = 'csv'\ncompression = 'zstd'\ncsv = { header = true, delimiter = '|' }".to_owned(),
        format!("format = 'csv'\ncompression = 'gzip'\nsuffix = '.dat'\n{columns}"),
        "format = 'parquet'\ncompression = 'snappy'".to_owned(),
        format!("format = 'parquet'\n{columns}"),
    ];
    let mut jobs = String::new();
    for (n, encoding) in encodings.iter().enumerate() {
        let partition = ["day=%F/r={r}/part", "%Y-%m/%d/in-{r}/%H"][n % 2];
        let layout = HOURLY.replace("day=%F/hour=%H/part", partition);
        let settings = format!("prefix = \"it's [{n}]\"\n{layout}\n{encoding}");
        jobs += &ship_job(&settings).replace("archive", &format!("job-{n}"));
    }
    sandbox.file("job.toml", jobs);
    sandbox.ok(DRAIN);
    for (n, encoding) in encodings.iter().enumerate() {
        let levels = ["day[-2:], r", "day, nullif(r[4:], '__HIVE_DEFAULT_PARTITION__')"][n % 2];
        let sql = format!(r#"select n, "it's ""s""", epoch(t), {levels} from job_{n} order by n"#);
        let expected = json!([
            [1, "a,\"b\"\nc", 1772359200.5, "01", "eu/west"],
            [2, "", 1772449200.0, "02", null],
            [3, null, 1772451000.0, "02", "us"]
        ]);
        let definition = sandbox.ok(&format!("ddl job-{n} --for duckdb"));
        assert_eq!(sandbox.duckdb(&(definition + &sql)), expected, "{encoding}");
    }
}

#[test]
fn a_view_takes_in_later_directories_and_no_other_jobs_objects() {
    let sandbox = Sandbox::new();
    let other = ship_job("").replace("archive", "other");
    sandbox.file("job.toml", ship_job("") + &other);
    sandbox.write("logs --receive-time 2026-03-01T10:00:00Z", records(0..3));
    sandbox.ok(DRAIN);
    let definition = sandbox.ok("ddl archive --for duckdb --table main.logs");
    sandbox.write("logs --receive-time 2026-04-02T11:00:00Z", records(3..5));
    sandbox.ok(DRAIN);
    let sql = "select year, month, day, hour, count(*) from logs group by all order by all";
    let expected = json!([["2026", "03", "01", "10", 3], ["2026", "04", "02", "11", 2]]);
    assert_eq!(sandbox.duckdb(&(definition + sql)), expected);
}

#[test]
fn the_other_engines_are_told_of_the_partitions() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", event(0, "2026-03-01T10:00:00Z"));
    let plain = ship_job("prefix = 'p'\npartition = '%Y/%m/%d/part'\npartition_time = 'event'");
    let named = ship_job(&format!("prefix = 'n'\nformat = 'parquet'\n{HOURLY}"));
    sandbox.file("job.toml", plain.replace("archive", "plain") + &named);
    sandbox.ok(DRAIN);
    for engine in ["hive", "spark", "athena"] {
        let definition = sandbox.json(&format!("ddl archive --for {engine}"));
        assert!(definition["statements"][0].as_str().unwrap().contains("PARTITIONED BY (`day`"));
        let repair = (engine != "athena").then_some("MSCK REPAIR TABLE `archive`");
        assert_eq!(definition["statements"][1], json!(repair));
        let expected = match engine {
            "athena" => "/out/p/${dt}/'",
            _ => "PARTITION (`year` = '2026', `month` = '03', `day` = '01') LOCATION",
        };
        let printed = sandbox.ok(&format!("ddl plain --for {engine}"));
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn athena_projects_named_time_directories() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", event(0, "2026-03-01T10:00:00Z") + &event(1, "2026-02-28T23:00:00Z"));
    let cases: [(&str, &[&str]); 6] = [
        (
            "dt=%F/hour=%H",
            &[
                "PARTITIONED BY (`dt` STRING, `hour` STRING)",
                "'projection.dt.format' = 'yyyy-MM-dd'",
                "'projection.dt.range' = '2026-02-28,NOW+1DAYS'",
                "'projection.dt.interval.unit' = 'DAYS'",
                "'projection.hour.range' = '0,23'",
                "'projection.hour.digits' = '2'",
                "/0/dt=${dt}/hour=${hour}/'",
            ],
        ),
        (
            "logs/env=prod/Year=%Y/month=%m/%d",
            &[
                "'projection.env.values' = 'prod'",
                "'projection.year.range' = '2026,NOW+1DAYS'",
                "'projection.month.range' = '1,12'",
                "/1/logs/env=${env}/Year=${year}/month=${month}/${day}/'",
            ],
        ),
        ("%Y/%m/%d/%H/%M", &["'projection.dt.format' = 'yyyy/MM/dd/HH'", "/2/${dt}/'"]),
        ("dt=%F/n={n}", &["MSCK REPAIR"]),
        ("dt=%F/hour=%H/minute=%M", &["MSCK REPAIR"]),
        ("hour=%H/dt=%F", &["MSCK REPAIR"]),
    ];
    let job = |(n, (partition, _))| {
        let settings =
            format!("prefix = '{n}'\npartition = '{partition}/part'\npartition_time = 'event'");
        ship_job(&settings).replace("archive", &format!("job-{n}"))
    };
    sandbox.file("job.toml", String::from_iter(cases.into_iter().enumerate().map(job)));
    sandbox.ok(DRAIN);
    for (n, (_, parts)) in cases.into_iter().enumerate() {
        let printed = sandbox.ok(&format!("ddl job-{n} --for athena"));
        assert!(parts.iter().all(|part| printed.contains(part)), "{printed}");
        assert_ne!(printed.contains("projection.enabled"), printed.contains("MSCK"), "{printed}");
    }
}

#[test]
fn a_definition_that_would_not_work_is_refused() {
    for (settings, engine, reason) in [
        ("format = 'orc'", "duckdb", "cannot read ORC"),
        ("compression = 'snappy'", "duckdb", "cannot read json with snappy"),
        ("compression = 'snappy-framed'", "spark", "Hadoop's framing"),
        ("partition = '%Y%m%d/'", "hive", "skips names that start with _"),
        ("format = 'csv'\nstart_at = 'end'", "athena", "no columns yet"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("logs", records(0..1));
        define(&sandbox, settings);
        sandbox.ok(DRAIN);
        let said = sandbox.exits(2, &format!("ddl archive --for {engine}"));
        assert!(said.contains(reason), "{said}");
    }
}
