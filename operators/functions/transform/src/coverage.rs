//! What a job's masking leaves alone, worked out from its steps as they are written.

use serde_json::Value;

use crate::row::is_reserved;
use crate::step::Step;
use crate::templates::names_in;
use crate::variables::Parameter;

/// Those of `names`, which are the fields and metadata of some output, that no `mask` step searches
/// or hashes whole, and then the other names in `except`.
///
/// `None` if the steps hide nothing. With `keep` and no `mask`, only metadata is listed.
pub fn unmasked<'a>(steps: &[&'a Step], names: &[&'a str]) -> Option<Vec<&'a str>> {
    let parameters_of = |template: &'static str| {
        steps.iter().copied().filter_map(move |step| match step {
            Step::Template { name, parameter } if name == template => Some(parameter),
            _ => None,
        })
    };
    let masks: Vec<_> = parameters_of("mask").collect();
    if masks.is_empty() {
        parameters_of("fields").find(|it| it.contains_key("keep") && !is_on(it, "metadata"))?;
        return Some(names.iter().copied().filter(|name| is_reserved(name)).collect());
    }
    // A later step may have renamed what `except` names, so it is listed whatever the output has.
    let excepted = masks.iter().copied().flat_map(|mask| names_in(mask.get("except")));
    let mut left = Vec::new();
    for name in names.iter().copied().chain(excepted) {
        if !left.contains(&name) && !masks.iter().any(|mask| covers(mask, name)) {
            left.push(name);
        }
    }
    Some(left)
}

fn is_on(parameter: &Parameter, flag: &str) -> bool {
    parameter.get(flag) == Some(&Value::Bool(true))
}

fn covers(mask: &Parameter, name: &str) -> bool {
    let lists = |parameter: &str| names_in(mask.get(parameter)).contains(&name);
    let searches = ["email", "card", "ip"].iter().any(|it| mask.get(*it) != Some(&false.into()))
        || !names_in(mask.get("patterns")).is_empty();
    let is_included =
        if is_reserved(name) { is_on(mask, "metadata") } else { !mask.contains_key("fields") };
    lists("hash") || (searches && !lists("except") && (is_included || lists("fields")))
}
