//! What may change when a job is defined again.
//!
//! Its journals must still mean what they meant, and one query must still read all that it has
//! shipped to one place.

use crate::{Inferred, ShipSpec, Spec};
use logferry_home::{Job, Name, SpecVersion};
use logferry_record::SettingError;
use serde_json::{Value, json};

use super::neighbours::destination;
use super::{ApplyError, span};
use crate::Definition;
use crate::render::start_text;

/// The definition to store for `job`, with warnings, or `None` if it has that one already.
pub(super) fn next_version(
    job: &Job,
    definition: &Definition,
) -> Result<Option<(Spec, Vec<String>)>, ApplyError> {
    let (old, mut new) = (Spec::of(job)?, definition.spec.clone());
    check_fixed(&job.name, &old, &new).map_err(|error| definition.refuse(error))?;
    let mut warnings = Vec::new();
    let mut beside = Vec::new();
    if let (Spec::Ship(old), Spec::Ship(new)) = (&old, &mut new) {
        beside = versions_beside(job, new)?;
        keep_columns(old, new, &beside, &mut warnings);
        let (from, to) = (destination(old), destination(new));
        if from != to {
            warnings.push(format!("new objects go to {to}; those so far stay in {from}"));
        }
    }
    if is_same(&old, &new) {
        return Ok(None);
    }
    if let Spec::Ship(new) = &new {
        let encoding = new.full_encoding();
        let fits = |earlier: &ShipSpec| encoding.check_edit(&earlier.full_encoding());
        let checked = encoding.validate().and_then(|()| beside.iter().try_for_each(fits));
        checked.map_err(|error| definition.refuse(error))?;
    }
    if let Some(other) = job.file.as_ref().filter(|&file| Some(file) != definition.file().as_ref())
    {
        warnings.push(format!("this replaces its definition from {other}"));
    }
    Ok(Some((new, warnings)))
}

/// Compares text, since the order of a parameter's keys can matter.
fn is_same(old: &Spec, new: &Spec) -> bool {
    let (old, new) = (json!(old).to_string(), json!(new).to_string());
    // Reading JSON back can change the last digit of a long fraction.
    old == new || new.parse::<Value>().is_ok_and(|reread| old == *reread.to_string())
}

fn check_fixed(name: &Name, old: &Spec, new: &Spec) -> Result<(), SettingError> {
    let fix = format!("use a new name, or run `logferry job delete {name}` to start afresh");
    if old.kind() != new.kind() {
        let message =
            format!("the home has {name} as [[{}]], and a job keeps its kind", old.kind());
        return Err(SettingError::new("name", format!("{message}; {fix}")));
    }
    match fixed_settings(old).into_iter().zip(fixed_settings(new)).find(|(old, new)| old != new) {
        None => Ok(()),
        Some(((key, was), _)) => {
            let was = was.map_or(format!("no {key}"), |value| format!("{key} = \"{value}\""));
            let message = format!("job {name} was made with {was}, which cannot be edited");
            Err(SettingError::new(key, format!("{message}; put it back, {fix}")))
        }
    }
}

fn fixed_settings(spec: &Spec) -> [(&'static str, Option<String>); 3] {
    let (logstore, target) = match spec {
        Spec::Ingest(ingest) => (&ingest.logstore, None),
        Spec::Etl(etl) => (&etl.logstore, etl.target.as_ref()),
        Spec::Ship(ship) => (&ship.logstore, None),
    };
    [
        ("logstore", Some(logstore.to_string())),
        ("target", target.map(Name::to_string)),
        ("start_at", Some(start_text(span(spec).0))),
    ]
}

/// The versions of `job` whose objects lie where those of `new` go, the latest first.
fn versions_beside(job: &Job, new: &ShipSpec) -> Result<Vec<ShipSpec>, ApplyError> {
    let mut versions = Vec::new();
    for version in (0..=job.version().0).rev() {
        if let Spec::Ship(earlier) = Spec::at(job, SpecVersion(version))?
            && destination(&earlier) == destination(new)
        {
            versions.push(*earlier);
        }
    }
    Ok(versions)
}

/// Gives a definition without columns those that the job has: inferring again could choose types
/// that the files so far contradict.
fn keep_columns(
    old: &ShipSpec,
    new: &mut ShipSpec,
    beside: &[ShipSpec],
    warnings: &mut Vec<String>,
) {
    if !new.encoding.needs_inference() {
        return;
    }
    let Some(earlier) = beside.iter().find(|it| !it.full_encoding().columns.is_empty()) else {
        new.inferred = old.inferred.clone().filter(|inferred| !shadows_partition(inferred, new));
        return;
    };
    new.inferred = earlier.inferred.clone().or_else(|| {
        warnings
            .push("it keeps the columns that it had; a new prefix has them inferred".to_owned());
        let (columns, rest) = (earlier.encoding.columns.clone(), earlier.encoding.rest.clone());
        Some(Inferred { columns, rest: rest.or_else(|| Some("_rest".to_owned())) })
    });
}

/// Whether a column has the name of a directory level, which Hive-style readers refuse.
fn shadows_partition(inferred: &Inferred, ship: &ShipSpec) -> bool {
    let levels = ship.compile_layout().map(|layout| layout.directory_keys()).unwrap_or_default();
    let mut names = levels.into_iter().filter_map(|level| level.name);
    names.any(|name| inferred.columns.iter().any(|column| column.name.eq_ignore_ascii_case(&name)))
}
