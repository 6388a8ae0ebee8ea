//! End-to-end tests. They drive the real binary, against real servers, and read its output with
//! readers that are not ours. `tests/run` provides those.

mod buckets;
mod cluster;
mod console;
mod etl;
mod etl_failures;
mod examples;
mod files;
mod filters;
mod iceberg;
mod idle_requests;
mod init;
mod install;
mod job_files;
mod kafka;
mod logstore;
mod manual;
mod masking;
mod old_homes;
mod recovery;
mod rewrites;
mod search;
mod server;
mod ship;
mod ship_crashes;
mod stats;
mod stores;
mod support;
mod table;
mod unattended;
