//! A bucket's settings, as job files give them and the home stores them, and their checks.
//!
//! Checking reads neither the environment nor the network, so it gives one answer everywhere.

use std::fmt;
use std::path::{Path, PathBuf};

use logferry_record::SettingError;
use serde::de::{self, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Url;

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
}

/// A source of temporary keys, written `{ command = [...] }` or `"instance_role"`.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Credentials {
    /// A program that follows the `credential_process` convention.
    Command {
        /// The program and its arguments.
        command: Vec<String>,
        /// Where it runs. Empty, which it is when left out, means the current directory.
        directory: PathBuf,
    },
    /// The role of the EC2 or ECS machine.
    InstanceRole,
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
        if let Some(Credentials::Command { command, .. }) = &self.credentials
            && command.first().is_none_or(String::is_empty)
        {
            return Err(SettingError::new("credentials", "`command` must name a program"));
        }
        let class = self.storage_class.as_deref().map(|class| self.wire_class(provider, class));
        let storage_class = class.transpose().map_err(refuse("storage_class"))?;
        Ok(Remote { provider, name: name.to_owned(), prefix, storage_class })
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

const INSTANCE_ROLE: &str = "instance_role";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandTable {
    command: Vec<String>,
    #[serde(default)]
    directory: PathBuf,
}

impl Serialize for Credentials {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Self::InstanceRole => serializer.serialize_str(INSTANCE_ROLE),
            Self::Command { command, directory } => {
                CommandTable { command, directory }.serialize(serializer)
            }
        }
    }
}

// By hand, because an untagged enum's refusal does not say what would have been right.
impl<'de> Deserialize<'de> for Credentials {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CredentialsVisitor)
    }
}

struct CredentialsVisitor;

impl<'de> de::Visitor<'de> for CredentialsVisitor {
    type Value = Credentials;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "\"{INSTANCE_ROLE}\" or {{ command = [\"program\", \"argument\"] }}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Credentials, E> {
        match text {
            INSTANCE_ROLE => Ok(Credentials::InstanceRole),
            // Not quoted: someone may have pasted a key here.
            _ => Err(E::invalid_value(de::Unexpected::Other("other text"), &self)),
        }
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Credentials, A::Error> {
        let CommandTable { command, directory } =
            CommandTable::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Credentials::Command { command, directory })
    }
}
