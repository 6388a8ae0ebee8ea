//! Works out a bucket's HTTP address and signing region from its settings and the environment.

use url::{Host, Url};

use crate::error::Cause;
use crate::provider::{Environment, OSS};
use crate::spec::{BucketSpec, Remote, check_region, parse_endpoint};

pub(crate) struct Address {
    /// Names the bucket, in its host or in its path.
    pub url: Url,
    pub region: String,
}

impl Address {
    pub fn resolve(
        remote: &Remote,
        spec: &BucketSpec,
        environment: Environment,
    ) -> Result<Self, Cause> {
        let Remote { provider, name, .. } = remote;
        // A setting's value, and what to call it in a refusal.
        let setting = |key, own: &Option<String>, variables: &[&'static str]| {
            let variable = || variables.iter().find_map(|&name| Some((name, environment(name)?)));
            own.clone().map(|value| (key, value)).or_else(variable)
        };
        let refuse = |source: &str, fix| Cause::new(format!("{source}: {fix}"));
        let endpoint = setting("endpoint", &spec.endpoint, provider.endpoint_variables)
            .map(|(source, text)| parse_endpoint(&text).map_err(|fix| refuse(source, fix)))
            .transpose()?;
        let region = setting("region", &spec.region, provider.region_variables)
            .map(|(source, text)| match check_region(&text) {
                Ok(()) => Ok(text.strip_prefix("oss-").unwrap_or(&text).to_owned()),
                Err(fix) => Err(refuse(source, fix)),
            })
            .transpose()?
            .or_else(|| endpoint.as_ref()?.domain().and_then(region_in_host));

        let is_oss = **provider == OSS;
        if is_oss && endpoint.is_none() && region.is_none() {
            return Err(Cause::new("no region; set `region` (as in cn-hangzhou) or OSS_REGION"));
        }
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        let url = match endpoint {
            Some(endpoint) => at_endpoint(&endpoint, name, is_oss),
            None if is_oss => format!("https://{name}.s3.oss-{region}.aliyuncs.com"),
            None => at_amazon(name, &region),
        };
        let url = parse_endpoint(&url).map_err(|fix| refuse("endpoint", fix))?;
        Ok(Self { url, region })
    }

    /// The URL to which `/KEY` is added.
    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }
}

fn at_amazon(name: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    // A dotted name does not match Amazon's certificate, and some old names cannot be hosts.
    if name.contains(|c: char| c == '.' || c == '_' || c.is_ascii_uppercase()) {
        format!("https://s3.{region}.{domain}/{name}")
    } else {
        format!("https://{name}.s3.{region}.{domain}")
    }
}

/// OSS accepts only the bucket in the host. Other stores are surest with it in the path.
fn at_endpoint(endpoint: &Url, name: &str, is_oss: bool) -> String {
    let base = endpoint.as_str().trim_end_matches('/');
    match endpoint.domain().filter(|_| !is_loopback(endpoint)) {
        Some(host) if is_oss || host.ends_with(".aliyuncs.com") => match host.split_once('.') {
            // The console shows a bucket's endpoint with its name in front.
            Some((first, rest)) if first == name && region_in_host(rest).is_some() => base.into(),
            _ => base.replacen("://", &format!("://{name}."), 1),
        },
        _ => format!("{base}/{name}"),
    }
}

fn region_in_host(host: &str) -> Option<String> {
    if let Some(rest) = host.strip_suffix(".aliyuncs.com") {
        let region = rest.rsplit('.').next()?.strip_prefix("oss-")?;
        return Some(region.trim_end_matches("-internal").to_owned());
    }
    let rest = host.trim_end_matches(".cn").strip_suffix(".amazonaws.com")?;
    Some(rest.strip_prefix("s3.")?.rsplit('.').next()?.to_owned())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
