//! The `fields` template: keeps, drops and renames fields. What stays keeps its place and digits.
//!
//! `drop` fails closed: a record fails if it would keep text in which a dropped field may lie.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use logferry_record::{SettingError, reserved};

use super::Template;
use super::named_fields::NamedFields;
use super::paths::{OBJECT_IN_TEXT, Paths};
use super::settings::{Settings, refuse};
use crate::hits::{Hits, Rules};
use crate::json::{self, JsonTree};
use crate::reason::Reason;
use crate::row::{Field, Row, Stage, is_reserved};

pub(super) const TEMPLATE: Template = Template {
    name: "fields",
    parameters: &["keep", "drop", "rename", "metadata"],
    build: Some(build),
    reads_files: false,
};

const UNPARSED: &str = "drop cannot be applied to a line that did not parse; drop its text \
                        (__raw_log__, or the field that parse kept) too";

struct Fields {
    /// `None` keeps everything.
    keep: Option<Paths>,
    drop: Paths,
    /// Those, and the old names of renamed fields.
    removed: Paths,
    new_names: HashMap<String, String>,
    /// The renames that may reach into an object or copy metadata, in the order written.
    nested_renames: Vec<(String, String)>,
    /// Whether the names apply to the topic, the source and tags too.
    metadata: bool,
    named: NamedFields,
    rules: Rules,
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
    let metadata = settings.flag("metadata")?.unwrap_or(false);
    if new_names.into_iter().any(is_reserved) {
        return Err(refuse("rename", "this template does not set metadata; do that in VRL"));
    }
    if drop.iter().any(|name| [reserved::TIME, reserved::TIME_NS_PART].contains(name)) {
        return Err(refuse("drop", "a record's time cannot be dropped"));
    }
    if !metadata && drop.iter().copied().any(is_reserved) {
        return Err(refuse("drop", "it names a topic, a source or a tag; set metadata = true"));
    }
    let mut rules = Rules::default();
    let named = NamedFields::new(settings, &["keep", "drop", "rename"], &mut rules);
    let pairs = rename.iter().map(|&(old, new)| (old.to_owned(), new.to_owned()));
    Ok(Box::new(Fields {
        keep: keep.map(Paths::from_iter),
        drop: drop.iter().copied().collect(),
        removed: drop.into_iter().chain(rename.iter().map(|&(old, _)| old)).collect(),
        new_names: pairs.clone().collect(),
        nested_renames: pairs.filter(|(old, _)| old.contains('.') || is_reserved(old)).collect(),
        metadata,
        named,
        rules,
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
        if self.removed.names(path) || !(kept || keep.is_some_and(|keep| keep.leads_into(path))) {
            Action::Remove
        } else if kept && !self.removed.leads_into(path) {
            Action::Keep
        } else {
            Action::Descend { kept }
        }
    }

    /// Removes the dropped members of `tree`, and returns whether `tree` itself is kept.
    fn prune(&self, tree: &mut JsonTree<'_>, path: &str, kept: bool) -> Result<bool, Reason> {
        let mut failure = None;
        let mut stays = |result: Result<bool, Reason>| {
            result.map_err(|reason| failure = Some(reason)).unwrap_or(false)
        };
        match tree {
            JsonTree::Scalar(literal) if literal.starts_with('"') => {
                return self.keeps_text(json::unquote(literal).as_bytes(), path, kept);
            }
            JsonTree::Scalar(_) => return Ok(kept),
            JsonTree::Array(items) => items.retain_mut(|item| stays(self.prune(item, path, kept))),
            JsonTree::Object(members) => members.retain_mut(|(key, value)| {
                let path = format!("{path}.{}", json::unquote(key));
                match self.action(&path, kept) {
                    Action::Keep => true,
                    Action::Remove => false,
                    Action::Descend { kept } => stays(self.prune(value, &path, kept)),
                }
            }),
        }
        failure.map_or(Ok(true), Err)
    }

    /// Whether text stays at a path that some name leads into.
    fn keeps_text(&self, text: &[u8], path: &str, kept: bool) -> Result<bool, Reason> {
        let may_hold_dropped = kept && self.drop.leads_into(path) && json::starts_like_object(text);
        if may_hold_dropped { Err(OBJECT_IN_TEXT.into()) } else { Ok(kept) }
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
        let inside = self.removed.leads_into(&field.key);
        let field = if inside { self.pruned(field, true)? } else { Some(field) };
        Ok(field.map(|field| Field { key: new.into(), ..field }))
    }

    fn pruned<'a>(&self, mut field: Field<'a>, kept: bool) -> Result<Option<Field<'a>>, Reason> {
        let Some(literal) = field.literal()? else {
            return Ok(self.keeps_text(&field.bytes, &field.key, kept)?.then_some(field));
        };
        let mut tree = JsonTree::parse(literal)?;
        let stays = self.prune(&mut tree, &field.key, kept)?;
        let mut pruned = String::new();
        tree.write(&mut pruned);
        field.bytes = pruned.into_bytes().into();
        Ok(stays.then_some(field))
    }

    fn select_metadata(&self, row: &mut Row<'_>) {
        let goes = |name: &str| {
            matches!(self.action(name, false), Action::Remove | Action::Descend { kept: false })
        };
        let tag_goes = |name: &str| goes(&format!("{}{name}", reserved::TAG_PREFIX));
        if goes(reserved::TOPIC) && !row.origin.topic.is_empty() {
            row.origin.to_mut().topic.clear();
        }
        if goes(reserved::SOURCE) && !row.origin.source.is_empty() {
            row.origin.to_mut().source.clear();
        }
        if row.origin.tags.iter().any(|(name, _)| tag_goes(name)) {
            row.origin.to_mut().tags.retain(|(name, _)| !tag_goes(name));
        }
    }
}

impl Stage for Fields {
    fn apply<'a>(
        &'a self,
        mut row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        hits: &mut Hits,
    ) -> Result<(), Reason> {
        self.named.count(&row, hits);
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
        if row.fields.iter().any(|field| field.is_unparsed) && self.drop.names_a_field() {
            return Err(UNPARSED.into());
        }
        if self.metadata {
            self.select_metadata(&mut row);
        }
        output.push(row);
        Ok(())
    }

    fn rules(&self) -> Option<&Rules> {
        Some(&self.rules)
    }
}

#[cfg(test)]
mod tests;
