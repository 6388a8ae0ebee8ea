//! Distributes a job's `parameter` table among its functions.
//!
//! A mistyped key must not pass, since it may be the one that masks a field. And a template's
//! keys, such as a hash key, do not leave the process.

use logferry_invoke::Stage;
use logferry_transform::{Parameter, Step, parameter_names};
use serde_json::Value;

use crate::hints::{names_secret, nearest};
use crate::reader::{Item, Read};
use crate::settings::Context;

pub(super) fn parameter_of(stage: &mut Stage) -> &mut Parameter {
    match stage {
        Stage::InProcess(Step::Vrl { parameter, .. } | Step::Template { parameter, .. })
        | Stage::Command { parameter, .. }
        | Stage::Url { parameter, .. }
        | Stage::Python { parameter, .. } => parameter,
    }
}

fn template_keys(stage: &Stage) -> Option<&'static [&'static str]> {
    match stage {
        Stage::InProcess(Step::Template { name, .. }) => parameter_names(name).ok(),
        _ => None,
    }
}

/// Fills in each function's parameters from `shared`, and then from its own table.
pub(super) fn distribute(
    shared: Option<Item<'_>>,
    list: &mut [(&mut Stage, Option<&Item<'_>>)],
    context: &Context<'_>,
) -> Read<()> {
    let templates: Vec<_> = list.iter().filter_map(|(stage, _)| template_keys(stage)).collect();
    let known = templates.concat();
    // A template takes its own keys, VRL takes all if it reads any, and the others take the rest.
    let takes = |stage: &Stage, key: &str| match (stage, template_keys(stage)) {
        (_, Some(keys)) => keys.contains(&key),
        (Stage::InProcess(Step::Vrl { source, .. }), _) => {
            templates.is_empty() || source.contains("%parameter")
        }
        _ => !known.contains(&key),
    };
    for (key, item) in members(shared.as_ref(), context)? {
        let near = nearest(key, &known).filter(|&near| near != key);
        if !list.iter().any(|(stage, _)| takes(stage, key)) {
            let fix =
                near.map_or("remove it".to_owned(), |near| format!("the nearest is `{near}`"));
            return Err(item.error(format!("no function of this job takes it; {fix}")));
        }
        if let Some(near) = near.filter(|near| strsim::damerau_levenshtein(near, key) == 1) {
            context.warn(&item.path, format!("no template takes this; was `{near}` meant?"));
        }
        for (stage, _) in list.iter_mut().filter(|(stage, _)| takes(stage, key)) {
            parameter_of(stage).insert(key.to_owned(), item.value.clone());
        }
    }
    for (stage, own) in list {
        for (key, item) in members(*own, context)? {
            parameter_of(stage).insert(key.to_owned(), item.value.clone());
        }
    }
    Ok(())
}

/// The keys of a `parameter` table that this caller may give.
fn members<'a>(table: Option<&Item<'a>>, context: &Context<'_>) -> Read<Vec<(&'a str, Item<'a>)>> {
    let members = table.map(Item::members).transpose()?.unwrap_or_default();
    for (key, item) in &members {
        let parameter = Parameter::from_iter([(String::new(), item.value.clone())]);
        let names_variable = Step::Vrl { source: String::new(), parameter }.uses_host();
        if context.directory.is_none() && names_variable {
            return Err(item.error("only a job file can name a variable; `$${` is the text `${`"));
        }
        if context.directory.is_none() && has_null(item.value) {
            return Err(item.error("a job file has no null; leave the value out"));
        }
        if context.directory.is_some()
            && names_secret(key)
            && item.value.is_string()
            && !names_variable
        {
            let fix = "if it is a secret, write \"${NAME}\" and set that variable";
            context.warn(&item.path, format!("this is stored in the home as written; {fix}"));
        }
    }
    Ok(members)
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(table) => table.values().any(has_null),
        other => other.is_null(),
    }
}
