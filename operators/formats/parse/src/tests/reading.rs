//! Threads, growing files, resuming and pipes.

use std::io::pipe;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use super::*;

/// Only so that a test that would hang fails instead.
const DEADLINE: Duration = Duration::from_secs(60);

#[test]
fn chunks_come_in_order_on_the_calling_thread() {
    let text = numbered(0..100_000);
    let (caller, mut records, mut bytes, mut chunks) = (thread::current().id(), Vec::new(), 0, 0);
    let input = Input { memory_bytes: 6 << 20, ..input("-", file(&text)) };
    let sink = |chunk: Chunk| {
        assert_eq!(thread::current().id(), caller);
        records.extend(chunk.batches.iter().flat_map(|(_, batch)| shown(batch)));
        (bytes, chunks) = (bytes + chunk.input_bytes, chunks + 1);
        assert_eq!((chunk.end.offset, chunk.end.line), (bytes, records.len() as u64));
        Ok::<_, Infallible>(())
    };
    Reader::new(&ReadOptions::default(), || NOW).unwrap().read(input, 4, sink).unwrap();
    assert!(records.into_iter().eq((0..100_000).map(|n| format!("n:{n}"))));
    assert!(chunks > 3 && bytes == text.len() as u64);
}

#[test]
fn a_sink_error_ends_the_read_even_while_a_pipe_stays_open() {
    let (pipe, mut writer) = pipe().unwrap();
    writer.write_all(numbered(0..2000).as_bytes()).unwrap();
    let mut chunks = 0;
    let result = Reader::new(&ReadOptions::default(), || NOW).unwrap().read_by(
        Plan { threads: 3, block_bytes: 8000 },
        Ending::Final,
        input("-", Content::Live(Box::new(pipe))),
        |_| {
            chunks += 1;
            if chunks == 2 { Err("full") } else { Ok(()) }
        },
    );
    assert!(matches!(result, Err(ReadError::Sink("full"))) && chunks == 2);
}

#[test]
fn a_pipe_emits_whole_records_without_waiting_for_more() {
    for (settings, steps) in [
        (&[][..], [("{}\n{\"a\"", ""), (":1}\n", "a:1")]),
        (&["format=text"], [("(\n", "content=("), ("b\nc", "content=b")]),
        (&["format=csv"], [("a;b\n1;2\n", "a=1|b=2"), ("3;\"\n\"\n", "a=3|b=\n")]),
        (&["multiline=^\\S"], [("a\n b\nc\n", "content=a\n b"), ("", "content=c")]),
    ] {
        let (pipe, mut writer) = pipe().unwrap();
        let (sender, records) = channel();
        let reader = Reader::new(&options(settings), || NOW).unwrap();
        let reading = thread::spawn(move || {
            reader.read(input("-", Content::Live(Box::new(pipe))), 2, |chunk| {
                chunk.batches.iter().flat_map(|(_, b)| shown(b)).try_for_each(|r| sender.send(r))
            })
        });
        for (written, expected) in steps {
            writer.write_all(written.as_bytes()).unwrap();
            assert_eq!(records.recv_timeout(DEADLINE).unwrap(), expected);
        }
        drop(writer);
        reading.join().unwrap().unwrap();
    }
}

fn growing(name: &str, settings: &[&str], text: &str, resume: Option<ReadPosition>) -> Outcome {
    Outcome::of(settings, Input { finished: false, resume, ..input(name, file(text)) })
}

#[test]
fn a_growing_file_holds_back_what_is_unfinished() {
    assert_eq!(growing("-", &[], "{\"a\":1}\n{\"a\":2}", None).records, ["a:1"]);
    let trace = "one\ntwo\n at a\n at b";
    let first = growing("-", &["multiline=^\\S"], trace, None);
    assert_eq!(first.records, ["content=one"]);
    let after_silence = Input { resume: first.end(), ..input("-", file(trace)) };
    assert_eq!(
        Outcome::of(&["multiline=^\\S"], after_silence).records,
        ["content=two\n at a\n at b"]
    );

    for (name, start) in [("-", "starting up\n"), ("a.csv", "Orders\n"), ("-", "")] {
        let outcome = growing(name, &[], start, None);
        assert!(outcome.chunks.is_empty() && outcome.error.is_none());
    }
    assert!(growing("-", &[], &"starting up\n".repeat(50), None).error.is_some());
}

#[test]
fn a_position_survives_growth_renaming_and_compression() {
    let (start, whole) = ("Orders\na;b\n1;2\n", "Orders\na;b\n1;2\n\"\"x\n3;4\n");
    let position = growing("a.csv", &[], start, None).end().unwrap();
    let stored = serde_json::to_string(&position).unwrap();
    for content in [file(whole), stream(whole), file(gzip(whole)), stream(zstd(whole))] {
        let resume = Some(serde_json::from_str(&stored).unwrap());
        let outcome = Outcome::of(&[], Input { resume, ..input("a.old", content) });
        assert_eq!(outcome.records, ["__raw_log__=\"\"x", "a=3|b=4"]);
        assert!(outcome.notices[0].starts_with("a.old:4: "));
    }
    let position = growing("-", &[], "{}\n", None).end();
    assert_eq!(growing("-", &[], "{}\nbad\n", position.clone()).records, ["__raw_log__=bad"]);
    assert_eq!(growing("-", &["format=text"], "{}\nbad\n", position).records, ["content=bad"]);
}

#[test]
fn a_position_in_other_content_is_refused_before_any_chunk() {
    let text = numbered(0..2000);
    let position = growing("-", &[], &text, None).end();
    for other in
        [text.replace("1999", "1998") + "{}\n", numbered(0..1999), numbered(0..9), String::new()]
    {
        for content in [file(&other), stream(&other), file(gzip(&other))] {
            let outcome =
                Outcome::of(&[], Input { resume: position.clone(), ..input("-", content) });
            assert!(matches!(outcome.error, Some(ReadError::NotTheSameContent { .. })));
            assert!(outcome.chunks.is_empty());
        }
    }
}

#[test]
fn a_stored_position_keeps_its_meaning() {
    let stored = r#"{"offset":11,"line":2,"checksum":7373712728073309185,"layout":{"mark":"UTF-8",
        "carriage_returns":false,"syntax":{"csv":{"delimiter":59,"spaced":false,
        "names":["a","b"],"header_hash":16769568593148757260}}}}"#;
    let position = growing("a.csv", &[], "\u{feff}a;b\n1;2\n", None).end().unwrap();
    assert_eq!(serde_json::to_string(&position).unwrap(), stored.replace(['\n', ' '], ""));
}
