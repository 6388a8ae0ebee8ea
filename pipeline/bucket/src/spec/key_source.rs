//! The settings that say where a bucket's keys come from. They are stored in the home, and hold no
//! secret.

use std::fmt;
use std::path::PathBuf;

use logferry_record::SettingError;
use serde::de::{self, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::parse_endpoint;

const INSTANCE_ROLE: &str = "instance_role";

/// A source of temporary keys, written `{ role = "…" }`, `{ command = [...] }` or `"instance_role"`.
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
    /// A role that is assumed through a security token service.
    Role(Box<Role>),
}

/// A role, and how to assume it.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq, Eq, Hash, Debug)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// Its name: `acs:ram::…` at Alibaba Cloud, and `arn:…` elsewhere.
    #[serde(rename = "role")]
    pub arn: String,
    /// The value that its trust policy asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// The token service's address, when it is not the usual one for the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sts_endpoint: Option<String>,
    /// What audit logs call the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_name: Option<String>,
    /// How long keys are to last, when not for the service's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_seconds: Option<u64>,
    /// The keys that assume it, when not those in the environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Credentials>,
    /// A file with an OpenID Connect token, which assumes it in place of keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_identity_token_file: Option<PathBuf>,
    /// The issuer of that token, as Alibaba Cloud names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc_provider: Option<String>,
}

impl Credentials {
    /// Refuses settings that cannot work. `key` is the path of this setting.
    pub(super) fn validate(&self, key: &str) -> Result<(), SettingError> {
        match self {
            Self::Command { command, .. } if command.first().is_none_or(String::is_empty) => {
                Err(SettingError::new(key, "`command` must name a program"))
            }
            Self::Role(role) => role.validate(key),
            _ => Ok(()),
        }
    }
}

impl Role {
    pub(crate) fn is_alibaba(&self) -> bool {
        self.arn.starts_with("acs:ram::")
    }

    pub(crate) fn validate(&self, key: &str) -> Result<(), SettingError> {
        let refuse = |name, message: &str| Err(SettingError::new(format!("{key}.{name}"), message));
        let is_plain = self.arn.bytes().all(|byte| byte.is_ascii_graphic());
        if !(self.is_alibaba() || self.arn.starts_with("arn:")) || !is_plain {
            return refuse(
                "role",
                "write it in full, as in arn:aws:iam::123456789012:role/shipper or \
                 acs:ram::1234567890123456:role/shipper",
            );
        }
        if let Some(Err(fix)) = self.sts_endpoint.as_deref().map(parse_endpoint) {
            return refuse("sts_endpoint", &fix);
        }
        let is_session_name = |name: &String| {
            (2..=64).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || ".@_-".contains(c))
        };
        if !self.session_name.iter().all(is_session_name) {
            return refuse("session_name", "give 2 to 64 letters, digits and . @ _ -");
        }
        let uses_token = self.web_identity_token_file.is_some();
        let needless = "a web identity token assumes the role by itself; remove this";
        match (uses_token && self.is_alibaba(), &self.oidc_provider) {
            _ if uses_token && self.source.is_some() => refuse("source", needless),
            _ if uses_token && self.external_id.is_some() => refuse("external_id", needless),
            (true, None) => refuse(
                "oidc_provider",
                "missing; add it, as in oidc_provider = \"acs:ram::1234567890123456:oidc-provider/NAME\"",
            ),
            (false, Some(_)) => refuse(
                "oidc_provider",
                "only an acs:ram:: role with a `web_identity_token_file` takes this; remove it",
            ),
            _ => self.source.iter().try_for_each(|it| it.validate(&format!("{key}.source"))),
        }
    }
}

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
            Self::Role(role) => role.serialize(serializer),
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
        write!(formatter, "\"{INSTANCE_ROLE}\", or a table with a `role` or a `command`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Credentials, E> {
        match text {
            INSTANCE_ROLE => Ok(Credentials::InstanceRole),
            // Not quoted: someone may have pasted a key here.
            _ => Err(E::invalid_value(de::Unexpected::Other("other text"), &self)),
        }
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Credentials, A::Error> {
        let table = Value::deserialize(MapAccessDeserializer::new(map))?;
        let credentials = match table.get("role") {
            Some(_) => serde_json::from_value(table).map(Credentials::Role),
            None => serde_json::from_value(table).map(|CommandTable { command, directory }| {
                Credentials::Command { command, directory }
            }),
        };
        credentials.map_err(de::Error::custom)
    }
}
