//! Shares a job's `parameter` out among its functions.
//!
//! A mistyped key must not pass, since it may be the one that masks a field. And a template's
//! keys, such as a hash key, do not leave the process.

use logferry_invoke::Stage;
use logferry_transform::{Parameter, Step, parameter_names};
use serde_json::Value;

use super::Scope;
use super::function::{Listed, parameter_of};
use crate::hints::{names_secret, nearest};
use crate::reader::{Item, Read};

fn template_keys(stage: &Stage) -> Option<&'static [&'static str]> {
    match stage {
        Stage::InProcess(Step::Template { name, .. }) => parameter_names(name).ok(),
        _ => None,
    }
}

/// Fills in each function's parameters from `shared`, and then from its own table.
pub(super) fn share(
    shared: Option<Item<'_>>,
    list: &mut [Listed<'_>],
    scope: &mut Scope<'_>,
) -> Read<()> {
    let templates: Vec<_> = list.iter().filter_map(|it| template_keys(&it.stage)).collect();
    let known = templates.concat();
    let takes = |stage: &Stage, key: &str| match (stage, template_keys(stage)) {
        (_, Some(keys)) => keys.contains(&key),
        (Stage::InProcess(Step::Vrl { source, .. }), _) => {
            templates.is_empty() || source.contains("%parameter")
        }
        _ => !known.contains(&key),
    };
    for (key, item) in members(shared.as_ref(), scope)? {
        let near = nearest(key, &known).filter(|&near| near != key);
        if !list.iter().any(|listed| takes(&listed.stage, key)) {
            let fix =
                near.map_or("remove it".to_owned(), |near| format!("the nearest is `{near}`"));
            return Err(item.refuse(format!("no function of this job takes it; {fix}")));
        }
        if let Some(near) = near.filter(|near| strsim::damerau_levenshtein(near, key) == 1) {
            scope.warn(&item.path, format!("no template takes this; was `{near}` meant?"));
        }
        for listed in list.iter_mut().filter(|listed| takes(&listed.stage, key)) {
            parameter_of(&mut listed.stage).insert(key.to_owned(), item.value.clone());
        }
    }
    for listed in list {
        for (key, item) in members(listed.own.as_ref(), scope)? {
            parameter_of(&mut listed.stage).insert(key.to_owned(), item.value.clone());
        }
    }
    Ok(())
}

/// The keys of a `parameter` table that this caller may give.
fn members<'a>(table: Option<&Item<'a>>, scope: &mut Scope<'_>) -> Read<Vec<(&'a str, Item<'a>)>> {
    let members = table.map(Item::members).transpose()?.unwrap_or_default();
    for (key, item) in &members {
        let parameter = Parameter::from_iter([(String::new(), item.value.clone())]);
        let names_variable = Step::Vrl { source: String::new(), parameter }.uses_host();
        if scope.directory.is_none() && names_variable {
            return Err(item.refuse("only a job file can name a variable; `$${` is the text `${`"));
        }
        if scope.directory.is_none() && has_null(item.value) {
            return Err(item.refuse("a job file has no null; leave the value out"));
        }
        if scope.directory.is_some()
            && names_secret(key)
            && item.value.is_string()
            && !names_variable
        {
            let fix = "if it is a secret, write \"${NAME}\" and set that variable";
            scope.warn(&item.path, format!("this is stored in the home as written; {fix}"));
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
