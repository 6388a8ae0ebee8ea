//! One function of a job, in the form that the home stores: variables are not yet expanded.

use logferry_record::Rule;
use serde::{Deserialize, Serialize};

use crate::templates::{names_in, reads_files};
use crate::variables::{Parameter, names_variable};

/// One function in a job's list.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A program in VRL.
    Vrl {
        /// The program's text.
        source: String,
        /// What it reads as `%parameter`.
        parameter: Parameter,
    },
    /// A function that is built in.
    Template {
        /// Which one.
        name: String,
        /// Its settings.
        parameter: Parameter,
    },
}

impl Step {
    /// Whether it is `replicate`, which runs nothing.
    pub fn is_identity(&self) -> bool {
        matches!(self, Self::Template { name, .. } if name == "replicate")
    }

    /// Whether it still has `rule`, which an earlier version of the step may have counted.
    pub fn has_rule(&self, rule: &Rule) -> bool {
        let Self::Template { name, parameter } = self else { return false };
        let pattern = rule.name.strip_prefix("pattern ").and_then(|number| number.parse().ok());
        match (&rule.field, pattern) {
            (Some(field), _) => names_in(parameter.get(&rule.name)).contains(&field.as_str()),
            (None, Some(number)) => names_in(parameter.get("patterns")).len() >= number,
            (None, None) => name == "mask" && parameter.get(&rule.name) != Some(&false.into()),
        }
    }

    /// Whether it names a file or a variable of the host, which a caller of the API may not do.
    pub fn uses_host(&self) -> bool {
        let (Self::Vrl { parameter, .. } | Self::Template { parameter, .. }) = self;
        matches!(self, Self::Template { name, .. } if reads_files(name))
            || parameter.values().any(names_variable)
    }
}
