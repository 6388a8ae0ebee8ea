//! Reading, refusing and editing settings.

use super::*;

#[test]
fn the_stored_form_keeps_its_spellings() {
    let settings = "format = 'csv'\ncompression = 'snappy-raw'\non_mismatch = 'fail'\n\
        columns = ['a', { name = 'b' }, { name = 'c', type = 'int32' }]";
    let stored = json!({
        "format": "csv", "compression": "snappy-raw", "level": null,
        "columns": [
            {"name": "a", "type": "string"}, {"name": "b", "type": "string"},
            {"name": "c", "type": "int32"},
        ],
        "rest": null, "on_mismatch": "fail",
        "json": {"metadata": true, "tags": false, "nanos": false},
        "csv": {"header": false, "delimiter": ",", "quote": "\"", "null": "", "spreadsheet": false},
        "parquet": {"delta": false},
    });
    assert_eq!(json!(encoding(settings)), stored);
    assert_eq!(serde_json::from_value::<Encoding>(stored).unwrap(), encoding(settings));
}

#[test]
fn a_misspelling_is_answered_with_the_choices() {
    let cases = [
        ("format = 'avro'", "`parquet`"),
        ("columns = [{ name = 'a', type = 'int' }]", "`int32`"),
        ("columns = [{ name = 'a', kind = 'int32' }]", "expected `name` or `type`"),
        ("columns = [3]", r#"such as "path""#),
        ("csv = { headers = true }", "`header`"),
    ];
    for (settings, hint) in cases {
        let error = toml::from_str::<Encoding>(settings).unwrap_err().to_string();
        assert!(error.contains(hint), "{error}");
    }
}

#[test]
fn unusable_settings_are_refused_by_key() {
    let cases = [
        ("format = 'orc'; compression = 'snappy-raw'", "compression"),
        ("level = 3", "level"),
        ("compression = 'gzip'; level = 10", "level"),
        ("compression = 'zstd'; level = 0", "level"),
        ("columns = ['a', 'a']", "columns"),
        ("columns = ['']", "columns"),
        ("format = 'parquet'; columns = ['ID', 'id']", "columns"),
        ("format = 'orc'; columns = ['Rest']; rest = 'rest'", "columns"),
        ("columns = [{ name = '__time__', type = 'float' }]", "columns"),
        ("columns = [{ name = 'a', type = 'int32' }]; rest = 'a'", "rest"),
        ("rest = '__time__'", "rest"),
        ("columns = ['a']; json.tags = true", "json.tags"),
        ("format = 'csv'; csv.delimiter = '\\t'", "csv.delimiter"),
        ("format = 'csv'; csv.delimiter = ''", "csv.delimiter"),
        ("format = 'csv'; csv.quote = ','", "csv.quote"),
        ("format = 'csv'; csv.null = 'a,b'", "csv.null"),
    ];
    for (settings, key) in cases {
        let encoding = encoding(&settings.replace("; ", "\n"));
        assert_eq!(encoding.validate().unwrap_err().key, key, "{settings}");
        assert!(Encoder::new(&encoding, MEMORY).is_err(), "{settings}");
    }
    assert!(Encoder::new(&encoding("format = 'parquet'"), MEMORY).is_err());
}

#[test]
fn an_edit_may_add_columns_but_not_strand_old_files() {
    let cases = [
        ("parquet", "columns = ['a']; rest = 'r'", "columns = ['b', 'a']; rest = 'r'", None),
        ("parquet", "columns = ['a']", "columns = ['a']; rest = 'r'; compression = 'zstd'", None),
        ("parquet", "columns = ['a']", "", None),
        ("parquet", "columns = ['a']", "columns = [{name = 'a', type = 'int32'}]", Some("columns")),
        ("parquet", "columns = ['a']", "columns = ['A']", Some("columns")),
        ("orc", "columns = ['a', 'b']", "columns = ['a']", Some("columns")),
        ("orc", "columns = ['a']; rest = 'r'", "columns = ['a']", Some("rest")),
        ("orc", "columns = ['a', 'b']", "columns = ['a', 'b']; rest = 'b'", Some("rest")),
        ("csv", "columns = ['a']", "columns = ['a', 'b']", None),
        ("csv", "columns = ['a']", "columns = ['b', 'a']", Some("columns")),
        ("csv", "columns = ['a']; rest = 'r'", "columns = ['a', 'b']; rest = 'r'", Some("columns")),
        ("csv", "columns = ['a']; rest = 'r'", "columns = ['a', 'r', 'b']; rest = 'r'", None),
        ("csv", "", "csv.delimiter = '|'", Some("csv.delimiter")),
        ("json", "compression = 'snappy'", "compression = 'snappy-raw'", Some("compression")),
        ("json", "", "compression = 'gzip'; json.tags = true", None),
    ];
    for (format, earlier, edited, refused) in cases {
        let parse = |s: &str| encoding(&format!("format = '{format}'\n{}", s.replace("; ", "\n")));
        let key = parse(edited).check_edit(&parse(earlier)).err().map(|error| error.key);
        assert_eq!(key.as_deref(), refused, "{format}: {earlier} -> {edited}");
    }
    let refusal = encoding("format = 'orc'").check_edit(&Encoding::default()).unwrap_err();
    assert_eq!(refusal.key, "format");
}

#[test]
fn suffixes_are_the_ones_that_readers_know() {
    let cases = [
        ("json", "none", ".json"),
        ("json", "zstd", ".json.zst"),
        ("json", "snappy-framed", ".json.sz"),
        ("csv", "gzip", ".csv.gz"),
        ("csv", "snappy-raw", ".csv.snappy"),
        ("parquet", "none", ".parquet"),
        ("parquet", "zstd", ".zstd.parquet"),
        ("parquet", "gzip", ".gz.parquet"),
        ("orc", "snappy", ".snappy.orc"),
        ("orc", "gzip", ".zlib.orc"),
    ];
    for (format, codec, suffix) in cases {
        assert_eq!(encoding(&format!("format='{format}'\ncompression='{codec}'")).suffix(), suffix);
    }
}

#[test]
fn encoders_can_move_between_threads() {
    let encoding = encoding("compression = 'zstd'");
    let both = (Encoder::new(&encoding, MEMORY).unwrap(), Compressor::new(&encoding).unwrap());
    assert!(
        std::thread::spawn(move || both.0.finish().is_ok() && both.1.finish().is_ok())
            .join()
            .unwrap()
    );
}
