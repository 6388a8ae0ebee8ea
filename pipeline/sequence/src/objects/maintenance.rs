//! Listing, checking, correcting and importing the objects of a home.

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{PutMode, UpdateVersion};

use super::client::block_on;
use super::entry::EntryObject;
use super::floor::{decode_position, encode_position};
use super::keys::{self, ENTRIES};
use super::prefix::Prefix;
use crate::checks::{self, FILES, SEQUENCES};
use crate::contract::{
    Body, DiskSpace, Entry, Flaw, FlawKind, Format, Maintenance, Position, StoreError, Version,
};
use crate::format::{self, FORMAT_FILE};

const REQUESTS_AT_ONCE: usize = 16;

fn folder_of(name: &str) -> Result<String, StoreError> {
    Ok(format!("{SEQUENCES}/{}", checks::name(name)?))
}

impl Prefix {
    async fn subfolders(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let listing = self.client.store.list_with_delimiter(Some(&self.client.path(folder))).await;
        let listing = listing.map_err(|error| self.client.failed("list", folder, &error))?;
        Ok(listing.common_prefixes.iter().filter_map(|it| Some(it.filename()?.into())).collect())
    }

    /// Reads a floor or a hint, and writes it again if it has a wrong byte.
    async fn scrub_position(
        &self,
        key: &str,
        repair: bool,
        flaws: &mut Vec<Flaw>,
        or_else: Position,
    ) -> Result<Option<Position>, StoreError> {
        let Some((bytes, meta)) = self.client.get(key).await? else { return Ok(None) };
        let decoded = decode_position(&bytes);
        let position = decoded.unwrap_or(or_else);
        if bytes != encode_position(position) {
            let kind = if decoded.is_some() { FlawKind::Tolerated } else { FlawKind::Correctable };
            let detail = format!("{} does not match its checksum", self.client.url(key));
            flaws.push(Flaw { position: None, kind, detail });
            if repair {
                let unchanged = UpdateVersion { e_tag: meta.e_tag, version: meta.version };
                let bytes = encode_position(position);
                self.client.put_if(key, bytes, PutMode::Update(unchanged)).await?;
            }
        }
        Ok(Some(position))
    }

    async fn scrub_entry(
        &self,
        folder: &str,
        position: Position,
        repair: bool,
    ) -> Result<Option<Flaw>, StoreError> {
        let key = keys::entry(folder, position);
        let url = self.client.url(&key);
        let flaw = |kind, problem| Ok(Some(Flaw::in_entry(position, &url, kind, problem)));
        let Some((bytes, _)) = self.client.get(&key).await? else {
            return flaw(FlawKind::Unreadable, "is missing");
        };
        let decoded = EntryObject::decode(&bytes, position, &url)?;
        if decoded.as_ref().is_some_and(|object| object.encode() == bytes) {
            return Ok(None);
        }
        let kind = if decoded.is_some() { FlawKind::Tolerated } else { FlawKind::Correctable };
        let Some(object) = EntryObject::search(&bytes, position, &url)?.or(decoded) else {
            return flaw(FlawKind::Unreadable, "does not match its checksum");
        };
        if repair {
            self.client.put(&key, object.encode().into()).await?;
        }
        flaw(kind, "does not match its checksum")
    }

    async fn scrub_folder(&self, folder: &str, repair: bool) -> Result<Vec<Flaw>, StoreError> {
        let entries = format!("{folder}/{ENTRIES}");
        let listing = self.client.store.list(Some(&self.client.path(&entries)));
        let listed = listing.try_fold(None, async |range: Option<(Position, Position)>, meta| {
            let position = meta.location.filename().and_then(|name| name.parse().ok());
            Ok(position.map(|at| (range.map_or(at, |(first, _)| first), at)).or(range))
        });
        let listed = listed.await.map_err(|error| self.client.failed("list", &entries, &error))?;
        let Some((first, last)) = listed else { return Ok(Vec::new()) };

        let (mut flaws, floor_key) = (Vec::new(), keys::floor(folder));
        let floor = self.scrub_position(&floor_key, repair, &mut flaws, first).await?;
        let hint = self.scrub_position(&keys::hint(folder), repair, &mut flaws, last).await?;
        let positions = floor.unwrap_or(0)..=last.max(hint.unwrap_or(0));
        let checks = stream::iter(positions).map(|at| self.scrub_entry(folder, at, repair));
        let found = checks.buffered(REQUESTS_AT_ONCE).try_filter_map(async |flaw| Ok(flaw));
        flaws.extend(found.try_collect::<Vec<_>>().await?);
        // What a trim has deleted meanwhile is not missing.
        let floor = self.client.get(&floor_key).await?.and_then(|(it, _)| decode_position(&it));
        flaws.retain(|flaw| flaw.position.is_none_or(|position| Some(position) >= floor));
        Ok(flaws)
    }
}

impl Maintenance for Prefix {
    fn format(&self) -> Result<Option<Format>, StoreError> {
        self.read_format()
    }

    fn set_format(&self, version: Version) -> Result<(), StoreError> {
        block_on(self.client.put(FORMAT_FILE, format::encode(version).into()))
    }

    fn disk_space(&self) -> Result<Option<DiskSpace>, StoreError> {
        Ok(None)
    }

    fn keeps_deleted_versions(&self) -> bool {
        self.is_versioned
    }

    fn sequence_names(&self, folder: Option<&str>) -> Result<Vec<String>, StoreError> {
        let top = folder.map_or(Ok(SEQUENCES.to_owned()), folder_of)?;
        let (mut names, mut unvisited) = (Vec::new(), vec![top]);
        while !unvisited.is_empty() {
            let folders = unvisited.split_off(unvisited.len().saturating_sub(REQUESTS_AT_ONCE));
            let listings = block_on(try_join_all(folders.iter().map(|it| self.subfolders(it))))?;
            for (folder, children) in folders.iter().zip(listings) {
                if children.iter().any(|child| child == ENTRIES) {
                    names.extend(folder.get(SEQUENCES.len() + 1..).map(str::to_owned));
                }
                let children = children.iter().filter(|child| checks::name(child).is_ok());
                unvisited.extend(children.map(|child| format!("{folder}/{child}")));
            }
        }
        names.sort();
        Ok(names)
    }

    fn blob_bytes(&self, name: &str) -> Result<Option<u64>, StoreError> {
        let key = format!("{FILES}/{}", checks::name(name)?);
        Ok(block_on(self.client.head(&key))?.map(|meta| meta.size))
    }

    fn scrub(&self, name: &str, repair: bool) -> Result<Vec<Flaw>, StoreError> {
        let flaws = block_on(self.scrub_folder(&folder_of(name)?, repair));
        self.cache().clear();
        flaws
    }

    fn patch_body(
        &self,
        name: &str,
        position: Position,
        offset: u64,
        byte: u8,
    ) -> Result<(), StoreError> {
        let (client, folder) = (&self.client, folder_of(name)?);
        let get = |key: &str| match block_on(client.get(key))? {
            Some((bytes, _)) => Ok(bytes),
            None => Err(StoreError::Missing(client.url(key))),
        };
        let key = keys::entry(&folder, position);
        let url = client.url(&key);
        let patched = |body: Bytes| {
            checks::range(&(offset..offset + 1), body.len() as u64, Some(position), &url)?;
            let mut body = Vec::from(body);
            body[offset as usize] = byte;
            Ok::<_, StoreError>(Bytes::from(body))
        };
        let mut object = EntryObject::read(&get(&key)?, position, &url)?;
        if let Some(body) = object.inline {
            object.inline = Some(patched(body)?);
            block_on(client.put(&key, object.encode().into()))?;
        } else {
            let key = keys::body(&folder, position, object.nonce);
            client.upload(&key, &vec![patched(get(&key)?)?])?;
        }
        self.cache().clear();
        Ok(())
    }

    fn import(
        &self,
        name: &str,
        version: Version,
        floor: Position,
        entries: &[(&Entry, &dyn Body)],
    ) -> Result<(), StoreError> {
        let (client, folder) = (&self.client, folder_of(name)?);
        let put = |key: String, bytes: Bytes| block_on(client.put(&key, bytes.into()));
        let import = |&(entry, body): &(&Entry, &dyn Body)| {
            let (position, head) = (entry.position, &entry.head);
            let object = EntryObject::prepare(client, &folder, version, position, head, body)?;
            put(keys::entry(&folder, position), object.encode())
        };
        let Some((last, _)) = entries.last() else { return Ok(()) };
        std::thread::scope(|scope| {
            let shares = entries.chunks(entries.len().div_ceil(REQUESTS_AT_ONCE));
            let threads = shares.map(|share| scope.spawn(|| share.iter().try_for_each(import)));
            Vec::from_iter(threads).into_iter().try_for_each(|it| it.join().expect("no panic"))
        })?;
        if floor > 0 {
            put(keys::floor(&folder), encode_position(floor))?;
        }
        put(keys::hint(&folder), encode_position(last.position))
    }
}
