//! What may change when a job is defined again. Its journals must still mean what they meant.

use logferry_home::{Job, Name};
use logferry_record::SettingError;
use serde_json::{Value, json};

use crate::definitions::Definition;
use crate::filters::boundary;
use crate::named::Named;
use crate::reader::Read;
use crate::spec::Spec;

/// The definition to store for `job`, with warnings, or `None` if it has that one already.
/// `versions` are the job's definitions so far, latest first.
pub(crate) fn next_version(
    job: &Job,
    versions: &[Spec],
    definition: &Definition,
) -> Read<Option<(Spec, Vec<String>)>> {
    let (old, mut new) = (&versions[0], definition.spec.clone());
    check_fixed(&job.name, old, &new)?;
    let earlier = Vec::from_iter(versions.iter().map(|version| &**version));
    let mut warnings = new.inherit(&earlier);
    boundary::inherit(&mut new, old);
    if is_same(old, &new) {
        return Ok(None);
    }
    new.check_edit(&earlier)?;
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
    let named = Named::default();
    let mut pairs = old.list_settings(&named).into_iter().zip(new.list_settings(&named));
    let Some((was, _)) = pairs.find(|(old, new)| old.is_fixed && old.value != new.value) else {
        return Ok(());
    };
    let setting = match was.value {
        Value::Null => format!("no {}", was.key),
        value => format!("{} = {value}", was.key),
    };
    let message = format!("job {name} was made with {setting}, which cannot be edited");
    Err(SettingError::new(was.key, format!("{message}; put it back, {fix}")))
}
