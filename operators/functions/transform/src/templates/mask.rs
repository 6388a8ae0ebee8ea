//! The `mask` template: hides personal data in text, in nested values and in keys.
//!
//! It fails closed: a value that cannot be searched fails its record or is replaced whole, and is
//! never passed on as it came.

mod addresses;
mod cards;
mod text;

use std::borrow::Cow;
use std::ops::Range;

use hmac::{Hmac, Mac};
use logferry_record::{SettingError, reserved};
use sha2::Sha256;

use self::text::Masker;
use super::Template;
use super::paths::Paths;
use super::settings::{Settings, refuse};
use crate::json::{self, JsonTree};
use crate::reason::Reason;
use crate::row::{Field, Row, Stage, is_reserved};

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
    ],
    build: Some(build),
    reads_files: false,
};

struct Mask {
    masker: Masker,
    /// `None` searches every field.
    fields: Option<Paths>,
    except: Paths,
    hash: Paths,
    hasher: Hmac<Sha256>,
    /// The topic, source and tags that `fields` or `hash` name.
    metadata: Vec<String>,
}

fn build(settings: &Settings<'_>) -> Result<Box<dyn Stage>, SettingError> {
    let masker = Masker::new(settings)?;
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
    let mut metadata = Vec::new();
    for (parameter, names) in [("fields", fields.as_deref().unwrap_or_default()), ("hash", &hash)] {
        if names.iter().any(|name| [reserved::TIME, reserved::TIME_NS_PART].contains(name)) {
            return Err(refuse(parameter, "a record's time cannot be masked"));
        }
        metadata.extend(names.iter().filter(|name| is_reserved(name)).map(|it| it.to_string()));
    }
    Ok(Box::new(Mask {
        masker,
        fields: fields.map(Paths::from_iter),
        except: settings.list("except")?.into_iter().flatten().collect(),
        hash: hash.into_iter().collect(),
        hasher: Hmac::new_from_slice(key.unwrap_or_default().as_bytes())
            .expect("HMAC takes a key of any length"),
        metadata,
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
    fn apply_mode(&self, text: &[u8], mode: MaskMode) -> Option<Vec<u8>> {
        match mode {
            MaskMode::Leave => None,
            MaskMode::Search => self.masker.mask(text),
            MaskMode::Hash => {
                let digest = self.hasher.clone().chain_update(text).finalize().into_bytes();
                Some(format!("{digest:x}").into_bytes())
            }
        }
    }

    /// Appends a scalar or a key, and says whether it changed. A changed number becomes a string.
    fn write_scalar(&self, literal: &str, mode: MaskMode, out: &mut String) -> bool {
        let masked = match literal {
            "null" => None,
            "true" | "false" if mode == MaskMode::Search => None,
            _ if literal.starts_with('"') => {
                self.apply_mode(json::unquote(literal).as_bytes(), mode)
            }
            _ => self.apply_mode(literal.as_bytes(), mode),
        };
        match &masked {
            Some(text) => out.push_str(&json::quote(&String::from_utf8_lossy(text))),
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
    ) -> bool {
        let mut changed = false;
        match tree {
            JsonTree::Scalar(literal) => changed = self.write_scalar(literal, mode, out),
            JsonTree::Array(items) => {
                out.push('[');
                for item in items {
                    json::separate(out);
                    changed |= self.write(item, path, mode, out);
                }
                out.push(']');
            }
            JsonTree::Object(members) => {
                out.push('{');
                for (key, value) in members {
                    json::separate(out);
                    let for_key = if mode == MaskMode::Hash { MaskMode::Search } else { mode };
                    changed |= self.write_scalar(key, for_key, out);
                    out.push(':');
                    let path = path.map(|path| format!("{path}.{}", json::unquote(key)));
                    let inner = path.as_ref().map_or(mode, |it| self.mode(it, mode));
                    let path = path.filter(|path| self.leads_into(path));
                    changed |= self.write(value, path.as_deref(), inner, out);
                }
                out.push('}');
            }
        }
        changed
    }

    fn mask_value(&self, field: &mut Field<'_>, inherited: MaskMode) -> Result<(), Reason> {
        let mode = self.mode(&field.key, inherited);
        let path = Some(&*field.key).filter(|path| self.leads_into(path));
        let masked = match field.literal()? {
            _ if mode == MaskMode::Leave && path.is_none() => None,
            None => self.apply_mode(&field.bytes, mode).map(|text| Field::text("", text)),
            Some(literal) => {
                let mut out = String::new();
                let changed = self.write(&JsonTree::parse(literal)?, path, mode, &mut out);
                changed.then(|| Field::from_json("", &out))
            }
        };
        if let Some(masked) = masked {
            (field.kind, field.bytes) = (masked.kind, masked.bytes);
        }
        Ok(())
    }
}

impl Stage for Mask {
    fn apply<'a>(&'a self, mut row: Row<'a>, output: &mut Vec<Row<'a>>) -> Result<(), Reason> {
        let general = if self.fields.is_none() { MaskMode::Search } else { MaskMode::Leave };
        for field in &mut row.fields {
            self.mask_value(field, general)?;
            if let Some(key) = self.apply_mode(field.key.as_bytes(), general) {
                field.key = Cow::Owned(String::from_utf8_lossy(&key).into_owned());
            }
        }
        let mut metadata = Vec::new();
        for name in &self.metadata {
            if let Some(field) = row.metadata(name).filter(|field| !field.bytes.is_empty()) {
                let mut field = Field { key: name.into(), ..field };
                self.mask_value(&mut field, MaskMode::Leave)?;
                metadata.push(field);
            }
        }
        row.set_metadata(metadata)?;
        output.push(row);
        Ok(())
    }
}

/// The ranges of the digit groups in `run`, a part of `text` where single bytes separate them.
fn digit_groups(text: &[u8], run: Range<usize>) -> Vec<Range<usize>> {
    let mut next = run.start;
    let groups = text[run].split(|byte| !byte.is_ascii_digit()).map(|digits| {
        let group = next..next + digits.len();
        next = group.end + 1;
        group
    });
    groups.collect()
}

#[cfg(test)]
mod tests;
