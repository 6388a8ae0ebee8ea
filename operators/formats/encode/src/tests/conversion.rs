//! What each type makes of a value.

use super::*;
use crate::EncodeError;

const EXACT: (bool, u64) = (false, 0);
/// The original goes to `rest`, but it is no misfit.
const KEPT: (bool, u64) = (true, 0);
const MISFIT: (bool, u64) = (true, 1);

#[test]
fn a_value_is_stored_whole_or_kept_in_rest() {
    let cases = [
        ("int32", r#""200""#, "200", EXACT),
        ("int32", "-2147483648", "-2147483648", EXACT),
        ("int32", "2147483648", "", MISFIT),
        ("int32", "1.5", "", MISFIT),
        ("int32", "12.0", "12", EXACT),
        ("int32", "1.2e3", "1200", EXACT),
        ("int32", "1200e-2", "12", EXACT),
        ("int32", "0e999", "0", EXACT),
        ("int32", "1e99999999999", "", MISFIT),
        ("int32", "1.0000000000000000000001", "", MISFIT),
        ("int32", r#""00420""#, "420", KEPT),
        ("int32", r#"" +7 ""#, "7", KEPT),
        ("int32", r#""-""#, "", MISFIT),
        ("int32", r#""0x10""#, "", MISFIT),
        ("int32", r#""null""#, "", MISFIT),
        ("int32", "true", "", MISFIT),
        ("int32", "[1]", "", MISFIT),
        ("int32", r#""""#, "", KEPT),
        ("int32", "null", "", EXACT),
        ("int64", "-9223372036854775808", "-9223372036854775808", EXACT),
        ("int64", "9223372036854775808", "", MISFIT),
        ("int64", "18446744073709551617", "", MISFIT),
        ("double", "1.50", "1.5", EXACT),
        ("double", "0.30000000000000004", "0.30000000000000004", EXACT),
        ("double", "0.12345678901234567890123", "0.12345678901234568", KEPT),
        ("double", "9007199254740992", "9007199254740992.0", EXACT),
        ("double", "9007199254740993", "", MISFIT),
        ("double", "1e999", "", MISFIT),
        ("double", "1e-999", "", MISFIT),
        ("double", r#""NaN""#, "", MISFIT),
        ("double", r#""1,5""#, "", MISFIT),
        ("float", "0.1", "0.1", EXACT),
        ("float", "3.141592653589793", "3.1415927", KEPT),
        ("float", "16777217", "", MISFIT),
        ("float", "1e39", "", MISFIT),
        ("boolean", r#""TRUE""#, "true", EXACT),
        ("boolean", "0", "false", KEPT),
        ("boolean", "2", "", MISFIT),
        ("timestamp", r#""2026-03-01T08:00:00+08:00""#, "2026-03-01T00:00:00.000000Z", EXACT),
        ("timestamp", r#""10/Oct/2000:13:55:36 -0700""#, "2000-10-10T20:55:36.000000Z", EXACT),
        ("timestamp", "1700000000", "2023-11-14T22:13:20.000000Z", EXACT),
        ("timestamp", r#""1969-12-31T23:59:59.9999999Z""#, "1969-12-31T23:59:59.999999Z", KEPT),
        ("timestamp", r#""yesterday""#, "", MISFIT),
        ("string", "1.50", "1.50", EXACT),
        ("string", "[1]", "[1]", EXACT),
        ("string", "null", "", EXACT),
        ("string", r#""null""#, "null", EXACT),
    ];
    for (kind, input, stored, (is_kept, misfits)) in cases {
        let settings = format!(
            "format = 'csv'\ncsv = {{ delimiter = '|', quote = '' }}\nrest = 'rest'\n\
             columns = [{{ name = 'v', type = '{kind}' }}]"
        );
        let line = format!(r#"{{"v":{input}}}"#);
        let (file, encoded) = text(&settings, batch(&[&line]));
        let rest = if is_kept { &line } else { "" };
        assert_eq!(file, format!("{stored}|{rest}\n"), "{input} as {kind}");
        assert_eq!(encoded.misfits.values().sum::<u64>(), misfits, "{input} as {kind}");
    }
}

#[test]
fn the_time_can_be_a_timestamp_a_number_or_text() {
    let times = [1_700_000_000_123_456_789, -1_500_000_000, 4_000_000_000_000_000_000];
    let cases = [
        (
            "timestamp",
            "2023-11-14T22:13:20.123456Z 1969-12-31T23:59:58.500000Z 2096-10-02T07:06:40.000000Z",
        ),
        ("int64", "1700000000 -2 4000000000"),
        ("string", "1700000000 -2 4000000000"),
        ("int32", "1700000000 -2 NULL"),
    ];
    for (kind, expected) in cases {
        let batch = batch_of(|batch| {
            for time in times {
                push_line(batch, Timestamp::from_nanos(time), &Origin::default(), "{}");
            }
        });
        let column = format!("{{ name = '__time__', type = '{kind}' }}");
        let (file, _) = text(&format!("format='csv'\ncsv.null='NULL'\ncolumns=[{column}]"), batch);
        assert_eq!(file.lines().collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn failing_on_a_mismatch_names_the_column_and_row_but_not_the_value() {
    let settings = "format = 'parquet'\non_mismatch = 'fail'\ncolumns = [{name='n', type='int32'}]";
    let mut encoder = Encoder::new(&encoding(settings), MEMORY).unwrap();
    encoder.push(&batch(&[r#"{"n":1}"#, r#"{"n":null}"#, r#"{"other":1}"#])).unwrap();
    let error = encoder.push(&batch(&[r#"{"n":2}"#, r#"{"n":"secret"}"#])).unwrap_err();
    assert!(matches!(&error, EncodeError::Mismatch { column, row: 5, .. } if column == "n"));
    assert!(!format!("{error} {error:?}").contains("secret"));
}

#[test]
fn repeated_keys_and_invalid_utf8_are_fixed_and_counted() {
    let record = || {
        let bad = Value::text_or_bytes(b"a\xffb");
        let fields = [("k", Value::text("first")), ("b", bad), ("k", Value::text("last"))];
        batch_of(|batch| batch.push(Some(TIME), &Origin::default(), fields))
    };
    let cases = [
        ("json.metadata = false", "{\"b\":\"a\u{fffd}b\",\"k\":\"last\"}\n"),
        ("format = 'csv'\ncolumns = ['k', 'b']", "last,a\u{fffd}b\n"),
        ("format='csv'\ncolumns=['k']\nrest='r'\ncsv.quote=''", "last,{\"b\":\"a\u{fffd}b\"}\n"),
    ];
    for (settings, expected) in cases {
        let (file, encoded) = text(settings, record());
        assert_eq!((file.as_str(), encoded.repeated_keys, encoded.invalid_utf8), (expected, 1, 1));
    }
}
