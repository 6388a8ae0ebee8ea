//! Objects in a real S3 server. Keys come from the environment, so each test has a process.

use object_store::ObjectStoreExt;

use super::*;

/// Runs the calling test in a second process that has keys, unless this is that process.
fn has_keys(fixture: &Fixture, secret: &str) -> bool {
    if !fixture.is_second_process() {
        let endpoint = std::env::var("LOGFERRY_TEST_S3").expect("run tests/run");
        let keys = [("AWS_ACCESS_KEY_ID", "testkey"), ("AWS_SECRET_ACCESS_KEY", secret)];
        let mut process = fixture.second_process();
        process.envs(keys).env("AWS_ENDPOINT_URL", endpoint).env("AWS_REGION", "us-east-1");
        assert!(process.env_remove("AWS_SESSION_TOKEN").status().unwrap().success());
    }
    fixture.is_second_process()
}

fn upload(key: &str, content: impl Into<Vec<u8>>) {
    let (store, _) = logferry_bucket::object_store("s3://test").unwrap();
    let key = object_store::path::Path::parse(key).unwrap();
    logferry_runtime::runtime().block_on(store.put(&key, content.into().into())).unwrap();
}

#[test]
fn a_prefix_is_backfilled_once_and_an_object_that_grows_goes_on() {
    let prefix = format!("ingest-{}", Id::random());
    let fixture =
        Fixture { memory_bytes: 256 << 20, ..Fixture::new(&format!("s3://test/{prefix}/logs")) };
    if !has_keys(&fixture, "testsecret") {
        return;
    }
    for n in 0..20 {
        upload(&format!("{prefix}/logs/day={n}/é +%.gz"), gzip(lines(n * 10..n * 10 + 10)));
    }
    upload(&format!("{prefix}/logs/big.log"), lines(200..50_000));
    upload(&format!("{prefix}/logs/_SUCCESS"), "{}");
    upload(&format!("{prefix}/logs-old/a"), "not wanted");
    fixture.drain();
    fixture.assert_holds(&lines(0..50_000));
    let paths = fixture.by_shard(|record| record.origin.tag("__path__").unwrap().to_owned());
    assert!(paths.concat().contains(&format!("s3://test/{prefix}/logs/day=3/é +%.gz")));
    fixture.drain();
    assert_eq!(fixture.totals(), Default::default());

    upload(&format!("{prefix}/logs/big.log"), lines(200..50_010));
    upload(&format!("{prefix}/logs/big.log.1.gz"), gzip(lines(200..50_005)));
    upload(&format!("{prefix}/logs/day=0/é +%.gz"), gzip(lines(50_010..50_020)));
    fixture.drain();
    fixture.assert_holds(&lines(0..50_020));
    let mut run = fixture.follow();
    run.catch_up();
    upload(&format!("{prefix}/logs/late"), lines(50_020..50_021));
    run.catch_up();
    fixture.assert_holds(&lines(0..50_021));
}

#[test]
fn a_url_is_an_object_a_folder_the_start_of_a_name_or_a_glob() {
    let (mut fixture, prefix) = (Fixture::new(""), format!("ingest-{}", Id::random()));
    if !has_keys(&fixture, "testsecret") {
        return;
    }
    for (n, key) in (0..).zip(["03/a.log", "03/a.log.x", "03/b.gz", "04/a.log"]) {
        upload(&format!("{prefix}/{key}"), lines(n..n + 1));
    }
    for (rest, files) in [
        ("", 4),
        ("03", 3),
        ("03/a.log", 1),
        ("03/a", 2),
        ("*/a.log", 2),
        ("0[4-9]", 1),
        ("**/*.gz", 1),
        ("05/", 0),
    ] {
        fixture.paths = vec![format!("s3://test/{prefix}/{rest}")];
        assert_eq!(fixture.spec().sample().unwrap().files, files, "{rest}");
    }
    fixture.writer().run(&[format!("s3://test/{prefix}/03/")], &|_| {}).unwrap();
    fixture.assert_holds(&lines(0..3));
    assert!(fixture.writer().run(&fixture.paths, &|_| {}).unwrap_err().is_usage());
}

#[test]
fn a_bucket_that_refuses_is_given_up_on_and_local_files_still_arrive() {
    let mut fixture = Fixture::new("s3://test/logs/");
    if !has_keys(&fixture, "wrong") {
        return;
    }
    fixture.paths.push("a.log".into());
    fixture.put("a.log", lines(0..3));
    assert!(fixture.try_drain().unwrap_err().starts_with("s3://test/logs/: "));
    fixture.assert_holds(&lines(0..3));
    assert_eq!(fixture.status().caught_up, None);
}
