//! Reads job files, or one table from the API, into definitions. No home is touched.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use logferry_record::SettingError;
use serde_json::Value;

use crate::definitions::{Definition, Definitions};
use crate::document::{self, Entry};
use crate::kinds::{etl, ship};
use crate::location::{FileError, plain_key};
use crate::logstore::LogstoreDefinition;
use crate::named::Named;
use crate::reader::{Item, Read};
use crate::settings::{self, Context, Visitor};
use crate::spec::Spec;
use crate::tables::{TableKind, unknown_key};
use crate::{hints, values};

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
            Some(first) if seen.insert(first.location.file()) => entries.extend(read),
            // Overlapping patterns name a file twice.
            Some(_) => {}
        }
    }
    // A job may come before the tables that it names.
    entries.sort_by_key(|entry| !matches!(entry.kind, TableKind::Bucket | TableKind::Function));
    for entry in &entries {
        loader.add(entry).map_err(|error| entry.location.locate(error))?;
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
    fn add(&mut self, Entry { kind, table, location }: &Entry) -> Read<()> {
        let Definitions { logstores, jobs, named, warnings } = &mut self.definitions;
        let (directory, item) = (&*location.source.directory, Item::root(table, unknown_key));
        let context = Context::new(Some(directory), named);
        let (noun, name) = match kind {
            TableKind::Bucket => {
                let (name, bucket) = ship::bucket::read_named(&item, directory, &context)?;
                // Files that also run alone each repeat the tables that they share.
                if named.buckets.insert(name.clone(), bucket.clone()) == Some(bucket) {
                    return Ok(());
                }
                ("bucket", name)
            }
            TableKind::Function => {
                let (name, function) = etl::function::read_named(&item, directory)?;
                if named.functions.insert(name.clone(), function.clone()) == Some(function) {
                    return Ok(());
                }
                ("function", name)
            }
            TableKind::Logstore => {
                let new = settings::read(&item, &context, LogstoreDefinition::settings)?;
                if logstores.contains(&new) {
                    return Ok(());
                }
                ("logstore", logstores.push_mut(new).name.to_string())
            }
            TableKind::Job(blank) => {
                let job = read_job(blank.clone(), &item, &context)?;
                let located = |SettingError { key, message }| {
                    format!("{}: {}: {message}", location.of(&key), plain_key(&key))
                };
                warnings.extend(context.warnings.take().into_iter().map(located));
                let job = Definition { location: Some(location.clone()), ..job };
                ("job", jobs.push_mut(job).name.to_string())
            }
        };
        match self.taken.entry((noun, name)) {
            Vacant(free) => drop(free.insert(location.of("name"))),
            Occupied(taken) => {
                let (name, first) = (&taken.key().1, taken.get());
                let message = format!("{first} defines a {noun} {name} too; rename or remove one");
                return Err(SettingError::new("name", message));
            }
        }
        Ok(())
    }
}

fn read_job(mut spec: Spec, item: &Item<'_>, context: &Context<'_>) -> Read<Definition> {
    let table = item.table(&TableKind::Job(spec.clone()).keys())?;
    let name = (values::name().read)(&table.required("name", "\"my-job\"")?)?;
    spec.settings(&mut Visitor::Read(&table, context))?;
    spec.validate(&table, context)?;
    Ok(Definition { name, spec, location: None })
}

/// Reads a job's table that came through the API. It can use the buckets and functions of `named`,
/// and can name no other file, variable, program or address.
pub fn from_api(kind: &str, table: &Value, named: &Named) -> Result<Definitions, SettingError> {
    read_api_job(kind, table, Context::new(None, named))
}

/// [`from_api`] without compiling functions, for deciding what a caller may do before any work is
/// done for it. The result must not be stored.
pub fn from_api_uncompiled(
    kind: &str,
    table: &Value,
    named: &Named,
) -> Result<Definitions, SettingError> {
    read_api_job(kind, table, Context { compiles: false, ..Context::new(None, named) })
}

fn read_api_job(
    kind: &str,
    table: &Value,
    context: Context<'_>,
) -> Result<Definitions, SettingError> {
    let allowed = || Spec::blanks().into_iter().rev().filter(|blank| !blank.is_file_only());
    let blank = allowed().find(|blank| blank.kind() == kind).ok_or_else(|| {
        let kinds = Vec::from_iter(allowed().map(|blank| format!("{:?}", blank.kind())));
        SettingError::new("kind", format!("give {}", hints::either(&kinds)))
    })?;
    let plain = |error: SettingError| SettingError::new(plain_key(&error.key), error.message);
    let job = read_job(blank, &Item::root(table, unknown_key), &context).map_err(plain)?;
    let warnings = context.warnings.take().into_iter().map(|it| plain(it).to_string()).collect();
    Ok(Definitions { jobs: vec![job], warnings, ..Definitions::default() })
}

/// Reads a `[[logstore]]` table that came from a form.
pub fn logstore_from_api(table: &Value) -> Result<LogstoreDefinition, SettingError> {
    let (item, named) = (Item::root(table, unknown_key), Named::default());
    settings::read(&item, &Context::new(None, &named), LogstoreDefinition::settings)
}
