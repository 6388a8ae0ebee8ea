//! Assumes a role through a security token service (STS), with other keys or a web identity token.
//!
//! The role's name chooses the protocol: Alibaba Cloud's for `acs:ram::…`, and otherwise Amazon's,
//! which MinIO speaks too. Every failure names the role.

mod alibaba;
mod amazon;

use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use object_store::aws::AwsCredential;
use reqwest::Client;
use serde::Deserialize;
use url::Url;

use super::{CredentialCache, IssuedCredentials, KeyContext};
use crate::error::{Cause, excerpt, root_cause};
use crate::provider::Environment;
use crate::s3::address::Address;
use crate::s3::transport::{client_for, connection_fix};
use crate::spec::{Role, parse_endpoint};

const TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES_MAX: usize = 64 << 10;
const SESSION_NAME: &str = "logferry";
const FORM: &str = "application/x-www-form-urlencoded";

pub(super) struct AssumedRole {
    pub role: Role,
    /// Absent if a token assumes the role.
    source: Option<CredentialCache>,
    endpoint: Url,
    region: String,
    client: Client,
}

/// What shows the service who is asking.
enum Identity<'a> {
    Keys(&'a AwsCredential),
    Token(&'a str),
}

type Request = http::Request<String>;

/// A service's error reply.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Refusal {
    code: String,
    message: String,
}

impl AssumedRole {
    pub fn new(role: &Role, context: &KeyContext) -> Result<Self, Cause> {
        let named =
            |cause: Cause| Cause::new(format!("cannot assume the role {}: {cause}", role.arn));
        let source = role.web_identity_token_file.is_none().then_some(role.source.as_ref());
        let source = source.map(|source| CredentialCache::new(source, context));
        let source = source.transpose().map_err(named)?;
        let address = context.address.clone().map_err(named)?;
        let endpoint = sts_endpoint(role, address, context.environment).map_err(named)?;
        let client = client_for(&endpoint, context.ca_file, |builder| builder.timeout(TIMEOUT))?;
        Ok(Self { role: role.clone(), source, endpoint, region: address.region.clone(), client })
    }

    /// New keys, or the rest of a sentence that starts with the role's name.
    pub fn fetch(&self) -> BoxFuture<'_, Result<IssuedCredentials, String>> {
        // Boxed, since the source's keys may be another role's.
        Box::pin(async { self.assume().await.map_err(|why| format!("cannot be assumed: {why}")) })
    }

    async fn assume(&self) -> Result<IssuedCredentials, String> {
        let request = match (&self.source, &self.role.web_identity_token_file) {
            (Some(source), _) => {
                let keys = source.current().await.map_err(|cause| cause.text)?;
                self.request(Identity::Keys(&keys))?
            }
            // The file is read each time, since whatever issues the token replaces it.
            (None, Some(file)) => self.request(Identity::Token(&read_token(file).await?))?,
            (None, None) => unreachable!("a role without a token has a source"),
        };
        let (status, body) = self.send(request).await?;
        let reply =
            if self.role.is_alibaba() { alibaba::reply(&body) } else { amazon::reply(&body) };
        reply.map_err(|refusal| {
            // The source's keys may be what the service objects to.
            self.source.iter().for_each(CredentialCache::invalidate);
            self.describe(status, &refusal)
        })
    }

    fn request(&self, identity: Identity) -> Result<Request, String> {
        let Role { arn, session_name, external_id, duration_seconds, .. } = &self.role;
        let mut parameters = vec![
            ("RoleArn", arn.clone()),
            ("RoleSessionName", session_name.as_deref().unwrap_or(SESSION_NAME).to_owned()),
        ];
        parameters.extend(external_id.clone().map(|id| ("ExternalId", id)));
        parameters.extend(duration_seconds.map(|it| ("DurationSeconds", it.to_string())));
        match self.role.is_alibaba() {
            true => alibaba::request(self, parameters, identity),
            false => amazon::request(self, parameters, identity),
        }
    }

    async fn send(&self, request: Request) -> Result<(StatusCode, bytes::Bytes), String> {
        let origin = self.origin();
        let unreachable = |error: &(dyn std::error::Error + 'static)| {
            let cause = root_cause(error);
            let fix = connection_fix(&cause).unwrap_or("check `sts_endpoint` and the network");
            format!("no answer from {origin}: {cause}; {fix}")
        };
        let (head, body) = request.into_parts();
        let request = self.client.post(head.uri.to_string()).headers(head.headers);
        let request = request.header("content-length", body.len()).body(body);
        let reply =
            http::Response::from(request.send().await.map_err(|error| unreachable(&error))?);
        let status = reply.status();
        let body = Limited::new(reply.into_body(), REPLY_BYTES_MAX).collect().await;
        Ok((status, body.map_err(|error| unreachable(&*error))?.to_bytes()))
    }

    fn origin(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }

    fn describe(&self, status: StatusCode, Refusal { code, message }: &Refusal) -> String {
        let is_token = self.source.is_none();
        let says = |words: &[&str]| words.iter().any(|word| code.contains(word));
        let fix = match status.as_u16() {
            429 | 500.. => "the service is busy or down; wait",
            _ if code.is_empty() => "check that `sts_endpoint` is a security token service",
            _ if says(&["Throttling"]) => "the service is busy or down; wait",
            _ if says(&["TimeStamp", "RequestExpired", "TimeTooSkewed"]) => {
                "set this machine's clock"
            }
            _ if says(&["EntityNotExist"]) => "create the role, or correct its name",
            _ if is_token => "check the token, and that the role trusts its issuer",
            _ if says(&["Signature", "AccessKey", "Token"]) => {
                "the keys that assume it are wrong or have expired; replace them"
            }
            401 | 403 => {
                "check that the keys may assume it, that the role trusts them, and `external_id`"
            }
            _ => "check `credentials`",
        };
        // A refused signature's message repeats the request, with its security token.
        let is_quoted = !message.is_empty() && !says(&["Signature"]);
        let message = if is_quoted { format!(" ({})", excerpt(message)) } else { String::new() };
        let is_name =
            code.len() <= 64 && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        let code = if is_name && !code.is_empty() { code } else { "with no keys" };
        format!("{} answered {} {code}{message}; {fix}", self.origin(), status.as_u16())
    }
}

/// The setting, or else the bucket's own server if that is of neither cloud, or else the cloud's
/// service in the bucket's region.
pub(crate) fn sts_endpoint(
    role: &Role,
    address: &Address,
    environment: Environment,
) -> Result<Url, Cause> {
    let variable = || environment("AWS_ENDPOINT_URL_STS").filter(|_| !role.is_alibaba());
    let endpoint = role.sts_endpoint.clone().or_else(variable).unwrap_or_else(|| {
        if role.is_alibaba() { alibaba::endpoint(address) } else { amazon::endpoint(address) }
    });
    parse_endpoint(&endpoint).map_err(|fix| Cause::new(format!("the STS endpoint: {fix}")))
}

async fn read_token(file: &Path) -> Result<String, String> {
    let token = tokio::fs::read_to_string(file).await;
    let token = token.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    match token.trim() {
        "" => Err(format!("{} is empty, and should hold a web identity token", file.display())),
        token => Ok(token.to_owned()),
    }
}
