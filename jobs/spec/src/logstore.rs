//! `[[logstore]]`.

use std::time::Duration;

use logferry_home::{HomeError, Logstore, Name, SHARDS_DEFAULT, SHARDS_MAX};
use logferry_record::{SettingError, Timestamp};

use crate::reader::Read;
use crate::settings::Visitor;
use crate::values::{CENTURY, MILLISECOND, duration, integer, name, size};

/// A `[[logstore]]` table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogstoreDefinition {
    /// Its name.
    pub name: Name,
    /// How many shards it starts with, if the table says.
    pub shards: Option<u32>,
    /// How long it keeps a record.
    pub ttl: Option<Duration>,
    /// The stored bytes at which it takes no more records.
    pub max_size: Option<u64>,
}

impl LogstoreDefinition {
    pub(crate) fn settings(&mut self, visitor: &mut Visitor<'_>) -> Read<()> {
        visitor.required("name", &mut self.name, name(), "\"access\"")?;
        let shards = integer(1..=SHARDS_MAX.into());
        visitor.optional("shards", &mut self.shards, shards)?.shown_default(SHARDS_DEFAULT);
        visitor.optional("ttl", &mut self.ttl, duration(MILLISECOND..=CENTURY))?;
        visitor.optional("max_size", &mut self.max_size, size(1 << 10..=1 << 50))?;
        if visitor.context().is_some() && self.max_size.is_some() && self.ttl.is_none() {
            let message =
                "only expiry makes room in a full logstore; add a ttl, as in ttl = \"7d\"";
            return Err(SettingError::new("max_size", message));
        }
        Ok(())
    }

    /// A new logstore with these settings.
    pub fn create(&self, now: Timestamp) -> Result<Logstore, HomeError> {
        let shards = self.shards.unwrap_or(SHARDS_DEFAULT);
        let logstore = Logstore::new(self.name.clone(), shards, self.ttl, now)?;
        Ok(Logstore { max_size: self.max_size, ..logstore })
    }
}
