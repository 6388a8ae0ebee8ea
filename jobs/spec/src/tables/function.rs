//! `[[function]]`, and the keys `function` and `parameter` of `[[etl]]`.

use std::path::{Path, PathBuf};

use logferry_invoke::{Function, FunctionSpec, Stage};
use logferry_transform::{Parameter, Step, parameter_names};
use serde_json::{Value, json};

use super::{Kind, Scope, label, offer, sharing};
use crate::reader::{Item, Read, Table};
use crate::{Named, NamedFunction, hints, paths};

pub(super) const KEYS: &[&str] = &["name", "command", "url", "python"];
/// The keys that say what a function is. It has one of them.
const SORTS: &[&str] = &["template", "vrl", "vrl_file", "command", "url", "python", "name"];
/// Those that a caller of the API may use.
const SAFE_SORTS: &[&str] = &["template", "vrl", "name"];
/// Stored for functions that use no folder, so that where their file lies is no part of them.
const NO_DIRECTORY: &str = "/";

/// One function of a job's list, and where it is written.
pub(super) struct Listed<'a> {
    pub stage: Stage,
    /// The value that says what it is.
    pub item: Item<'a>,
    /// Its own `parameter` table.
    pub own: Option<Item<'a>>,
    /// The folder of its `[[function]]` table.
    directory: Option<PathBuf>,
}

pub(super) fn parameter_of(stage: &mut Stage) -> &mut Parameter {
    match stage {
        Stage::InProcess(Step::Vrl { parameter, .. } | Step::Template { parameter, .. })
        | Stage::Command { parameter, .. }
        | Stage::Url { parameter, .. }
        | Stage::Python { parameter, .. } => parameter,
    }
}

fn uses_directory(stage: &Stage) -> bool {
    match stage {
        Stage::InProcess(step) => step.uses_host(),
        other => !matches!(other, Stage::Url { .. }),
    }
}

pub(crate) fn named(table: &Value, directory: &Path) -> Read<(String, NamedFunction)> {
    let table = Table::root(table, KEYS)?;
    let name = label(&table)?;
    let (sort, item) = sort_of(&table, &KEYS[1..]).map_err(|message| table.refuse("", message))?;
    let stage = stage(sort, &item, directory)?;
    let listed = Listed { stage, item, own: None, directory: None };
    listed.compile(directory)?;
    Ok((name, NamedFunction { stage: listed.stage, directory: directory.to_owned() }))
}

pub(super) fn of_job(table: &Table<'_>, scope: &mut Scope<'_>) -> Read<FunctionSpec> {
    let item = table.required("function", "{ template = \"replicate\" }")?;
    let list = item.list().into_iter().map(|item| Listed::read(item, scope));
    let mut list = list.collect::<Read<Vec<_>>>()?;
    if list.is_empty() {
        return Err(item.refuse("the list is empty; give at least one function"));
    }
    let handler = list.iter().find(|listed| matches!(listed.stage, Stage::Python { .. }));
    if let Some(handler) = handler.filter(|_| list.len() > 1) {
        let reason = "a Python handler reads and writes for itself, so it cannot be in a list";
        return Err(handler.item.refuse(format!("{reason}; give it a job of its own")));
    }
    sharing::share(table.item("parameter"), &mut list, scope)?;

    let mut directory = None;
    for listed in list.iter().filter(|listed| uses_directory(&listed.stage)) {
        let own = listed.directory.as_deref().or(scope.directory).ok_or_else(|| {
            listed.item.refuse("it reads a file of the server, which only a job file can set up")
        })?;
        if *directory.get_or_insert(own) != own {
            let fix = "define them in files that lie in one folder";
            return Err(listed.item.refuse(format!("a job's functions run in one folder; {fix}")));
        }
    }
    let directory = directory.unwrap_or(Path::new(NO_DIRECTORY)).to_owned();
    list.iter().try_for_each(|listed| listed.compile(&directory))?;
    Ok(FunctionSpec { stages: list.into_iter().map(|listed| listed.stage).collect(), directory })
}

/// The one of `sorts` that `table` has.
fn sort_of<'a>(
    table: &Table<'a>,
    sorts: &[&'static str],
) -> Result<(&'static str, Item<'a>), String> {
    let mut present = sorts.iter().filter_map(|&sort| Some((sort, table.item(sort)?)));
    match (present.next(), present.next()) {
        (Some(only), None) => Ok(only),
        (Some((first, _)), Some((second, _))) => Err(format!(
            "it has both `{first}` and `{second}`; to run both, give a job a list of functions"
        )),
        (None, _) => Err(format!("say what it calls, with {}", hints::either(sorts))),
    }
}

fn stage(sort: &str, item: &Item<'_>, directory: &Path) -> Read<Stage> {
    let parameter = Parameter::new();
    Ok(match sort {
        "command" => Stage::Command { command: item.command()?, parameter },
        "url" => Stage::Url { url: url(item)?, parameter },
        "python" => Stage::Python { handler: item.text()?, parameter },
        "vrl" => Stage::InProcess(Step::Vrl { source: item.text()?, parameter }),
        "vrl_file" => {
            let file = paths::absolute(directory, &item.text()?);
            let source = paths::read_text(&file)
                .map_err(|error| item.refuse(format!("cannot read {}: {error}", file.display())))?;
            Stage::InProcess(Step::Vrl { source, parameter })
        }
        _ => {
            let name = item.text()?.to_lowercase().replace('-', "_");
            parameter_names(&name).map_err(|error| item.refuse(error.message))?;
            Stage::InProcess(Step::Template { name, parameter })
        }
    })
}

fn url(item: &Item<'_>) -> Read<String> {
    let url = item.text()?;
    if url.split('/').nth(2).is_some_and(|host| host.contains('@')) {
        let fix = "pass the secret in `parameter`, as \"${NAME}\"";
        return Err(item.refuse(format!("a password here would be stored in the home; {fix}")));
    }
    Ok(url)
}

impl<'a> Listed<'a> {
    fn read(item: Item<'a>, scope: &Scope<'_>) -> Read<Self> {
        if item.value.is_string() {
            return Self::by_name(item, None, scope.named);
        }
        let table = item.table(&[SORTS, &["parameter"]].concat())?;
        let (sort, item) = sort_of(&table, SORTS).map_err(|message| item.refuse(message))?;
        let own = table.item("parameter");
        if sort == "name" {
            return Self::by_name(item, own, scope.named);
        }
        if scope.directory.is_none() && !SAFE_SORTS.contains(&sort) {
            let fix = "use a template, VRL, or the name of a [[function]]";
            return Err(item.refuse(format!("only a job file can give this; {fix}")));
        }
        let stage = stage(sort, &item, scope.directory.unwrap_or(Path::new(NO_DIRECTORY)))?;
        Ok(Self { stage, item, own, directory: None })
    }

    fn by_name(item: Item<'a>, own: Option<Item<'a>>, named: &Named) -> Read<Self> {
        let name = item.text()?;
        let Some(NamedFunction { stage, directory }) = named.functions.get(&name).cloned() else {
            let fix = match parameter_names(&name) {
                Ok(_) => format!("for the template, write {{ template = \"{name}\" }}"),
                Err(_) => offer(Kind::Function, named.functions.keys()),
            };
            return Err(item.refuse(format!("no [[function]] has this name; {fix}")));
        };
        Ok(Self { stage, item, own, directory: Some(directory) })
    }

    /// Compiles it alone, so that a refusal can point at its own line.
    fn compile(&self, directory: &Path) -> Read<()> {
        let spec = FunctionSpec { stages: vec![self.stage.clone()], directory: directory.into() };
        Function::new(&spec).map(drop).map_err(|mut error| {
            let Some(within) = error.key.strip_prefix("parameter") else {
                return self.item.refuse(error.message);
            };
            let key = within.trim_start_matches('.').split('.').next().unwrap_or_default();
            if let Some(own) = self.own.as_ref().filter(|own| own.value.get(key).is_some()) {
                error.key = format!("{}{within}", own.path);
            }
            error
        })
    }
}

/// The keys `function` and `parameter` that give `spec`.
pub(crate) fn render(spec: &FunctionSpec, named: &Named) -> Value {
    let parts = spec.stages.iter().cloned().map(|mut stage| {
        let parameter = Some(std::mem::take(parameter_of(&mut stage))).filter(|it| !it.is_empty());
        let is_same = |function: &NamedFunction| {
            function.stage == stage
                && (function.directory == spec.directory || !uses_directory(&stage))
        };
        let function = match (named.functions.iter().find(|(_, it)| is_same(it)), &stage) {
            (Some((name, _)), _) => json!(name),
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
