//! Accidents of operation. Nothing is lost, doubled or brought back unasked, and each stuck state
//! names the command that ends it.

mod backup;
mod changed_bucket;
mod clock;
mod damage;
mod dead_letters;
mod disk_space;
mod flip_sweep;
mod gaps;
mod ingest;
mod max_size;
mod replans;
pub mod restored_home;
