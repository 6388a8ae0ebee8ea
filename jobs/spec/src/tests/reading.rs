use std::time::Duration;

use crate::OnFailure;
use logferry_home::StartAt;
use logferry_record::Timestamp;
use serde_json::json;

use super::*;
use crate::{Named, load, parse_duration, parse_moment, parse_size, to_table, to_toml};

#[test]
fn defaults_are_the_documented_ones() {
    let (folder, name) = (Folder::new(), "job".parse().unwrap());
    let table = |text: &str| to_table(&name, &folder.spec(text), &Named::default());
    let expected = json!({
        "name": "job", "logstore": "web", "bucket": folder.root.join("out"), "prefix": "",
        "partition": "%Y/%m/%d/%H/%M", "partition_time": "first_receive", "time_zone": "UTC",
        "size": "256MiB", "interval": "5m", "start_at": "begin", "format": "json",
        "compression": "none", "on_mismatch": "null", "markers": false, "grace": "10m",
        "json": { "metadata": true, "tags": false, "nanos": false },
    });
    assert_eq!(table(SHIP), expected);
    let expected = json!({
        "name": "job", "logstore": "raw", "target": "web", "function": { "template": "replicate" },
        "interval": "1m", "size": "64MiB", "timeout": "2m", "max_retries": 3,
        "on_failure": "hold", "start_at": "begin",
    });
    assert_eq!(table(&format!("{ETL}{REPLICATE}")), expected);
    let job =
        etl(folder
            .spec(&format!("{ETL}{REPLICATE}on_failure = 'dead_letter'\ndead_letter = 'bad'")));
    assert_eq!(
        job.on_failure,
        OnFailure::DeadLetter { logstore: "bad".parse().unwrap(), max: 100 }
    );
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_spelled() {
    let folder = Folder::new();
    let ship = "format = 'csv'\ncompression = 'snappy-raw'\npartition_time = 'first_receive'\n\
                start_at = '2026-03-01T00:00:00Z'\nsize = '1MiB'\ninterval = '90s'\n\
                csv = { delimiter = \"\\t\" }\n";
    let plain = folder.spec(&format!("{SHIP}{ship}"));
    for (from, to) in [
        ("\n", "\r\n"),
        ("[[ship]]", "\u{feff}[[ship]]"),
        ("'csv'", "'CSV'"),
        ("snappy-raw", "Snappy_Raw"),
        ("first_receive", "first-receive"),
        ("'2026-03-01T00:00:00Z'", "2026-03-01"),
        ("'2026-03-01T00:00:00Z'", "'2026-03-01'"),
        ("'2026-03-01T00:00:00Z'", "2026-03-01T08:00:00+08:00"),
        ("'2026-03-01T00:00:00Z'", "2026-03-01 00:00:00"),
        ("'2026-03-01T00:00:00Z'", "1_772_323_200"),
        ("1MiB", "1024 kib"),
        ("90s", "1m 30S"),
        ("'out'", "'./elsewhere/../out/'"),
        ("'web'", "'default/web'"),
        ("csv = { delimiter = \"\\t\" }", "[ship.csv]\ndelimiter = '\\t'"),
    ] {
        assert_eq!(folder.spec(&format!("{SHIP}{ship}").replace(from, to)), plain, "{to}");
    }
    let program = format!("{ETL}function = {{ vrl = '''\n.a = 1\n.b = 2\n''' }}");
    assert_eq!(folder.spec(&program.replace('\n', "\r\n")), folder.spec(&program));
}

#[test]
fn a_file_gives_the_same_jobs_by_any_path() {
    let folder = Folder::new();
    let text = format!("{INGEST}{ETL}function = {{ command = ['./mask'] }}\n{SHIP}");
    let file = folder.file("jobs/job.toml", text);
    std::os::unix::fs::symlink("jobs", folder.root.join("link")).unwrap();
    let specs =
        |files: &[PathBuf]| Vec::from_iter(load(files).unwrap().jobs.into_iter().map(|it| it.spec));
    let direct = specs(std::slice::from_ref(&file));
    assert_eq!(Vec::from_iter(direct.iter().map(|spec| spec.kind())), ["ingest", "etl", "ship"]);
    assert_eq!(ship(direct[2].clone()).bucket.url, folder.root.join("jobs/out").to_str().unwrap());
    assert_eq!(specs(&[folder.root.join("link/../link/job.toml")]), direct);
    assert_eq!(specs(&[file, folder.root.join("link/job.toml")]), direct);
}

#[test]
fn files_share_their_named_tables() {
    let folder = Folder::new();
    let logstore = "[[logstore]]\nname = 'web'\nttl = '30d'\n";
    let jobs = format!("{logstore}{SHIP}storage_class = 'GLACIER'\n{ETL}function = 'mask'\n");
    let named = format!(
        "{logstore}[[bucket]]\nname = 'out'\nurl = 'S3://logs/'\nregion = 'eu-west-1'\n\
         [[function]]\nname = 'mask'\ncommand = ['./mask']"
    );
    let mut all = load(&[folder.file("a.toml", jobs), folder.file("ops/b.toml", named)]).unwrap();
    assert_eq!(all.logstores.len(), 1);
    assert_eq!(etl(all.jobs.remove(1).spec).function.directory, folder.root.join("ops"));
    let bucket = ship(all.jobs.remove(0).spec).bucket;
    assert_eq!(bucket.url, "s3://logs");
    assert_eq!(
        (bucket.region.unwrap(), bucket.storage_class.unwrap()),
        ("eu-west-1".into(), "GLACIER".into())
    );
}

#[test]
fn a_jobs_parameter_is_shared_out_among_its_functions() {
    let folder = Folder::new();
    folder.file("slow.vrl", "\u{feff}.slow = %parameter.slow\r\n");
    let text = format!(
        "{ETL}function = [
            {{ template = 'parse' }},
            {{ vrl = 'del(.referer)' }},
            {{ vrl_file = 'slow.vrl' }},
            {{ template = 'fields', parameter = {{ drop = 'a' }} }},
            {{ command = ['cat'] }},
        ]
        parameter = {{ format = 'access', slow = 0.5, drop = 'b' }}"
    );
    let table = to_table(&"a".parse().unwrap(), &folder.spec(&text), &Named::default());
    let expected = json!([
        { "template": "parse", "parameter": { "format": "access" } },
        { "vrl": "del(.referer)" },
        { "vrl": ".slow = %parameter.slow\n", "parameter": { "format": "access", "slow": 0.5, "drop": "b" } },
        { "template": "fields", "parameter": { "drop": "a" } },
        { "command": ["cat"], "parameter": { "slow": 0.5 } },
    ]);
    assert_eq!(table["function"], expected);
}

#[test]
fn a_job_printed_as_toml_reads_back_the_same() {
    let folder = Folder::new();
    let named = "[[bucket]]\nname = 'lake'\nurl = 'oss://lake'\nregion = 'cn-hangzhou'\n\
                 [[function]]\nname = 'geo'\nurl = 'http://127.0.0.1:1/geo'\n";
    let remote = SHIP.replace("'out'", "'s3://logs/a'");
    for job in [
        format!(
            "{INGEST}pattern = '(?<a>\\w+) \"(?<b>.*)'\ntags = {{ z = 1, 'a.b' = 'é' }}\nprocess = 2"
        ),
        format!(
            "{ETL}function = 'geo'\nparameter = {{ b = [1.5, {{ c = true }}], a = 2026-03-01, d = {{}} }}"
        ),
        format!(
            "{ETL}function = [{{ name = 'geo', parameter = {{ a = 1 }} }}, 'geo', {{ vrl = \".a = \\\"'''\\\"\\n.b = 2\" }}]"
        ),
        format!(
            "{ETL}function = {{ template = 'fields' }}\nparameter.rename = {{ z = 'y', b = 'a' }}"
        ),
        format!(
            "{ETL}function = {{ command = ['jq', '-c', '.'] }}\ninterval = '1500ms'\nsize = '1001B'\n\
             on_failure = 'dead_letter'\ndead_letter = 'p/bad'\nmax_dead_letters = 7\nconcurrency = 4\n\
             log_logstore = 'log'\nkey_field = 'k'\nstart_at = 'end'\ntimeout = '1h'\nmax_retries = 0"
        ),
        SHIP.replace("'out'", "'lake'")
            + "storage_class = 'IA'\nformat = 'parquet'\nparquet.delta = true",
        SHIP.to_owned() + r#"where = 'not path:"a \"b\"" and status >= 500'"#,
        format!("{ETL}{REPLICATE}where = 'level:error'\nend_at = 2027-01-01"),
        SHIP.to_owned() + "format = 'orc'\norc.timestamp = 'plain'",
        format!(
            "{remote}credentials = 'instance_role'\nendpoint = 'http://127.0.0.1:1'\nsuffix = ''"
        ),
        format!(
            "{remote}addressing = 'virtual'\nca_file = 'ca.pem'\nencryption = 'KMS'\nkms_key = 'k'\n\
             credentials = {{ role = 'arn:a', external_id = 7, duration = '2h', source = \
             {{ role = 'arn:b', source = {{ command = ['keys'] }} }} }}"
        ),
        SHIP.replace("'out'", "'tenants'") + "role = 'arn:b'",
        format!(
            "{remote}credentials = {{ command = ['keys'] }}\nformat = 'csv'\ncompression = 'zstd'\nlevel = 5\n\
             csv = {{ header = true, delimiter = 'tab', null = '\\N' }}\nrest = 'other'\non_mismatch = 'fail'\n\
             columns = ['a', {{ name = 'b', type = 'int32' }}, {{ name = '{}', type = 'timestamp' }}]\n\
             start_at = 2026-03-01T00:00:00.000000001Z\nend_at = 2027-01-01\ndelay = '36h'\nsize = '5MB'\n\
             markers = true\ngrace = 0\npartition_time = 'event'\ntime_zone = '+0800'\nprefix = 'a/b'",
            "long".repeat(20)
        ),
    ] {
        let named = format!(
            "[[bucket]]\nname = 'tenants'\nurl = 's3://t'\nroles = ['arn:a', {{ role = 'arn:b' }}]\n{named}"
        );
        let all = folder.load(&format!("{named}{job}")).unwrap();
        let text = to_toml(&all.jobs[0].name, &all.jobs[0].spec, &all.named);
        let reread = folder.spec(&format!("{named}{text}"));
        assert_eq!(json!(reread).to_string(), json!(all.jobs[0].spec).to_string(), "{text}");
    }
}

#[test]
fn settings_that_mislead_get_a_warning_with_their_line() {
    let folder = Folder::new();
    let alone = ETL.replace("target = 'web'\n", "");
    for (text, warning) in [
        (format!("{SHIP}csv.header = true"), ":5: csv: this does nothing without format = \"csv\""),
        (
            format!("{SHIP}time_zone = '+0800'\nstart_at = 2026-03-01"),
            ":6: start_at: this is 2026-03-01T00:00:00Z",
        ),
        (format!("{SHIP}[[bucket]]\nname = 'outs'\nurl = 'x'"), ":4: bucket: this is a directory"),
        (format!("{ETL}{REPLICATE}dead_letter = 'bad'"), ":6: dead_letter: this does nothing"),
        (format!("{alone}{REPLICATE}"), ":4: function: what it returns is dropped"),
        (
            format!(
                "{ETL}function.template = 'mask'\nparameter = {{ hash = 'a', hash_key = '0123456789abcdef' }}"
            ),
            ":6: parameter.hash_key: ",
        ),
        (
            format!(
                "{ETL}function = [{{ template = 'fields' }}, {{ command = ['cat'] }}]\nparameter = {{ drop = 'a', kep = 'b' }}"
            ),
            "`keep`",
        ),
        ("# nothing\n".to_owned(), "it has no table"),
    ] {
        let warnings = folder.load(&text).unwrap().warnings;
        assert_eq!(warnings.len(), 1, "{text}: {warnings:?}");
        assert_has(&warnings[0], warning);
    }
    let exact = folder
        .load(&format!("{SHIP}time_zone = '+0800'\nstart_at = 2026-03-01T00:00:00Z"))
        .unwrap();
    assert_eq!(exact.warnings, [""; 0]);
    assert_eq!(
        ship(exact.jobs[0].spec.clone()).start_at,
        StartAt::Time(parse_moment("1772323200").unwrap())
    );
}

#[test]
fn quantities_are_read_exactly_or_refused() {
    assert_eq!(parse_duration("30d"), Ok(Duration::from_secs(30 * 86_400)));
    assert_eq!(parse_duration("1.5h"), Ok(Duration::from_secs(5400)));
    assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
    assert_eq!((parse_size("1.5 GiB"), parse_size("5MB")), (Ok(3 << 29), Ok(5_000_000)));
    assert_eq!(parse_moment("86400"), Ok(Timestamp::from_nanos(86_400_000_000_000)));
    assert_eq!(parse_moment("1970-01-02"), parse_moment("86400"));
    for text in ["", "5", "5M", "-5s", "1,5h", "nan", "soon", "99999999999999999999d", "200y"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    for text in ["", "5", "-5MiB", "1,5GiB", "MiB", "inf"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
    for text in
        ["", "20260301", "1772323200000", "01/02/2026", "26-03-01", "2026-02-30", "9999-01-01"]
    {
        assert!(parse_moment(text).is_err(), "{text}");
    }
}
