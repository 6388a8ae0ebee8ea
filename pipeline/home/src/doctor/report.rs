//! What a check of a home has found.

use std::collections::{BTreeMap, BTreeSet};

use logferry_record::{Cursor, ShardId};
use logferry_sequence::Position;
use serde::Serialize;

use crate::{Gap, Home, Name};

/// The result of [`super::doctor`].
#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The home.
    pub home: String,
    /// Its format version, unless nothing has been stored.
    pub format_version: Option<u32>,
    /// How many sequences were checked.
    pub sequences: u64,
    /// How many of their entries.
    pub entries: u64,
    /// How many records in logstores.
    pub records: u64,
    /// What is damaged.
    pub damage: Vec<Damage>,
    /// Unexpired records that an earlier repair set aside.
    pub lost_earlier: Vec<LostRecords>,
    /// What is not damage, but should be known.
    pub warnings: Vec<String>,
}

/// One piece of damage.
#[derive(Debug, Serialize)]
pub struct Damage {
    /// The logstore and shard, the job, or the other part of the home.
    pub subject: String,
    /// What is wrong, and where.
    pub problem: String,
    /// What a repair does about it.
    pub remedy: Remedy,
    /// Whether that has been done.
    pub repaired: bool,
    /// The records that it costs.
    pub lost: Option<LostRecords>,
}

/// What a repair does about some damage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    /// It puts back the original bytes, and nothing is lost.
    Correct,
    /// It makes readers leave out the damage.
    SetAside,
    /// It can do nothing.
    None,
}

/// Records that cannot be read.
#[derive(Clone, Debug, Serialize)]
pub struct LostRecords {
    /// The logstore that holds them, or was to receive them.
    pub logstore: Name,
    /// The shard.
    pub shard: ShardId,
    /// Their first cursor. Staged records have none.
    pub begin_cursor: Option<Cursor>,
    /// The cursor after them.
    pub end_cursor: Option<Cursor>,
    /// How many they are.
    pub records: u64,
}

impl LostRecords {
    pub(super) fn of(logstore: &Name, gap: &Gap) -> Self {
        Self {
            logstore: logstore.clone(),
            shard: gap.shard,
            begin_cursor: Some(gap.begin.cursor),
            end_cursor: Some(gap.end.cursor),
            records: gap.records(),
        }
    }
}

/// A check in progress.
pub(super) struct Checkup<'a> {
    pub home: &'a Home,
    pub repair: bool,
    pub diagnosis: Diagnosis,
    /// The sequences with entries that still cannot be read.
    pub unreadable: BTreeSet<String>,
    /// Bodies that failed their checksum, by sequence and position, for as long as no damage inside
    /// them explains that. Those that are left had a wrong checksum, or damage that nobody reads.
    pub unexplained: BTreeMap<(String, Position), String>,
}

impl<'a> Checkup<'a> {
    pub fn new(home: &'a Home, repair: bool) -> Self {
        let diagnosis = Diagnosis { home: home.to_string(), ..Diagnosis::default() };
        Self { home, repair, diagnosis, unreadable: BTreeSet::new(), unexplained: BTreeMap::new() }
    }

    /// Notes damage, to which the caller has applied `remedy` if this is a repair.
    pub fn found(&mut self, subject: &str, problem: String, remedy: Remedy) -> &mut Damage {
        let (subject, repaired) = (subject.to_owned(), self.repair && remedy != Remedy::None);
        self.diagnosis.damage.push_mut(Damage { subject, problem, remedy, repaired, lost: None })
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.diagnosis.warnings.push(warning.into());
    }

    pub fn is_readable(&self, sequence: &str) -> bool {
        !self.unreadable.contains(sequence)
    }

    /// What users call the owner of the sequence `name`, if it has one.
    pub fn owner(&self, name: &str) -> Option<String> {
        let catalog = self.home.catalog();
        let describe = |kind, owner: &Name, folder: String| {
            let part = name.strip_prefix(&folder)?.strip_prefix('/')?;
            Some(match part.trim_end_matches("/journal").parse::<u32>() {
                Ok(shard) => format!("{kind} {owner}, shard {shard}"),
                Err(_) => format!("{kind} {owner}"),
            })
        };
        let mut logstores = catalog.logstores.values();
        (logstores.find_map(|it| describe("logstore", &it.name, it.folder())))
            .or_else(|| catalog.jobs.values().find_map(|it| describe("job", &it.name, it.folder())))
            .or_else(|| (!name.contains('/')).then(|| format!("the {name}")))
    }

    pub fn subject(&self, name: &str) -> String {
        self.owner(name).unwrap_or_else(|| name.to_owned())
    }

    pub fn finish(mut self) -> Diagnosis {
        for ((name, _), problem) in std::mem::take(&mut self.unexplained) {
            self.found(&self.subject(&name), problem, Remedy::Correct);
        }
        self.diagnosis
    }
}
