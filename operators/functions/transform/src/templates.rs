//! The built-in functions, which are set up by `parameter` alone.
//!
//! A parameter's name means one thing in all of them, so the templates of a job can share one table.

mod fields;
mod filter;
mod ip_lookup;
mod mask;
mod named_fields;
mod parse;
mod paths;
mod settings;

use std::path::Path;

use logferry_record::SettingError;

pub(crate) use self::settings::names_in;
use self::settings::{Settings, choices};
use crate::row::Stage;
use crate::variables::{Environment, Parameter, expand_from};

type Build = fn(&Settings<'_>) -> Result<Box<dyn Stage>, SettingError>;

struct Template {
    name: &'static str,
    parameters: &'static [&'static str],
    /// `None` if the template changes nothing.
    build: Option<Build>,
    reads_files: bool,
}

const REPLICATE: Template =
    Template { name: "replicate", parameters: &[], build: None, reads_files: false };

static TEMPLATES: [Template; 6] = [
    REPLICATE,
    parse::TEMPLATE,
    filter::TEMPLATE,
    fields::TEMPLATE,
    mask::TEMPLATE,
    ip_lookup::TEMPLATE,
];

fn find(name: &str) -> Result<&'static Template, SettingError> {
    TEMPLATES.iter().find(|template| template.name == name).ok_or_else(|| {
        let fix = choices(name, &TEMPLATES.each_ref().map(|template| template.name));
        SettingError::new("function", format!("{name:?} is not a template; {fix}"))
    })
}

/// The parameters that `template` takes.
pub fn parameter_names(template: &str) -> Result<&'static [&'static str], SettingError> {
    find(template).map(|template| template.parameters)
}

pub(crate) fn reads_files(template: &str) -> bool {
    find(template).is_ok_and(|template| template.reads_files)
}

pub(crate) fn compile(
    name: &str,
    parameter: &Parameter,
    directory: &Path,
    environment: Environment<'_>,
) -> Result<Option<Box<dyn Stage>>, SettingError> {
    let template = find(name)?;
    if let Some(unknown) = parameter.keys().find(|key| !template.parameters.contains(&&***key)) {
        let message =
            format!("{name} has no such parameter; {}", choices(unknown, template.parameters));
        return Err(settings::refuse(unknown, message));
    }
    let expanded = expand_from(parameter, environment)?;
    let settings = Settings { written: parameter, expanded, directory };
    template.build.map(|build| build(&settings)).transpose()
}
