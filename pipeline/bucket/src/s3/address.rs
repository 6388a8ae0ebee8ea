//! Works out a bucket's HTTP address and signing region from its settings and the environment.

use url::{Host, Url};

use crate::error::Cause;
use crate::provider::{Environment, OSS};
use crate::spec::{Addressing, BucketSpec, Remote, check_region, parse_endpoint};

pub(crate) struct Address {
    /// Names the bucket, in its host or in its path.
    pub url: Url,
    pub region: String,
    /// The endpoint that a setting or a variable gave.
    pub endpoint: Option<Url>,
    /// Whether the bucket's name was added to an endpoint that seems to have it already.
    pub repeats_bucket: bool,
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
        let url = match (&endpoint, spec.addressing) {
            (Some(endpoint), addressing) => {
                let addressing =
                    addressing.unwrap_or_else(|| usual_addressing(endpoint, name, is_oss));
                at_endpoint(endpoint.as_str(), name, addressing)
            }
            (None, Some(Addressing::Cname)) => {
                return Err(refuse(
                    "addressing",
                    "\"cname\" needs the bucket's own `endpoint`".into(),
                ));
            }
            (None, addressing) => {
                let endpoint = match is_oss {
                    true => format!("https://s3.oss-{region}.aliyuncs.com"),
                    false => format!("https://s3.{region}.{}", amazon_domain(&region)),
                };
                // A dotted name does not match Amazon's certificate, and some old names cannot be hosts.
                let fits_host = is_oss
                    || !name.contains(|c: char| c == '.' || c == '_' || c.is_ascii_uppercase());
                let usual = if fits_host { Addressing::Virtual } else { Addressing::Path };
                at_endpoint(&endpoint, name, addressing.unwrap_or(usual))
            }
        };
        let url = parse_endpoint(&url).map_err(|fix| refuse("endpoint", fix))?;
        let repeats_bucket = spec.addressing.is_none()
            && endpoint.as_ref().is_some_and(|endpoint| {
                let in_host =
                    endpoint.domain().is_some_and(|it| it.starts_with(&format!("{name}.")));
                let in_path = endpoint.path().trim_end_matches('/').ends_with(&format!("/{name}"));
                (in_host || in_path) && *endpoint != url
            });
        Ok(Self { url, region, endpoint, repeats_bucket })
    }

    /// The URL to which `/KEY` is added.
    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }
}

pub(crate) fn amazon_domain(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}

/// Whether `url` is Amazon's S3, and not just a machine in its cloud.
pub(crate) fn is_at_amazon(url: &Url) -> bool {
    let rest =
        url.domain().and_then(|it| it.trim_end_matches(".cn").strip_suffix(".amazonaws.com"));
    rest.is_some_and(|rest| rest.split('.').any(|label| label == "s3" || label.starts_with("s3-")))
}

/// OSS accepts only the bucket in the host. Other stores are surest with it in the path.
fn usual_addressing(endpoint: &Url, name: &str, is_oss: bool) -> Addressing {
    let Some(host) = endpoint.domain().filter(|_| !is_loopback(endpoint)) else {
        return Addressing::Path;
    };
    // Both clouds' consoles show a bucket's endpoint with its name in front.
    match host.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')) {
        Some(rest) if is_at_amazon(endpoint) && rest.starts_with("s3") => Addressing::Cname,
        Some(rest) if rest.ends_with(".aliyuncs.com") && region_in_host(rest).is_some() => {
            Addressing::Cname
        }
        _ if is_oss || host.ends_with(".aliyuncs.com") => Addressing::Virtual,
        _ => Addressing::Path,
    }
}

fn at_endpoint(endpoint: &str, name: &str, addressing: Addressing) -> String {
    let base = endpoint.trim_end_matches('/');
    match addressing {
        Addressing::Path => format!("{base}/{name}"),
        Addressing::Virtual => base.replacen("://", &format!("://{name}."), 1),
        Addressing::Cname => base.to_owned(),
    }
}

pub(crate) fn region_in_host(host: &str) -> Option<String> {
    if let Some(rest) = host.strip_suffix(".aliyuncs.com") {
        let region = rest.rsplit('.').next()?.strip_prefix("oss-")?;
        return Some(region.trim_end_matches("-internal").to_owned());
    }
    let rest = host.trim_end_matches(".cn").strip_suffix(".amazonaws.com")?;
    let (_, rest) =
        rest.rsplit_once("s3.").filter(|(front, _)| front.is_empty() || front.ends_with('.'))?;
    Some(rest.trim_end_matches(".vpce").rsplit('.').next()?.to_owned())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
