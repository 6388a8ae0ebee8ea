//! `--from` and `--to` of the commands that replace objects.

use clap::Args;
use logferry_home::{Home, Name};
use logferry_record::{Timestamp, Zone, parse_time_in};
use logferry_spec::{ShipSpec, Spec, parse_moment};
use logferry_table::PartitionRange;

use crate::error::CommandError;

#[derive(Args)]
pub struct RangeFlags {
    /// Only partitions with this time or a later one in their names. A time with no zone is in the
    /// job's time_zone
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only partitions with an earlier time than this in their names
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
}

impl RangeFlags {
    pub fn is_given(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn read(&self, home: &Home, job: &Name) -> Result<PartitionRange, CommandError> {
        let spec = Spec::of(home.catalog().job(job)?)?;
        let zone = spec.downcast::<ShipSpec>().and_then(|ship| ship.layout.time_zone.parse().ok());
        let read = |flag: &str, text: &Option<String>| {
            let time = text.as_deref().map(|text| parse_in_zone(text, zone)).transpose();
            time.map_err(|why| CommandError::usage(format!("{flag}: {why}")))
        };
        let (from, to) = (read("--from", &self.from)?, read("--to", &self.to)?);
        match from.zip(to).filter(|(from, to)| from >= to) {
            Some((from, to)) => {
                Err(CommandError::usage(format!("--to must be after {from}, but is {to}")))
            }
            None => Ok(PartitionRange { from, to }),
        }
    }
}

/// Names show local time, so a date must mean the directory that has that date.
fn parse_in_zone(text: &str, zone: Option<Zone>) -> Result<Timestamp, String> {
    let in_utc = parse_moment(text)?;
    let local = match chrono::NaiveDate::parse_from_str(text.trim(), "%Y-%m-%d") {
        Ok(date) => format!("{date}T00:00:00"),
        Err(_) => text.trim().to_owned(),
    };
    Ok(parse_time_in(local.as_bytes(), zone).unwrap_or(in_utc))
}
