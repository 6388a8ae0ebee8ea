//! Writes the manifests and the manifest list of a new snapshot.
//!
//! Manifests of about the same number of files are merged eight at a time. So a list stays short,
//! and an entry is written again only a few times however long the table lives.

use std::collections::{BTreeMap, BTreeSet};

use super::avro::AvroWriter;
use super::error::Result;
use super::manifest::{DataFile, ENTRY_SCHEMA, Entry, LIST_SCHEMA, Manifest, Status};
use super::metadata::{FORMAT_VERSION, Metadata, Properties, Schema, Snapshot};
use super::storage::{Storage, path_of, random, url_of};

const MERGED_AT_ONCE: usize = 8;
/// Larger manifests than this are left alone.
const MERGED_BYTES_MAX: i64 = 256 << 10;
const MANIFEST_BYTES_MAX: usize = 2 << 20;
const CONTENT_TYPE: &str = "application/avro";

/// Files, rows and bytes.
#[derive(Clone, Copy, Default)]
struct Amount(i64, i64, i64);

impl Amount {
    fn add(&mut self, file: &DataFile) {
        *self = Self(self.0 + 1, self.1 + file.rows, self.2 + file.bytes);
    }
}

pub(super) struct SnapshotWriter<'a> {
    storage: &'a Storage,
    name: String,
    parent: Option<&'a Snapshot>,
    schema: &'a Schema,
    spec_id: i32,
    id: i64,
    sequence_number: i64,
    /// Newest first.
    manifests: Vec<Manifest>,
    open: Option<(AvroWriter, Manifest)>,
    added: Amount,
    removed: Amount,
    /// The URLs of the files that it has written.
    pub written: Vec<String>,
    /// The URLs of the job's metadata files that the new snapshot does without.
    pub retired: Vec<String>,
}

impl<'a> SnapshotWriter<'a> {
    /// Starts a child of the current snapshot of `table`, with the files of `manifests`.
    pub fn new(
        storage: &'a Storage,
        (table, schema): (&'a Metadata, &'a Schema),
        commit: u64,
        manifests: Vec<Manifest>,
    ) -> Result<Self> {
        let mut writer = Self {
            storage,
            name: storage.name_for(commit),
            parent: table.current(),
            schema,
            spec_id: table.unpartitioned_spec()?,
            id: (random() as i64 & i64::MAX).max(1),
            sequence_number: table.last_sequence_number + 1,
            manifests: Vec::new(),
            open: None,
            added: Amount::default(),
            removed: Amount::default(),
            written: Vec::new(),
            retired: Vec::new(),
        };
        let (live, empty): (Vec<_>, Vec<_>) =
            manifests.into_iter().partition(|it| it.live_files() > 0);
        let list = table.current().map(|parent| &parent.manifest_list);
        empty.iter().map(|it| &it.path).chain(list).for_each(|path| writer.retire(path));
        writer.manifests = live;
        Ok(writer)
    }

    fn retire(&mut self, path: &str) {
        self.retired.extend(Some(url_of(path)).filter(|url| self.storage.commit_of(url).is_some()));
    }

    /// Whether another engine has deleted rows by delete files, which name the data files.
    pub fn has_delete_files(&self) -> bool {
        self.manifests.iter().any(|manifest| manifest.holds_deletes)
    }

    /// For those of `urls` that the table has, the path of their manifest. Recent files are
    /// found without reading the older manifests.
    pub fn find(&self, urls: &BTreeSet<&str>) -> Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        for manifest in &self.manifests {
            if found.len() == urls.len() {
                break;
            } else if !manifest.holds_deletes && manifest.spec_id == self.spec_id {
                let held =
                    self.storage.entries(manifest)?.into_iter().map(|it| url_of(&it.file.path));
                let wanted = held.filter(|url| urls.contains(url.as_str()));
                found.extend(wanted.map(|url| (url, manifest.path.clone())));
            }
        }
        Ok(found)
    }

    /// Takes out files, which [`Self::find`] has found. It comes before [`Self::add`].
    pub fn remove(&mut self, found: &BTreeMap<String, String>) -> Result<()> {
        let (paths, mut deleted) = (BTreeSet::from_iter(found.values()), Vec::new());
        for manifest in Vec::from_iter(self.manifests.extract_if(.., |it| paths.contains(&it.path)))
        {
            for entry in self.storage.entries(&manifest)? {
                if found.contains_key(&url_of(&entry.file.path)) {
                    self.removed.add(&entry.file);
                    // Bounds are values from the rows, which may have been erased.
                    let DataFile { path, format, rows, bytes, .. } = entry.file;
                    let file = DataFile { path, format, rows, bytes, ..DataFile::default() };
                    deleted.push(Entry {
                        status: Status::Deleted,
                        snapshot_id: self.id,
                        file,
                        ..entry
                    });
                } else {
                    self.push(&Entry { status: Status::Existing, ..entry })?;
                }
            }
            self.retire(&manifest.path);
        }
        self.close()?;
        // In a manifest of their own, these entries go with the next snapshot.
        deleted.iter().try_for_each(|entry| self.push(entry))?;
        self.close()
    }

    pub fn add(&mut self, file: DataFile) -> Result<()> {
        self.added.add(&file);
        self.push(&Entry {
            status: Status::Added,
            snapshot_id: self.id,
            sequence_number: self.sequence_number,
            file_sequence_number: self.sequence_number,
            file,
        })
    }

    fn push(&mut self, entry: &Entry) -> Result<()> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.start_manifest()?,
        };
        let (writer, manifest) = self.open.insert(open);
        writer.add(&entry.to_avro())?;
        manifest.files[entry.status as usize] += 1;
        manifest.rows[entry.status as usize] += entry.file.rows;
        if entry.status != Status::Deleted {
            manifest.min_sequence_number = manifest.min_sequence_number.min(entry.sequence_number);
        }
        if writer.len() >= MANIFEST_BYTES_MAX { self.close() } else { Ok(()) }
    }

    fn start_manifest(&self) -> Result<(AvroWriter, Manifest)> {
        let header = [
            ("schema", serde_json::json!(self.schema).to_string()),
            ("schema-id", self.schema.schema_id.to_string()),
            ("partition-spec", "[]".to_owned()),
            ("partition-spec-id", self.spec_id.to_string()),
            ("format-version", FORMAT_VERSION.to_string()),
            ("content", "data".to_owned()),
        ];
        let manifest = Manifest {
            spec_id: self.spec_id,
            sequence_number: self.sequence_number,
            min_sequence_number: self.sequence_number,
            added_snapshot_id: self.id,
            ..Manifest::default()
        };
        Ok((AvroWriter::new(&ENTRY_SCHEMA, &header)?, manifest))
    }

    fn close(&mut self) -> Result<()> {
        let Some((writer, manifest)) = self.open.take() else { return Ok(()) };
        let (bytes, name) =
            (writer.finish()?, format!("{}-m{}.avro", self.name, self.written.len()));
        let length = bytes.len() as i64;
        let path = self.put(&name, bytes)?;
        self.manifests.insert(0, Manifest { path, length, ..manifest });
        Ok(())
    }

    fn put(&mut self, name: &str, bytes: Vec<u8>) -> Result<String> {
        let url = self.storage.put(name, CONTENT_TYPE, bytes)?;
        let path = path_of(&url);
        self.written.push(url);
        Ok(path)
    }

    /// Merges the job's own earlier manifests of each size that has enough of them.
    fn merge(&mut self) -> Result<()> {
        let mut by_size = BTreeMap::<u32, Vec<Manifest>>::new();
        for manifest in &self.manifests {
            let is_ours = self.storage.commit_of(&url_of(&manifest.path)).is_some();
            if is_ours
                && manifest.added_snapshot_id != self.id
                && manifest.length < MERGED_BYTES_MAX
            {
                let size = manifest.live_files().ilog(MERGED_AT_ONCE as i64);
                by_size.entry(size).or_default().push(manifest.clone());
            }
        }
        for group in by_size.values().filter(|group| group.len() >= MERGED_AT_ONCE) {
            for manifest in group {
                for entry in self.storage.entries(manifest)? {
                    self.push(&Entry { status: Status::Existing, ..entry })?;
                }
                self.manifests.retain(|it| it.path != manifest.path);
                self.retire(&manifest.path);
            }
            self.close()?;
        }
        Ok(())
    }

    /// Writes the manifest list. `keeps_rows` says that files were only merged.
    pub fn finish(
        &mut self,
        time_ms: i64,
        keeps_rows: bool,
        summary: &Properties,
    ) -> Result<Snapshot> {
        self.close()?;
        self.merge()?;
        let parent_snapshot_id = self.parent.map(|parent| parent.snapshot_id);
        let header = [
            ("snapshot-id", self.id.to_string()),
            (
                "parent-snapshot-id",
                parent_snapshot_id.map_or("null".to_owned(), |id| id.to_string()),
            ),
            ("sequence-number", self.sequence_number.to_string()),
            ("format-version", FORMAT_VERSION.to_string()),
        ];
        let mut list = AvroWriter::new(&LIST_SCHEMA, &header)?;
        self.manifests.iter().try_for_each(|manifest| list.add(&manifest.to_avro()))?;
        let name = format!("snap-{}-1-{}.avro", self.id, self.name);
        Ok(Snapshot {
            snapshot_id: self.id,
            parent_snapshot_id,
            sequence_number: self.sequence_number,
            timestamp_ms: time_ms,
            manifest_list: self.put(&name, list.finish()?)?,
            summary: self.summary(keeps_rows).into_iter().chain(summary.clone()).collect(),
            schema_id: Some(self.schema.schema_id),
        })
    }

    /// Some engines answer `count(*)` from the totals, so one that is not known is left out.
    fn summary(&self, keeps_rows: bool) -> Properties {
        let (added, removed) = (self.added, self.removed);
        let data = || self.manifests.iter().filter(|manifest| !manifest.holds_deletes);
        let files: i64 = data().map(Manifest::live_files).sum();
        let of_parent = |key: &str| self.parent?.summary.get(key)?.parse::<i64>().ok();
        let bytes_before =
            if files == added.0 { Some(removed.2) } else { of_parent("total-files-size") };
        let deletes = |key| (key, if self.has_delete_files() { of_parent(key) } else { Some(0) });
        let numbers = [
            ("added-data-files", Some(added.0)),
            ("added-records", Some(added.1)),
            ("added-files-size", Some(added.2)),
            ("deleted-data-files", Some(removed.0).filter(|_| removed.0 > 0)),
            ("deleted-records", Some(removed.1).filter(|_| removed.0 > 0)),
            ("removed-files-size", Some(removed.2).filter(|_| removed.0 > 0)),
            ("total-data-files", Some(files)),
            ("total-records", Some(data().map(Manifest::live_rows).sum())),
            ("total-files-size", bytes_before.map(|bytes| bytes + added.2 - removed.2)),
            deletes("total-delete-files"),
            deletes("total-position-deletes"),
            deletes("total-equality-deletes"),
        ];
        let operation = match (added.0, removed.0) {
            (_, 0) => "append",
            (0, _) => "delete",
            _ if keeps_rows => "replace",
            _ => "overwrite",
        };
        let known =
            numbers.into_iter().filter_map(|(key, it)| Some((key.to_owned(), it?.to_string())));
        known.chain([("operation".to_owned(), operation.to_owned())]).collect()
    }
}
