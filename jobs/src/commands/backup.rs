//! `backup`: copies a running home. Exit 0 means that the copy is whole and durable.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use logferry_home::Backup;

use crate::error::CommandResult;
use crate::global::Global;
use crate::output::{counted, print, size};

#[derive(Args)]
pub struct Arguments {
    /// A directory or s3://BUCKET/PREFIX that is missing or empty
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    place: String,
}

pub fn run(global: &Global, Arguments { place }: Arguments) -> CommandResult {
    let backup = global.open_home()?.backup(&place)?;
    print(global, &backup, |Backup { place, logstores, jobs, records, bytes, .. }| {
        format!(
            "copied {} in {}, and {} ({}) to {place}\n  to use the copy, give it as --home",
            counted(*records, "record"),
            counted(*logstores, "logstore"),
            counted(*jobs, "job"),
            size(*bytes),
        )
    })
}
