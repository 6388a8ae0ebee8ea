//! A user's VRL program as a step.
//!
//! Only the fields that the program names are converted for it. Afterwards each is compared with
//! what went in, and one that is equal keeps its bytes.

mod compiled;
mod log;
mod nesting;
mod target;
mod values;

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use logferry_record::{SettingError, reserved};
use vrl::compiler::state::ExternalEnv;
use vrl::path::{OwnedSegment, PathPrefix};
use vrl::value::{ObjectMap, Value};

pub(crate) use self::compiled::Snippet;
use self::compiled::{Compiled, Completion};
pub(crate) use self::log::take_log;
pub use self::nesting::COMPILER_STACK_BYTES;
use self::target::RecordTarget;
use self::values::ExposedField;
pub(crate) use self::values::to_field;
use crate::hits::Hits;
use crate::reason::Reason;
use crate::row::{Field, Row, Stage, is_reserved};
use crate::variables::Parameter;

pub(crate) struct Script {
    compiled: Compiled,
    /// The fields and the metadata that the program names.
    names: HashSet<String>,
    /// Those of `names` that are metadata.
    metadata_names: Vec<String>,
    /// Whether it reads or replaces `.` as a whole.
    sees_all: bool,
    /// What it reads as `%`.
    constants: Value,
}

impl Script {
    pub fn compile(source: &str, parameter: Parameter) -> Result<Self, SettingError> {
        let compile = || Compiled::new(source, &ExternalEnv::default());
        let compiled = nesting::compile_within_limits(source, compile)
            .map_err(|diagnostics| SettingError::new("function", diagnostics))?;
        let mut names = HashSet::default();
        let mut sees_all = false;
        for path in compiled.paths().filter(|path| path.prefix == PathPrefix::Event) {
            match path.path.segments.first() {
                Some(OwnedSegment::Field(name)) => drop(names.insert(name.to_string())),
                Some(OwnedSegment::Index(_)) | None => sees_all = true,
            }
        }
        let metadata_names = names.iter().filter(|name| is_reserved(name)).cloned().collect();
        let constants = serde_json::json!({ "parameter": parameter }).into();
        Ok(Self { compiled, names, metadata_names, sees_all, constants })
    }

    /// The program's `.`, and the visibility of each field of `row`.
    fn expose<'r>(&self, row: &'r Row<'_>) -> Result<(ObjectMap, Vec<Visibility<'r>>), Reason> {
        let mut object = ObjectMap::new();
        let mut visibilities = Vec::with_capacity(row.fields.len());
        for field in row.fields.iter().rev() {
            visibilities.push(if !self.sees_all && !self.names.contains(&*field.key) {
                Visibility::Hidden
            } else if object.contains_key(&field.key) {
                Visibility::Shadowed
            } else {
                let (exposed, value) = ExposedField::new(field)?;
                object.insert((*field.key).into(), value);
                Visibility::Exposed(exposed)
            });
        }
        visibilities.reverse();
        Ok((object, visibilities))
    }

    fn expose_metadata(&self, row: &Row<'_>) -> Result<ObjectMap, Reason> {
        let present = self.metadata_names.iter().filter_map(|it| Some((it, row.metadata(it)?)));
        present
            .map(|(name, field)| Ok((name.as_str().into(), ExposedField::new(&field)?.1)))
            .collect()
    }
}

/// Whether the program can see a field.
enum Visibility<'r> {
    Hidden,
    /// An earlier value of a repeated key. It stays if the last one stays as it is.
    Shadowed,
    Exposed(ExposedField<'r>),
}

impl Stage for Script {
    fn apply<'a>(
        &'a self,
        row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        _: &mut Hits,
    ) -> Result<(), Reason> {
        let (object, visibilities) = self.expose(&row)?;
        let mut target = RecordTarget::new(object, self.expose_metadata(&row)?, &self.constants);
        if let Completion::Aborted = self.compiled.run(&mut target)? {
            return Ok(());
        }
        let (result, written) = target.finish();
        let mut metadata = Vec::new();
        for (name, value) in written {
            // A record cannot be without a time, so deleting it does nothing.
            if value.is_some() || ![reserved::TIME, reserved::TIME_NS_PART].contains(&&*name) {
                metadata.push(to_field(String::from(name).into(), value.unwrap_or(Value::Null))?);
            }
        }
        let mut emit = |value| {
            let Value::Object(object) = value else {
                return Err("`.` must end as an object or an array of objects".into());
            };
            rebuild(&row, &visibilities, metadata.clone(), object).map(|row| output.push(row))
        };
        match result {
            Value::Array(items) => items.into_iter().try_for_each(emit),
            single => emit(single),
        }
    }
}

/// The record for one resulting object: the fields of `row` in their order, then the new ones.
fn rebuild<'a>(
    row: &Row<'a>,
    visibilities: &[Visibility<'_>],
    mut metadata: Vec<Field<'a>>,
    mut object: ObjectMap,
) -> Result<Row<'a>, Reason> {
    let mut fields = Vec::with_capacity(row.fields.len() + object.len());
    // For each repeated key, whether its last value is intact.
    let mut repeated: HashMap<&str, bool> = HashMap::default();
    for (field, visibility) in row.fields.iter().zip(visibilities) {
        if let Visibility::Shadowed = visibility {
            repeated.insert(&field.key, false);
        }
    }
    for (field, visibility) in row.fields.iter().zip(visibilities).rev() {
        match visibility {
            Visibility::Hidden => fields.push(field.clone()),
            Visibility::Shadowed => fields.extend(repeated[&*field.key].then(|| field.clone())),
            Visibility::Exposed(exposed) => match object.remove(&field.key) {
                Some(value) if exposed.equals(&value) => {
                    repeated.entry(&field.key).and_modify(|intact| *intact = true);
                    fields.push(field.clone());
                }
                Some(value) => fields.push(exposed.changed_to(field.key.clone(), value)?),
                None => {}
            },
        }
    }
    fields.reverse();
    for (key, value) in object {
        let field = to_field(Cow::Owned(key.into()), value)?;
        if is_reserved(&field.key) { metadata.push(field) } else { fields.push(field) }
    }
    let mut rebuilt = Row { time: row.time, origin: row.origin.clone(), fields };
    rebuilt.set_metadata(metadata)?;
    Ok(rebuilt)
}

#[cfg(test)]
mod tests;
