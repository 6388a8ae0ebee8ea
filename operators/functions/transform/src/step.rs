//! One function of a job, in the form that the home stores: variables are not yet expanded.

use serde::{Deserialize, Serialize};

use crate::templates::reads_files;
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

    /// Whether it names a file or a variable of the host, which a caller of the API may not do.
    pub fn uses_host(&self) -> bool {
        let (Self::Vrl { parameter, .. } | Self::Template { parameter, .. }) = self;
        matches!(self, Self::Template { name, .. } if reads_files(name))
            || parameter.values().any(names_variable)
    }
}
