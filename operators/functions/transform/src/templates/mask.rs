//! The `mask` template: hides personal data in text, in nested values and in keys.
//!
//! It fails closed: a value that cannot be searched, or text in which a named field may lie, fails
//! its record or is replaced whole, and is never passed on as it came.

mod addresses;
mod cards;
mod escapes;
mod text;

use std::borrow::Cow;
use std::ops::Range;

use hmac::{Hmac, Mac};
use logferry_record::{Origin, SettingError, reserved};
use sha2::Sha256;

use self::text::Masker;
use super::Template;
use super::named_fields::NamedFields;
use super::paths::{OBJECT_IN_TEXT, Paths};
use super::settings::{Settings, refuse};
use crate::hits::{Hits, Rules};
use crate::json::{self, JsonTree};
use crate::reason::Reason;
use crate::row::{Field, Row, Stage};

pub(super) const TEMPLATE: Template = Template {
    name: "mask",
    parameters: &[
        "fields",
        "except",
        "email",
        "card",
        "ip",
        "ipv4_prefix",
        "ipv6_prefix",
        "patterns",
        "replacement",
        "hash",
        "hash_key",
        "metadata",
    ],
    build: Some(build),
    reads_files: false,
};

const NOT_HASHED: &str = "hash cannot be applied to a line that did not parse; hash its text \
                          (__raw_log__, or the field that parse kept) too, or drop it first";
const NOT_SEARCHED: &str = "fields cannot be applied to a line that did not parse; name its text \
                            (__raw_log__, or the field that parse kept) there too, or drop it first";

struct Mask {
    masker: Masker,
    /// `None` searches every field.
    fields: Option<Paths>,
    except: Paths,
    hash: Paths,
    hasher: Hmac<Sha256>,
    /// For the topic, the source and the tags that no setting names.
    metadata_mode: MaskMode,
    named: NamedFields,
    rules: Rules,
}

fn build(settings: &Settings<'_>) -> Result<Box<dyn Stage>, SettingError> {
    let mut rules = Rules::default();
    let masker = Masker::new(settings, &mut rules)?;
    let fields = settings.list("fields")?;
    let hash = settings.list("hash")?.unwrap_or_default();
    let key = settings.text("hash_key")?;
    if fields.as_ref().is_some_and(Vec::is_empty) {
        return Err(refuse("fields", "name a field, or leave this out to search them all"));
    }
    match (hash.is_empty(), key) {
        (false, None) => return Err(refuse("hash_key", "hash needs a key, such as \"${KEY}\"")),
        (true, Some(_)) => return Err(refuse("hash", "name the fields that hash_key is for")),
        (true, None) if masker.finds_nothing() => {
            return Err(refuse("patterns", "nothing would be masked; turn a rule on"));
        }
        _ => {}
    }
    for (parameter, names) in [("fields", fields.as_deref().unwrap_or_default()), ("hash", &hash)] {
        if names.iter().any(|name| [reserved::TIME, reserved::TIME_NS_PART].contains(name)) {
            return Err(refuse(parameter, "a record's time cannot be masked"));
        }
    }
    let metadata = settings.flag("metadata")?.unwrap_or(false);
    let named = NamedFields::new(settings, &["hash", "fields", "except"], &mut rules);
    Ok(Box::new(Mask {
        masker,
        fields: fields.map(Paths::from_iter),
        except: settings.list("except")?.into_iter().flatten().collect(),
        hash: hash.into_iter().collect(),
        hasher: Hmac::new_from_slice(key.unwrap_or_default().as_bytes())
            .expect("HMAC takes a key of any length"),
        metadata_mode: if metadata { MaskMode::Search } else { MaskMode::Leave },
        named,
        rules,
    }))
}

/// What is done to a value, and to all inside it that the settings do not name.
#[derive(Clone, Copy, PartialEq)]
enum MaskMode {
    Leave,
    Search,
    Hash,
}

impl Mask {
    fn mode(&self, path: &str, inherited: MaskMode) -> MaskMode {
        if self.hash.names(path) {
            MaskMode::Hash
        } else if self.except.names(path) {
            MaskMode::Leave
        } else if self.fields.as_ref().is_some_and(|fields| fields.names(path)) {
            MaskMode::Search
        } else {
            inherited
        }
    }

    fn leads_into(&self, path: &str) -> bool {
        [&self.hash, &self.except].into_iter().chain(&self.fields).any(|it| it.leads_into(path))
    }

    /// What `text` becomes, if it changes.
    fn apply_mode(&self, text: &[u8], mode: MaskMode, hits: &mut Hits) -> Option<Vec<u8>> {
        match mode {
            MaskMode::Leave => None,
            MaskMode::Search => self.masker.mask(text, hits),
            MaskMode::Hash => {
                let digest = self.hasher.clone().chain_update(text).finalize().into_bytes();
                Some(format!("{digest:x}").into_bytes())
            }
        }
    }

    /// As [`Self::apply_mode`], for what has to stay UTF-8.
    fn apply_to_str(&self, text: &str, mode: MaskMode, hits: &mut Hits) -> Option<String> {
        Some(String::from_utf8_lossy(&self.apply_mode(text.as_bytes(), mode, hits)?).into_owned())
    }

    /// Fails text that holds an object, if a name leads into it and `mode` does not do as much.
    fn check_text(&self, text: &[u8], path: &str, mode: MaskMode) -> Result<(), Reason> {
        let is_unhashed = mode != MaskMode::Hash && self.hash.leads_into(path);
        let is_unsearched = mode == MaskMode::Leave
            && !self.except.names(path)
            && self.fields.as_ref().is_some_and(|fields| fields.leads_into(path));
        if (is_unhashed || is_unsearched) && json::starts_like_object(text) {
            return Err(OBJECT_IN_TEXT.into());
        }
        Ok(())
    }

    /// Fails a line that did not parse, since the fields that are named cannot be found in it.
    fn check_unparsed(&self, key: &str, mode: MaskMode) -> Result<(), Reason> {
        match mode {
            MaskMode::Hash => Ok(()),
            _ if self.hash.names_a_field() => Err(NOT_HASHED.into()),
            MaskMode::Leave
                if !self.except.names(key)
                    && self.fields.as_ref().is_some_and(Paths::names_a_field) =>
            {
                Err(NOT_SEARCHED.into())
            }
            _ => Ok(()),
        }
    }

    /// Appends a scalar or a key, and says whether it changed. A changed number becomes a string.
    fn write_scalar(
        &self,
        literal: &str,
        mode: MaskMode,
        out: &mut String,
        hits: &mut Hits,
    ) -> bool {
        let masked = match literal {
            "null" => None,
            "true" | "false" if mode == MaskMode::Search => None,
            _ if literal.starts_with('"') => self.apply_to_str(&json::unquote(literal), mode, hits),
            _ => self.apply_to_str(literal, mode, hits),
        };
        match &masked {
            Some(text) => out.push_str(&json::quote(text)),
            None => out.push_str(literal),
        }
        masked.is_some()
    }

    /// Appends `tree`, and says whether it changed. `path` is `None` once no setting names
    /// anything below it.
    fn write(
        &self,
        tree: &JsonTree<'_>,
        path: Option<&str>,
        mode: MaskMode,
        out: &mut String,
        hits: &mut Hits,
    ) -> Result<bool, Reason> {
        let mut changed = false;
        match tree {
            JsonTree::Scalar(literal) => {
                if let Some(path) = path.filter(|_| literal.starts_with('"')) {
                    self.check_text(json::unquote(literal).as_bytes(), path, mode)?;
                }
                changed = self.write_scalar(literal, mode, out, hits);
            }
            JsonTree::Array(items) => {
                out.push('[');
                for item in items {
                    json::separate(out);
                    changed |= self.write(item, path, mode, out, hits)?;
                }
                out.push(']');
            }
            JsonTree::Object(members) => {
                out.push('{');
                for (key, value) in members {
                    json::separate(out);
                    let for_key = if mode == MaskMode::Hash { MaskMode::Search } else { mode };
                    changed |= self.write_scalar(key, for_key, out, hits);
                    out.push(':');
                    let path = path.map(|path| format!("{path}.{}", json::unquote(key)));
                    let inner = path.as_ref().map_or(mode, |it| self.mode(it, mode));
                    let path = path.filter(|path| self.leads_into(path));
                    changed |= self.write(value, path.as_deref(), inner, out, hits)?;
                }
                out.push('}');
            }
        }
        Ok(changed)
    }

    fn mask_value(
        &self,
        field: &mut Field<'_>,
        inherited: MaskMode,
        hits: &mut Hits,
    ) -> Result<(), Reason> {
        let mode = self.mode(&field.key, inherited);
        if field.is_unparsed {
            self.check_unparsed(&field.key, mode)?;
            field.is_unparsed = mode != MaskMode::Hash;
        }
        let path = Some(&*field.key).filter(|path| self.leads_into(path));
        let masked = match field.literal()? {
            _ if mode == MaskMode::Leave && path.is_none() => None,
            None => {
                path.map_or(Ok(()), |path| self.check_text(&field.bytes, path, mode))?;
                self.apply_mode(&field.bytes, mode, hits).map(|text| Field::text("", text))
            }
            Some(literal) => {
                let mut out = String::new();
                let changed = self.write(&JsonTree::parse(literal)?, path, mode, &mut out, hits)?;
                changed.then(|| Field::from_json("", &out))
            }
        };
        if let Some(masked) = masked {
            (field.kind, field.bytes) = (masked.kind, masked.bytes);
        }
        Ok(())
    }

    fn mask_metadata(&self, origin: &mut Origin, hits: &mut Hits) {
        let mut mask = |text: &mut String, mode| {
            if !text.is_empty()
                && let Some(masked) = self.apply_to_str(text, mode, hits)
            {
                *text = masked;
            }
        };
        let mode = |name: &str| self.mode(name, self.metadata_mode);
        mask(&mut origin.topic, mode(reserved::TOPIC));
        mask(&mut origin.source, mode(reserved::SOURCE));
        for (name, value) in &mut origin.tags {
            mask(value, mode(&format!("{}{name}", reserved::TAG_PREFIX)));
            mask(name, self.metadata_mode);
        }
    }
}

impl Stage for Mask {
    fn apply<'a>(
        &'a self,
        mut row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        hits: &mut Hits,
    ) -> Result<(), Reason> {
        self.named.count(&row, hits);
        let general = if self.fields.is_none() { MaskMode::Search } else { MaskMode::Leave };
        for field in &mut row.fields {
            self.mask_value(field, general, hits)?;
            if let Some(key) = self.apply_to_str(&field.key, general, hits) {
                field.key = Cow::Owned(key);
            }
        }
        if self.metadata_mode == MaskMode::Search || self.named.names_metadata() {
            self.mask_metadata(row.origin.to_mut(), hits);
        }
        output.push(row);
        Ok(())
    }

    fn rules(&self) -> Option<&Rules> {
        Some(&self.rules)
    }
}

/// The ranges of the digit groups in `run`, which is a part of `text`.
fn digit_groups(text: &[u8], run: Range<usize>) -> Vec<Range<usize>> {
    let mut next = run.start;
    let groups = text[run].split(|byte| !byte.is_ascii_digit()).map(|digits| {
        let group = next..next + digits.len();
        next = group.end + 1;
        group
    });
    groups.filter(|group| !group.is_empty()).collect()
}

#[cfg(test)]
mod tests;
