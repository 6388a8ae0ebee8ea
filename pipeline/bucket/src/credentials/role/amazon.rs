//! Amazon's STS protocol: a form, signed with Signature Version 4, and a reply in XML.

use http::header::CONTENT_TYPE;
use object_store::aws::AwsAuthorizer;
use serde::Deserialize;

use super::{AssumedRole, FORM, Identity, Refusal, Request};
use crate::credentials::IssuedCredentials;
use crate::s3::address::{Address, amazon_domain, is_at_amazon};
use crate::s3::request::query_string;

pub(super) fn endpoint(Address { endpoint, region, .. }: &Address) -> String {
    match endpoint {
        Some(endpoint) if !is_at_amazon(endpoint) => endpoint.origin().ascii_serialization(),
        _ => format!("sts.{region}.{}", amazon_domain(region)),
    }
}

pub(super) fn request(
    role: &AssumedRole,
    mut parameters: Vec<(&str, String)>,
    identity: Identity,
) -> Result<Request, String> {
    parameters.push(("Version", "2011-06-15".into()));
    match identity {
        Identity::Keys(_) => parameters.push(("Action", "AssumeRole".into())),
        Identity::Token(token) => parameters.extend([
            ("Action", "AssumeRoleWithWebIdentity".into()),
            ("WebIdentityToken", token.into()),
        ]),
    }
    let form = query_string(parameters);
    let request = http::Request::post(role.endpoint.as_str()).header(CONTENT_TYPE, FORM);
    let mut request = request.body(form.clone().into()).map_err(|error| error.to_string())?;
    if let Identity::Keys(keys) = identity {
        let signer = AwsAuthorizer::new(keys, "sts", &role.region);
        signer.try_authorize(&mut request, None).map_err(|error| error.to_string())?;
    }
    Ok(request.map(|_| form))
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "AssumeRoleResult", alias = "AssumeRoleWithWebIdentityResult")]
    result: Option<Assumed>,
    #[serde(rename = "Error")]
    error: Option<Refusal>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Assumed {
    credentials: IssuedCredentials,
}

pub(super) fn reply(xml: &[u8]) -> Result<IssuedCredentials, Refusal> {
    match quick_xml::de::from_reader(xml) {
        Ok(Reply { result: Some(assumed), .. }) => Ok(assumed.credentials),
        Ok(Reply { error: Some(refusal), .. }) => Err(refusal),
        _ => Err(Refusal::default()),
    }
}
