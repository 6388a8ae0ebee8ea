//! Asks an EC2 or ECS machine's metadata service for the keys of its role.
//!
//! Both clouds have the same three steps: get a session token, the role's name, then its keys.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use url::Url;

use crate::error::{Cause, root_cause};
use crate::provider::{Environment, Metadata};
use crate::s3::transport::client_for;
use crate::spec::parse_endpoint;

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct InstanceRole {
    metadata: &'static Metadata,
    endpoint: Url,
    client: Client,
}

impl InstanceRole {
    pub fn new(metadata: &'static Metadata, environment: Environment) -> Result<Self, Cause> {
        let variable = metadata.endpoint_variable;
        let endpoint =
            parse_endpoint(environment(variable).as_deref().unwrap_or(metadata.endpoint))
                .map_err(|fix| Cause::new(format!("{variable}: {fix}")))?;
        let client = client_for(&endpoint, None, |builder| builder.no_proxy().timeout(TIMEOUT))?;
        Ok(Self { metadata, endpoint, client })
    }

    /// The keys as JSON, or the rest of a sentence about the role.
    pub async fn fetch(&self) -> Result<Vec<u8>, String> {
        let Metadata { token_header, roles_path, .. } = *self.metadata;
        let base = self.endpoint.as_str().trim_end_matches('/');
        let session = self.client.put(format!("{base}/latest/api/token"));
        let session = session.header(format!("{token_header}-ttl-seconds"), "60");
        let token = self.text(session.header("content-length", "0")).await?;
        let get = |role: &str| {
            self.client.get(format!("{base}/{roles_path}{role}")).header(token_header, token.trim())
        };
        let roles = self.text(get("")).await?;
        let keys = self.text(get(roles.lines().next().unwrap_or_default().trim())).await?;
        Ok(keys.into_bytes())
    }

    async fn text(&self, request: RequestBuilder) -> Result<String, String> {
        let answer = async { request.send().await?.error_for_status()?.text().await };
        answer.await.map_err(|error| {
            let cause = error.status().map_or_else(|| root_cause(&error), |code| code.to_string());
            format!(
                "is not available from {} ({cause}); attach a role to this machine",
                self.endpoint
            )
        })
    }
}
