//! One module for each command. Each reads its flags, calls the crates below it, and prints.

pub mod backup;
pub mod check;
pub mod cluster;
pub mod compact;
pub mod completions;
pub mod ddl;
pub mod doctor;
pub mod history;
pub mod init;
pub mod job;
pub mod key;
pub mod logstore;
pub mod read;
pub mod replay;
pub mod rewrite;
pub mod run;
pub mod search;
pub mod serve;
pub mod stats;
pub mod status;
pub mod verify;
pub mod write;
