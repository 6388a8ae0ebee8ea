//! Settings are checked and turned into addresses. Nothing here makes a client or a request.

use serde_json::json;

use super::*;
use crate::Credentials;
use crate::s3::address::Address;
use crate::spec::{Location, Remote};

fn parsed(settings: serde_json::Value) -> BucketSpec {
    serde_json::from_value(settings).unwrap()
}

fn remote(spec: &BucketSpec) -> Remote {
    match spec.locate().unwrap() {
        Location::Remote(remote) => remote,
        Location::Directory(_) => panic!("{} is a directory", spec.url),
    }
}

fn address(settings: serde_json::Value, variables: &[(&str, String)]) -> String {
    let spec = parsed(settings);
    Address::resolve(&remote(&spec), &spec, &lookup(variables))
        .map_or_else(|fault| fault.text, |address| format!("{} {}", address.base(), address.region))
}

fn with_role(role: serde_json::Value) -> serde_json::Value {
    json!({"url": "s3://logs", "credentials": role})
}

#[test]
fn wrong_settings_are_refused_by_name() {
    for (settings, key, words) in [
        (json!({"url": "out"}), "bucket", "absolute"),
        (json!({"url": "gs://logs"}), "bucket", "gs:// is not supported"),
        (json!({"url": "s3://"}), "bucket", "name"),
        (json!({"url": "s3://testkey:testsecret@logs"}), "bucket", "name"),
        (json!({"url": "s3://logs/a/../b"}), "bucket", "`..`"),
        (json!({"url": "/out", "storage_class": "IA"}), "storage_class", "a directory"),
        (json!({"url": "/out", "credentials": "instance_role"}), "credentials", "a directory"),
        (
            json!({"url": "s3://logs", "endpoint": "http://a:testsecret@localhost"}),
            "endpoint",
            "no keys",
        ),
        (json!({"url": "s3://logs", "endpoint": "ftp://localhost"}), "endpoint", "https://HOST"),
        (json!({"url": "s3://logs", "region": "US East"}), "region", "eu-west-1"),
        (json!({"url": "s3://logs", "storage_class": "GLACEIR"}), "storage_class", "GLACIER"),
        (
            json!({"url": "oss://logs", "storage_class": "ONEZONE_IA"}),
            "storage_class",
            "ColdArchive",
        ),
        (json!({"url": "s3://logs", "credentials": {"command": []}}), "credentials", "program"),
        (json!({"url": "s3://logs", "kms_key": "k"}), "kms_key", "encryption = \"kms\""),
        (json!({"url": "/out", "encryption": "kms"}), "encryption", "a directory"),
        (with_role(json!({"role": "shipper"})), "credentials.role", "arn:aws:iam::"),
        (
            with_role(json!({"role": "arn:a", "session_name": "a b"})),
            "credentials.session_name",
            "letters",
        ),
        (
            with_role(
                json!({"role": "arn:a", "source": {"role": "arn:b", "sts_endpoint": "a:testsecret@b"}}),
            ),
            "credentials.source.sts_endpoint",
            "no keys",
        ),
        (
            with_role(json!({"role": "acs:ram::1:role/a", "web_identity_token_file": "/t"})),
            "credentials.oidc_provider",
            "missing",
        ),
        (
            with_role(
                json!({"role": "arn:a", "web_identity_token_file": "/t", "external_id": "x"}),
            ),
            "credentials.external_id",
            "remove",
        ),
    ] {
        let error = parsed(settings).validate().unwrap_err();
        assert_eq!(error.key, key);
        assert_says(error, &[words]);
    }
    assert_says(crate::object_store("s3://testkey:testsecret@logs").unwrap_err(), &["name"]);
    assert_says(crate::object_store("/out").unwrap_err(), &["s3://NAME"]);
}

#[test]
fn storage_classes_are_read_as_people_write_them() {
    for (url, written, sent) in [
        ("oss://logs", "Standard", "STANDARD"),
        ("oss://logs", "Infrequent Access", "STANDARD_IA"),
        ("oss://logs", "archive", "GLACIER"),
        ("oss://logs", "Cold Archive", "DEEP_ARCHIVE"),
        ("S3://logs/", "standard-ia", "STANDARD_IA"),
    ] {
        let spec = parsed(json!({"url": url, "storage_class": written}));
        assert_eq!(remote(&spec).storage_class.unwrap(), sent);
    }
    let other = json!({"url": "s3://logs", "endpoint": "localhost", "storage_class": "NEARLINE"});
    assert_eq!(remote(&parsed(other)).storage_class.unwrap(), "NEARLINE");
}

#[test]
fn the_stored_form_of_credentials_is_fixed() {
    let command = Credentials::Command { command: vec!["keys".into()], directory: "/jobs".into() };
    for (credentials, form) in [
        (Credentials::InstanceRole, json!("instance_role")),
        (command, json!({"command": ["keys"], "directory": "/jobs"})),
        (
            Credentials::Role(Box::new(crate::Role {
                arn: "arn:a".into(),
                source: Some(Credentials::InstanceRole),
                ..Default::default()
            })),
            json!({"role": "arn:a", "source": "instance_role"}),
        ),
    ] {
        assert_eq!(serde_json::to_value(&credentials).unwrap(), form);
        assert_eq!(serde_json::from_value::<Credentials>(form).unwrap(), credentials);
    }
    let refusal = |form| serde_json::from_value::<Credentials>(form).unwrap_err();
    assert_says(refusal(json!("testsecret")), &["instance_role", "command"]);
    assert_says(refusal(json!({"comand": []})), &["comand", "command"]);
}

#[test]
fn each_store_is_addressed_in_its_own_style() {
    let at = |url, endpoint| json!({"url": url, "endpoint": endpoint});
    let styled = |url, style| json!({"url": url, "endpoint": "files.test", "addressing": style});
    let within = |url, region| json!({"url": url, "region": region});
    for (settings, expected) in [
        (json!({"url": "s3://logs/a"}), "https://logs.s3.us-east-1.amazonaws.com us-east-1"),
        (within("s3://a.b", "eu-west-1"), "https://s3.eu-west-1.amazonaws.com/a.b eu-west-1"),
        (
            within("s3://logs", "cn-north-1"),
            "https://logs.s3.cn-north-1.amazonaws.com.cn cn-north-1",
        ),
        (
            at("s3://logs", "s3.eu-west-2.amazonaws.com"),
            "https://s3.eu-west-2.amazonaws.com/logs eu-west-2",
        ),
        (at("s3://store", "http://store.test:9000/"), "http://store.test:9000/store us-east-1"),
        (
            within("oss://logs", "oss-cn-beijing"),
            "https://logs.s3.oss-cn-beijing.aliyuncs.com cn-beijing",
        ),
        (
            at("oss://logs", "oss-cn-beijing-internal.aliyuncs.com"),
            "https://logs.oss-cn-beijing-internal.aliyuncs.com cn-beijing",
        ),
        (
            at("s3://logs", "https://logs.oss-cn-beijing.aliyuncs.com"),
            "https://logs.oss-cn-beijing.aliyuncs.com cn-beijing",
        ),
        (at("oss://logs", "http://localhost:9000"), "http://localhost:9000/logs us-east-1"),
        (at("oss://logs", "http://192.0.2.1"), "http://192.0.2.1/logs us-east-1"),
        (at("oss://logs", "http://[::1]:9000"), "http://[::1]:9000/logs us-east-1"),
        (
            at("s3://logs", "logs.s3.eu-west-2.amazonaws.com"),
            "https://logs.s3.eu-west-2.amazonaws.com eu-west-2",
        ),
        (styled("oss://logs", "cname"), "https://files.test us-east-1"),
        (styled("oss://logs", "path"), "https://files.test/logs us-east-1"),
        (styled("s3://logs", "virtual"), "https://logs.files.test us-east-1"),
    ] {
        assert_eq!(address(settings, &[]), expected);
    }
    assert_says(address(json!({"url": "oss://logs"}), &[]), &["no region", "OSS_REGION"]);
}

#[test]
fn settings_come_before_variables() {
    let variables =
        [("AWS_ENDPOINT_URL", "http://localhost:1".into()), ("AWS_DEFAULT_REGION", "r1".into())];
    assert_eq!(address(json!({"url": "s3://a"}), &variables), "http://localhost:1/a r1");
    let own = json!({"url": "s3://a", "endpoint": "http://localhost:2", "region": "r2"});
    assert_eq!(address(own, &variables), "http://localhost:2/a r2");
    let both = [variables[0].clone(), ("AWS_ENDPOINT_URL_S3", "http://localhost:3".into())];
    assert_eq!(address(json!({"url": "s3://a"}), &both), "http://localhost:3/a us-east-1");
    let wrong = [("AWS_ENDPOINT_URL", "http://".into())];
    assert_says(address(json!({"url": "s3://a"}), &wrong), &["AWS_ENDPOINT_URL", "https://HOST"]);
}

#[test]
fn the_token_service_is_the_one_that_belongs_to_the_bucket() {
    let (amazon, alibaba) = ("arn:aws:iam::1:role/a", "acs:ram::1:role/a");
    for (url, endpoint, arn, expected) in [
        ("s3://logs", None, amazon, "https://sts.cn-north-1.amazonaws.com.cn/"),
        (
            "s3://logs",
            Some("s3.cn-north-1.amazonaws.com.cn"),
            amazon,
            "https://sts.cn-north-1.amazonaws.com.cn/",
        ),
        ("s3://logs", Some("http://minio.test:9000"), amazon, "http://minio.test:9000/"),
        ("s3://logs", Some("minio.elb.amazonaws.com"), amazon, "https://minio.elb.amazonaws.com/"),
        ("oss://logs", None, alibaba, "https://sts.cn-north-1.aliyuncs.com/"),
        (
            "oss://logs",
            Some("oss-cn-beijing-internal.aliyuncs.com"),
            alibaba,
            "https://sts-vpc.cn-beijing.aliyuncs.com/",
        ),
        ("oss://logs", Some("files.test"), alibaba, "https://sts.aliyuncs.com/"),
        ("oss://logs", Some("http://127.0.0.1:9"), alibaba, "http://127.0.0.1:9/"),
    ] {
        let spec = parsed(json!({"url": url, "endpoint": endpoint, "region": "cn-north-1"}));
        let address = Address::resolve(&remote(&spec), &spec, &|_| None).unwrap();
        let role = crate::Role { arn: arn.into(), ..Default::default() };
        let found = crate::credentials::role::sts_endpoint(&role, &address, &|_| None).unwrap();
        assert_eq!(found.as_str(), expected);
    }
}

#[test]
fn a_job_assumes_a_listed_role_with_its_buckets_keys_and_no_other_role() {
    let own = json!({"role": "acs:ram::1:role/own", "sts_endpoint": "sts.test"});
    let listed = json!([{"role": "acs:ram::2:role/a", "external_id": "x"}]);
    let named = parsed(json!({"url": "oss://logs", "credentials": own, "roles": listed}));
    assert_eq!(
        json!(named.for_job(Some("acs:ram::2:role/A")).unwrap().credentials),
        json!({"role": "acs:ram::2:role/a", "external_id": "x", "sts_endpoint": "sts.test", "source": own})
    );
    assert_eq!(named.for_job(Some("acs:ram::1:role/own")), None);
    assert_eq!(named.for_job(None), Some(parsed(json!({"url": "oss://logs", "credentials": own}))));
}
