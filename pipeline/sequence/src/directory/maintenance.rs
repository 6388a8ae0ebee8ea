//! Listing, checking, correcting and importing the files of a home.

use std::sync::Arc;

use super::disk::{Access, IoContext};
use super::root::{Durability, Root};
use super::segment;
use super::sequence::DirectorySequence;
use crate::checks::{self, FILES, SEQUENCES};
use crate::contract::{
    Body, DiskSpace, Entry, Flaw, FlawKind, Format, Maintenance, Position, Sequence, StoreError,
    Version,
};
use crate::format::{self, FORMAT_FILE};

fn sequence(home: &Arc<Root>, name: &str) -> Result<DirectorySequence, StoreError> {
    Ok(DirectorySequence::new(home.clone(), home.path.join(SEQUENCES).join(checks::name(name)?)))
}

impl Maintenance for Arc<Root> {
    fn format(&self) -> Result<Option<Format>, StoreError> {
        self.read_format()
    }

    fn set_format(&self, version: Version) -> Result<(), StoreError> {
        self.put(&self.path.join(FORMAT_FILE), &vec![format::encode(version)], Durability::Synced)
    }

    fn disk_space(&self) -> Result<Option<DiskSpace>, StoreError> {
        // The home itself does not exist before its first write.
        for folder in self.path.ancestors() {
            if let Some(space) = self.disk.space(folder).if_present("measure", folder)? {
                return Ok(space);
            }
        }
        Ok(None)
    }

    fn keeps_deleted_versions(&self) -> bool {
        false
    }

    fn sequence_names(&self, folder: Option<&str>) -> Result<Vec<String>, StoreError> {
        let mut unvisited = vec![folder.map_or(Ok(""), checks::folder)?.to_owned()];
        let mut names = Vec::new();
        while let Some(name) = unvisited.pop() {
            let path = self.path.join(SEQUENCES).join(&name);
            if !self.disk.status(&path).if_present("list", &path)?.is_some_and(|it| it.is_folder) {
                continue;
            }
            let children = self.disk.names(&path).if_present("list", &path)?.unwrap_or_default();
            let (segments, others): (Vec<_>, Vec<_>) =
                children.iter().partition(|child| segment::first_position(child).is_some());
            let others = others.into_iter().filter(|child| checks::name(child).is_ok());
            unvisited.extend(others.map(|it| format!("{name}/{it}").trim_matches('/').to_owned()));
            if !segments.is_empty() && !name.is_empty() {
                names.push(name);
            }
        }
        names.sort();
        Ok(names)
    }

    fn blob_bytes(&self, name: &str) -> Result<Option<u64>, StoreError> {
        let path = self.path.join(FILES).join(checks::name(name)?);
        Ok(self.disk.status(&path).if_present("read", &path)?.map(|status| status.bytes))
    }

    fn scrub(&self, name: &str, repair: bool) -> Result<Vec<Flaw>, StoreError> {
        let sequence = sequence(self, name)?;
        let access = if repair { Access::Write } else { Access::Read };
        let (mut position, end) = (sequence.floor()?, sequence.append_point(None)?.next);
        let mut flaws = Vec::new();
        while position < end {
            let scrubbed = sequence
                .with_frame(position, access, |segment, at| segment.scrub(position, at, repair));
            match scrubbed {
                Ok(found) => flaws.extend(found),
                Err(StoreError::Trimmed { floor }) => position = position.max(floor - 1),
                // The sequence has been deleted.
                Err(StoreError::Missing(_)) => break,
                Err(StoreError::Damaged { detail, .. }) => {
                    flaws.push(Flaw {
                        position: Some(position),
                        kind: FlawKind::Unreadable,
                        detail,
                    });
                }
                Err(error) => return Err(error),
            }
            position += 1;
        }
        Ok(flaws)
    }

    fn patch_body(
        &self,
        name: &str,
        position: Position,
        offset: u64,
        byte: u8,
    ) -> Result<(), StoreError> {
        sequence(self, name)?.with_frame(position, Access::Write, |segment, frame_offset| {
            segment.patch_body(position, frame_offset, offset, byte)
        })
    }

    fn import(
        &self,
        name: &str,
        version: Version,
        _: Position,
        entries: &[(&Entry, &dyn Body)],
    ) -> Result<(), StoreError> {
        sequence(self, name)?.import(version, entries)
    }
}
