//! Each form of the language on a few records, and what is refused.

use logferry_record::{Batch, BatchBuilder, Origin, Timestamp, Value};

use crate::{Filter, Index, Query, QueryErrorKind, Tokenizer, equals_term};

fn batch() -> Batch {
    let (text, json) = (Value::text, |it: &'static str| Value::json(it.as_bytes()));
    let records: [&[(&str, Value<'_>)]; 5] = [
        &[("status", json("200")), ("path", text("/api/Items?id=7")), ("msg", text("all is well"))],
        &[
            ("status", text("503")),
            ("msg", text("Timeout: well, is all lost")),
            ("my key", text("")),
        ],
        &[
            ("user", json(r#"{"name":"\u5f20先生","id":18446744073709551617,"a.b":{"c":[1,9]}}"#)),
            ("msg", text("SLS日志服务用户，登录")),
        ],
        &[("user", text(r#"{"name": "Ann", "note": "x\nÉCOLE"}"#)), ("status", json("null"))],
        &[
            ("user.name", text("ann")),
            ("msg", text("first")),
            ("msg", text("and")),
            ("n", text("1e3")),
        ],
    ];
    let mut builder = BatchBuilder::default();
    for (row, fields) in records.into_iter().enumerate() {
        let tags = vec![("pod".to_owned(), "web/1".to_owned())];
        let origin = Origin { topic: "a/b".into(), source: "10.0.0.1".into(), tags };
        let origin = if row == 0 { origin } else { Origin::default() };
        builder.push(Timestamp::from_parts(100 + row as i64, 0), &origin, fields.iter().copied());
    }
    builder.finish().unwrap().decode().unwrap()
}

fn matching(query: &str, index: &Index) -> String {
    let rows = Filter::with_index(&query.parse().unwrap(), index).rows(&batch());
    (0..rows.len()).filter(|&row| rows[row]).map(|row| row.to_string()).collect()
}

#[test]
fn each_form_matches_its_records() {
    let cases = [
        ("", "01234"),
        ("*", "01234"),
        ("TIMEOUT", "1"),
        ("time", ""),
        ("path", "0"),
        ("\"503 lost\"", "1"),
        ("msg:\"well all\"", "01"),
        ("msg:#\"all is\"", "0"),
        ("#\"well is all\"", "1"),
        ("path:/api/items", "0"),
        ("path:/api/*", "0"),
        ("path:/", "0"),
        ("time*", "1"),
        ("w?ll", "01"),
        ("\"w?ll\"", ""),
        ("status:*", "01"),
        ("\"my key\":\"\"", "1"),
        ("\"my key\":*", "1"),
        ("Status:200", ""),
        ("status>=500", "1"),
        ("status in [200 503)", "0"),
        ("status in (200 503]", "1"),
        ("status = 200.0", "0"),
        ("status = \"200.0\"", ""),
        ("status!=200", "1234"),
        ("status:(200 or 503)", "01"),
        ("n = 1000", "4"),
        ("user.id = 18446744073709551617", "2"),
        ("user.id = 18446744073709551616", ""),
        ("user.id > 18446744073709551616", "2"),
        ("user.a.b.c > 8", "2"),
        ("user.name:ann", "34"),
        ("user.name = \"Ann\"", "3"),
        ("user.name = \"张先生\"", "2"),
        ("张先生", "2"),
        ("école", "3"),
        ("sls 日志 登录", "2"),
        ("志日", ""),
        ("msg:#\"服务 用户\"", "2"),
        ("first", ""),
        ("\"and\"", "4"),
        ("__topic__:a/b", "0"),
        ("__topic__:a", ""),
        ("__topic__:*", "0"),
        ("__source__:10.0.*", "0"),
        ("__tag__:pod:web", "0"),
        ("__tag__:pod = \"web/1\"", "0"),
        ("__time__ > 102", "34"),
        ("well not lost", "0"),
        ("NOT lost AND well", "0"),
        ("ann or well lost", "134"),
        ("(ann or well) lost", "1"),
        ("well in all", ""),
    ];
    for (query, rows) in cases {
        assert_eq!(matching(query, &Index::default()), rows, "{query}");
    }
}

#[test]
fn an_index_changes_tokens_but_not_equality() {
    let index = Index {
        full_text: Tokenizer::new([' '], true, false),
        fields: [("path".to_owned(), Tokenizer::new([], false, false))].into(),
    };
    let cases = [
        ("\"Timeout:\"", "1"),
        ("Timeout", ""),
        ("msg:WELL", ""),
        ("日志", ""),
        ("path:items", ""),
        ("path:/API/*", "0"),
        ("msg = \"all is well\"", "0"),
    ];
    for (query, rows) in cases {
        assert_eq!(matching(query, &index), rows, "{query}");
    }
}

#[test]
fn a_wrong_query_is_refused_with_its_position() {
    let cases = [
        ("a and", 6, "the query ends"),
        ("or a", 1, "in quotes"),
        ("a and (b", 7, "never closed"),
        ("a)", 2, "closes nothing"),
        ("日志 \"b", 4, "never closed"),
        ("status >= high", 11, "needs a number"),
        ("status:>500", 8, "no colon"),
        ("status:", 8, "a value"),
        ("status in (1, 5)", 12, "two numbers"),
        ("k:*x", 3, "wildcard"),
        ("k = x*", 5, "wildcards"),
        ("a && b", 3, "operators"),
        ("url:/a?b=1", 9, "double quotes"),
        ("* | select 1", 3, "--count"),
    ];
    for (query, position, words) in cases {
        let error = Query::parse(query).unwrap_err();
        assert!(error.position == position && error.message.contains(words), "{query}: {error}");
        assert_eq!(error.kind == QueryErrorKind::Sql, query.contains('|'));
    }
    for (piece, times) in [("(", 65), ("not ", 65), ("a ", 1001), ("a", 1025), (" ", 70_000)] {
        let error = Query::parse(&piece.repeat(times)).unwrap_err();
        assert_eq!(error.kind, QueryErrorKind::TooLarge, "{piece}");
    }
}

#[test]
fn any_text_can_be_quoted_as_a_term() {
    for text in ["", "not", "a b", "\\", "\\\"", "x\" or \"y", "__tag__:a:b", "*", "日志|"] {
        let query = Query::parse(&equals_term(text, text)).unwrap();
        assert_eq!(query.terms(), [(text.to_owned(), text.to_owned())]);
    }
    let query = Query::parse("well or ann").unwrap().with_topic("a/b");
    assert_eq!(Query::parse(&query.to_string()).unwrap(), query);
}

#[test]
fn highlights_cover_what_matched() {
    let filter = Filter::new(&"time* msg:#\"is all\" not lost path:well 日志".parse().unwrap());
    let text = "Timeout: well, is all lost 日志日志";
    let parts = Vec::from_iter(filter.highlights("msg", text).into_iter().map(|it| &text[it]));
    assert_eq!(parts, ["Timeout", "is all", "日志日志"]);
}
