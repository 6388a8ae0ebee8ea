//! A bucket's settings, as job files give them and the home stores them, and their checks.
//!
//! Checking reads neither the environment nor the network, so it gives one answer everywhere.

mod key_source;

use std::path::{Path, PathBuf};

use logferry_record::SettingError;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::key_source::{Credentials, Role};
use crate::provider::{AWS, OSS, Provider};

/// Where a bucket is and how to reach it.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq, Eq, Hash, Debug)]
pub struct BucketSpec {
    /// An absolute directory, `s3://NAME` or `oss://NAME`. A path after the name is a prefix.
    pub url: String,
    /// The store's address, when it is not the provider's own.
    pub endpoint: Option<String>,
    /// The bucket's region.
    pub region: Option<String>,
    /// Where keys come from, when not from the environment.
    pub credentials: Option<Credentials>,
    /// The class of published objects, when not the bucket's own.
    pub storage_class: Option<String>,
    /// Where requests name the bucket, when not where its kind of store usually wants it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub addressing: Option<Addressing>,
    /// Certificates to trust beside the system's, in PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
    /// How the store is to encrypt objects, when not by the bucket's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// The key for that, when not the service's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kms_key: Option<String>,
    /// Of a named bucket: the roles that jobs may choose from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<Role>>,
    /// Of a job's bucket: the role that the job chose, which `credentials` then assumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
}

/// Where a request names its bucket.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Addressing {
    /// At the start of the path.
    Path,
    /// In front of the endpoint's host.
    Virtual,
    /// Nowhere, since the endpoint is the bucket's own address.
    Cname,
}

/// Who keeps the key with which the store encrypts objects.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[serde(rename_all = "snake_case")]
pub enum Encryption {
    /// The store itself.
    Provider,
    /// A key management service.
    Kms,
}

/// What a bucket's URL names.
pub(crate) enum Location {
    Directory(PathBuf),
    Remote(Remote),
}

pub(crate) struct Remote {
    pub provider: &'static Provider,
    pub name: String,
    /// Empty, or ending in a slash.
    pub prefix: String,
    /// As the protocol spells it.
    pub storage_class: Option<String>,
}

impl BucketSpec {
    /// Refuses settings that cannot work. A problem with `url` is reported under the key `bucket`.
    pub fn validate(&self) -> Result<(), SettingError> {
        self.locate().map(drop)
    }

    /// Refuses text that is not the address of a service, as `endpoint` must be.
    pub fn check_address(text: &str) -> Result<(), String> {
        parse_endpoint(text).map(drop)
    }

    /// Whether it says nothing at all.
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// This named bucket as a job has it, unless the job chose a `role` that it does not list. The
    /// bucket's own keys assume the role, unless that has a source of its own.
    pub fn for_job(&self, role: Option<&str>) -> Option<Self> {
        let bucket = Self { roles: None, ..self.clone() };
        let Some(arn) = role else { return Some(bucket) };
        // Alibaba Cloud's console and its API spell one role in different letter cases.
        let is_chosen =
            |it: &&Role| it.arn == arn || it.is_alibaba() && it.arn.eq_ignore_ascii_case(arn);
        let mut role = self.roles.iter().flatten().find(is_chosen)?.clone();
        if role.web_identity_token_file.is_none() {
            role.source = role.source.or(bucket.credentials);
        }
        if let Some(Credentials::Role(source)) = &role.source {
            role.sts_endpoint = role.sts_endpoint.or(source.sts_endpoint.clone());
        }
        let credentials = Some(Credentials::Role(role.into()));
        Some(Self { credentials, role: Some(arn.to_owned()), ..bucket })
    }

    pub(crate) fn locate(&self) -> Result<Location, SettingError> {
        match self.url.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('/') => {
                self.remote(scheme, rest).map(Location::Remote)
            }
            _ => self.directory().map(Location::Directory),
        }
    }

    fn directory(&self) -> Result<PathBuf, SettingError> {
        if !Path::new(&self.url).is_absolute() || self.url.contains('\0') {
            let message = "give an absolute directory, s3://NAME or oss://NAME";
            return Err(SettingError::new("bucket", message));
        }
        let remote_settings = [
            ("endpoint", self.endpoint.is_some()),
            ("region", self.region.is_some()),
            ("credentials", self.credentials.is_some()),
            ("storage_class", self.storage_class.is_some()),
            ("addressing", self.addressing.is_some()),
            ("ca_file", self.ca_file.is_some()),
            ("encryption", self.encryption.is_some()),
            ("kms_key", self.kms_key.is_some()),
            ("roles", self.roles.is_some()),
        ];
        match remote_settings.into_iter().find(|(_, given)| *given) {
            Some((key, _)) => Err(SettingError::new(
                key,
                "a directory has no such setting; remove it, or use an s3:// or oss:// bucket",
            )),
            None => Ok(Path::new(&self.url).components().collect()),
        }
    }

    fn remote(&self, scheme: &str, rest: &str) -> Result<Remote, SettingError> {
        let refuse = |key| move |message: String| SettingError::new(key, message);
        let provider = [&AWS, &OSS].into_iter().find(|it| it.scheme.eq_ignore_ascii_case(scheme));
        let provider = provider.ok_or_else(|| {
            refuse("bucket")(format!(
                "{scheme}:// is not supported; give a directory, oss://NAME or s3://NAME \
                 (with `endpoint` for another store that speaks S3)"
            ))
        })?;
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if !is_name(name) {
            let message =
                "a bucket's name is letters, digits, dots and hyphens, as in s3://my-logs";
            return Err(SettingError::new("bucket", message));
        }
        let mut prefix = prefix.trim_end_matches('/').to_owned();
        if !prefix.is_empty() {
            check_key(&prefix).map_err(refuse("bucket"))?;
            prefix.push('/');
        }
        if let Some(endpoint) = &self.endpoint {
            parse_endpoint(endpoint).map_err(refuse("endpoint"))?;
        }
        if let Some(region) = &self.region {
            check_region(region).map_err(refuse("region"))?;
        }
        self.credentials.iter().try_for_each(|it| it.validate("credentials"))?;
        for (index, role) in self.roles.iter().flatten().enumerate() {
            role.validate(&format!("roles.#{index}"))?;
        }
        self.check_kms_key().map_err(refuse("kms_key"))?;
        let class = self.storage_class.as_deref().map(|class| self.wire_class(provider, class));
        let storage_class = class.transpose().map_err(refuse("storage_class"))?;
        Ok(Remote { provider, name: name.to_owned(), prefix, storage_class })
    }

    fn check_kms_key(&self) -> Result<(), String> {
        match &self.kms_key {
            Some(_) if self.encryption != Some(Encryption::Kms) => {
                Err("it needs encryption = \"kms\"; add that".into())
            }
            Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err("it has a space or an unusual character; give the key's id or ARN".into())
            }
            _ => Ok(()),
        }
    }

    fn wire_class(&self, provider: &Provider, class: &str) -> Result<String, String> {
        if let Some(known) = provider.storage_class(class) {
            return Ok(known.to_owned());
        }
        // Other stores that speak S3 have classes of their own.
        if *provider == AWS && self.endpoint.is_some() && is_name(class) {
            return Ok(class.to_owned());
        }
        let known: Vec<_> = provider.storage_classes.iter().map(|(own, _)| *own).collect();
        Err(format!("unknown class {class:?}; use one of {}", known.join(", ")))
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= 255
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub(crate) fn check_region(region: &str) -> Result<(), String> {
    if is_name(region) {
        return Ok(());
    }
    Err(format!("{region:?} is not a region; write it as in eu-west-1 or cn-hangzhou"))
}

/// Reads an endpoint, taking a bare host for HTTPS. A refusal never quotes it: it may hold a key.
pub(crate) fn parse_endpoint(text: &str) -> Result<Url, String> {
    let url = if text.contains("://") { text.parse() } else { format!("https://{text}").parse() };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && (url.password(), url.query(), url.fragment()) == (None, None, None)
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    url.ok()
        .filter(is_plain)
        .ok_or_else(|| "write it as https://HOST or http://HOST:PORT, with no keys in it".into())
}

/// Accepts the keys that mean the same in every kind of bucket, and stay inside it.
pub(crate) fn check_key(key: &str) -> Result<(), String> {
    let problem = if key.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        "has an empty, `.` or `..` part"
    } else if key.contains(|c: char| c.is_ascii_control()) {
        "has a control character"
    } else {
        return Ok(());
    };
    Err(format!("the path {key:?} {problem}; remove it"))
}
