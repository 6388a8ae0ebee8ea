//! What a running program reads and writes.
//!
//! Metadata is read by its reserved names but is not a part of `.`, so `encode_json(.)` does not show it
//! and `. = {}` does not clear it.

use std::borrow::Cow;

use vrl::compiler::{SecretTarget, Target};
use vrl::path::{OwnedSegment, OwnedTargetPath, PathPrefix};
use vrl::value::{KeyString, ObjectMap, Value};

use crate::row::is_reserved;

#[derive(Debug)]
pub(super) struct RecordTarget<'a> {
    fields: Value,
    metadata: Value,
    /// The metadata that the program has set or deleted.
    written: Vec<KeyString>,
    /// `%`. A program that writes there gets its own copy for this record.
    constants: Cow<'a, Value>,
}

impl<'a> RecordTarget<'a> {
    pub fn new(fields: impl Into<Value>, metadata: ObjectMap, constants: &'a Value) -> Self {
        let constants = Cow::Borrowed(constants);
        Self { fields: fields.into(), metadata: metadata.into(), written: Vec::new(), constants }
    }

    /// `.`, and the metadata that was set, or deleted (`None`).
    pub fn finish(self) -> (Value, impl Iterator<Item = (KeyString, Option<Value>)>) {
        let mut metadata = self.metadata.into_object().unwrap_or_default();
        let written = self.written.into_iter().map(move |name| {
            let value = metadata.remove(&name);
            (name, value)
        });
        (self.fields, written)
    }

    fn root_mut(&mut self, path: &OwnedTargetPath) -> &mut Value {
        if path.prefix == PathPrefix::Metadata {
            return self.constants.to_mut();
        }
        let Some(name) = reserved_name(path) else { return &mut self.fields };
        if !self.written.contains(name) {
            self.written.push(name.clone());
        }
        // `. = parse_json!(…)` may have brought the name in, and the later write must win.
        let brought = self.fields.as_object_mut().and_then(|fields| fields.remove(name));
        if let (Some(value), Some(metadata)) = (brought, self.metadata.as_object_mut()) {
            metadata.insert(name.clone(), value);
        }
        &mut self.metadata
    }
}

fn reserved_name(path: &OwnedTargetPath) -> Option<&KeyString> {
    match path.path.segments.first()? {
        OwnedSegment::Field(name) if is_reserved(name) => Some(name),
        _ => None,
    }
}

impl Target for RecordTarget<'_> {
    fn target_insert(&mut self, path: &OwnedTargetPath, value: Value) -> Result<(), String> {
        self.root_mut(path).insert(&path.path, value);
        Ok(())
    }

    fn target_get(&self, path: &OwnedTargetPath) -> Result<Option<&Value>, String> {
        Ok(match path.prefix {
            PathPrefix::Metadata => self.constants.get(&path.path),
            PathPrefix::Event => self
                .fields
                .get(&path.path)
                .or_else(|| reserved_name(path).and_then(|_| self.metadata.get(&path.path))),
        })
    }

    fn target_get_mut(&mut self, path: &OwnedTargetPath) -> Result<Option<&mut Value>, String> {
        Ok(self.root_mut(path).get_mut(&path.path))
    }

    fn target_remove(
        &mut self,
        path: &OwnedTargetPath,
        compact: bool,
    ) -> Result<Option<Value>, String> {
        Ok(self.root_mut(path).remove(&path.path, compact))
    }
}

/// No function here uses Vector's secrets.
impl SecretTarget for RecordTarget<'_> {
    fn get_secret(&self, _key: &str) -> Option<&str> {
        None
    }

    fn insert_secret(&mut self, _key: &str, _value: &str) {}

    fn remove_secret(&mut self, _key: &str) {}
}
