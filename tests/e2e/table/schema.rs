//! Columns that are inferred, values that do not fit them, and edits.

use serde_json::json;

use super::*;

const COLUMNS: &str = "select column_name, column_type from (describe archive)";

#[test]
fn columns_are_inferred_with_care_printed_once_and_kept() {
    let sandbox = Sandbox::new();
    let line = r#"{"zip":"00420","at":"2026-03-01T10:00:00+01:00","n":"7","ok":true,"x":0.5}"#;
    sandbox.write("logs", line);
    define(&sandbox, "format = 'parquet'\npartition = 'part'");
    let said = sandbox.exits(0, DRAIN_ON_TWO);
    assert_eq!(said.matches(r#"{ name = "zip", type = "string" }"#).count(), 1, "{said}");
    sandbox.write("logs", r#"{"zip":1,"later":[1]}"#);
    let said = sandbox.exits(0, DRAIN);
    assert!(!said.contains("inferred") && said.contains(r#"rest column: ["later"]"#), "{said}");
    assert_eq!(sandbox.json("status archive")["totals"]["rest_fields"], json!(["later"]));
    assert!(sandbox.ok("status archive").contains(r#"went to the rest column: "later""#));

    let time = "TIMESTAMP WITH TIME ZONE";
    let columns = json!([
        ["__time__", time],
        ["zip", "VARCHAR"],
        ["at", time],
        ["n", "BIGINT"],
        ["ok", "BOOLEAN"],
        ["x", "DOUBLE"],
        ["_rest", "VARCHAR"]
    ]);
    assert_eq!(query(&sandbox, COLUMNS), columns);
    let rows = json!([
        ["00420", "2026-03-01 09:00:00+00:00", 7, true, 0.5, null],
        ["1", null, null, null, null, r#"{"later":[1]}"#]
    ]);
    assert_eq!(query(&sandbox, "select * exclude __time__ from archive order by zip"), rows);
}

#[test]
fn shapes_and_types_that_change_across_restarts_lose_no_value() {
    for format in ["parquet", "csv"] {
        let sandbox = Sandbox::new();
        sandbox.ok("logstore create logs --shards 1");
        define(&sandbox, &format!("format = '{format}'"));
        for value in ["1", "1.5", "\"-\""] {
            let pair = format!("{{\"a\":{value}}}\n{{\"a\":{value},\"b\":\"x\"}}\n");
            sandbox.write("logs", pair.repeat(50));
            drain_through_kills(&sandbox);
        }
        assert_eq!(objects(&sandbox).len(), 3);
        let sql = "select coalesce(_rest->>'a', a::text), count(*), count(b) from archive \
                   group by 1 order by 1";
        let expected = json!([["-", 100, 50], ["1", 100, 50], ["1.5", 100, 50]]);
        assert_eq!(query(&sandbox, sql), expected, "{format}");
    }
}

#[test]
fn names_that_hive_would_confuse_go_to_the_rest_column() {
    let sandbox = Sandbox::new();
    sandbox
        .write("logs --receive-time 2026-03-01", "{\"id\":1,\"ID\":2,\"Day\":\"Sun\"}\n{\"id\":3}");
    define(&sandbox, "format = 'parquet'\npartition = 'day=%F/part'");
    drain_through_kills(&sandbox);
    let rows = json!([[1, r#"{"Day":"Sun","ID":2}"#, "2026-03-01"], [3, null, "2026-03-01"]]);
    assert_eq!(query(&sandbox, "select * exclude __time__ from archive order by id"), rows);
    let script = "import pyarrow.dataset as ds\n\
                  print(*ds.dataset('out', partitioning='hive').to_table().column_names)";
    assert_eq!(sandbox.python(script).trim(), "__time__ id _rest day");
}

#[test]
fn an_edit_may_add_a_column_and_may_not_change_or_drop_one() {
    const STATUS: &str = "{ name = 'http.status', type = 'int32' }";
    for format in ["parquet", "csv", "json"] {
        let sandbox = Sandbox::new();
        let with = |columns: &str| {
            define(&sandbox, &format!("format = '{format}'\ncolumns = [{columns}]"));
        };
        sandbox.write("logs", r#"{"path":"/a","http":{"status":200},"user":"ann"}"#);
        with(&format!("'path', {STATUS}"));
        sandbox.ok(DRAIN);

        sandbox.write("logs", r#"{"path":"/b","http":{"status":404},"user":"bo"}"#);
        let mut refused =
            vec![("'path', 'http.status'".to_owned(), "is int32 in the files so far")];
        refused.extend((format != "json").then(|| (STATUS.into(), "keep it in the list")));
        refused.extend((format == "csv").then(|| (format!("{STATUS}, 'path'"), "by position")));
        for (columns, reason) in refused {
            with(&columns);
            let said = sandbox.exits(2, DRAIN);
            assert!(said.contains(reason) && said.contains("new prefix"), "{said}");
        }
        with(&format!("'path', {STATUS}, 'user'"));
        drain_through_kills(&sandbox);
        let sql = r#"select path, "http.status", "user" from archive order by 1"#;
        assert_eq!(query(&sandbox, sql), json!([["/a", 200, null], ["/b", 404, "bo"]]), "{format}");
    }
}

#[test]
fn on_mismatch_fail_holds_the_job_until_an_edit() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", "{\"n\":1}\n{\"n\":\"secret\"}\n");
    let settings = "format = 'parquet'\ncolumns = [{ name = 'n', type = 'int64' }]";
    define(&sandbox, &format!("{settings}\non_mismatch = 'fail'"));
    let said = sandbox.exits(1, &format!("{DRAIN_ON_TWO} --give-up-after 1s"));
    assert!(
        said.contains("`n`") && said.contains("on_mismatch") && !said.contains("secret"),
        "{said}"
    );
    assert_eq!(objects(&sandbox), [""; 0]);
    assert_eq!(sandbox.json("status archive")["lag"]["records"], 2);

    define(&sandbox, &format!("{settings}\nrest = 'other'"));
    sandbox.ok(DRAIN);
    let rows = json!([[1, null], [null, r#"{"n":"secret"}"#]]);
    assert_eq!(query(&sandbox, "select n, other from archive order by n"), rows);
}
