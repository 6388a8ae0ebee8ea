//! The exact bytes of JSON and CSV.

use super::*;
use crate::{JsonOptions, preview, write_json_lines};

#[test]
fn json_comes_out_as_it_went_in() {
    let lines = [
        r#"{"z":1.50,"a":12345678901234567890123,"e":1E+2,"n":null,"o":{"k": [1, "\u00e9"]}}"#,
        r#"{"a":"q\"\\\n\r\t\b\f\u0001é","z":"","":true,"k\"ey":"0123456789abcdef\n"}"#,
        "{}",
    ];
    assert_eq!(text("json.metadata = false", batch(&lines)).0, lines.join("\n") + "\n");
}

#[test]
fn json_metadata_follows_the_options() {
    let origin = origin("t", "10.0.0.1", &[("host", "old"), ("zone", "z"), ("host", "new")]);
    let batch = batch_of(|batch| {
        push_line(batch, Timestamp::from_nanos(5_000_000_007), &origin, r#"{"a":1}"#);
        push_line(batch, Timestamp::from_nanos(6_000_000_000), &Origin::default(), "{}");
    });
    let lines = |options: JsonOptions| {
        let mut out = Vec::new();
        write_json_lines(&batch, &options, &mut out);
        String::from_utf8(out).unwrap().lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let bare = r#"{"__time__":"6","__topic__":"","__source__":""}"#;
    let usual = r#"{"__time__":"5","__topic__":"t","__source__":"10.0.0.1","a":1}"#;
    let full = concat!(
        r#"{"__time__":"5","__time_ns_part__":"7","__topic__":"t","__source__":"10.0.0.1","#,
        r#""a":1,"__tag__:zone":"z","__tag__:host":"new"}"#
    );
    assert_eq!(lines(JsonOptions::default()), [usual, bare]);
    assert_eq!(lines(JsonOptions { metadata: true, tags: true, nanos: true }), [full, bare]);
}

#[test]
fn a_field_named_like_metadata_makes_no_second_key() {
    let line = r#"{"__time__":"x","___time__":"y","__tag__:h":"z"}"#;
    let record = || batch_from(&origin("", "", &[("h", "tag")]), &[line]);
    let expected = concat!(
        r#"{"__time__":"1700000000","__topic__":"","__source__":"","#,
        r#""____time__":"x","___time__":"y","___tag__:h":"z","__tag__:h":"tag"}"#
    );
    assert_eq!(text("json.tags = true", record()).0.trim_end(), expected);
    assert_eq!(text("json.metadata = false", record()).0.trim_end(), line);
}

#[test]
fn json_with_columns_holds_only_those() {
    let settings = "rest = 'rest'\ncolumns = ['path', { name = 'status', type = 'int32' }, \
        { name = '__time__', type = 'timestamp' }]";
    let (file, _) = text(settings, batch(&[r#"{"status":"200","x":[1]}"#]));
    let expected = concat!(
        r#"{"__topic__":"","__source__":"","status":200,"#,
        r#""__time__":"2023-11-14T22:13:20.000000Z","rest":{"x":[1]}}"#
    );
    assert_eq!(file.trim_end(), expected);
}

#[test]
fn python_reads_awkward_csv_values_in_every_dialect() {
    let awkward =
        ["x,\"y\"", "\"", "a\rb", "a\r\nb\n", "'", "a\"b", "|", "\t", " ", "", "-", "\\N"];
    let lines = awkward.map(|last| json!({"n": -1.5, "last": last}).to_string());
    let dialects = [
        "",
        "header = true",
        "delimiter = '|', quote = \"'\", null = '-'",
        "delimiter = \"\\t\", quote = '', null = '\\N'",
        "delimiter = ' '",
        "delimiter = '.'",
    ];
    let mut readers = Readers::new();
    for dialect in dialects {
        let columns = "columns = [{ name = 'n', type = 'double' }, 'last']";
        let encoding = encoding(&format!("format = 'csv'\n{columns}\ncsv = {{ {dialect} }}"));
        readers.file(&encoding, &encode(&encoding, MEMORY, &[batch(&lines), batch(&lines)]).0);
    }
    let one_column = encoding("format = 'csv'\ncolumns = ['a']");
    let blanks = batch(&["{}", r#"{"a":""}"#, r#"{"a":" "}"#, "{}"]);
    readers.file(&one_column, &encode(&one_column, MEMORY, &[blanks]).0);

    let answers = readers.answers();
    for (dialect, answer) in dialects.iter().zip(&answers) {
        let header = dialect.contains("header").then(|| json!(["n", "last"]));
        let rows = awkward.repeat(2).into_iter().map(|last| json!(["-1.5", last]));
        assert_rows(answer, &header.into_iter().chain(rows).collect::<Vec<_>>(), dialect);
    }
    assert_eq!(answers[dialects.len()]["rows"], json!([[""], [""], [" "], [""]]));
}

#[test]
fn csv_null_differs_from_any_value() {
    let lines = [r#"{"a":""}"#, r#"{"a":null,"b":"-"}"#, r#"{"a":"x,y","b":"2"}"#];
    let csv = |null| {
        text(&format!("format = 'csv'\ncolumns = ['a', 'b']\ncsv.null = '{null}'"), batch(&lines)).0
    };
    assert_eq!(csv(""), "\"\",\n,-\n\"x,y\",2\n");
    assert_eq!(csv("-"), "\"\",-\n-,\"-\"\n\"x,y\",2\n");
}

#[test]
fn a_spreadsheet_is_given_no_formula() {
    let lines =
        ["=1+1", "+1", "-1", "@x", "\t=1", "a=1"].map(|a| json!({"=a": a, "n": -1}).to_string());
    let settings = "format = 'csv'\ncsv = { spreadsheet = true, header = true }\n\
        columns = ['=a', { name = 'n', type = 'int32' }]";
    let expected =
        "\"'=a\",n\n\"'=1+1\",-1\n\"'+1\",-1\n\"'-1\",-1\n\"'@x\",-1\n\"'\t=1\",-1\na=1,-1\n";
    assert_eq!(text(settings, batch(&lines)).0, expected);
}

#[test]
fn a_preview_shows_values_as_they_would_be_stored() {
    let batch = batch(&[r#"{"n":"007","s":"a\"b"}"#, r#"{"n":"x","o":[1]}"#, "{}"]);
    let shown = |settings| json!(preview(&encoding(settings), &batch, 2));
    let typed = "format = 'orc'\non_mismatch = 'fail'\ncolumns = [{ name = 'n', type = 'int32' }]";
    assert_eq!(shown(typed), json!([["n"], [["7"], [null]]]));
    assert_eq!(
        shown("json.metadata = false"),
        json!([["n", "s", "o"], [["007", "a\"b", null], ["x", null, "[1]"]]])
    );
    assert_eq!(shown("format = 'csv'")[0], json!(["__time__", "n", "s", "o", "_rest"]));
}
