//! `[[function]]`, and the keys `function` and `parameter` of `[[etl]]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use logferry_invoke::{DryRunError, Function, FunctionSpec, Stage, Tenant};
use logferry_transform::{Parameter, Step, parameter_names};
use serde_json::{Value, json};

use super::definition::tenant_of;
use super::parameters::{self, parameter_of};
use crate::named::{Named, NamedFunction, Reference, read_name, suggest_names};
use crate::reader::{Item, Read, Table};
use crate::settings::Context;
use crate::{hints, paths, values};

/// The keys of `[[function]]`.
pub(crate) const NAMED_KEYS: &[&str] = &["name", "command", "url", "python"];
/// The keys that say what a function is. It has one of them.
const TYPE_KEYS: &[&str] = &["template", "vrl", "vrl_file", "command", "url", "python", "name"];
/// Those that a caller of the API may use.
const API_TYPE_KEYS: &[&str] = &["template", "vrl", "name"];
/// Stored for functions that use no directory, so that moving their job file is not an edit.
const NO_DIRECTORY: &str = "/";
/// Limits on a list from the API. Each function gets a copy of the shared `parameter` table.
const API_FUNCTIONS_MAX: usize = 100;
const API_PARAMETER_BYTES_MAX: usize = 1 << 20;

/// The names of a list's named functions, by their index in it.
type Names = BTreeMap<usize, String>;

/// One function of a job's list, and where it is written.
struct ListedFunction<'a> {
    stage: Stage,
    /// The value that says what it is.
    item: Item<'a>,
    /// Its own `parameter` table.
    own: Option<Item<'a>>,
    /// The directory of its `[[function]]` table.
    directory: Option<PathBuf>,
}

fn uses_directory(stage: &Stage) -> bool {
    match stage {
        Stage::InProcess(step) => step.uses_host(),
        other => !matches!(other, Stage::Url { .. }),
    }
}

pub(crate) fn read_named(item: &Item<'_>, directory: &Path) -> Read<(String, NamedFunction)> {
    let table = item.table(NAMED_KEYS)?;
    let name = read_name(&table)?;
    let (type_key, item) =
        function_type(&table, &NAMED_KEYS[1..]).map_err(|message| table.error("", message))?;
    let stage = stage(type_key, &item, directory)?;
    let listed = ListedFunction { stage, item, own: None, directory: None };
    listed.compile(directory, None)?;
    Ok((name, NamedFunction { stage: listed.stage, directory: directory.to_owned() }))
}

pub(crate) fn read(table: &Table<'_>, context: &Context<'_>) -> Read<(FunctionSpec, Names)> {
    let item = table.required("function", "{ template = \"replicate\" }")?;
    let list = item.list().into_iter().map(|item| ListedFunction::read(item, context));
    let mut list = list.collect::<Read<Vec<_>>>()?;
    if list.is_empty() {
        return Err(item.error("the list is empty; give at least one function"));
    }
    let is_from_api = context.directory.is_none();
    if is_from_api {
        check_size(&item, list.len(), table.item("parameter"))?;
    }
    let handler = list.iter().find(|listed| matches!(listed.stage, Stage::Python { .. }));
    if let Some(handler) = handler.filter(|_| list.len() > 1) {
        let reason = "a Python handler reads and writes for itself, so it cannot be in a list";
        return Err(handler.item.error(format!("{reason}; give it a job of its own")));
    }
    let mut stages = Vec::from_iter(list.iter_mut().map(|it| (&mut it.stage, it.own.as_ref())));
    parameters::distribute(table.item("parameter"), &mut stages, context)?;

    // A job stores one working directory, so all functions that need one must agree.
    let mut directory = None;
    for listed in list.iter().filter(|listed| uses_directory(&listed.stage)) {
        let own = listed.directory.as_deref().or(context.directory).ok_or_else(|| {
            listed.item.error("it reads a file of the server, which only a job file can set up")
        })?;
        if *directory.get_or_insert(own) != own {
            let fix = "define them in files that lie in one folder";
            return Err(listed.item.error(format!("a job's functions run in one folder; {fix}")));
        }
    }
    let directory = directory.unwrap_or(Path::new(NO_DIRECTORY)).to_owned();
    let spec = FunctionSpec { stages: list.iter().map(|it| it.stage.clone()).collect(), directory };
    if !is_from_api {
        list.iter().try_for_each(|listed| listed.compile(&spec.directory, None))?;
    } else if context.compiles {
        let logstore = (values::name().read)(&table.required("logstore", "\"access\"")?)?;
        let tenant = tenant_of(&logstore);
        // The whole list is held to the limits, as it will be when it runs.
        match compile(&spec, Some(&tenant)) {
            Ok(()) => {}
            Err(DryRunError::Limit(message)) => return Err(item.error(message)),
            Err(DryRunError::Invalid(error)) => {
                list.iter()
                    .try_for_each(|listed| listed.compile(&spec.directory, Some(&tenant)))?;
                return Err(error);
            }
        }
    }
    // A job in a file is read again with its file, so it needs no names to follow.
    let by_name = list.iter().enumerate().filter(|(_, it)| is_from_api && it.directory.is_some());
    let names = by_name.map(|(index, listed)| Ok((index, listed.item.text()?)));
    Ok((spec, names.collect::<Read<_>>()?))
}

fn check_size(list: &Item<'_>, length: usize, parameter: Option<Item<'_>>) -> Read<()> {
    if length > API_FUNCTIONS_MAX {
        return Err(
            list.error(format!("it has more than the limit of {API_FUNCTIONS_MAX} functions"))
        );
    }
    let limit = API_PARAMETER_BYTES_MAX / length;
    match parameter.filter(|it| it.value.to_string().len() > limit) {
        Some(it) => {
            Err(it.error(format!("it passes the limit of {limit} bytes for a list this long")))
        }
        None => Ok(()),
    }
}

fn compile(spec: &FunctionSpec, tenant: Option<&Tenant>) -> Result<(), DryRunError> {
    Function::new(spec, tenant).map_err(DryRunError::Invalid)?.dry_run().map(drop)
}

/// The one of `type_keys` that `table` has.
fn function_type<'a>(
    table: &Table<'a>,
    type_keys: &[&'static str],
) -> Result<(&'static str, Item<'a>), String> {
    let mut present =
        type_keys.iter().filter_map(|&type_key| Some((type_key, table.item(type_key)?)));
    match (present.next(), present.next()) {
        (Some(only), None) => Ok(only),
        (Some((first, _)), Some((second, _))) => Err(format!(
            "it has both `{first}` and `{second}`; to run both, give a job a list of functions"
        )),
        (None, _) => Err(format!("say what it calls, with {}", hints::either(type_keys))),
    }
}

fn stage(type_key: &str, item: &Item<'_>, directory: &Path) -> Read<Stage> {
    let parameter = Parameter::new();
    Ok(match type_key {
        "command" => Stage::Command { command: item.command()?, parameter },
        "url" => Stage::Url { url: url(item)?, parameter },
        "python" => Stage::Python { handler: item.text()?, parameter },
        "vrl" => Stage::InProcess(Step::Vrl { source: item.text()?, parameter }),
        "vrl_file" => {
            let file = paths::absolute(directory, &item.text()?);
            let source = paths::read_text(&file)
                .map_err(|error| item.error(format!("cannot read {}: {error}", file.display())))?;
            Stage::InProcess(Step::Vrl { source, parameter })
        }
        _ => {
            let name = item.text()?.to_lowercase().replace('-', "_");
            parameter_names(&name).map_err(|error| item.error(error.message))?;
            Stage::InProcess(Step::Template { name, parameter })
        }
    })
}

fn url(item: &Item<'_>) -> Read<String> {
    let url = item.text()?;
    if url.split('/').nth(2).is_some_and(|host| host.contains('@')) {
        let fix = "pass the secret in `parameter`, as \"${NAME}\"";
        return Err(item.error(format!("a password here would be stored in the home; {fix}")));
    }
    Ok(url)
}

impl<'a> ListedFunction<'a> {
    fn read(item: Item<'a>, context: &Context<'_>) -> Read<Self> {
        if item.value.is_string() {
            return Self::by_name(item, None, context.named);
        }
        let table = item.table(&[TYPE_KEYS, &["parameter"]].concat())?;
        let (type_key, item) =
            function_type(&table, TYPE_KEYS).map_err(|message| item.error(message))?;
        let own = table.item("parameter");
        if type_key == "name" {
            return Self::by_name(item, own, context.named);
        }
        if context.directory.is_none() && !API_TYPE_KEYS.contains(&type_key) {
            let fix = "use a template, VRL, or the name of a [[function]]";
            return Err(item.error(format!("only a job file can give this; {fix}")));
        }
        let stage = stage(type_key, &item, context.directory.unwrap_or(Path::new(NO_DIRECTORY)))?;
        Ok(Self { stage, item, own, directory: None })
    }

    fn by_name(item: Item<'a>, own: Option<Item<'a>>, named: &Named) -> Read<Self> {
        let name = item.text()?;
        let Some(NamedFunction { stage, directory }) = named.functions.get(&name).cloned() else {
            let fix = match parameter_names(&name) {
                Ok(_) => format!("for the template, write {{ template = \"{name}\" }}"),
                Err(_) => suggest_names("function", &named.functions),
            };
            return Err(item.error(format!("no [[function]] has this name; {fix}")));
        };
        Ok(Self { stage, item, own, directory: Some(directory) })
    }

    /// Compiles it alone, so that an error can point at its own line.
    fn compile(&self, directory: &Path, tenant: Option<&Tenant>) -> Read<()> {
        let spec = FunctionSpec { stages: vec![self.stage.clone()], directory: directory.into() };
        compile(&spec, tenant).map_err(|error| {
            let mut error = match error {
                DryRunError::Invalid(error) => error,
                DryRunError::Limit(message) => return self.item.error(message),
            };
            let Some(within) = error.key.strip_prefix("parameter") else {
                return self.item.error(error.message);
            };
            // Point at the function's own `parameter` table if the key came from there.
            let key = within.trim_start_matches('.').split('.').next().unwrap_or_default();
            if let Some(own) = self.own.as_ref().filter(|own| own.value.get(key).is_some()) {
                error.key = format!("{}{within}", own.path);
            }
            error
        })
    }
}

/// Whether `function` is what `stage` of `spec` calls.
fn is_called(function: &NamedFunction, stage: &Stage, spec: &FunctionSpec) -> bool {
    let mut stage = stage.clone();
    parameter_of(&mut stage).clear();
    function.stage == stage && (function.directory == spec.directory || !uses_directory(&stage))
}

/// The stages that only a job file can define.
pub(super) fn references(spec: &FunctionSpec, names: &Names, named: &Named) -> Vec<Reference> {
    let stages = spec.stages.iter().enumerate();
    let reference = |(index, stage)| {
        let name = names.get(&index).cloned();
        let is_current = named.functions.iter().any(|(other, function)| {
            name.as_ref().is_none_or(|name| name == other) && is_called(function, stage, spec)
        });
        Reference { key: "function", name, is_current }
    };
    stages.filter(|(_, stage)| !matches!(stage, Stage::InProcess(_))).map(reference).collect()
}

/// The keys `function` and `parameter` that give `spec`.
pub(super) fn render((spec, names): &(FunctionSpec, Names), named: &Named) -> Value {
    let parts = spec.stages.iter().cloned().enumerate().map(|(index, mut stage)| {
        let parameter = Some(std::mem::take(parameter_of(&mut stage))).filter(|it| !it.is_empty());
        let same = named.functions.iter().find(|(_, function)| is_called(function, &stage, spec));
        let function = match (names.get(&index).or(same.map(|(name, _)| name)), &stage) {
            (Some(name), _) => json!(name),
            (_, Stage::InProcess(Step::Vrl { source, .. })) => json!({ "vrl": source }),
            (_, Stage::InProcess(Step::Template { name, .. })) => json!({ "template": name }),
            (_, Stage::Command { command, .. }) => json!({ "command": command }),
            (_, Stage::Url { url, .. }) => json!({ "url": url }),
            (_, Stage::Python { handler, .. }) => json!({ "python": handler }),
        };
        (function, parameter)
    });
    let parts: Vec<_> = parts.collect();
    if let [(function, parameter)] = &parts[..] {
        return json!({ "function": function, "parameter": parameter });
    }
    let list = parts.into_iter().map(|part| match part {
        (function, None) => function,
        (Value::String(name), Some(parameter)) => json!({ "name": name, "parameter": parameter }),
        (mut function, Some(parameter)) => {
            function["parameter"] = parameter.into();
            function
        }
    });
    json!({ "function": list.collect::<Value>() })
}

/// The keys of the `[[function]]` table of `function`, apart from its name.
pub(crate) fn render_named(NamedFunction { stage, directory }: &NamedFunction) -> Value {
    let spec = FunctionSpec { stages: vec![stage.clone()], directory: directory.clone() };
    render(&(spec, Names::new()), &Named::default())["function"].take()
}
