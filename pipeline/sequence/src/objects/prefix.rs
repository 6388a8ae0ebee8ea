//! What the sequences of one home share: the client, the cache of entries, and the format file.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use object_store::PutMode;

use super::client::{Client, block_on};
use super::entry::Cache;
use crate::contract::{Format, StoreError, Version};
use crate::format::{self, FORMAT_FILE, UNFINISHED_BACKUP};

/// The prefix in a bucket below which a home lies.
pub(super) struct Prefix {
    pub client: Client,
    /// How long an idle reader relies on the floor that it last read.
    pub floor_ttl: Duration,
    pub is_versioned: bool,
    cache: Mutex<Cache>,
    has_format_file: AtomicBool,
}

impl Prefix {
    pub fn new(client: Client, floor_ttl: Duration) -> Self {
        Self {
            client,
            floor_ttl,
            is_versioned: false,
            cache: Mutex::default(),
            has_format_file: AtomicBool::new(false),
        }
    }

    /// Longer than `floor_ttl` by more than any request may take.
    pub fn deletion_delay(&self) -> Duration {
        self.floor_ttl * 6
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().expect("the cache does not panic")
    }

    pub fn read_format(&self) -> Result<Option<Format>, StoreError> {
        let Some((content, _)) = block_on(self.client.get(FORMAT_FILE))? else { return Ok(None) };
        let format = format::decode(&content, &self.client.home_url)?;
        self.has_format_file.store(true, Ordering::Release);
        Ok(Some(format))
    }

    /// Gives a new home its format file. Comes before every write.
    pub fn prepare(&self) -> Result<(), StoreError> {
        if !self.has_format_file.load(Ordering::Acquire)
            && !self.create_format_file(format::encode(Version::CURRENT))?
        {
            self.read_format()?;
        }
        Ok(())
    }

    /// Reserves the prefix for a backup. False if it has a format file.
    pub fn claim_for_backup(&self) -> Result<bool, StoreError> {
        self.create_format_file(UNFINISHED_BACKUP.into())
    }

    fn create_format_file(&self, content: bytes::Bytes) -> Result<bool, StoreError> {
        let is_created = block_on(self.client.put_if(FORMAT_FILE, content, PutMode::Create))?;
        self.has_format_file.fetch_or(is_created, Ordering::AcqRel);
        Ok(is_created)
    }
}
