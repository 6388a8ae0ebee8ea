//! A PutLogs or OTLP body is refused, or gives records whose values are of their kinds. A LogGroup
//! that needs no repair means what prost takes it to mean, and the same when it has been pulled again.
#![no_main]
#![allow(dead_code, reason = "the included files also serve the rest of the server")]

#[path = "../../../jobs/server/src"]
mod server {
    pub mod faults;
    pub mod lenient;
    pub mod limits;
    pub mod wire;
    pub mod protocols {
        pub mod log_service {
            pub mod log_group;
        }
        pub mod otlp {
            mod messages;
            mod records;
            pub mod request;
        }
    }
}

mod requests;

use prost::Message;
use requests::{body, check_kinds, error};
use server::protocols::log_service::log_group::{decode_log_group, for_each_log_group};
use server::protocols::otlp::request::{decode_otlp_json, decode_otlp_protobuf};
use server::{faults, lenient, limits, wire};

#[derive(Message, PartialEq)]
struct LogGroup {
    #[prost(message, repeated, tag = "1")]
    logs: Vec<Log>,
    #[prost(bytes = "vec", tag = "3")]
    topic: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    source: Vec<u8>,
    #[prost(message, repeated, tag = "6")]
    tags: Vec<Pair>,
}

#[derive(Message, PartialEq)]
struct Log {
    #[prost(uint32, tag = "1")]
    seconds: u32,
    #[prost(message, repeated, tag = "2")]
    contents: Vec<Pair>,
    #[prost(fixed32, tag = "4")]
    nanos: u32,
}

#[derive(Message, PartialEq)]
struct Pair {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let otlp = [decode_otlp_protobuf(body), decode_otlp_json(body)];
    otlp.iter().flatten().for_each(|decoded| check_kinds(&decoded.batches));

    let mut faults = faults::Faults::default();
    let Ok(batches) = decode_log_group(body, &[], &mut faults) else { return };
    check_kinds(&batches);
    if faults.repaired > 0 {
        return;
    }
    let mut pulled = Vec::new();
    for batch in batches {
        for_each_log_group(&batch.decode().unwrap(), |group| {
            pulled.push(LogGroup::decode(group).unwrap());
        });
    }
    match LogGroup::decode(body) {
        Ok(sent) => assert_eq!(pulled, Vec::from_iter((!sent.logs.is_empty()).then_some(sent))),
        // With no log to store, a topic that is not UTF-8 needs no repair.
        Err(_) if pulled.is_empty() => {}
        // Each level counts its own depth of unknown groups here, and prost counts them all.
        Err(error) => {
            assert!(error.to_string().contains("recursion"), "accepted in spite of {error}")
        }
    }
});
