//! How each engine attaches an Iceberg table. The columns are in the table, so none is listed.

use logferry_home::Id;
use logferry_spec::{CatalogSpec, ShipSpec};

use super::engine::Engine;
use super::{duckdb, hadoop};
use crate::iceberg::path_of;
use crate::ship_job::destination;

/// What the engines call the catalog.
const CATALOG: &str = "lake";

/// An Iceberg table, and what the user should know of attaching it.
pub(super) struct Attachment<'a> {
    pub job: Id,
    pub spec: &'a ShipSpec,
    /// What queries call it.
    pub name: String,
    /// Without a catalog, the name of its last metadata file.
    pub metadata_file: String,
    pub notes: Vec<String>,
}

/// A string of standard SQL.
fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A catalog's table, as the names of its namespace and itself.
fn parts(catalog: &CatalogSpec) -> (&str, &str) {
    catalog.table.rsplit_once('.').unwrap_or_default()
}

/// The address that clients add `/v1` to.
fn address(catalog: &CatalogSpec) -> String {
    let scheme = if catalog.url.contains("://") { "" } else { "https://" };
    format!("{scheme}{}", catalog.url)
}

impl Attachment<'_> {
    pub fn statements(&mut self, engine: Engine) -> Result<Vec<String>, String> {
        let catalog = self.spec.catalog.as_ref();
        if let Some(variable) = catalog.and_then(CatalogSpec::token_variable) {
            self.notes.push(format!("put the value of {variable} in place of TOKEN"));
        }
        match (engine, catalog) {
            (Engine::DuckDb, _) => Ok(self.duckdb()),
            (Engine::ClickHouse, _) => Ok(self.clickhouse()),
            (Engine::Spark, _) => self.spark(),
            (Engine::Trino, _) => Ok(self.trino()),
            (Engine::Hive, None) => Ok(vec![format!(
                "CREATE EXTERNAL TABLE IF NOT EXISTS {}\nSTORED BY ICEBERG\nLOCATION {}\n\
                 TBLPROPERTIES ('iceberg.catalog' = 'location_based_table')",
                hadoop::table_name(&self.name),
                hadoop::text(&path_of(&destination(self.spec))),
            )]),
            (Engine::Hive, Some(_)) => Err("Hive finds Iceberg tables in its own metastore; use \
                                            another engine, or a job without `catalog`"
                .to_owned()),
            (Engine::Athena, None) => Err("Athena reads an Iceberg table only through a catalog; \
                                           define a job with `catalog`"
                .to_owned()),
            (Engine::Athena, Some(catalog)) => {
                self.notes.push(format!(
                    "Athena finds tables in AWS Glue; first federate the REST catalog there, under \
                     the name {CATALOG}"
                ));
                Ok(vec![self.view_of(catalog)])
            }
        }
    }

    /// A view of the catalog's table, in standard SQL.
    fn view_of(&self, catalog: &CatalogSpec) -> String {
        let (namespace, table) = parts(catalog);
        let (namespace, table) = (duckdb::name(namespace), duckdb::name(table));
        format!(
            "CREATE OR REPLACE VIEW {} AS\nSELECT * FROM {CATALOG}.{namespace}.{table}",
            self.quoted()
        )
    }

    fn quoted(&self) -> String {
        Vec::from_iter(self.name.split('.').map(duckdb::name)).join(".")
    }

    fn duckdb(&mut self) -> Vec<String> {
        let mut statements = vec!["INSTALL iceberg".to_owned(), "LOAD iceberg".to_owned()];
        statements.extend(duckdb::secret(self.spec, self.job, &mut self.notes));
        let Some(catalog) = &self.spec.catalog else {
            let location = duckdb::text(&duckdb::location(self.spec));
            // The metadata names the files by oss://, which DuckDB reaches as s3://.
            let moved =
                self.spec.bucket.url.starts_with("oss:").then_some(", allow_moved_paths = true");
            let scan = format!("iceberg_scan({location}{})", moved.unwrap_or_default());
            statements
                .push(format!("CREATE OR REPLACE VIEW {} AS\nSELECT * FROM {scan}", self.quoted()));
            return statements;
        };
        let access =
            if catalog.token.is_some() { "TOKEN 'TOKEN'" } else { "AUTHORIZATION_TYPE 'none'" };
        statements.push(format!(
            "ATTACH IF NOT EXISTS {} AS {CATALOG} (\n  TYPE iceberg,\n  ENDPOINT {},\n  {access},\n  \
             ACCESS_DELEGATION_MODE 'none'\n)",
            duckdb::text(catalog.warehouse.as_deref().unwrap_or_default()),
            duckdb::text(&address(catalog)),
        ));
        statements.push(self.view_of(catalog));
        statements
    }

    fn clickhouse(&mut self) -> Vec<String> {
        let (name, location) = (hadoop::table_name(&self.name), destination(self.spec));
        let text = |it: &str| text(&it.replace('\\', r"\\"));
        let (mut statements, source) = match (&self.spec.catalog, location.split_once("://")) {
            (Some(catalog), _) => {
                let mut settings = vec!["catalog_type = 'rest'".to_owned()];
                settings
                    .extend(catalog.warehouse.iter().map(|it| format!("warehouse = {}", text(it))));
                settings.extend(
                    catalog
                        .token
                        .iter()
                        .map(|_| "auth_header = 'Authorization: Bearer TOKEN'".to_owned()),
                );
                let database = format!(
                    "CREATE DATABASE IF NOT EXISTS {CATALOG}\nENGINE = DataLakeCatalog({})\nSETTINGS {}",
                    text(&format!("{}/v1", address(catalog))),
                    settings.join(", ")
                );
                let allow = "SET allow_experimental_database_iceberg = 1".to_owned();
                (vec![allow, database], format!("{CATALOG}.{}", hadoop::name(&catalog.table)))
            }
            (None, Some((_, path))) if !location.starts_with('/') => {
                let url = match &self.spec.bucket.endpoint {
                    Some(endpoint) if endpoint.contains("://") => {
                        format!("{}/{path}", endpoint.trim_end_matches('/'))
                    }
                    Some(host) => format!("https://{host}/{path}"),
                    None => location.clone(),
                };
                self.notes.push(
                    "ClickHouse takes the bucket's keys from its own configuration".to_owned(),
                );
                (Vec::new(), format!("icebergS3({})", text(&url)))
            }
            (None, _) => (Vec::new(), format!("icebergLocal({})", text(&location))),
        };
        statements.push(format!("CREATE OR REPLACE VIEW {name} AS\nSELECT * FROM {source}"));
        statements
    }

    fn spark(&mut self) -> Result<Vec<String>, String> {
        let location = destination(self.spec).replacen("s3://", "s3a://", 1);
        let (mut settings, table) = match &self.spec.catalog {
            Some(catalog) => {
                let mut settings = vec![("type", "rest".to_owned()), ("uri", address(catalog))];
                settings.extend(catalog.warehouse.clone().map(|it| ("warehouse", it)));
                settings.extend(catalog.token.as_ref().map(|_| ("token", "TOKEN".to_owned())));
                (settings, hadoop::table_name(&catalog.table))
            }
            None => {
                let parts = location.rsplit_once('/').filter(|(parent, _)| !parent.ends_with('/'));
                let (parent, directory) = parts.ok_or(
                    "Spark finds a table without a catalog by the name of its directory; define a \
                     job with a `prefix`",
                )?;
                let settings = vec![("type", "hadoop".to_owned()), ("warehouse", path_of(parent))];
                (settings, hadoop::name(directory))
            }
        };
        // Otherwise a session goes on reading the snapshot that it first saw.
        settings.push(("cache-enabled", "false".to_owned()));
        self.notes.push("Spark needs Iceberg's runtime jar".to_owned());
        let set = |key: &str, value: &str| {
            format!("SET `spark.sql.catalog.{CATALOG}{key}` = {}", hadoop::name(value))
        };
        let mut statements = vec![set("", "org.apache.iceberg.spark.SparkCatalog")];
        statements.extend(settings.iter().map(|(key, value)| set(&format!(".{key}"), value)));
        let view = hadoop::name(&self.name.replace('.', "_"));
        statements.push(format!(
            "CREATE OR REPLACE TEMPORARY VIEW {view} AS\nSELECT * FROM {CATALOG}.{table}"
        ));
        self.name = self.name.replace('.', "_");
        Ok(statements)
    }

    fn trino(&mut self) -> Vec<String> {
        let Some(catalog) = &self.spec.catalog else {
            let (schema, table) = self.name.rsplit_once('.').unwrap_or(("default", &self.name));
            self.notes.push(
                "Trino keeps to the snapshot that is registered, which can be read only until it \
                 expires; a job with `catalog` gives Trino a table that follows it"
                    .to_owned(),
            );
            return vec![format!(
                "CALL iceberg.system.register_table(\n  schema_name => {},\n  table_name => {},\n  \
                 table_location => {},\n  metadata_file_name => {}\n)",
                text(schema),
                text(table),
                text(&path_of(&destination(self.spec))),
                text(&self.metadata_file),
            )];
        };
        let mut settings =
            vec![("catalog.type", "rest".to_owned()), ("rest-catalog.uri", address(catalog))];
        settings.extend(catalog.warehouse.clone().map(|it| ("rest-catalog.warehouse", it)));
        if catalog.token.is_some() {
            settings.push(("rest-catalog.security", "OAUTH2".to_owned()));
            settings.push(("rest-catalog.oauth2.token", "TOKEN".to_owned()));
        }
        let settings =
            settings.iter().map(|(key, value)| format!("\"iceberg.{key}\" = {}", text(value)));
        self.notes.push(format!(
            "add Trino's settings for the bucket; unless it has catalog.management=dynamic, put \
             them all in etc/catalog/{CATALOG}.properties"
        ));
        let (namespace, table) = parts(catalog);
        self.name = format!("{CATALOG}.{}.{}", duckdb::name(namespace), duckdb::name(table));
        vec![format!(
            "CREATE CATALOG IF NOT EXISTS {CATALOG} USING iceberg WITH (\n{}\n)",
            super::names::lines(settings)
        )]
    }
}
