//! Where keys come from, and when they are renewed. Metadata services are mocks on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use chrono::TimeDelta;

use super::*;
use crate::Credentials;
use crate::credentials::{CredentialCache, CredentialCommand, KeyContext};
use crate::provider::AWS;

fn issued(secret: &str, lifetime: TimeDelta) -> String {
    let expiration = (SystemClock.now().datetime() + lifetime).to_rfc3339();
    serde_json::json!({
        "Version": 1, "AccessKeyId": "testkey", "SecretAccessKey": secret, "Expiration": expiration
    })
    .to_string()
}

/// A command that counts its runs and prints the file `keys`.
struct Issuer(TempDir);

impl Issuer {
    fn new(keys: &str) -> Self {
        let issuer = Self(TempDir::new().unwrap());
        issuer.set(keys);
        issuer
    }

    fn set(&self, keys: &str) {
        fs::write(self.0.path().join("keys"), keys).unwrap();
    }

    fn runs(&self) -> usize {
        fs::read_to_string(self.0.path().join("runs")).unwrap_or_default().lines().count()
    }

    fn running(&self, command: &[&str]) -> Credentials {
        let command = command.iter().map(|word| word.to_string()).collect();
        Credentials::Command { command, directory: self.0.path().into() }
    }

    fn credentials(&self) -> Credentials {
        self.running(&["sh", "-c", "echo >>runs; cat keys"])
    }
}

fn keys_of(credentials: &Credentials) -> CredentialCache {
    let address = Err(crate::error::Cause::default());
    let context = KeyContext { provider: &AWS, environment: &|_| None, address, ca_file: None };
    CredentialCache::new(Some(credentials), &context).unwrap()
}

#[test]
fn with_no_keys_it_says_so_and_contacts_nothing() {
    let fixture = Fixture::new();
    let endpoints =
        ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "OSS_ECS_METADATA_ENDPOINT"];
    let variables = endpoints.map(|name| (name, fixture.proxy.endpoint()));
    for (url, variable) in
        [("s3://test", "AWS_SECRET_ACCESS_KEY"), ("oss://test", "OSS_ACCESS_KEY_SECRET")]
    {
        let error = Backend::new(&spec(url), &lookup(&variables)).err().unwrap();
        assert_says(error, &[url, "no keys", variable]);
    }
    let garbled = fixture.open(&spec("s3://test"), &[("AWS_SESSION_TOKEN", "a\nb".into())]);
    assert_says(garbled.unwrap_err(), &["AWS_SESSION_TOKEN"]);
    assert_eq!(fixture.proxy.requests(), [""; 0]);
}

#[test]
fn a_command_runs_once_for_many_requests_and_again_when_its_keys_are_refused() {
    let (fixture, issuer) = (Fixture::new(), Issuer::new(&issued("wrong", TimeDelta::hours(1))));
    let spec = BucketSpec {
        endpoint: Some(fixture.proxy.endpoint()),
        credentials: Some(issuer.credentials()),
        ..spec(fixture.s3.url())
    };
    let open = || Bucket::open(&spec, fixture.scratch.path()).unwrap();
    let bucket = open();
    assert_eq!((issuer.runs(), fixture.proxy.requests().len()), (0, 0));
    assert_says(publish(&bucket, "a", b"x").unwrap_err(), &["403 SignatureDoesNotMatch", "keys"]);

    issuer.set(&issued("testsecret", TimeDelta::hours(1)));
    let buckets = [open(), open(), bucket];
    let puts =
        buckets.iter().zip(["a", "b", "c"]).map(|(it, key)| it.put(key, "text/plain", marker()));
    wait(futures::future::try_join_all(puts)).unwrap();
    assert_eq!(issuer.runs(), 2);
}

#[test]
fn keys_are_renewed_early_and_outlast_a_failed_renewal() {
    let lifetime = TimeDelta::seconds(6);
    let (issuer, expiry) =
        (Issuer::new(&issued("first", lifetime)), SystemClock.now().datetime() + lifetime);
    let keys = keys_of(&issuer.credentials());
    let secret = || wait(keys.current()).map(|keys| keys.secret_key.clone());
    assert_eq!(secret().unwrap(), "first");
    issuer.set("broken");
    until("a renewal has failed", || {
        assert!(secret().is_ok() || SystemClock.now().datetime() >= expiry);
        assert!(
            issuer.runs() == 1 || SystemClock.now().datetime() >= expiry - lifetime * 3 / 5,
            "renewed too soon"
        );
        issuer.runs() > 1
    });
    issuer.set(&issued("second", TimeDelta::hours(1)));
    until("the keys are new", || secret().is_ok_and(|secret| secret == "second"));
}

#[test]
fn a_bad_command_is_named_and_its_secrets_are_not() {
    let issuer = Issuer::new(&issued("testsecret", TimeDelta::hours(-1)));
    let script = issuer.0.path().join("unrunnable");
    fs::write(&script, "").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o644)).unwrap();
    let shell = |script| issuer.running(&["sh", "-c", script]);
    for (credentials, words) in [
        (issuer.credentials(), "expired at"),
        (issuer.running(&["./unrunnable", "testsecret"]), "Permission denied"),
        (shell(r#"echo '{"AccessKeyId": "testsecret"}'"#), "must give JSON"),
        (shell(r#"echo '{"AccessKeyId": "é", "SecretAccessKey": "testsecret"}'"#), "garbled"),
        (
            shell("echo testsecret; echo log in again, AAAAtestsecretAAAAAAAA >&2; exit 3"),
            "log in again",
        ),
        (shell("head -c 1000000 /dev/zero >&2; head -c 1000000 /dev/zero"), "must give JSON"),
    ] {
        let error = wait(keys_of(&credentials).current()).unwrap_err();
        assert_says(error, &["no keys", "credentials command", words]);
    }
}

#[test]
fn a_command_that_hangs_is_stopped_with_its_children() {
    let place = TempDir::new().unwrap();
    let words = ["sh", "-c", "sleep 600 & echo $! >child; wait"].map(String::from);
    let mut command = CredentialCommand::new(&words, place.path());
    command.timeout = Duration::from_secs(2);
    assert_says(wait(command.run()).unwrap_err(), &["timed out"]);
    let child = fs::read_to_string(place.path().join("child")).unwrap();
    let status = format!("/proc/{}/status", child.trim());
    until("the child is dead", || {
        fs::read_to_string(&status).ok().is_none_or(|it| it.contains("zombie"))
    });
}

/// Answers one round of a metadata service's three requests, and then hangs up for good.
fn metadata_service(header: &'static str, service: &'static str, keys: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let roles = format!("GET /latest/meta-data/{service}/security-credentials/");
    let steps = [
        (
            "PUT /latest/api/token ".to_owned(),
            format!("{header}-ttl-seconds: 60"),
            "session".to_owned(),
        ),
        (format!("{roles} "), format!("{header}: session"), "shipper\n".to_owned()),
        (format!("{roles}shipper "), format!("{header}: session"), keys),
    ];
    std::thread::spawn(move || {
        for ((line, header, body), client) in steps.iter().zip(listener.incoming().flatten()) {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let status = if head[0].starts_with(line) && head.contains(header) { 200 } else { 401 };
            write!(&client, "HTTP/1.1 {status} Mock\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
    endpoint
}

#[test]
fn the_instance_role_gives_keys_on_both_clouds() {
    let fixture = Fixture::new();
    let keys = issued("testsecret", TimeDelta::hours(1));
    let on_ecs = keys.replace("SecretAccessKey", "AccessKeySecret");
    let variables = [
        (
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            metadata_service("x-aws-ec2-metadata-token", "iam", keys),
        ),
        (
            "OSS_ECS_METADATA_ENDPOINT",
            metadata_service("x-aliyun-ecs-metadata-token", "ram", on_ecs),
        ),
        ("AWS_SECRET_ACCESS_KEY", "unused".into()),
        ("OSS_ACCESS_KEY_SECRET", "unused".into()),
    ];
    for scheme in ["s3:", "oss:"] {
        let url = fixture.s3.url().replace("s3:", scheme);
        let spec = BucketSpec { credentials: Some(Credentials::InstanceRole), ..spec(url) };
        let bucket = fixture.open(&spec, &variables).unwrap();
        publish(&bucket, "a", b"x").unwrap();
        publish(&bucket, "b", b"x").unwrap();

        fixture.proxy.set(Fault::Forbidden);
        let refusing =
            [variables[0].0, variables[1].0].map(|name| (name, fixture.proxy.endpoint()));
        let error = publish(&fixture.open(&spec, &refusing).unwrap(), "a", b"x").unwrap_err();
        assert_says(error, &["no keys", "instance role", "403", "attach a role"]);
        fixture.proxy.set(Fault::Pass);
    }
}

#[test]
fn a_token_is_taken_under_each_of_its_names() {
    for name in ["SessionToken", "Token", "SecurityToken"] {
        let issuer =
            Issuer::new(&format!(r#"{{"AccessKeyId":"a","SecretAccessKey":"b","{name}":"c"}}"#));
        let keys = wait(keys_of(&issuer.credentials()).current()).unwrap();
        assert_eq!(keys.token.as_deref(), Some("c"));
    }
}

#[test]
fn a_command_may_print_a_token_services_whole_reply() {
    let issuer = Issuer::new(
        r#"{"RequestId":"1","Credentials":{"AccessKeyId":"a","AccessKeySecret":"b","SecurityToken":"c"}}"#,
    );
    let keys = wait(keys_of(&issuer.credentials()).current()).unwrap();
    assert_eq!((&*keys.key_id, &*keys.secret_key, keys.token.as_deref()), ("a", "b", Some("c")));
}
