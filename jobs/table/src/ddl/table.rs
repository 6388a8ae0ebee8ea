//! What lies under a job's prefix, as far as a table definition depends on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use logferry_encode::{ColumnSpec, ColumnType, Encoding, Format, Inference, OrcTimestamp};
use logferry_home::{Home, Id, Name};
use logferry_partition::DirectoryKey;
use logferry_record::{Timestamp, reserved};
use logferry_spec::{ShipSpec, sample_for_job};

use super::engine::Engine;
use super::names::{self, Names};
use crate::error::TableError;
use crate::ledger::LiveObject;
use crate::ship_job::{ShipJob, destination};

const SAMPLE_BATCHES: usize = 32;
/// More directories than this are not listed in a definition.
pub(super) const DIRECTORIES_MAX: usize = 10_000;

/// A column of the files.
pub(super) struct Column {
    /// What the files call it.
    pub name: String,
    /// What the table calls it.
    pub alias: String,
    pub kind: ColumnType,
}

/// A directory level that is a column of the table.
pub(super) struct Level {
    /// How many levels lie above it.
    pub depth: usize,
    pub alias: String,
    pub key: DirectoryKey,
}

impl Level {
    /// Whether its values come from records, and so are escaped.
    pub fn is_escaped(&self) -> bool {
        self.key.pattern.contains('{')
    }
}

pub(super) struct Table {
    pub engine: Engine,
    pub name: String,
    pub job_id: Id,
    /// The bucket and prefix, without a final slash.
    pub location: String,
    /// The definitions under which objects were put there, oldest first, and then the present one.
    pub versions: Vec<Arc<ShipSpec>>,
    /// Every directory level, if all versions have the same.
    pub layout: Option<Vec<DirectoryKey>>,
    pub levels: Vec<Level>,
    pub columns: Vec<Column>,
    /// Whether the files hold whole records, so that the columns' types are only a sample's.
    pub is_sampled: bool,
    /// The first directories that hold objects, relative to the location; one too many if there
    /// are more than [`DIRECTORIES_MAX`].
    pub directories: BTreeSet<String>,
    /// A key with a part that Hadoop takes for hidden.
    pub hidden: Option<String>,
    /// Another job that ships to the location or below it.
    pub neighbour: Option<Name>,
    pub notes: Vec<String>,
    /// When the definition is made.
    pub now: Timestamp,
}

fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with(['_', '.']))
}

impl Table {
    pub fn load(home: &Home, job: &Name, engine: Engine, name: String) -> Result<Self, TableError> {
        let ship_job = ShipJob::open(home, job)?;
        let job = ship_job.job();
        let present = ship_job.spec(job.version())?;
        if present.awaits_inference() {
            return Err(TableError::Refused(format!(
                "job {} has no columns yet, since they are inferred from its first records; let it \
                 ship some, or list `columns` in its job file",
                job.name
            )));
        }
        let location = destination(&present);
        let is_inside =
            |other: &ShipSpec| url_of_directory(other).starts_with(&url_of_directory(&present));
        let catalog = home.catalog();
        let mut others = catalog.jobs.values().filter(|other| other.id != job.id);
        let neighbour = others
            .find(|other| ShipSpec::at(other, other.version()).is_ok_and(|it| is_inside(&it)));
        let example = format!("{}_…", present.layout.partition);
        let mut table = Self {
            engine,
            name,
            job_id: job.id,
            location,
            versions: Vec::new(),
            layout: None,
            levels: Vec::new(),
            columns: Vec::new(),
            is_sampled: false,
            directories: BTreeSet::new(),
            hidden: Some(example).filter(|key| is_hidden(key)),
            neighbour: neighbour.map(|other| other.name.clone()),
            notes: Vec::new(),
            now: home.now(),
        };
        table.read_ledger(&ship_job)?;
        table.versions.push(present);
        table.find_layout()?;
        let columns = table.find_columns(&ship_job)?;
        table.assign_aliases(columns);
        Ok(table)
    }

    /// The job's present definition.
    pub fn spec(&self) -> &ShipSpec {
        self.versions.last().expect("the present version is among them")
    }

    pub fn format(&self) -> Format {
        self.spec().encoding.format
    }

    pub fn has_times(&self) -> bool {
        self.columns.iter().any(|column| column.kind == ColumnType::Timestamp)
    }

    /// Whether it has timestamps of ORC's type without a zone.
    pub fn has_plain_orc_times(&self) -> bool {
        let is_plain = self.spec().encoding.orc.timestamp == OrcTimestamp::Plain;
        self.format() == Format::Orc && is_plain && self.has_times()
    }

    /// Each version's columns, in the order of its files.
    pub fn columns_by_version(&self) -> Vec<Vec<ColumnSpec>> {
        self.versions.iter().map(|spec| spec.full_encoding().file_columns()).collect()
    }

    fn read_ledger(&mut self, ship_job: &ShipJob) -> Result<(), TableError> {
        let (mut used, mut elsewhere) = (BTreeSet::new(), BTreeSet::new());
        let add_object = |LiveObject { url, version, .. }| {
            let place = destination(&*ship_job.spec(version)?);
            if place == self.location {
                used.insert(version);
                self.add_key(&url[place.len() + 1..]);
            } else {
                elsewhere.insert(place);
            }
            Ok(())
        };
        ship_job.read_ledger(|_, _| {}, add_object)?;
        self.versions =
            used.into_iter().map(|used| ship_job.spec(used)).collect::<Result<_, _>>()?;
        let note = |place| format!("what the job shipped to {place} is not in this table");
        self.notes.extend(elsewhere.into_iter().map(note));
        Ok(())
    }

    fn add_key(&mut self, key: &str) {
        if self.hidden.is_none() && is_hidden(key) {
            self.hidden = Some(key.to_owned());
        }
        self.directories.insert(key.rsplit_once('/').map_or("", |(above, _)| above).to_owned());
        if self.directories.len() > DIRECTORIES_MAX + 1 {
            self.directories.pop_last();
        }
    }

    fn find_layout(&mut self) -> Result<(), TableError> {
        let layouts = self.versions.iter().map(|spec| Ok(spec.compile_layout()?.directory_keys()));
        let layouts: Result<Vec<_>, logferry_record::SettingError> = layouts.collect();
        let mut layouts = layouts.map_err(|error| TableError::Failed(error.to_string()))?;
        self.layout = layouts.pop().filter(|present| layouts.iter().all(|other| other == present));
        if self.layout.is_none() {
            let why = "`partition` was edited, so the prefix holds directories of two shapes";
            self.notes.push(format!("{why} and the table has no partition columns"));
        }
        Ok(())
    }

    fn find_columns(&mut self, ship_job: &ShipJob) -> Result<Vec<ColumnSpec>, TableError> {
        let mut columns = Vec::new();
        if self.format() == Format::Json {
            let metadata = [reserved::TIME, reserved::TOPIC, reserved::SOURCE];
            let is_written = self.versions.iter().any(|spec| spec.encoding.json.metadata);
            let unlisted = metadata.into_iter().filter(|_| is_written);
            columns.extend(unlisted.map(|name| ColumnSpec::new(name, ColumnType::String)));
        }
        let listed = self.columns_by_version();
        self.is_sampled = listed.iter().any(Vec::is_empty);
        if self.is_sampled {
            columns.extend(self.sample_fields(ship_job)?);
        }
        // The present version gives the order, and a listed type overrules a sampled one.
        for column in listed.into_iter().rev().flatten() {
            match columns.iter_mut().find(|known| known.name == column.name) {
                Some(known) => *known = column,
                None => columns.push(column),
            }
        }
        Ok(columns)
    }

    fn sample_fields(&mut self, ship_job: &ShipJob) -> Result<Vec<ColumnSpec>, TableError> {
        let (job, mut inference, mut is_empty) = (ship_job.job(), Inference::default(), true);
        let (source, filter) = (ship_job.source()?, &self.spec().filter);
        sample_for_job(&ship_job.home, (&job, filter), &source, SAMPLE_BATCHES, |batch| {
            inference.observe(&batch);
            is_empty = false;
        })?;
        if is_empty {
            self.notes.push("the logstore is empty, so the records' fields are not known".into());
        }
        let with_columns = Encoding { format: Format::Parquet, ..Encoding::default() };
        let mut columns = inference.finish(&with_columns, &[]).columns;
        let has_tags = self.versions.iter().any(|spec| spec.encoding.json.tags);
        columns.retain(|column| match column.name.as_str() {
            reserved::TIME | reserved::TOPIC | reserved::SOURCE => false,
            name => has_tags || !name.starts_with(reserved::TAG_PREFIX),
        });
        if self.versions.iter().any(|spec| spec.encoding.json.nanos) {
            columns.push(ColumnSpec::new(reserved::TIME_NS_PART, ColumnType::String));
        }
        Ok(columns)
    }

    /// Resolves name collisions: `name=` directories come first, then columns, then other levels.
    fn assign_aliases(&mut self, columns: Vec<ColumnSpec>) {
        let spell = |name: &str| match self.engine {
            Engine::DuckDb | Engine::Trino | Engine::ClickHouse | Engine::Spark => name.to_owned(),
            Engine::Hive | Engine::Athena => names::plain(name),
        };
        let (mut names, keys) = (Names::default(), self.layout.clone().unwrap_or_default());
        let named = keys
            .iter()
            .map(|key| Some(names.take_unique(&names::plain(key.name.as_ref()?), "dir")));
        let named: Vec<_> = named.collect();
        let keeps = |name: &str| spell(name).eq_ignore_ascii_case(name);
        let kept = Vec::from_iter(columns.iter().map(|it| keeps(&it.name) && names.take(&it.name)));
        for (ColumnSpec { name, kind }, is_kept) in columns.into_iter().zip(kept) {
            let alias =
                if is_kept { spell(&name) } else { names.take_unique(&spell(&name), "field") };
            self.columns.push(Column { name, alias, kind });
        }
        for (depth, (key, alias)) in keys.into_iter().zip(named).enumerate() {
            let alias = alias
                .or_else(|| Some(names.take_unique(&names::plain(names::of_level(&key)?), "dir")));
            self.levels.extend(alias.map(|alias| Level { depth, alias, key }));
        }
    }
}

fn url_of_directory(spec: &ShipSpec) -> String {
    destination(spec) + "/"
}
