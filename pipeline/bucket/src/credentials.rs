//! The credentials that sign requests: from the environment, a command, the machine's role, or a
//! role that is assumed.
//!
//! Only the source that the settings name is ever asked. Temporary keys are renewed before they
//! expire, by one request at a time, and a failed renewal matters only once they have expired.

mod command;
mod instance;
pub(crate) mod role;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use logferry_runtime::{Clock, SystemClock};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;

use crate::error::Cause;
use crate::provider::{Environment, Provider};
use crate::s3::address::Address;
use crate::spec::{Credentials, Role};
pub(crate) use command::CredentialCommand;
use instance::InstanceRole;
use role::AssumedRole;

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
    Role(Box<AssumedRole>),
}

/// What a source of keys takes from its bucket.
pub(crate) struct KeyContext<'a> {
    pub provider: &'static Provider,
    pub environment: Environment<'a>,
    /// Only a role needs it, and missing keys are reported before a missing region.
    pub address: Result<&'a Address, Cause>,
    pub ca_file: Option<&'a Path>,
}

/// Times are by the wall clock, which unlike the monotonic one runs on through a suspend.
#[derive(Clone)]
struct Cached {
    keys: Arc<AwsCredential>,
    renew_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

impl CredentialCache {
    pub fn new(credentials: Option<&Credentials>, context: &KeyContext) -> Result<Self, Cause> {
        let KeyContext { provider, environment, .. } = *context;
        let assume =
            |role: &Role| AssumedRole::new(role, context).map(|it| Source::Role(it.into()));
        let source = match credentials {
            None => match role_from_environment(provider, environment)? {
                Some(role) => assume(&role)?,
                None => Source::Fixed(from_environment(provider, environment)?),
            },
            Some(Credentials::Role(role)) => assume(role)?,
            Some(Credentials::Command { command, directory }) => {
                Source::Command(CredentialCommand::new(command, directory))
            }
            Some(Credentials::InstanceRole) => {
                Source::Instance(InstanceRole::new(&provider.metadata, environment)?)
            }
        };
        Ok(Self { source, cached: Mutex::default(), renewal: tokio::sync::Mutex::default() })
    }

    /// The role that the keys are of, if one is assumed.
    pub fn role(&self) -> Option<&str> {
        if let Source::Role(assumed) = &self.source { Some(&assumed.role.arn) } else { None }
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
                Ok(cached) => {
                    *failure = None;
                    return Ok(self.cached().insert(cached).keys.clone());
                }
                Err(cause) => {
                    if failure.is_none() && unexpired().is_some() {
                        tracing::warn!("the present keys are used until they expire: {cause}");
                    }
                    failure.insert((SystemClock.instant(), cause)).1.clone()
                }
            },
        };
        unexpired().ok_or(cause)
    }

    async fn fetch(&self) -> Result<Cached, Cause> {
        let parse = |json: Vec<u8>| IssuedCredentials::from_json(&json);
        let (source, issued) = match &self.source {
            Source::Fixed(keys) => return Ok(Cached::new(keys.clone(), None)),
            Source::Command(command) => (command.to_string(), command.run().await.and_then(parse)),
            Source::Instance(role) => {
                ("the instance role".to_owned(), role.fetch().await.and_then(parse))
            }
            Source::Role(assumed) => {
                (format!("the role {}", assumed.role.arn), assumed.fetch().await)
            }
        };
        let cached = issued.and_then(Cached::of);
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

/// What a command prints, or a service answers. The aliases are their other spellings.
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

impl IssuedCredentials {
    /// Reads the keys, or a token service's reply, which has them under `Credentials`.
    fn from_json(json: &[u8]) -> Result<Self, String> {
        let read = serde_json::from_slice::<serde_json::Value>(json)
            .and_then(|value| Self::deserialize(value.get("Credentials").unwrap_or(&value)));
        // The parser's own message would quote the text.
        read.map_err(|_| {
            "must give JSON with AccessKeyId and SecretAccessKey, and any Expiration in RFC 3339"
                .into()
        })
    }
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

    fn of(issued: IssuedCredentials) -> Result<Self, String> {
        if let Some(expiration) = issued.expiration.filter(|time| *time <= now()) {
            return Err(format!("gave keys that expired at {expiration}; check it and the clock"));
        }
        let keys = usable(issued.access_key_id, issued.secret_access_key, issued.session_token);
        Ok(Self::new(keys.ok_or("gave an empty or garbled key")?, issued.expiration))
    }
}

/// The role that a pod is given through variables. Keys in the environment come before it.
fn role_from_environment(
    provider: &Provider,
    environment: Environment,
) -> Result<Option<Role>, Cause> {
    let variables = &provider.web_identity;
    let (None, Some(arn), Some(file)) = (
        environment(provider.key_id_variable),
        environment(variables.role),
        environment(variables.token_file),
    ) else {
        return Ok(None);
    };
    let role = Role {
        arn,
        web_identity_token_file: Some(file.into()),
        session_name: environment(variables.session_name),
        oidc_provider: variables.oidc_provider.and_then(environment),
        ..Role::default()
    };
    role.validate(variables.role).map_err(|error| Cause::new(error.to_string()))?;
    Ok(Some(role))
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
