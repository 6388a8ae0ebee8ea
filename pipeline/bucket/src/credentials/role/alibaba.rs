//! Alibaba Cloud's STS protocol: a query, signed with ACS3-HMAC-SHA256, and a reply in JSON.

use std::collections::BTreeMap;

use aws_lc_rs::{digest, hmac};
use object_store::aws::AwsCredential;
use url::{Position, Url};

use super::{AssumedRole, FORM, Identity, Refusal, Request};
use crate::credentials::{IssuedCredentials, now};
use crate::s3::address::{Address, is_loopback, region_in_host};
use crate::s3::request::query_string;

const VERSION: &str = "2015-04-01";
const ALGORITHM: &str = "ACS3-HMAC-SHA256";

type Headers = BTreeMap<&'static str, String>;

pub(super) fn endpoint(Address { url, .. }: &Address) -> String {
    let Some(host) = url.domain().filter(|_| !is_loopback(url)) else {
        return url.origin().ascii_serialization();
    };
    match region_in_host(host).filter(|region| !region.starts_with("accelerate")) {
        // A machine that uses the internal endpoint may have no other route.
        Some(region) if host.contains("-internal.") => format!("sts-vpc.{region}.aliyuncs.com"),
        Some(region) if host.ends_with(".aliyuncs.com") => format!("sts.{region}.aliyuncs.com"),
        _ => "sts.aliyuncs.com".to_owned(),
    }
}

pub(super) fn request(
    role: &AssumedRole,
    mut parameters: Vec<(&str, String)>,
    identity: Identity,
) -> Result<Request, String> {
    let time = now().format("%Y-%m-%dT%H:%M:%SZ").to_string();
    let nonce = format!("{:032x}", fastrand::u128(..));
    let mut headers = Headers::from([("x-acs-version", VERSION.to_owned())]);
    let (query, body) = match identity {
        Identity::Keys(keys) => {
            let query = query_string(parameters);
            headers.extend([
                ("x-acs-action", "AssumeRole".to_owned()),
                ("x-acs-date", time),
                ("x-acs-signature-nonce", nonce),
            ]);
            sign(&role.endpoint, &query, &mut headers, keys);
            (query, String::new())
        }
        // The token goes in the body, since proxies log queries.
        Identity::Token(token) => {
            let action = "AssumeRoleWithOIDC".to_owned();
            headers.extend([("x-acs-action", action.clone()), ("content-type", FORM.to_owned())]);
            parameters.push(("OIDCToken", token.to_owned()));
            parameters.extend(role.role.oidc_provider.clone().map(|it| ("OIDCProviderArn", it)));
            let query = query_string(vec![
                ("Action", action),
                ("Format", "json".to_owned()),
                ("SignatureNonce", nonce),
                ("Timestamp", time),
                ("Version", VERSION.to_owned()),
            ]);
            (query, query_string(parameters))
        }
    };
    let request = http::Request::post(format!("{}?{query}", role.endpoint));
    let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
    request.header("accept", "application/json").body(body).map_err(|error| error.to_string())
}

/// Signs a POST with no body. `query` is sorted and encoded.
fn sign(endpoint: &Url, query: &str, headers: &mut Headers, keys: &AwsCredential) {
    let sha256 = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
    headers.insert("host", endpoint[Position::BeforeHost..Position::AfterPort].to_owned());
    headers.insert("x-acs-content-sha256", sha256(""));
    if let Some(token) = &keys.token {
        headers.insert("x-acs-accesskey-id", keys.key_id.clone());
        headers.insert("x-acs-security-token", token.clone());
    }
    let names = Vec::from_iter(headers.keys().copied()).join(";");
    let lines = String::from_iter(headers.iter().map(|(name, value)| format!("{name}:{value}\n")));
    let canonical = format!("POST\n{}\n{query}\n{lines}\n{names}\n{}", endpoint.path(), sha256(""));
    let key = hmac::Key::new(hmac::HMAC_SHA256, keys.secret_key.as_bytes());
    let signature = hmac::sign(&key, format!("{ALGORITHM}\n{}", sha256(&canonical)).as_bytes());
    let (id, signature) = (&keys.key_id, hex::encode(signature));
    let value = format!("{ALGORITHM} Credential={id},SignedHeaders={names},Signature={signature}");
    headers.insert("authorization", value);
}

pub(super) fn reply(json: &[u8]) -> Result<IssuedCredentials, Refusal> {
    IssuedCredentials::from_json(json).map_err(|_| serde_json::from_slice(json).unwrap_or_default())
}
