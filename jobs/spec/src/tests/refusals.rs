use super::*;

/// Each case is some lines that follow `start`, the key at fault in the last, and part of the fix.
#[track_caller]
fn assert_refused(start: &str, cases: &[(&str, &str, &str)]) {
    let folder = Folder::new();
    for &(lines, key, fix) in cases {
        let text = format!("{start}{lines}");
        let error = folder.load(&text).expect_err(&text);
        assert_eq!((error.line, &*error.key), (Some(text.lines().count()), key), "{error}");
        assert_has(&error.message, fix);
    }
}

#[test]
fn a_refusal_names_the_file_line_key_and_fix_and_shows_the_line() {
    let folder = Folder::new();
    let error = folder.load(&format!("{SHIP}  compresion = 'zstd'\r\n")).unwrap_err();
    let expected = "job.toml:5: compresion: unknown key; the nearest is `compression`\n    5 | compresion = 'zstd'";
    assert_eq!(error.to_string(), format!("{}/{expected}", folder.root.display()));
    let missing = folder.load("\n[[ship]]\nname = 'a'\nlogstore = 'b'\n").unwrap_err();
    assert_eq!((missing.line, &*missing.key), (Some(2), "bucket"));
}

#[test]
fn wrong_shipping_settings() {
    assert_refused(
        SHIP,
        &[
            ("interval = 300", "interval", "ambiguous"),
            ("size = '64'", "size", "ambiguous"),
            ("size = 64MiB", "", "text goes in quotes"),
            ("size = '2GiB'", "size", "give 1KiB to 1GiB"),
            ("interval = '25h'", "interval", "give 1s to 1d"),
            ("markers = 'true'", "markers", "with no quotes"),
            ("markers = true", "markers", "partition_time"),
            ("format = 'avro'", "format", "json, csv, parquet or orc"),
            ("header = true", "header", "csv = { header = … }"),
            ("paths = ['a']", "paths", "[[ingest]]"),
            ("csv = { headr = true }", "csv.headr", "`header`"),
            (
                "format = 'csv'\n[ship.csv]\nheader = true\ndelimiter = '::'",
                "csv.delimiter",
                "one ASCII",
            ),
            ("columns = 'a,b'", "columns", "a list"),
            ("columns = [\n'a',\n{ name = 'b', type = 'int' }]", "columns.type", "int32"),
            ("columns = ['a', 'a']", "columns", "twice"),
            ("compression = 'snappy-raw'\nsize = '1GiB'", "size", "at most 256MiB"),
            ("prefix = '../up'", "prefix", ".."),
            ("partition = '%Q'", "partition", "%Q"),
            ("time_zone = 'Shanghai'", "time_zone", "Asia/Shanghai"),
            ("region = 'eu-west-1'", "region", "a directory"),
            ("start_at = 'now'", "start_at", "\"begin\" or \"end\""),
            ("start_at = 08:00:00", "start_at", "not a time"),
            ("start_at = 2026-03-01\nend_at = 2026-03-01", "end_at", "not after start_at"),
            ("where = 'status >'", "where", "at position"),
            ("where = '* | select 1'", "where", "at position 3"),
            ("where = ' '", "where", "remove it"),
            ("level = 99999999999999999999", "level", "out of range"),
            ("prefix = “a”", "", "straight quotes"),
            ("name = 'again'", "", "start the next job"),
            ("[ship]", "", "two brackets"),
            ("[csv]", "csv", "[ship.csv]"),
            ("prefix\u{a0}= 'a'", "", "no-break space"),
        ],
    );
    assert_refused(
        "[[ship]]\nname = 'a'\nlogstore = 'b'\n",
        &[
            ("bucket = '~/out'", "bucket", "whole path"),
            ("bucket = 's3://${NAME}'", "bucket", "only in `parameter`"),
            ("bucket = 's3:/logs'", "bucket", "s3://NAME"),
            ("bucket = 'gs://logs'", "bucket", "not supported"),
            ("bucket = ''", "bucket", "empty"),
        ],
    );
}

#[test]
fn wrong_functions() {
    assert_refused(
        ETL,
        &[
            ("function = 'mask'", "function", "{ template = \"mask\" }"),
            ("function = []", "function", "at least one"),
            ("function = {}", "function", "template, vrl"),
            ("function = { vrl = '.', template = 'mask' }", "function", "list"),
            ("function = { template = 'maks' }", "function.template", "\"mask\""),
            ("function = [\n{ vrl = '.' },\n{ vrl = '.a = ' }]", "function.vrl", "error"),
            ("function = { vrl_file = 'absent.vrl' }", "function.vrl_file", "absent.vrl"),
            ("function = { command = 'jq -c .' }", "function.command", "[\"jq\""),
            ("function.url = 'http://a:b@127.0.0.1/'", "function.url", "stored in the home"),
            ("function = { template = 'mask', hash = 'a' }", "function.hash", "parameter = { hash"),
            ("function = { command = [] }", "function.command", "no program"),
            ("function = { url = 'ftp://127.0.0.1' }", "function.url", "http"),
            (
                "function.template = 'parse'\n[etl.parameter]\nformat = 'nope'",
                "parameter.format",
                "access",
            ),
            (
                "[etl.function]\ntemplate = 'parse'\nparameter.format = 'nope'",
                "function.parameter.format",
                "access",
            ),
            (
                "function = [{ template = 'mask' }, { vrl = 'del(.a)' }]\nparameter.hahs = 'a'",
                "parameter.hahs",
                "`hash`",
            ),
            (
                "function.command = ['cat']\nparameter.a = '${LOGFERRY_NOT_SET}'",
                "parameter.a",
                "not set",
            ),
            ("function.vrl = '.'\nparameter = 'a=1'", "parameter", "a table"),
        ],
    );
    assert_refused(
        &format!("{ETL}{REPLICATE}"),
        &[
            ("on_failure = 'dead_letter'", "on_failure", "add dead_letter"),
            ("on_failure = 'dead_letter'\ndead_letter = 'web'", "dead_letter", "target"),
            ("concurrency = 0", "concurrency", "1 to 256"),
            ("max_retries = '3'", "max_retries", "whole number"),
        ],
    );
}

#[test]
fn wrong_tables() {
    assert_refused(
        "",
        &[
            ("[ship]", "ship", "[[ship]]"),
            ("[[shipping]]", "shipping", "the nearest is [[ship]]"),
            ("name = 'a'", "name", "in no table"),
            ("name: a", "", "TOML"),
            ("[[logstore]]\nname = 'a b'", "name", "not a name"),
            ("[[logstore]]\nname = 'a'\nshards = 0", "shards", "1 to 1024"),
            ("[[logstore]]\nname = 'a'\nttl = 30", "ttl", "\"30d\""),
            (
                "[[logstore]]\nname = 'a'\n[[logstore]]\nshards = 3\nname = 'a'",
                "name",
                "job.toml:2 defines",
            ),
            ("[[bucket]]\nname = 'a'\nurl = 'gs://a'", "url", "not supported"),
            ("[[function]]\nname = 'a'\nvrl = '.'", "vrl", "unknown key"),
        ],
    );
    assert_refused(
        INGEST,
        &[
            ("format = 'xml'", "format", "jsonl"),
            ("pattern = '('", "pattern", "regular expression"),
            ("pattern = \"\\d\"", "", "single quotes"),
            ("tags = ['a']", "tags", "a table"),
            (
                "[[ship]]\nlogstore = 'a'\nbucket = 'a'\nname = 'files'",
                "name",
                "job.toml:2 defines a job",
            ),
        ],
    );
    let folder = Folder::new();
    for (file, cause) in [
        (folder.root.join("absent.toml"), "No such file"),
        (folder.file("wide.toml", b"\xff\xfe[\0"), "not UTF-8"),
        (folder.file("huge.toml", "#".repeat(5 << 20)), "4 MiB"),
    ] {
        assert_has(crate::load(&[file]).unwrap_err(), cause);
    }
}

#[test]
fn a_refusal_does_not_repeat_a_key_pasted_into_the_file() {
    let folder = Folder::new();
    for line in [
        "bucket = 's3://ID:hunter2@logs'",
        "bucket = 's3://logs'\nsecret_access_key = 'hunter2'",
        "bucket = 's3://logs'\ncredentials = 'hunter2'",
        "bucket = 's3://logs'\ncredentials = { id = 'a', key = 'hunter2' }",
        "bucket = 's3://logs'\nendpoint = 'ID:hunter2@127.0.0.1'",
    ] {
        let error = folder.load(&SHIP.replace("bucket = 'out'", line)).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
