//! How jobs and logstores are doing, and what jobs have done. It is read from the home alone, so it
//! is the same from any machine, whether or not the jobs are running.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

pub mod dead_letters;
pub mod health;
pub mod history;
pub mod logstores;
pub mod status;
mod survey;
