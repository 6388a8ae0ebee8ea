//! The credentials that sign requests: from the environment, a command, or the machine's role.
//!
//! Only the source that the settings name is ever asked. Temporary keys are renewed before they
//! expire, by one request at a time, and a failed renewal matters only once they have expired.

mod command;
mod instance;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use logferry_runtime::{Clock, SystemClock};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;

use crate::error::Cause;
use crate::provider::{Environment, Provider};
use crate::spec::Credentials;
pub(crate) use command::CredentialCommand;
use instance::InstanceRole;

const RENEW_AHEAD: TimeDelta = TimeDelta::minutes(5);
/// How long a failed fetch is cached, so that queued requests do not each wait for the source.
const FAILURE_CACHED_FOR: Duration = Duration::from_secs(1);

pub(crate) struct CredentialCache {
    source: Source,
    cached: Mutex<Option<Cached>>,
    /// Locked while renewing. Holds the last failure.
    renewal: tokio::sync::Mutex<Option<(Instant, Cause)>>,
}

enum Source {
    Fixed(Arc<AwsCredential>),
    Command(CredentialCommand),
    Instance(InstanceRole),
}

/// Times are by the wall clock, which unlike the monotonic one runs on through a suspend.
#[derive(Clone)]
struct Cached {
    keys: Arc<AwsCredential>,
    renew_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

impl CredentialCache {
    pub fn new(
        provider: &'static Provider,
        credentials: Option<&Credentials>,
        environment: Environment,
    ) -> Result<Self, Cause> {
        let source = match credentials {
            None => Source::Fixed(from_environment(provider, environment)?),
            Some(Credentials::Command { command, directory }) => {
                Source::Command(CredentialCommand::new(command, directory))
            }
            Some(Credentials::InstanceRole) => {
                Source::Instance(InstanceRole::new(&provider.metadata, environment)?)
            }
        };
        Ok(Self { source, cached: Mutex::default(), renewal: tokio::sync::Mutex::default() })
    }

    /// Makes the next request ask the source again, after the store has refused the keys.
    pub fn invalidate(&self) {
        *self.cached() = None;
    }

    fn cached(&self) -> MutexGuard<'_, Option<Cached>> {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn valid_keys(&self, until: fn(&Cached) -> DateTime<Utc>) -> Option<Arc<AwsCredential>> {
        let cached = self.cached();
        cached.as_ref().filter(|cached| now() < until(cached)).map(|cached| cached.keys.clone())
    }

    pub async fn current(&self) -> Result<Arc<AwsCredential>, Cause> {
        let fresh = || self.valid_keys(|cached| cached.renew_at);
        let unexpired = || self.valid_keys(|cached| cached.expires_at);
        if let Some(keys) = fresh() {
            return Ok(keys);
        }
        // One request renews. The others use the old keys while those are valid, and else wait.
        let mut failure = match (self.renewal.try_lock(), unexpired()) {
            (Ok(failure), _) => failure,
            (Err(_), Some(keys)) => return Ok(keys),
            (Err(_), None) => self.renewal.lock().await,
        };
        if let Some(keys) = fresh() {
            return Ok(keys);
        }
        let cause = match failure.clone() {
            Some((when, cause)) if SystemClock.elapsed(when) < FAILURE_CACHED_FOR => cause,
            _ => match self.fetch().await {
                Ok(cached) => return Ok(self.cached().insert(cached).keys.clone()),
                Err(cause) => failure.insert((SystemClock.instant(), cause)).1.clone(),
            },
        };
        unexpired().ok_or(cause)
    }

    async fn fetch(&self) -> Result<Cached, Cause> {
        let (source, cached) = match &self.source {
            Source::Fixed(keys) => return Ok(Cached::new(keys.clone(), None)),
            Source::Command(command) => (command.to_string(), command.run().await),
            Source::Instance(role) => ("the instance role".to_owned(), role.fetch().await),
        };
        let cached = cached.and_then(|json| Cached::parse(&json));
        cached.map_err(|why| Cause::new(format!("no keys: {source} {why}")))
    }
}

impl std::fmt::Debug for CredentialCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("CredentialCache").finish_non_exhaustive()
    }
}

#[async_trait::async_trait]
impl CredentialProvider for CredentialCache {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let wrap = |cause| object_store::Error::Generic { store: "S3", source: Box::new(cause) };
        self.current().await.map_err(wrap)
    }
}

/// What a command prints, or a metadata service answers. The aliases are their other spellings.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct IssuedCredentials {
    access_key_id: String,
    #[serde(alias = "AccessKeySecret")]
    secret_access_key: String,
    #[serde(alias = "Token", alias = "SecurityToken")]
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

/// Credentials expire by the real clock, whichever clock the home has.
fn now() -> DateTime<Utc> {
    SystemClock.now().datetime()
}

impl Cached {
    fn new(keys: Arc<AwsCredential>, expiration: Option<DateTime<Utc>>) -> Self {
        let expires_at = expiration.unwrap_or(DateTime::<Utc>::MAX_UTC);
        let ahead = RENEW_AHEAD.min((expires_at - now()) / 2);
        Self { keys, renew_at: expires_at - ahead, expires_at }
    }

    fn parse(json: &[u8]) -> Result<Self, String> {
        // The parser's own message would quote the text.
        let issued: IssuedCredentials = serde_json::from_slice(json).map_err(|_| {
            "must give JSON with AccessKeyId and SecretAccessKey, and any Expiration in RFC 3339"
        })?;
        if let Some(expiration) = issued.expiration.filter(|time| *time <= now()) {
            return Err(format!("gave keys that expired at {expiration}; check it and the clock"));
        }
        let keys = usable(issued.access_key_id, issued.secret_access_key, issued.session_token);
        Ok(Self::new(keys.ok_or("gave an empty or garbled key")?, issued.expiration))
    }
}

fn from_environment(
    provider: &Provider,
    environment: Environment,
) -> Result<Arc<AwsCredential>, Cause> {
    let Provider { key_id_variable, secret_variable, token_variable, .. } = provider;
    let (Some(key_id), Some(secret)) = (environment(key_id_variable), environment(secret_variable))
    else {
        return Err(Cause::new(format!(
            "no keys; set {key_id_variable} and {secret_variable}, or a job's `credentials`"
        )));
    };
    usable(key_id, secret, environment(token_variable)).ok_or_else(|| {
        Cause::new(format!(
            "{key_id_variable} or {token_variable} has a space or an unusual character; set it again"
        ))
    })
}

/// The id and the token go into headers, and the signer panics on what a header cannot hold.
fn usable(key_id: String, secret_key: String, token: Option<String>) -> Option<Arc<AwsCredential>> {
    let token = token.filter(|token| !token.is_empty());
    let fits = |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    (fits(&key_id) && token.iter().all(fits) && !secret_key.is_empty())
        .then(|| Arc::new(AwsCredential { key_id, secret_key, token }))
}
