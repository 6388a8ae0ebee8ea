//! `--min-free`, and expiry that really removes bytes.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::etl::etl_job;
use crate::ship::ship_job;
use crate::support::s3::S3;
use crate::support::*;

/// More than any disk has free.
const FULL: &str = "--min-free 1000TiB";

fn holds(sandbox: &Sandbox, folder: &str, text: &str) -> bool {
    sandbox.files(folder).iter().any(|file| {
        let bytes = fs::read(sandbox.path(&format!("{folder}/{file}"))).unwrap_or_default();
        bytes.windows(text.len()).any(|it| it == text.as_bytes())
    })
}

#[test]
fn a_full_disk_refuses_new_records_while_the_backlog_ships_and_expires() {
    let root = [("LOGFERRY_ACCESS_KEY_ID", "id"), ("LOGFERRY_ACCESS_KEY_SECRET", "secret")];
    let sandbox = Sandbox::new().with_env(root);
    sandbox.ok("logstore create raw --ttl 1s");
    let etl = etl_job("function = { template = 'replicate' }\ninterval = '1s'");
    sandbox.file("job.toml", ship_job("interval = '1s'") + &etl);
    sandbox.ok("run job.toml --drain");
    sandbox.write("raw", records(0..100));
    sandbox.file("more.jsonl", records(100..110));
    assert!(sandbox.exits(1, &format!("write raw more.jsonl {FULL}")).contains("too full"));

    sandbox
        .file("ingest.toml", "[[ingest]]\nname = 'in'\nlogstore = 'raw'\npaths = ['more.jsonl']");
    let drain = format!("cluster -n 1 ingest.toml --drain --give-up-after 1s {FULL}");
    assert!(sandbox.exits(1, &drain).contains("too full"));

    let server = sandbox.spawn(&format!("serve --listen 127.0.0.1:0 --json {FULL}"));
    wait_until("it listens", || serde_json::from_str::<Value>(&server.stdout()).is_ok());
    let url = serde_json::from_str::<Value>(&server.stdout()).unwrap()["url"].clone();
    let address = url.as_str().unwrap().strip_prefix("http://").unwrap();
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!(
        "POST /ingest/raw HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer id:secret\r\n\
         Connection: close\r\nContent-Length: 9\r\n\r\n{{\"n\":999}}"
    );
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503"), "{reply}");
    wait_until("the backlog is shipped", || sandbox.shipped("out").len() == 100);
    wait_until("it has expired", || sandbox.read("raw").is_empty());
    server.stop();

    sandbox.ok("run job.toml ingest.toml --drain --min-free 0");
    assert_once(numbers_of(&sandbox.shipped("out")), 0..110);
}

#[test]
fn expired_records_leave_the_disk_in_idle_sealed_and_busy_shards() {
    let sandbox = Sandbox::new();
    sandbox.file("job.toml", ship_job(""));
    for name in ["idle", "sealed"] {
        sandbox.ok(&format!("logstore create {name} --shards 1 --ttl 2s"));
        sandbox.write(name, format!("{{\"mark\":\"qzjx-{name}\"}}"));
    }
    sandbox.ok("logstore split sealed 0");
    // This one shares its file with a record that stays.
    sandbox.ok("logstore create logs --shards 1 --ttl 1h");
    sandbox.ok("run job.toml --drain");
    sandbox.write("logs --receive-time 2026-01-01", "{\"mark\":\"qzjx-old\"}");
    sandbox.write("logs", "{\"mark\":\"vkwp-new\"}");
    assert!(holds(&sandbox, ".logferry", "qzjx-old"));
    sandbox.ok("run job.toml --drain");

    let running = sandbox.spawn("run job.toml");
    wait_until("they are off the disk", || !holds(&sandbox, ".logferry", "qzjx"));
    running.stop();
    assert_eq!(sandbox.read("logs")[0]["mark"], "vkwp-new");
    sandbox.write("idle", records(0..1));
    sandbox.ok("doctor");
}

#[test]
fn a_versioned_home_bucket_gets_a_warning_that_names_the_lifecycle_rule() {
    let s3 = S3::shared();
    let sandbox = Sandbox::new().with_env(s3.env());
    let bucket = format!("versioned-{}", s3.url().rsplit('/').next().unwrap());
    sandbox.python(&format!(
        "import boto3\n\
         s3 = boto3.client('s3', endpoint_url='{}')\n\
         s3.create_bucket(Bucket='{bucket}')\n\
         s3.put_bucket_versioning(Bucket='{bucket}', VersioningConfiguration={{'Status': 'Enabled'}})",
        s3.endpoint()
    ));
    for command in ["logstore list", "doctor"] {
        let said = sandbox.exits(0, &format!("{command} --home s3://{bucket}/home"));
        assert!(said.contains("lifecycle rule with NoncurrentVersionExpiration"), "{said}");
        assert!(!sandbox.exits(0, &format!("{command} --home {}", s3.url())).contains("lifecycle"));
    }
}
