//! A Loki push body is refused, or gives records whose values are of their kinds. Protobuf that
//! prost reads gives one record for each entry, with its line. Labels that are read are read the same
//! when they are written again.
#![no_main]
#![allow(dead_code, reason = "the included files also serve the rest of the server")]

#[path = "../../../jobs/server/src"]
mod server {
    pub mod faults;
    pub mod lenient;
    pub mod limits;
    pub mod wire;
    pub mod protocols {
        pub mod loki {
            pub mod labels;
            mod records;
            pub mod request;
        }
    }
}

mod requests;

use prost::Message;
use requests::{body, check_kinds, error};
use server::protocols::loki::labels::parse_labels;
use server::protocols::loki::request::{decode_push_json, decode_push_protobuf};
use server::{faults, lenient, limits, wire};

#[derive(Message)]
struct Push {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<Stream>,
}

#[derive(Message)]
struct Stream {
    #[prost(message, repeated, tag = "2")]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(bytes = "vec", tag = "2")]
    line: Vec<u8>,
}

fn quote(text: &str) -> String {
    format!("\"{}\"", String::from_iter(text.bytes().map(|byte| format!("\\x{byte:02x}"))))
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let Some(labels) = parse_labels(body) {
        let pairs = labels.iter().map(|(name, value)| format!("{}={},", quote(name), quote(value)));
        let again = format!("{{{}}}", String::from_iter(pairs));
        assert_eq!(parse_labels(again.as_bytes()), Some(labels));
    }
    if let Ok((batches, _)) = decode_push_json(body) {
        check_kinds(&batches);
    }

    let Ok((batches, _)) = decode_push_protobuf(body) else { return };
    check_kinds(&batches);
    let Ok(sent) = Push::decode(body) else { return };
    let mut entries = sent.streams.iter().flat_map(|stream| &stream.entries);
    for batch in batches {
        batch.decode().unwrap().for_each_record(|record| {
            let (entry, (key, value)) = (entries.next().unwrap(), record.fields().next().unwrap());
            assert!(key == "__raw_log__" || value.bytes == entry.line);
        });
    }
    assert!(entries.next().is_none());
});
