//! Checks that a store enforces its conditions. One that ignores them would let two writers win.

use bytes::Bytes;
use object_store::{Error, ObjectStoreExt, PutMode, UpdateVersion};

use super::client::Client;
use crate::checks;
use crate::contract::StoreError;

/// What else the probe shows of a store.
pub(super) struct Probed {
    pub is_versioned: bool,
}

pub(super) async fn conditional_writes(client: &Client) -> Result<Probed, StoreError> {
    let key = format!("probes/{:032x}", checks::nonce()?);
    let written = client.store.put(&client.path(&key), Bytes::from_static(b"probe").into()).await;
    let version = written.map_err(|error| client.failed("write", &key, &error))?.version;
    let is_versioned = version.is_some_and(|id| !matches!(id.as_str(), "" | "null"));
    let stale =
        PutMode::Update(UpdateVersion { e_tag: Some(format!("\"{:032}\"", 0)), version: None });
    let result = async {
        is_refused(client, &key, PutMode::Create, "create-if-absent (If-None-Match)").await?;
        is_refused(client, &key, stale, "replace-if-unchanged (If-Match)").await
    };
    let result = result.await;
    // A probe that stays behind harms nothing.
    let _ = client.delete(&key).await;
    result.map(|()| Probed { is_versioned })
}

async fn is_refused(
    client: &Client,
    key: &str,
    mode: PutMode,
    feature: &str,
) -> Result<(), StoreError> {
    let (path, payload) = (client.path(key), Bytes::from_static(b"again").into());
    let defect = match client.store.put_opts(&path, payload, mode.into()).await {
        Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => return Ok(()),
        Ok(_) => "ignores",
        Err(Error::NotImplemented { .. } | Error::NotSupported { .. }) => "lacks",
        // The S3 client has no error kind for this status.
        Err(error) if error.to_string().contains("501 Not Implemented") => "lacks",
        Err(error) => return Err(client.failed("write", key, &error)),
    };
    Err(StoreError::Unusable(format!(
        "{} cannot be a home: its store {defect} {feature}, so two writers could overwrite each \
         other; use a directory, or a store with conditional writes",
        client.home_url
    )))
}
