//! One definition for each setting.
//!
//! A table has one function that lists its settings: for each, the key, the field that holds it,
//! its type and its default.
//!
//! ```text
//! visitor.or("size", &mut spec.size, size(1..=GIB), "64MiB")?;
//! ```
//!
//! Run with [`Visitor::Read`], that function fills the fields from a table. Run with
//! [`Visitor::List`], it gives the known keys, the values to render and what a form shows.

use std::cell::RefCell;
use std::path::Path;

use logferry_record::SettingError;
use serde_json::Value;

use crate::named::Named;
use crate::reader::{Item, Read, Table};
use crate::values::ValueType;

/// What a table is read against, and the warnings that reading it gave.
pub struct Context<'a> {
    /// The job file's directory. An API caller has none, and may name no file or program.
    pub directory: Option<&'a Path>,
    pub named: &'a Named,
    /// Whether the functions of a table from the API are compiled, which takes a child process.
    pub compiles: bool,
    pub warnings: RefCell<Vec<SettingError>>,
}

impl<'a> Context<'a> {
    pub fn new(directory: Option<&'a Path>, named: &'a Named) -> Self {
        Self { directory, named, compiles: true, warnings: RefCell::default() }
    }

    pub fn warn(&self, key: impl Into<String>, message: impl Into<String>) {
        self.warnings.borrow_mut().push(SettingError::new(key, message));
    }
}

/// A setting and its present value, as a job file writes them. Null means unset.
#[derive(Default)]
pub struct Setting {
    pub key: &'static str,
    pub value: Value,
    pub default: Value,
    /// The allowed words, if it is a choice.
    pub choices: Vec<String>,
    /// Whether it cannot be edited once the job exists.
    pub is_fixed: bool,
    /// Its own settings, if it is a table.
    pub inner: Vec<Setting>,
}

/// What is done with each setting of a list.
pub enum Visitor<'a> {
    Read(&'a Table<'a>, &'a Context<'a>),
    List(&'a Named, Vec<Setting>),
}

/// A function that lists the settings of a `T`.
pub type Settings<T> = fn(&mut T, &mut Visitor<'_>) -> Read<()>;

/// The settings of `subject`, in the order in which they are rendered.
pub fn list<T: Clone>(subject: &T, named: &Named, settings: Settings<T>) -> Vec<Setting> {
    let mut visitor = Visitor::List(named, Vec::new());
    match (settings(&mut subject.clone(), &mut visitor), visitor) {
        (Ok(()), Visitor::List(_, listed)) => listed,
        _ => unreachable!("only reading a table can fail"),
    }
}

/// The keys that `settings` lists.
pub fn keys<T: Clone + Default>(settings: Settings<T>) -> Vec<&'static str> {
    list(&T::default(), &Named::default(), settings).iter().map(|setting| setting.key).collect()
}

/// Reads `item` as a table that has only these settings.
pub fn read<T: Clone + Default>(
    item: &Item<'_>,
    context: &Context<'_>,
    settings: Settings<T>,
) -> Read<T> {
    let mut subject = T::default();
    settings(&mut subject, &mut Visitor::Read(&item.table(&keys(settings))?, context))?;
    Ok(subject)
}

/// The settings that have a value, as a JSON table.
pub fn render(listed: &[Setting]) -> Value {
    let set = listed.iter().filter(|setting| !setting.value.is_null());
    set.map(|setting| (setting.key, setting.value.clone())).collect()
}

impl<'a> Visitor<'a> {
    /// A setting that must be given. `example` goes in the error if it is not.
    pub fn required<T>(
        &mut self,
        key: &'static str,
        field: &mut T,
        kind: ValueType<T>,
        example: &str,
    ) -> Read<&mut Self> {
        if let Self::Read(table, _) = self {
            table.required(key, example)?;
        }
        self.visit(key, field, kind, Value::Null)
    }

    /// A setting with a default, which is written as in a job file.
    pub fn or<T>(
        &mut self,
        key: &'static str,
        field: &mut T,
        kind: ValueType<T>,
        default: impl Into<Value>,
    ) -> Read<&mut Self> {
        self.visit(key, field, kind, default.into())
    }

    /// A setting whose default comes from its struct's `Default`.
    pub fn field<T>(
        &mut self,
        key: &'static str,
        field: &mut T,
        kind: ValueType<T>,
    ) -> Read<&mut Self> {
        let default = (kind.render)(field);
        Ok(self.visit(key, field, kind, Value::Null)?.shown_default(default))
    }

    /// A setting that may be unset.
    pub fn optional<T: 'static>(
        &mut self,
        key: &'static str,
        field: &mut Option<T>,
        kind: ValueType<T>,
    ) -> Read<&mut Self> {
        self.visit(key, field, kind.optional(), Value::Null)
    }

    /// A table within this one.
    pub fn table<T: Clone + Default>(
        &mut self,
        key: &'static str,
        field: &mut T,
        settings: Settings<T>,
    ) -> Read<&mut Self> {
        match self {
            Self::Read(table, context) => {
                *field = table.get(key, |item| read(item, context, settings))?.unwrap_or_default();
            }
            Self::List(named, listed) => {
                let inner = list(field, named, settings);
                listed.push(Setting { key, value: render(&inner), inner, ..Setting::default() });
            }
        }
        Ok(self)
    }

    /// Several keys that together give one field, and refer to named tables.
    pub fn group<T>(
        &mut self,
        keys: &[&'static str],
        field: &mut T,
        read: fn(&Table<'_>, &Context<'_>) -> Read<T>,
        render: fn(&T, &Named) -> Value,
    ) -> Read<&mut Self> {
        match self {
            Self::Read(table, context) => *field = read(table, context)?,
            Self::List(named, listed) => {
                let values = render(field, named);
                let setting =
                    |&key| Setting { key, value: values[key].clone(), ..Setting::default() };
                listed.extend(keys.iter().map(setting));
            }
        }
        Ok(self)
    }

    /// The last setting cannot be edited once the job exists.
    pub fn fixed(&mut self) -> &mut Self {
        self.with_last(|setting| setting.is_fixed = true)
    }

    /// Leaves the last setting out of rendered tables, where it would only be noise.
    pub fn omit_if(&mut self, is_omitted: bool) -> &mut Self {
        self.with_last(|setting| {
            if is_omitted {
                setting.value = Value::Null;
            }
        })
    }

    /// The default that a form shows for the last setting, when reading does not fill it in.
    pub fn shown_default(&mut self, default: impl Into<Value>) -> &mut Self {
        self.with_last(|setting| setting.default = default.into())
    }

    /// What the table is read against, if one is being read.
    pub fn context(&self) -> Option<&'a Context<'a>> {
        if let Self::Read(_, context) = self { Some(context) } else { None }
    }

    fn with_last(&mut self, change: impl FnOnce(&mut Setting)) -> &mut Self {
        if let Self::List(_, listed) = self
            && let Some(last) = listed.last_mut()
        {
            change(last);
        }
        self
    }

    fn visit<T>(
        &mut self,
        key: &'static str,
        field: &mut T,
        kind: ValueType<T>,
        default: Value,
    ) -> Read<&mut Self> {
        match self {
            Self::Read(table, _) => {
                if let Some(item) = table.item(key).or_else(|| table.item_from(key, &default)) {
                    *field = (kind.read)(&item)?;
                }
            }
            Self::List(_, listed) => {
                let (value, choices) = ((kind.render)(field), kind.choices);
                listed.push(Setting { key, value, default, choices, ..Setting::default() });
            }
        }
        Ok(self)
    }
}
