//! Making a request's records durable. Requests for one shard that wait together share an fsync.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::StatusCode;
use logferry_home::{
    Logstore, Name, ProducerSequence, Route, SHARDS_DEFAULT, ShardInfo, TargetShard,
};
use logferry_record::{HashKey, StoredBatch};
use sha2::{Digest, Sha256};

use crate::access::Right;
use crate::body::Codec;
use crate::call::Call;
use crate::error::ApiError;
use crate::faults::Faults;
use crate::metrics::Metrics;
use crate::quotas::QUOTA_CODE;

/// How long a shard remembers an idempotency key.
const IDEMPOTENCY_KEY_TTL: Duration = Duration::from_secs(3600);

/// Picks a writable shard, spreading requests evenly.
pub(crate) fn round_robin(logstore: &Logstore) -> TargetShard {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    let shards: Vec<_> = logstore.writable().collect();
    // Scattered, or requests that alternate between two logstores would each keep to one shard.
    let turn = TURN.fetch_add(1, Relaxed).wrapping_mul(0x9E37_79B9) >> 16;
    TargetShard::at(logstore, shards[turn % shards.len()], None)
}

/// Tells a retried request from a new one. The body is hashed into it, so a key that a client
/// reuses by mistake loses nothing.
#[derive(Clone, Copy)]
pub(crate) struct IdempotencyKey(HashKey);

impl IdempotencyKey {
    pub fn of(call: &Call, decompressed_body: &[u8]) -> Option<Self> {
        call.header("idempotency-key").map(|key| Self::named(key, call, decompressed_body))
    }

    /// For a protocol that sends its `key` in another place.
    pub fn named(key: &str, call: &Call, body: &[u8]) -> Self {
        let head = format!("{:?}", (key, Vec::from_iter(call.query.pairs())));
        let hash = Sha256::new().chain_update(head).chain_update(body).finalize();
        Self(HashKey(u128::from_be_bytes(*hash.first_chunk().expect("it has 32 bytes"))))
    }

    /// The shards that a request may target. Only the original target shard remembers a key, so a
    /// request with one targets the logstore's first shards, which forward it to their children.
    pub fn shards(idempotency_key: Option<Self>, logstore: &Logstore) -> Vec<&ShardInfo> {
        match idempotency_key {
            Some(_) => logstore.shards.iter().filter(|shard| shard.parents.is_empty()).collect(),
            None => logstore.writable().collect(),
        }
    }

    /// Where a request goes whose records have no key.
    pub fn target(idempotency_key: Option<Self>, logstore: &Logstore) -> TargetShard {
        let Some(Self(key)) = idempotency_key else { return round_robin(logstore) };
        Self::target_by_key(key, logstore)
    }

    /// Where a request goes that has an idempotency key, and whose records have `key`.
    pub fn target_by_key(key: HashKey, logstore: &Logstore) -> TargetShard {
        let first = logstore.shards.iter().find(|shard| shard.range.contains(key));
        TargetShard {
            logstore: logstore.id,
            shard: first.map(|it| it.id).unwrap_or_default(),
            route: Route::Key(key),
        }
    }
}

impl Call {
    /// The codec that `Content-Encoding` names.
    pub fn content_encoding(&self) -> Result<Codec, ApiError> {
        match self.header("content-encoding").unwrap_or("identity").to_ascii_lowercase().as_str() {
            "identity" => Ok(Codec::None),
            "gzip" | "x-gzip" => Ok(Codec::Gzip),
            "deflate" => Ok(Codec::Zlib),
            "zstd" => Ok(Codec::Zstd),
            "snappy" => Ok(Codec::Snappy),
            other => Err(ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "InvalidCompressType",
                format!("Content-Encoding cannot be {other:?}; use gzip, zstd, deflate or snappy"),
            )),
        }
    }

    /// The logstore that an agent writes to, which its first request creates.
    pub fn destination(&self, name: &str) -> Result<Arc<Logstore>, ApiError> {
        let name: Name = name.parse().map_err(ApiError::parameter)?;
        self.require(Right::Write, &name)?;
        let known = self.api.catalog().map_err(retryable)?.logstores.get(&name).cloned();
        let create = || {
            let new = Logstore::new(name.clone(), SHARDS_DEFAULT, None, self.home().now())?;
            self.api.within_quotas(&self.principal, new, |_| self.home().ensure_logstore(&name))
        };
        known.map_or_else(create, Ok).map_err(retryable)
    }

    /// Logs and counts the bad records of a request that was acknowledged. Few agents read a reply.
    pub fn report(&self, logstore: &Logstore, faults: Faults) {
        let Faults { repaired, rejected, cause: Some(cause) } = faults else { return };
        self.api.state::<Metrics>().count_faults(&logstore.name, faults);
        let (logstore, key) = (&logstore.name, self.principal.key_id());
        tracing::warn!(%logstore, key, rejected, repaired, cause, "a request had bad records");
    }

    /// Appends each part whole or not at all.
    pub fn append(
        &self,
        logstore: &Logstore,
        parts: Vec<(TargetShard, Vec<StoredBatch>)>,
        idempotency_key: Option<IdempotencyKey>,
    ) -> Result<(), ApiError> {
        let parts = parts.into_iter().map(|(target, batches)| (logstore, target, batches));
        self.append_all(parts.collect(), idempotency_key)
    }

    /// The same for several logstores. If one of them is full, no part is stored.
    pub fn append_all(
        &self,
        mut parts: Vec<(&Logstore, TargetShard, Vec<StoredBatch>)>,
        idempotency_key: Option<IdempotencyKey>,
    ) -> Result<(), ApiError> {
        parts.retain(|(_, _, batches)| !batches.is_empty());
        let batches = parts.iter().flat_map(|(_, _, batches)| batches);
        self.reservation
            .produce(self.body.len() + batches.map(|batch| batch.bytes.len()).sum::<usize>())?;
        let sizes = Vec::from_iter(parts.iter().map(|(logstore, _, batches)| {
            let records = batches.iter().map(|batch| u64::from(batch.size.records)).sum();
            (*logstore, records, batches.iter().map(|batch| batch.size.raw_bytes).sum())
        }));

        let expires = Some(self.home().now() + IDEMPOTENCY_KEY_TTL);
        let sequence = idempotency_key.map(|IdempotencyKey(key)| ProducerSequence {
            key: format!("http/{key}"),
            number: 0,
            expires,
        });
        let parts: Vec<_> =
            parts.into_iter().map(|(_, target, batches)| (target, batches.into())).collect();
        let results = self.api.with_append_threads(parts.len(), || {
            self.home().append_all(&parts, sequence.as_ref(), None)
        });
        results.into_iter().collect::<Result<(), _>>().map_err(retryable)?;
        let metrics = self.api.state::<Metrics>();
        for (logstore, records, raw_bytes) in sizes {
            metrics.count_write(&logstore.name, records, raw_bytes);
        }
        Ok(())
    }
}

/// Agents drop their records after a 500 or a 403. So a fault of the home is always a 503, and a
/// quota is a 429, which they retry until the operator has made room.
fn retryable(error: impl Into<ApiError>) -> ApiError {
    let error = error.into();
    match error.code {
        QUOTA_CODE => ApiError { status: StatusCode::TOO_MANY_REQUESTS, ..error },
        _ => error.busy_if_transient(),
    }
}
