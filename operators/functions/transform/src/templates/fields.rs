//! The `fields` template: keeps, drops and renames fields. What stays keeps its place and digits.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use logferry_record::SettingError;

use super::Template;
use super::paths::Paths;
use super::settings::{Settings, refuse};
use crate::json::{self, JsonTree};
use crate::reason::Reason;
use crate::row::{Field, Row, Stage, is_reserved};

pub(super) const TEMPLATE: Template = Template {
    name: "fields",
    parameters: &["keep", "drop", "rename"],
    build: Some(build),
    reads_files: false,
};

struct Fields {
    /// `None` keeps everything.
    keep: Option<Paths>,
    /// Includes the old names of renamed fields.
    drop: Paths,
    new_names: HashMap<String, String>,
    /// The renames that may reach into an object or copy metadata, in the order written.
    nested_renames: Vec<(String, String)>,
}

fn build(settings: &Settings<'_>) -> Result<Box<dyn Stage>, SettingError> {
    let keep = settings.list("keep")?;
    let drop = settings.list("drop")?.unwrap_or_default();
    let rename = settings.pairs("rename")?.unwrap_or_default();
    let new_names: HashSet<&str> = rename.iter().map(|&(_, new)| new).collect();
    if keep.as_ref().map_or(drop.is_empty() && rename.is_empty(), Vec::is_empty) {
        return Err(refuse("keep", "name a field in keep, drop or rename"));
    }
    if new_names.len() < rename.len() {
        return Err(refuse("rename", "two fields cannot get the same name"));
    }
    if rename.iter().any(|(old, _)| drop.contains(old)) {
        return Err(refuse("rename", "a field cannot be both dropped and renamed"));
    }
    for (name, changed) in [("drop", drop.clone()), ("rename", Vec::from_iter(new_names))] {
        if changed.into_iter().any(is_reserved) {
            return Err(refuse(name, "this template leaves metadata alone; change it in VRL"));
        }
    }
    let pairs = rename.iter().map(|&(old, new)| (old.to_owned(), new.to_owned()));
    Ok(Box::new(Fields {
        keep: keep.map(Paths::from_iter),
        drop: drop.into_iter().chain(rename.iter().map(|&(old, _)| old)).collect(),
        new_names: pairs.clone().collect(),
        nested_renames: pairs.filter(|(old, _)| old.contains('.') || is_reserved(old)).collect(),
    }))
}

/// What becomes of the value at a path.
enum Action {
    Keep,
    Remove,
    /// Each member is decided separately; `kept` says that `keep` covers them all.
    Descend {
        kept: bool,
    },
}

impl Fields {
    fn action(&self, path: &str, parent_kept: bool) -> Action {
        let keep = self.keep.as_ref();
        let kept = parent_kept || keep.is_none_or(|keep| keep.names(path));
        if self.drop.names(path) || !(kept || keep.is_some_and(|keep| keep.leads_into(path))) {
            Action::Remove
        } else if kept && !self.drop.leads_into(path) {
            Action::Keep
        } else {
            Action::Descend { kept }
        }
    }

    /// Removes the dropped members of `tree`, and returns whether `tree` itself is kept.
    fn prune(&self, tree: &mut JsonTree<'_>, path: &str, kept: bool) -> bool {
        match tree {
            JsonTree::Scalar(_) => return kept,
            JsonTree::Array(items) => items.retain_mut(|item| self.prune(item, path, kept)),
            JsonTree::Object(members) => members.retain_mut(|(key, value)| {
                let path = format!("{path}.{}", json::unquote(key));
                match self.action(&path, kept) {
                    Action::Keep => true,
                    Action::Remove => false,
                    Action::Descend { kept } => self.prune(value, &path, kept),
                }
            }),
        }
        true
    }

    fn select<'a>(&self, field: Field<'a>) -> Result<Option<Field<'a>>, Reason> {
        match self.action(&field.key, false) {
            Action::Keep => Ok(Some(field)),
            Action::Remove => Ok(None),
            Action::Descend { kept } => self.pruned(field, kept),
        }
    }

    /// Members that `drop` names are removed from a renamed field too.
    fn renamed<'a>(&self, field: Field<'a>, new: &'a str) -> Result<Option<Field<'a>>, Reason> {
        let inside = self.drop.leads_into(&field.key);
        let field = if inside { self.pruned(field, true)? } else { Some(field) };
        Ok(field.map(|field| Field { key: new.into(), ..field }))
    }

    fn pruned<'a>(&self, mut field: Field<'a>, kept: bool) -> Result<Option<Field<'a>>, Reason> {
        let Some(literal) = field.literal()? else { return Ok(kept.then_some(field)) };
        let mut tree = JsonTree::parse(literal)?;
        let stays = self.prune(&mut tree, &field.key, kept);
        let mut pruned = String::new();
        tree.write(&mut pruned);
        field.bytes = pruned.into_bytes().into();
        Ok(stays.then_some(field))
    }
}

impl Stage for Fields {
    fn apply<'a>(&'a self, mut row: Row<'a>, output: &mut Vec<Row<'a>>) -> Result<(), Reason> {
        let mut extracted = Vec::new();
        for (old, new) in &self.nested_renames {
            if let Some(Cow::Owned(field)) = row.lookup(old) {
                extracted.extend(self.renamed(Field { key: old.into(), ..field }, new)?);
            }
        }
        let renamed = row.fields.iter().filter_map(|field| self.new_names.get(&*field.key));
        let taken: HashSet<&str> = renamed.map(String::as_str).collect();
        for field in std::mem::take(&mut row.fields) {
            if let Some(new) = self.new_names.get(&*field.key) {
                row.fields.extend(self.renamed(field, new)?);
            } else if !taken.contains(&*field.key) {
                row.fields.extend(self.select(field)?);
            }
        }
        if !extracted.is_empty() {
            row.merge(extracted)?;
        }
        output.push(row);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
