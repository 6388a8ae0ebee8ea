//! A table in an Iceberg REST catalog.
//!
//! Each commit requires the table to be as it was when the commit was planned. So it can be sent
//! any number of times, by any number of processes, and takes effect at most once.

use std::cell::OnceCell;

use logferry_bucket::{Bucket, BucketSpec, CatalogClient, CatalogReply, CatalogRequest};
use logferry_runtime::runtime;
use logferry_spec::CatalogSpec;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::error::{IcebergError, Result};
use super::journal::Commit;
use super::metadata::{FORMAT_VERSION, MAIN, Metadata, Properties, Schema};

const MESSAGE_CHARS_MAX: usize = 300;

pub(super) struct RestCatalog {
    client: CatalogClient,
    spec: CatalogSpec,
    token: Option<String>,
    /// The start of each path, which the catalog's configuration gives.
    root: OnceCell<Vec<String>>,
}

/// What a catalog said to a commit.
pub(super) enum Answer {
    Committed,
    /// The table has changed, perhaps by this very commit.
    Conflict,
    /// The request itself is wrong, so no copy of it can take effect.
    Invalid(IcebergError),
}

impl RestCatalog {
    pub fn new(spec: &CatalogSpec, bucket: &Bucket, settings: &BucketSpec) -> Result<Self> {
        let token = spec.token_variable().map(|name| {
            let token = std::env::var(name).ok().map(|it| it.trim().to_owned());
            token.filter(|it| !it.is_empty()).ok_or_else(|| {
                IcebergError::Failed(format!(
                    "catalog.token: the environment variable {name} is not set"
                ))
            })
        });
        let token = token.transpose()?;
        let client =
            CatalogClient::new(bucket, &spec.url, token.clone(), settings.ca_file.as_deref());
        let client = client.map_err(|why| IcebergError::Failed(format!("catalog.url: {why}")))?;
        Ok(Self { client, spec: spec.clone(), token, root: OnceCell::new() })
    }

    /// The levels of the table's namespace, and its name.
    fn name(&self) -> (Vec<&str>, &str) {
        let (namespace, name) = self.spec.table.rsplit_once('.').unwrap_or_default();
        (namespace.split('.').collect(), name)
    }

    fn send(&self, request: CatalogRequest<'_>) -> Result<CatalogReply> {
        runtime().block_on(self.client.send(request)).map_err(|why| {
            IcebergError::Failed(format!(
                "the catalog does not answer ({why}); check `catalog.url`. Rows wait in the bucket, \
                 and are committed when it is back"
            ))
        })
    }

    fn call(&self, path: &[&str], body: Option<Value>) -> Result<CatalogReply> {
        let root = match self.root.get() {
            Some(root) => root,
            None => {
                let root = self.read_root()?;
                self.root.get_or_init(|| root)
            }
        };
        let path = Vec::from_iter(root.iter().map(String::as_str).chain(path.iter().copied()));
        self.send(CatalogRequest { path: &path, query: None, body: body.map(|it| it.to_string()) })
    }

    fn read_root(&self) -> Result<Vec<String>> {
        let query = self.spec.warehouse.as_deref().map(|warehouse| ("warehouse", warehouse));
        let reply = self.send(CatalogRequest { path: &["v1", "config"], query, body: None })?;
        let config = serde_json::from_slice::<Value>(&reply.body).ok().filter(Value::is_object);
        let Some(config) = config.filter(|_| reply.status == 200) else {
            return Err(self.refusal("give its configuration", &reply));
        };
        let prefix = ["overrides", "defaults"].iter().find_map(|it| config[it]["prefix"].as_str());
        let segments = prefix.unwrap_or_default().split('/').filter(|it| !it.is_empty());
        let segments = segments.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        Ok(["v1".to_owned()].into_iter().chain(segments).collect())
    }

    fn call_table(&self, body: Option<Value>) -> Result<CatalogReply> {
        let (namespace, name) = self.name();
        self.call(&["namespaces", &namespace.join("\u{1f}"), "tables", name], body)
    }

    fn refusal(&self, action: &str, reply: &CatalogReply) -> IcebergError {
        let body = serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
        let mut said = body["error"]["message"].as_str().unwrap_or("no reason").to_owned();
        if let Some(token) = &self.token {
            said = said.replace(token, "…");
        }
        let said =
            String::from_iter(said.chars().filter(|c| !c.is_control()).take(MESSAGE_CHARS_MAX));
        let fix = match reply.status {
            401 | 403 | 419 => "check `catalog.token` and its rights",
            429 | 500.. => "it is tried again",
            _ => "check `catalog.url`, `catalog.warehouse` and `catalog.table`",
        };
        let status = reply.status;
        IcebergError::Failed(format!("the catalog did not {action} ({status}, {said}); {fix}"))
    }

    pub fn load(&self) -> Result<Option<Metadata>> {
        let (reply, table) = (self.call_table(None)?, &self.spec.table);
        match reply.status {
            200 => serde_json::from_slice::<Value>(&reply.body)
                .and_then(|mut body| {
                    serde_json::from_value(
                        body.get_mut("metadata").map(Value::take).unwrap_or_default(),
                    )
                })
                .map(Some)
                .map_err(|error| {
                    IcebergError::Failed(format!(
                        "the catalog's {table} is no table of format 2: {error}"
                    ))
                }),
            404 => Ok(None),
            _ => Err(self.refusal(&format!("load {table}"), &reply)),
        }
    }

    /// Creates the table and its namespace, unless they exist.
    pub fn create(
        &self,
        location: &str,
        schema: &Schema,
        mut properties: Properties,
    ) -> Result<()> {
        let (namespace, name) = self.name();
        for levels in (1..=namespace.len()).map(|depth| &namespace[..depth]) {
            if self.call(&["namespaces", &levels.join("\u{1f}")], None)?.status == 404 {
                let body = json!({ "namespace": levels, "properties": {} });
                let reply = self.call(&["namespaces"], Some(body))?;
                if !matches!(reply.status, 200..300 | 409) {
                    return Err(self.refusal(&format!("create {}", levels.join(".")), &reply));
                }
            }
        }
        properties.insert("format-version".to_owned(), FORMAT_VERSION.to_string());
        // The catalog writes a metadata file for each commit, and by default keeps them all.
        properties
            .insert("write.metadata.delete-after-commit.enabled".to_owned(), "true".to_owned());
        let body = json!({
            "name": name,
            "location": location,
            "schema": schema,
            "partition-spec": { "spec-id": 0, "fields": [] },
            "stage-create": false,
            "properties": properties,
        });
        let reply = self.call(&["namespaces", &namespace.join("\u{1f}"), "tables"], Some(body))?;
        match reply.status {
            200..300 | 409 => Ok(()),
            _ => Err(self.refusal(&format!("create {}", self.spec.table), &reply)),
        }
    }

    /// Sends `commit`, which can still take effect on `table`. After an error it may have.
    pub fn commit(&self, table: &Metadata, commit: &Commit) -> Result<Answer> {
        let mut requirements = vec![
            json!({ "type": "assert-table-uuid", "uuid": commit.uuid }),
            json!({ "type": "assert-ref-snapshot-id", "ref": MAIN, "snapshot-id": commit.parent }),
        ];
        let mut updates = Vec::new();
        if let Some((current, schema)) = &commit.schema {
            let last_id = table.last_column_id.max(schema.last_id());
            requirements
                .push(json!({ "type": "assert-current-schema-id", "current-schema-id": current }));
            updates.push(
                json!({ "action": "add-schema", "schema": schema, "last-column-id": last_id }),
            );
            updates.push(json!({ "action": "set-current-schema", "schema-id": -1 }));
        }
        if let Some(snapshot) = &commit.snapshot {
            let mut main =
                table.refs.get(MAIN).map_or_else(|| json!({ "type": "branch" }), |it| json!(it));
            main["action"] = "set-snapshot-ref".into();
            (main["ref-name"], main["snapshot-id"]) = (MAIN.into(), snapshot.snapshot_id.into());
            updates.push(json!({ "action": "add-snapshot", "snapshot": snapshot }));
            updates.push(main);
            updates.push(json!({ "action": "set-properties", "updates": commit.properties }));
        }
        // Since the commit was planned, another engine may have expired or tagged some of them.
        let is_tagged =
            |id| table.refs.iter().any(|(name, it)| name != MAIN && it.snapshot_id == id);
        let expired =
            commit.expired.iter().filter(|&&id| table.snapshot(id).is_some() && !is_tagged(id));
        let expired = Vec::from_iter(expired);
        if !expired.is_empty() {
            updates.push(json!({ "action": "remove-snapshots", "snapshot-ids": expired }));
        } else if updates.is_empty() {
            return Ok(Answer::Committed);
        }
        let (namespace, name) = self.name();
        let reply = self.call_table(Some(json!({
            "identifier": { "namespace": namespace, "name": name },
            "requirements": requirements,
            "updates": updates,
        })))?;
        let refusal = || self.refusal(&format!("commit to {}", self.spec.table), &reply);
        match reply.status {
            200..300 => Ok(Answer::Committed),
            409 => Ok(Answer::Conflict),
            400 | 422 => Ok(Answer::Invalid(refusal())),
            _ => Err(refusal()),
        }
    }
}
