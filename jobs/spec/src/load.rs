//! Reads job files, or one table from the API, into definitions. No home is touched.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use logferry_record::SettingError;
use serde_json::Value;

use crate::document::{self, Entry};
use crate::place::plain_key;
use crate::reader::Read;
use crate::tables::{self, Kind, Scope};
use crate::{Definition, Definitions, FileError, LogstoreDefinition, Named};

/// Reads and checks `files`. They share their named buckets and functions.
pub fn load(files: &[PathBuf]) -> Result<Definitions, FileError> {
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    let mut loader = Loader::default();
    for file in files {
        let read = document::read(file)?;
        match read.first() {
            None => {
                loader.definitions.warnings.push(format!("{}: it has no table", file.display()))
            }
            Some(first) if seen.insert(first.place.file()) => entries.extend(read),
            // Overlapping patterns name a file twice.
            Some(_) => {}
        }
    }
    // A job may come before the tables that it names.
    entries.sort_by_key(|entry| !matches!(entry.kind, Kind::Bucket | Kind::Function));
    for entry in &entries {
        loader.add(entry).map_err(|error| entry.place.refuse(error))?;
    }
    Ok(loader.definitions)
}

#[derive(Default)]
struct Loader {
    definitions: Definitions,
    /// Where each name is defined, by what it names.
    taken: HashMap<(&'static str, String), String>,
}

impl Loader {
    fn add(&mut self, Entry { kind, table, place }: &Entry) -> Read<()> {
        let Definitions { logstores, jobs, named, warnings } = &mut self.definitions;
        let directory = &*place.source.directory;
        let (noun, name) = match kind {
            Kind::Bucket => {
                let (name, bucket) = tables::bucket::named(table, directory)?;
                named.buckets.insert(name.clone(), bucket);
                ("bucket", name)
            }
            Kind::Function => {
                let (name, function) = tables::function::named(table, directory)?;
                named.functions.insert(name.clone(), function);
                ("function", name)
            }
            Kind::Logstore => {
                let new =
                    LogstoreDefinition { place: Some(place.clone()), ..tables::logstore(table)? };
                let settings = |it: &LogstoreDefinition| (it.name.clone(), it.shards, it.ttl);
                // Files that also run alone each declare the logstore that they share.
                if logstores.iter().any(|old| settings(old) == settings(&new)) {
                    return Ok(());
                }
                ("logstore", logstores.push_mut(new).name.to_string())
            }
            Kind::Ingest | Kind::Etl | Kind::Ship => {
                let mut scope = Scope { directory: Some(directory), named, warnings: Vec::new() };
                let (name, spec) = scope.job(*kind, table)?;
                warnings.extend(scope.warnings.iter().map(|SettingError { key, message }| {
                    format!("{}: {}: {message}", place.of(key), plain_key(key))
                }));
                let job = Definition { name, spec, place: Some(place.clone()) };
                ("job", jobs.push_mut(job).name.to_string())
            }
        };
        match self.taken.entry((noun, name)) {
            Vacant(free) => drop(free.insert(place.of("name"))),
            Occupied(taken) => {
                let (name, first) = (&taken.key().1, taken.get());
                let message = format!("{first} defines a {noun} {name} too; rename or remove one");
                return Err(SettingError::new("name", message));
            }
        }
        Ok(())
    }
}

/// Reads a `"ship"` or `"etl"` table that came through the API. It can use the buckets and
/// functions of `named`, and can name no other file, variable, program or address.
pub fn from_api(kind: &str, table: &Value, named: &Named) -> Result<Definitions, SettingError> {
    let kind = Kind::named(kind).filter(|kind| matches!(kind, Kind::Ship | Kind::Etl));
    let kind = kind.ok_or_else(|| SettingError::new("kind", "give \"ship\" or \"etl\""))?;
    let plain = |error: SettingError| SettingError::new(plain_key(&error.key), error.message);
    let mut scope = Scope { directory: None, named, warnings: Vec::new() };
    let (name, spec) = scope.job(kind, table).map_err(plain)?;
    Ok(Definitions {
        jobs: vec![Definition { name, spec, place: None }],
        warnings: scope.warnings.into_iter().map(|warning| plain(warning).to_string()).collect(),
        ..Definitions::default()
    })
}

/// Reads a `[[logstore]]` table that came from a form.
pub fn logstore_from_api(table: &Value) -> Result<LogstoreDefinition, SettingError> {
    tables::logstore(table)
}
