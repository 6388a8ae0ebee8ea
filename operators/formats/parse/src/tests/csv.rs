//! Tables as spreadsheets and people save them.

use super::*;

const CLEAN: &str = "id,name,price\n007,Zoë,1.50\n2,\"b, \"\"c\"\"\",\n";
const RECORDS: [&str; 2] = ["id=007|name=Zoë|price=1.50", "id=2|name=b, \"c\"|price="];

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let with =
        |delimiter: &str| CLEAN.replace(',', delimiter).replace(&format!("b{delimiter}"), "b,");
    for text in [
        CLEAN.to_owned(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        format!("\n{}", CLEAN.replace('\n', "\n,,\n\n")),
        format!("\u{feff}{}", CLEAN.replace("id,name,price", "\"id\", name , \"price\" ")),
        CLEAN.replace("\n2", "\n\u{feff}\"id\",name,price\n2"),
        with(";"),
        with(", "),
        with("\t"),
        with("|"),
        format!("sep=:\n{}", with(":")),
    ] {
        let outcome = read("My Exports/Résumé.CSV.1", &[], &text);
        assert_eq!(outcome.records, RECORDS, "{text:?}");
        assert_eq!(outcome.notices, [""; 0], "{text:?}");
    }
    let unicode_text = utf16(&format!("\u{feff}{}", with("\t")), u16::to_le_bytes);
    assert_eq!(read("a.tsv.gz", &[], gzip(unicode_text)).records, RECORDS);
    assert_eq!(read("-", &["delimiter=^"], with("^")).records, RECORDS);
}

#[test]
fn a_title_above_the_header_is_skipped_with_a_notice() {
    for title in [
        "Orders\n",
        "Orders,,\n,,\n",
        "Orders\nMarch\n# all shops\nin euros\n\n",
        "Exported by Ops, today\n",
        "Exported,2026-03-01\n",
        "\"Orders, March\"\n",
        "Orders; March\n",
    ] {
        let outcome = read("a.csv", &[], format!("{title}{CLEAN}"));
        assert_eq!(outcome.records, RECORDS, "{title}");
        assert!(outcome.notices[0].starts_with("a.csv:1: "), "{title}");
        assert_eq!(outcome.counts.skipped, 1 + title.lines().count() as u64);
    }
    assert_eq!(read("a.csv", &[], "By,Ops,,\na,b,c,d\n1,2,3,4\n").records, ["a=1|b=2|c=3|d=4"]);
}

#[test]
fn the_delimiter_is_the_one_that_divides_the_header() {
    for (text, first) in [
        ("a;b\n1,5;2,5\n3,5;4,5\n", "a=1,5|b=2,5"),
        ("size, net;b\n1,5;2\n3;4\n", "size, net=1,5|b=2"),
        ("a,b\nx,p; q\ny,r; s,t\nz,u; v,w,x\n", "a=x|b=p; q"),
        ("message\none; two\nthree\nfour\n", "message=one; two"),
        ("a, b\n1, x\n2,y\n", "a=1|b= x"),
        (",a\n0,x\n", "column_1=0|a=x"),
    ] {
        assert_eq!(read("a.csv", &[], text).records[0], first, "{text}");
    }
}

#[test]
fn ragged_rows_and_repeated_names_lose_no_value() {
    let outcome = read("a.csv", &[], "a,b,a\n1,2,3\n4\n5,6,7,8\n");
    assert_eq!(outcome.records, ["a=1|b=2|a_3=3", "a=4", "a=5|b=6|a_3=7|column_4=8"]);
    assert_eq!(outcome.counts.ragged, 2);
    assert!(outcome.notices[0].contains("repeated"));
    assert!(outcome.notices[2].starts_with("a.csv:4: 4 values under 3 names"));
    assert_eq!(read("a.csv", &[], "a,b\n1,2,3\n4,5,6\n").records[0], "a=1|b=2|column_3=3");
    assert_eq!(read("a.csv", &[], "a,b,c\nx,y\nz,w\n").records, ["a=x|b=y", "a=z|b=w"]);
}

#[test]
fn a_stray_quote_spoils_only_its_line() {
    let outcome =
        read("a.csv", &[], "a,b\n1,\"open\n2,5\" nail\n3,\"x\ny\"\n4,\"never closed\n5,z\n");
    let expected = [
        "__raw_log__=1,\"open",
        "a=2|b=5\" nail",
        "a=3|b=x\ny",
        "__raw_log__=4,\"never closed",
        "a=5|b=z",
    ];
    assert_eq!(outcome.records, expected);
    assert!(outcome.notices[1].starts_with("a.csv:6: "));
    assert_eq!(read("a.tsv", &[], "a\tb\n\"no\" he said\t1\n").records, ["a=\"no\" he said|b=1"]);
}

#[test]
fn a_table_that_would_be_misread_is_refused() {
    assert!(refusal("a.csv", &[], "2026-03-01,x,y\n2026-03-02,z,w\n").contains("not a header"));
    assert!(refusal("a.csv", &[], "1,2,x\n3,4,y\n").contains("not a header"));
    assert!(refusal("a.csv", &["delimiter=tab"], CLEAN).contains("--delimiter"));
}

#[test]
fn what_the_csv_crate_writes_reads_back() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut writer = ::csv::WriterBuilder::new()
            .delimiter(*rng.choice(b",;\t").unwrap())
            .quote_style([::csv::QuoteStyle::Necessary, ::csv::QuoteStyle::Always][rng.usize(..2)])
            .terminator([::csv::Terminator::CRLF, ::csv::Terminator::Any(b'\n')][rng.usize(..2)])
            .from_writer(Vec::new());
        writer.write_record(["n", "a", "b"]).unwrap();
        let mut expected = Vec::new();
        for n in 0..rng.usize(1..20) {
            let letters = ['"', ',', ';', '\t', '\n', '\r', ' ', 'x', 'é', '\\'];
            let [a, b] = [(); 2].map(|()| {
                (0..rng.usize(..12)).map(|_| rng.choice(letters).unwrap()).collect::<String>()
            });
            writer.write_record([&n.to_string(), &a, &b]).unwrap();
            expected.push(format!("n={n}|a={a}|b={b}"));
        }
        let plan = Plan { threads: 1, block_bytes: rng.usize(1..100) };
        let outcome = Outcome::by(plan, &[], input("a.csv", stream(writer.into_inner().unwrap())));
        assert_eq!(outcome.records, expected, "seed {seed}");
    }
}

#[test]
fn values_between_spaces_get_a_warning() {
    let text = "host status\nweb 200\ndb 500\n";
    assert!(read("a.csv", &[], text).notices[0].contains("--delimiter ' '"));
    let divided = read("a.csv", &["delimiter= "], text);
    assert_eq!((&*divided.records[1], divided.notices.len()), ("host=db|status=500", 0));
    assert_eq!(read("a.csv", &[], "message\nall is well\nnot so\n").notices, [""; 0]);
}
