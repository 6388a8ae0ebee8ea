//! Accidents of operation. Nothing is lost, doubled or brought back unasked, and each stuck state
//! names the command that ends it.

mod changed_bucket;
mod clock;
mod dead_letters;
mod gaps;
mod ingest;
mod max_size;
mod replans;
mod restored_home;
