//! Files and folders, each both as it reads now and as it would after a power cut.
//!
//! Nothing is promised beyond POSIX: unsynced writes and names survive in any combination.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use fastrand::Rng;

use crate::checks::system_time;
use crate::directory::disk::Status;

pub(super) type NodeId = usize;
const ROOT: NodeId = 0;

enum Node {
    File(File),
    Folder(Folder),
}

#[derive(Default)]
struct Folder {
    names: BTreeMap<String, NodeId>,
    durable: BTreeMap<String, NodeId>,
}

pub(super) struct File {
    pub content: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Range<usize>>,
    modified: SystemTime,
}

impl File {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        self.content.resize(self.content.len().max(range.end), 0);
        self.content[range.clone()].copy_from_slice(bytes);
        // The same bytes of a lock file are written over and over, and never synced.
        if self.unsynced.last() != Some(&range) {
            self.unsynced.push(range);
        }
        self.modified = system_time();
    }

    /// Gives the durable copy a length, and of each unsynced write the pieces that `choose` keeps.
    fn save(&mut self, bytes: usize, mut choose: impl FnMut(usize) -> (usize, bool)) {
        self.durable.resize(bytes, 0);
        for Range { mut start, end } in self.unsynced.drain(..) {
            let end = end.min(bytes).min(self.content.len());
            while start < end {
                let (length, kept) = choose(end - start);
                let piece = start..start + length;
                if kept {
                    self.durable[piece.clone()].copy_from_slice(&self.content[piece]);
                }
                start += length;
            }
        }
    }

    fn lose_unsynced(&mut self, random: &mut Rng) {
        let (old, new) = (self.durable.len(), self.content.len());
        let bytes = match random.u8(..4) {
            0 => old,
            1 => random.usize(old.min(new)..=old.max(new)),
            _ => new,
        };
        let kept_in_four = random.u8(..=4);
        self.save(bytes, |left| (random.usize(1..=left), random.u8(..4) < kept_in_four));
        self.content.clone_from(&self.durable);
    }
}

impl Folder {
    fn lose_unsynced(&mut self, random: &mut Rng) {
        let names: BTreeSet<_> = self.names.keys().chain(self.durable.keys()).collect();
        let surviving = names.into_iter().filter_map(|name| {
            let (old, new) = (self.durable.get(name), self.names.get(name));
            let node = if old == new || random.bool() { old } else { new };
            Some((name.clone(), *node?))
        });
        self.names = surviving.collect();
        self.durable = self.names.clone();
    }
}

pub(super) struct Tree {
    nodes: Vec<Node>,
}

impl Tree {
    pub fn new() -> Self {
        let nodes = vec![Node::Folder(Folder::default())];
        Self { nodes }
    }

    pub fn file(&mut self, node: NodeId) -> io::Result<&mut File> {
        match &mut self.nodes[node] {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn folder(&mut self, node: NodeId) -> io::Result<&mut Folder> {
        match &mut self.nodes[node] {
            Node::Folder(folder) => Ok(folder),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn find(&mut self, path: &Path) -> io::Result<NodeId> {
        path.iter().skip(1).try_fold(ROOT, |node, name| {
            let child = self.folder(node)?.names.get(&*name.to_string_lossy());
            child.copied().ok_or_else(|| ErrorKind::NotFound.into())
        })
    }

    /// The folder that holds `path`, and its name there.
    fn place(&mut self, path: &Path) -> io::Result<(&mut Folder, String)> {
        let (above, name) = (path.parent().zip(path.file_name())).ok_or(ErrorKind::InvalidInput)?;
        let above = self.find(above)?;
        Ok((self.folder(above)?, name.to_string_lossy().into_owned()))
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<NodeId> {
        let unused = self.nodes.len();
        let (folder, name) = self.place(path)?;
        let id = *folder.names.entry(name).or_insert(unused);
        if id == unused {
            self.nodes.push(node);
        }
        Ok(id)
    }

    pub fn create_file(&mut self, path: &Path) -> io::Result<NodeId> {
        let file = File {
            content: Vec::new(),
            durable: Vec::new(),
            unsynced: Vec::new(),
            modified: system_time(),
        };
        self.create(path, Node::File(file))
    }

    pub fn create_folders(&mut self, path: &Path) -> io::Result<()> {
        let Some(above) = path.parent() else {
            return Ok(());
        };
        self.create_folders(above)?;
        self.create(path, Node::Folder(Folder::default())).map(drop)
    }

    pub fn status(&mut self, path: &Path) -> io::Result<Status> {
        let node = self.find(path)?;
        let file = self.file(node).ok();
        Ok(Status {
            is_folder: file.is_none(),
            bytes: file.as_ref().map_or(0, |file| file.content.len() as u64),
            modified: file.map_or_else(system_time, |file| file.modified),
        })
    }

    pub fn names(&mut self, folder: &Path) -> io::Result<Vec<String>> {
        let node = self.find(folder)?;
        Ok(self.folder(node)?.names.keys().cloned().collect())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.find(from)?;
        let (folder, name) = self.place(to)?;
        folder.names.insert(name, node);
        self.remove(from)
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        folder.names.remove(&name).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    pub fn used_bytes(&self) -> u64 {
        self.bytes_below(ROOT)
    }

    fn bytes_below(&self, node: NodeId) -> u64 {
        match &self.nodes[node] {
            Node::File(file) => file.content.len() as u64,
            Node::Folder(folder) => folder.names.values().map(|&id| self.bytes_below(id)).sum(),
        }
    }

    pub fn sync(&mut self, node: NodeId) {
        match &mut self.nodes[node] {
            Node::File(file) => file.save(file.content.len(), |left| (left, true)),
            Node::Folder(folder) => folder.durable.clone_from(&folder.names),
        }
    }

    /// What a failed fsync does: the writes stay readable and are no longer due to be saved.
    pub fn forget_unsynced(&mut self, node: NodeId) {
        if let Node::File(file) = &mut self.nodes[node] {
            file.unsynced.clear();
        }
    }

    pub fn lose_unsynced(&mut self, random: &mut Rng) {
        for node in &mut self.nodes {
            match node {
                Node::File(file) => file.lose_unsynced(random),
                Node::Folder(folder) => folder.lose_unsynced(random),
            }
        }
    }
}
