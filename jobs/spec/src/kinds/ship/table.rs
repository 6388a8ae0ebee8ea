//! The settings of `[[ship]]` that make its objects an Iceberg table, and their rules.
//!
//! A catalog is an address that gets the operator's token, so only a job file can name one.

use std::time::Duration;

use logferry_bucket::BucketSpec;
use logferry_encode::Format;
use logferry_record::SettingError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::definition::ShipSpec;
use crate::reader::{Item, Read, Table};
use crate::settings::{Context, Visitor};
use crate::values::{CENTURY, choice, duration};

const KEEP_SNAPSHOTS: Duration = Duration::from_secs(3600);

/// A table format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableFormat {
    /// Apache Iceberg, format version 2.
    Iceberg,
}

/// An Iceberg REST catalog, and a table in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatalogSpec {
    /// Its address, without `/v1`.
    pub url: String,
    /// The warehouse to ask it for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warehouse: Option<String>,
    /// The table's namespace and name, joined by dots.
    pub table: String,
    /// The bearer token, as `${NAME}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl CatalogSpec {
    /// The environment variable that holds the token.
    pub fn token_variable(&self) -> Option<&str> {
        variable_name(self.token.as_deref()?)
    }
}

fn variable_name(text: &str) -> Option<&str> {
    let name = text.strip_prefix("${")?.strip_suffix('}')?;
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(name)
}

pub(super) fn default_keep_snapshots() -> Duration {
    KEEP_SNAPSHOTS
}

pub(super) fn settings(spec: &mut ShipSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    visitor.optional("table", &mut spec.table, choice(&[TableFormat::Iceberg]))?;
    let render = |catalog: &Option<CatalogSpec>, _: &_| -> Value { json!({ "catalog": catalog }) };
    visitor.group(&["catalog"], &mut spec.catalog, read_catalog, render)?;
    visitor
        .or("keep_snapshots", &mut spec.keep_snapshots, duration(Duration::ZERO..=CENTURY), "1h")?
        .omit_if(spec.table.is_none() && spec.keep_snapshots == KEEP_SNAPSHOTS);
    Ok(())
}

fn read_catalog(ship: &Table<'_>, context: &Context<'_>) -> Read<Option<CatalogSpec>> {
    let Some(item) = ship.item("catalog") else { return Ok(None) };
    if context.directory.is_none() {
        return Err(item.error("only a job file can name a catalog"));
    }
    let table = item.table(&["url", "warehouse", "table", "token"])?;
    let url = table.required("url", "\"https://catalog.example.com\"")?;
    let address = url.text()?.trim_end_matches('/').to_owned();
    BucketSpec::check_address(&address).map_err(|message| url.error(message))?;
    if address.ends_with("/v1") {
        return Err(url.error("leave out the /v1 at its end, which is added to each request"));
    }
    let name = table.required("table", "\"logs.access\"")?;
    let text = name.text()?;
    let is_part = |part: &str| !part.is_empty() && !part.contains(char::is_control);
    if !text.contains('.') || !text.split('.').all(is_part) {
        return Err(name.error("give a namespace and a name, as in \"logs.access\""));
    }
    let token = table.get("token", |item| {
        // The error must not quote what may be the token itself.
        let fix = "a token is never stored; write \"${NAME}\" and set that environment variable";
        Some(item.text()?).filter(|it| variable_name(it).is_some()).ok_or_else(|| item.error(fix))
    })?;
    let warehouse = table.get("warehouse", Item::text)?;
    Ok(Some(CatalogSpec { url: address, warehouse, table: text, token }))
}

pub(super) fn validate(spec: &ShipSpec, table: &Table<'_>, context: &Context<'_>) -> Read<()> {
    if !spec.is_iceberg() {
        if spec.catalog.is_some() {
            return Err(table.error("catalog", "it needs table = \"iceberg\"; add that"));
        } else if spec.keep_snapshots != KEEP_SNAPSHOTS {
            context.warn("keep_snapshots", "this does nothing without table = \"iceberg\"");
        }
        return Ok(());
    }
    let (key, message) = if spec.encoding.format != Format::Parquet {
        ("table", "an Iceberg table is written as Parquet; set format = \"parquet\"")
    } else if spec.markers {
        ("markers", "an Iceberg table has none, since each snapshot says how far it is complete")
    } else if spec.layout.suffix.is_some() {
        ("suffix", "the files of an Iceberg table keep their usual suffix; remove this")
    } else if spec.destination().contains(['#', '?']) {
        ("prefix", "Iceberg readers take # and ? in a table's location for parts of a URL")
    } else {
        return spec.full_encoding().validate();
    };
    Err(table.error(key, message))
}

/// Refuses an edit that would leave the job's table behind, or mix it with plain objects.
/// `earlier` starts with the latest version.
pub(super) fn check_edit(new: &ShipSpec, earlier: &[&ShipSpec]) -> Read<()> {
    let place = new.destination();
    let Some(old) = earlier.first().filter(|old| old.is_iceberg()) else {
        if new.is_iceberg() && earlier.iter().any(|old| old.destination() == place) {
            let message = format!(
                "the objects so far in {place} have no field ids, which Iceberg needs; ship to a \
                 new prefix"
            );
            return Err(SettingError::new("table", message));
        }
        return Ok(());
    };
    let (key, reason) = if !new.is_iceberg() {
        ("table", "its Iceberg table would no longer get its rows, or be cleaned up".to_owned())
    } else if old.destination() != place {
        let key = if old.bucket.url == new.bucket.url { "prefix" } else { "bucket" };
        (key, format!("its Iceberg table is at {}, and cannot move", old.destination()))
    } else if old.catalog.is_some() != new.catalog.is_some() {
        let has = if old.catalog.is_some() { "a" } else { "no" };
        ("catalog", format!("its Iceberg table was made with {has} catalog"))
    } else {
        return Ok(());
    };
    Err(SettingError::new(key, format!("{reason}; put this back, or define a new job")))
}
