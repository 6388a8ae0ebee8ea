//! What logstores and jobs are called. People use names; storage uses ids, so a name never
//! reaches a path, and a recreated name collides with nothing.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const DEFAULT_PROJECT: &str = "default";
const PART_BYTES_MAX: usize = 128;

/// `project/name`. A bare name is in the project `default`, and is shown bare.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Name {
    project: String,
    name: String,
}

impl Name {
    /// The name `name` in `project`, if both are well formed.
    pub fn new(project: &str, name: &str) -> Result<Self, String> {
        let is_valid = |part: &str| {
            part.len() <= PART_BYTES_MAX
                && part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        };
        match [project, name].into_iter().find(|part| !is_valid(part)) {
            None => Ok(Self { project: project.to_owned(), name: name.to_owned() }),
            Some(part) => Err(format!(
                "{part:?} is not a name; start with a letter or digit, and go on with letters, \
                 digits, `-`, `_` and `.`, up to {PART_BYTES_MAX} bytes"
            )),
        }
    }

    /// The part before the slash.
    pub fn project(&self) -> &str {
        &self.project
    }

    /// The part after the slash.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (project, name) = text.split_once('/').unwrap_or((DEFAULT_PROJECT, text));
        Self::new(project, name)
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.to_string()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.project != DEFAULT_PROJECT {
            write!(f, "{}/", self.project)?;
        }
        f.write_str(&self.name)
    }
}

/// A random number of exactly 15 digits, which JSON readers keep whole and object keys can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(u64);

impl Id {
    /// A fresh id.
    pub fn random() -> Self {
        const FIRST: u64 = 10u64.pow(14);
        let random = logferry_sequence::nonce().expect("the system has random numbers");
        Self(FIRST + random as u64 % (9 * FIRST))
    }

    /// The number.
    pub fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
