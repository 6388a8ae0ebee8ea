//! The tables of a job file: their keys, defaults and ranges, a module for each.

pub(crate) mod bucket;
mod encoding;
mod etl;
pub(crate) mod function;
mod ingest;
mod sharing;
mod ship;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use crate::Spec;
use logferry_home::{Name, SHARDS_MAX};
use logferry_record::SettingError;
use serde_json::Value;

pub(crate) use self::encoding::NESTED_KEYS;
use crate::reader::{Read, Table};
use crate::{LogstoreDefinition, Named};

const MILLISECOND: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(86_400);
const CENTURY: Duration = Duration::from_secs(36_500 * 86_400);

/// A table's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Logstore,
    Ingest,
    Etl,
    Ship,
    Bucket,
    Function,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Logstore, Self::Ingest, Self::Etl, Self::Ship, Self::Bucket, Self::Function];

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.word() == word)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Logstore => "logstore",
            Self::Ingest => "ingest",
            Self::Etl => "etl",
            Self::Ship => "ship",
            Self::Bucket => "bucket",
            Self::Function => "function",
        }
    }

    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Logstore => &["name", "shards", "ttl"],
            Self::Ingest => ingest::KEYS,
            Self::Etl => etl::KEYS,
            Self::Ship => ship::KEYS,
            Self::Bucket => bucket::KEYS,
            Self::Function => function::KEYS,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[[{}]]", self.word())
    }
}

/// What a job's table is read against.
pub(crate) struct Scope<'a> {
    /// The file's folder. A caller of the API has none, and may name nothing of this machine.
    pub directory: Option<&'a Path>,
    pub named: &'a Named,
    pub warnings: Vec<SettingError>,
}

impl Scope<'_> {
    fn warn(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.warnings.push(SettingError::new(key, message));
    }

    pub fn job(&mut self, kind: Kind, table: &Value) -> Read<(Name, Spec)> {
        let table = Table::root(table, kind.keys())?;
        let name = table.required("name", "\"my-job\"")?.name()?;
        let logstore = table.required("logstore", "\"access\"")?.name()?;
        let spec = match (kind, self.directory) {
            (Kind::Ship, _) => Spec::Ship(ship::read(&table, logstore, self)?.into()),
            (Kind::Etl, _) => Spec::Etl(etl::read(&table, logstore, self)?.into()),
            (Kind::Ingest, Some(directory)) => {
                Spec::Ingest(ingest::read(&table, logstore, directory)?.into())
            }
            _ => return Err(SettingError::new("kind", format!("{kind} is only for job files"))),
        };
        Ok((name, spec))
    }
}

pub(crate) fn logstore(table: &Value) -> Read<LogstoreDefinition> {
    let table = Table::root(table, Kind::Logstore.keys())?;
    Ok(LogstoreDefinition {
        name: table.required("name", "\"access\"")?.name()?,
        shards: table.get("shards", |it| it.whole(1..=SHARDS_MAX.into()))?,
        ttl: table.get("ttl", |it| it.duration(MILLISECOND..=CENTURY))?,
        place: None,
    })
}

/// The name of a `[[bucket]]` or `[[function]]`, which cannot be taken for a path or a URL.
fn label(table: &Table<'_>) -> Read<String> {
    let item = table.required("name", "\"main\"")?;
    let label = item.any_text()?;
    Name::new(&label, &label).map_err(|message| item.refuse(message))?;
    Ok(label)
}

/// The end of a sentence that offers the named tables of one kind.
fn offer<'a>(kind: Kind, names: impl Iterator<Item = &'a String>) -> String {
    match names.map(String::as_str).collect::<Vec<_>>().as_slice() {
        [] => format!("no job file has a {kind} table, so add one"),
        names => format!("give {}", crate::hints::either(names)),
    }
}
