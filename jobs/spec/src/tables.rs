//! The kinds of table in a job file, and the messages for unknown tables and keys.

use crate::hints::{names_secret, nearest};
use crate::kinds::{etl, ship};
use crate::logstore::LogstoreDefinition;
use crate::named::Named;
use crate::settings::{self, Setting};
use crate::spec::Spec;

#[derive(Clone)]
pub(crate) enum TableKind {
    Logstore,
    /// Holds an empty definition of the job's kind.
    Job(Spec),
    Bucket,
    Function,
}

impl TableKind {
    pub fn all() -> impl Iterator<Item = Self> {
        let jobs = Spec::blanks().map(Self::Job);
        [Self::Logstore].into_iter().chain(jobs).chain([Self::Bucket, Self::Function])
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Logstore => "logstore",
            Self::Job(blank) => blank.kind(),
            Self::Bucket => "bucket",
            Self::Function => "function",
        }
    }

    /// Its settings, with their defaults.
    pub fn settings(&self) -> Vec<Setting> {
        let (named, bare) = (Named::default(), |key| Setting { key, ..Setting::default() });
        match self {
            Self::Logstore => {
                settings::list(&LogstoreDefinition::default(), &named, LogstoreDefinition::settings)
            }
            Self::Job(blank) => {
                let name = Setting { is_fixed: true, ..bare("name") };
                [name].into_iter().chain(blank.list_settings(&named)).collect()
            }
            Self::Bucket => ship::bucket::named_keys().into_iter().map(bare).collect(),
            Self::Function => etl::function::NAMED_KEYS.iter().copied().map(bare).collect(),
        }
    }

    pub fn keys(&self) -> Vec<&'static str> {
        self.settings().iter().map(|setting| setting.key).collect()
    }

    /// The name of the first kind of table that takes `key`.
    fn with_key(key: &str) -> Option<&'static str> {
        Self::all().find(|kind| kind.keys().contains(&key)).map(|kind| kind.name())
    }
}

/// The message for `key` in a table that takes only `known`.
pub(crate) fn unknown_key(key: &str, known: &[&str]) -> String {
    let nearest = format!("the nearest is `{}`", nearest(key, known).unwrap_or_default());
    let nested = TableKind::all().flat_map(|kind| kind.settings()).find(|table| {
        known.contains(&table.key) && table.inner.iter().any(|setting| setting.key == key)
    });
    let further = match (nested.map(|table| table.key), TableKind::with_key(key)) {
        _ if known.contains(&"credentials") && names_secret(key) => {
            ", and a bucket's keys come from the environment, never from a job file".to_owned()
        }
        _ if known.contains(&"template") => {
            format!(", or write a setting as parameter = {{ {key} = … }}")
        }
        (Some(table), _) => format!(", or write it as {table} = {{ {key} = … }}"),
        (None, Some(kind)) => format!(", and `{key}` belongs in a table such as [[{kind}]]"),
        (None, None) => String::new(),
    };
    format!("unknown key; {nearest}{further}")
}

/// The message for a table that job files do not have.
pub(crate) fn unknown_table(name: &str) -> String {
    if let Some(kind) = TableKind::with_key(name) {
        return format!("unknown table; within [[{kind}]], write [{kind}.{name}]");
    }
    let names: Vec<_> = TableKind::all().map(|kind| kind.name()).collect();
    let nearest = nearest(name, &names).unwrap_or_default();
    format!("unknown table; the nearest is [[{nearest}]], of {}", names.join(", "))
}
