//! A bulk body is refused, or its reply is JSON in which each 201 is one record, and each other item
//! is counted as rejected. An index only ever loses its end on the way to a logstore.
#![no_main]
#![allow(dead_code, reason = "the included files also serve the rest of the server")]

#[path = "../../../jobs/server/src"]
mod server {
    pub mod faults;
    pub mod protocols {
        pub mod elasticsearch {
            pub mod actions;
            pub mod names;
        }
    }
}

mod requests;

use std::collections::HashMap;

use logferry_parse::ReadOptions;
use logferry_record::{Origin, Timestamp};
use requests::{body, error};
use server::faults;
use server::protocols::elasticsearch::actions::{Options, read_actions};
use server::protocols::elasticsearch::names::logstore_of;

#[derive(serde::Deserialize)]
struct Item {
    status: u16,
}

fn accept(index: &str) -> Option<()> {
    let logstore = logstore_of(index);
    assert!(index.starts_with(logstore) && logstore.is_empty() == index.is_empty());
    logstore.starts_with(char::is_alphanumeric).then_some(())
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let options =
        Options { default_index: Some("web"), ignores_pipelines: false, logstore_of: &accept };
    let Ok(bulk) = read_actions(body, &options) else { return };
    let items: Vec<HashMap<String, Item>> =
        serde_json::from_slice(&[b"[", &bulk.items[..], b"]"].concat()).unwrap();
    let created = items.iter().flat_map(HashMap::values).filter(|it| it.status == 201).count();
    assert_eq!(bulk.has_errors, created < items.len());

    let settings = ReadOptions { time_field: Some("@timestamp".into()), ..ReadOptions::default() };
    let (mut records, mut rejected) = (0, 0);
    for index in bulk.indexes {
        let (batches, counts) =
            settings.read_documents(&index.lines, Origin::default(), Timestamp::default).unwrap();
        assert_eq!(counts.records, index.documents);
        records += batches.iter().map(|batch| batch.size.records as usize).sum::<usize>();
        rejected += index.faults.rejected as usize;
    }
    assert_eq!((records, rejected), (created, items.len() - created));
});
