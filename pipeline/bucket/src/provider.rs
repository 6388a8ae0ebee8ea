//! What differs between Amazon S3 and Alibaba OSS: variables, storage classes, instance roles.

/// Looks up an environment variable. An empty one counts as unset.
pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn process_environment(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Provider {
    pub scheme: &'static str,
    pub key_id_variable: &'static str,
    pub secret_variable: &'static str,
    pub token_variable: &'static str,
    pub endpoint_variables: &'static [&'static str],
    pub region_variables: &'static [&'static str],
    /// Each storage class as its provider spells it, and as the S3 protocol does.
    pub storage_classes: &'static [(&'static str, &'static str)],
    pub metadata: Metadata,
    pub web_identity: WebIdentityVariables,
}

/// The variables with which the provider's Kubernetes service gives a pod its role.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct WebIdentityVariables {
    pub role: &'static str,
    pub token_file: &'static str,
    pub session_name: &'static str,
    pub oidc_provider: Option<&'static str>,
}

/// Where a machine asks for the keys of its role.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Metadata {
    pub endpoint: &'static str,
    pub endpoint_variable: &'static str,
    pub token_header: &'static str,
    pub roles_path: &'static str,
}

pub(crate) static AWS: Provider = Provider {
    scheme: "s3",
    key_id_variable: "AWS_ACCESS_KEY_ID",
    secret_variable: "AWS_SECRET_ACCESS_KEY",
    token_variable: "AWS_SESSION_TOKEN",
    endpoint_variables: &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"],
    region_variables: &["AWS_REGION", "AWS_DEFAULT_REGION"],
    storage_classes: &[
        ("STANDARD", "STANDARD"),
        ("STANDARD_IA", "STANDARD_IA"),
        ("ONEZONE_IA", "ONEZONE_IA"),
        ("INTELLIGENT_TIERING", "INTELLIGENT_TIERING"),
        ("GLACIER_IR", "GLACIER_IR"),
        ("GLACIER", "GLACIER"),
        ("DEEP_ARCHIVE", "DEEP_ARCHIVE"),
        ("REDUCED_REDUNDANCY", "REDUCED_REDUNDANCY"),
    ],
    metadata: Metadata {
        endpoint: "http://169.254.169.254",
        endpoint_variable: "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        token_header: "x-aws-ec2-metadata-token",
        roles_path: "latest/meta-data/iam/security-credentials/",
    },
    web_identity: WebIdentityVariables {
        role: "AWS_ROLE_ARN",
        token_file: "AWS_WEB_IDENTITY_TOKEN_FILE",
        session_name: "AWS_ROLE_SESSION_NAME",
        oidc_provider: None,
    },
};

pub(crate) static OSS: Provider = Provider {
    scheme: "oss",
    key_id_variable: "OSS_ACCESS_KEY_ID",
    secret_variable: "OSS_ACCESS_KEY_SECRET",
    token_variable: "OSS_SESSION_TOKEN",
    endpoint_variables: &["OSS_ENDPOINT", "AWS_ENDPOINT_URL"],
    region_variables: &["OSS_REGION"],
    storage_classes: &[
        ("Standard", "STANDARD"),
        ("IA", "STANDARD_IA"),
        ("Archive", "GLACIER"),
        ("ColdArchive", "DEEP_ARCHIVE"),
    ],
    metadata: Metadata {
        endpoint: "http://100.100.100.200",
        endpoint_variable: "OSS_ECS_METADATA_ENDPOINT",
        token_header: "x-aliyun-ecs-metadata-token",
        roles_path: "latest/meta-data/ram/security-credentials/",
    },
    web_identity: WebIdentityVariables {
        role: "ALIBABA_CLOUD_ROLE_ARN",
        token_file: "ALIBABA_CLOUD_OIDC_TOKEN_FILE",
        session_name: "ALIBABA_CLOUD_ROLE_SESSION_NAME",
        oidc_provider: Some("ALIBABA_CLOUD_OIDC_PROVIDER_ARN"),
    },
};

impl Provider {
    /// The protocol's name for a storage class, whatever its letter case and separators.
    pub fn storage_class(&self, name: &str) -> Option<&'static str> {
        let plain = |name: &str| name.replace([' ', '_', '-'], "").to_ascii_uppercase();
        let name = plain(name).replace("INFREQUENTACCESS", "IA");
        let mut classes = self.storage_classes.iter();
        classes.find(|(own, wire)| plain(own) == name || plain(wire) == name).map(|class| class.1)
    }
}
