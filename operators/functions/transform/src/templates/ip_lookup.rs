//! The `ip_lookup` template: adds what a MaxMind-format database knows of an address.
//!
//! A record with no address, or with one that the database lacks, passes unchanged.

use std::net::{IpAddr, SocketAddr};

use logferry_record::SettingError;
use maxminddb::Reader;
use serde_json::Value;

use super::Template;
use super::settings::{Settings, refuse};
use crate::hits::Hits;
use crate::reason::Reason;
use crate::row::{Field, Row, Stage};

pub(super) const TEMPLATE: Template = Template {
    name: "ip_lookup",
    parameters: &["database", "ip_field", "add", "language"],
    build: Some(build),
    reads_files: true,
};

struct IpLookup {
    database: Reader<Vec<u8>>,
    field: String,
    /// Each new field's name, and a JSON pointer into the database's entry.
    additions: Vec<(String, String)>,
}

fn build(settings: &Settings<'_>) -> Result<Box<dyn Stage>, SettingError> {
    let language = settings.text("language")?.unwrap_or("en");
    let paths: Vec<(&str, String)> = match settings.pairs("add")? {
        Some(pairs) if pairs.is_empty() => return Err(refuse("add", "name a field to add")),
        Some(pairs) => pairs.into_iter().map(|(name, path)| (name, path.into())).collect(),
        None => vec![
            ("country_code", "country.iso_code".into()),
            ("country", format!("country.names.{language}")),
            ("province", format!("subdivisions.0.names.{language}")),
            ("city", format!("city.names.{language}")),
            ("latitude", "location.latitude".into()),
            ("longitude", "location.longitude".into()),
            ("isp", "isp".into()),
            ("asn", "autonomous_system_number".into()),
            ("as_organization", "autonomous_system_organization".into()),
        ],
    };
    let field = settings.text("ip_field")?.unwrap_or("client").into();
    let file =
        settings.text("database")?.ok_or_else(|| refuse("database", "name an .mmdb file"))?;
    let file = settings.directory.join(file);
    let database = Reader::open_readfile(&file).map_err(|error| {
        let detail = format!("{}: {error}", file.display());
        settings.refuse_quoting("database", "it is not a readable MaxMind database", detail)
    })?;
    let known = &database.metadata.languages;
    if settings.has("language") && !known.iter().any(|known| known == language) {
        let detail = format!("it has {known:?}");
        return Err(settings.refuse_quoting("language", "the database lacks it", detail));
    }
    let additions = paths.into_iter().map(|(name, path)| (name.into(), pointer(&path))).collect();
    Ok(Box::new(IpLookup { database, field, additions }))
}

fn pointer(path: &str) -> String {
    format!("/{}", path.replace('~', "~0").replace('/', "~1").replace('.', "/"))
}

/// An address alone or with a port, or the first of a list as in `X-Forwarded-For`.
fn address(text: &[u8]) -> Option<IpAddr> {
    let text = std::str::from_utf8(text).ok()?.split(',').next()?.trim();
    let with_port = || text.parse().ok().map(|socket: SocketAddr| socket.ip());
    let bare = text.trim_matches(['[', ']']).parse().ok();
    bare.or_else(with_port).map(|address| address.to_canonical())
}

impl Stage for IpLookup {
    fn apply<'a>(
        &'a self,
        mut row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        _: &mut Hits,
    ) -> Result<(), Reason> {
        let address = row.lookup(&self.field).and_then(|field| address(&field.bytes));
        // The reader would take an IPv6 address's first bits for an IPv4 address.
        let covered =
            |address: &IpAddr| address.is_ipv4() || self.database.metadata.ip_version == 6;
        if let Some(address) = address.filter(covered)
            && let Some(entry) =
                self.database.lookup::<Value>(address).map_err(|_| "the database is damaged")?
        {
            let found = self.additions.iter().filter_map(|(name, pointer)| {
                Some(Field::from_json(name, &entry.pointer(pointer)?.to_string()))
            });
            row.merge(found.collect())?;
        }
        output.push(row);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
