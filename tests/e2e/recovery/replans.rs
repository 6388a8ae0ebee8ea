//! A window whose upload may have arrived, or may yet arrive, keeps its version.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::ship::ship_job;
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::S3;
use crate::support::*;
use crate::table::verify::contents;
use crate::table::{DRAIN, define, objects};

const TRY_ONCE: &str = "run job.toml --drain --give-up-after 0s";

fn ship_to_s3(sandbox: &Sandbox, s3: &S3, settings: &str) {
    sandbox.file("job.toml", ship_job(settings).replace("'out'", &format!("'{}'", s3.url())));
}

#[test]
fn a_missing_bucket_at_another_endpoint_proves_nothing() {
    for is_cut_at_the_other in [false, true] {
        let s3 = S3::shared();
        let other = Proxy::start(s3.endpoint());
        other.set(Fault::NoSuchBucket);
        let sandbox = Sandbox::new().with_env(other.env());
        sandbox.write("logs", records(0..10));
        ship_to_s3(&sandbox, &s3, "");
        if is_cut_at_the_other {
            assert!(sandbox.exits(1, TRY_ONCE).contains("NoSuchBucket"));
        }
        let sandbox = sandbox.with_env(s3.env());
        assert!(sandbox.killed_at("after-upload:1", DRAIN));
        assert_eq!(s3.keys().len(), 1);

        let sandbox = sandbox.with_env(other.env());
        define(&sandbox, "");
        let said = sandbox.exits(1, TRY_ONCE);
        assert!(said.contains("NoSuchBucket") && said.contains("job replan archive"), "{said}");
        assert_eq!(sandbox.files("out"), [""; 0]);

        sandbox.ok("job replan archive");
        sandbox.ok(DRAIN);
        assert_once(numbers_of(&sandbox.shipped("out")), 0..10);
        // The first upload is named as a second copy, and is never adopted.
        let sandbox = sandbox.with_env(s3.env());
        let words = String::from_utf8(sandbox.output("verify archive --adopt").stdout).unwrap();
        assert!(words.contains("repeats rows") && words.contains("10 rows in 1 object"), "{words}");
    }
}

#[test]
fn a_late_upload_leaves_the_committed_object_as_it_is() {
    for is_replanned in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.write("logs", records(0..10));
        define(&sandbox, "columns = ['n']");
        sandbox.file("out", "a file where the bucket should be");
        sandbox.exits(1, TRY_ONCE);
        fs::remove_file(sandbox.path("out")).unwrap();
        let mut command = sandbox.command(DRAIN);
        command.env("LOGFERRY_FAULT", "stop:before-upload:1");
        let stalled = Running::start(command);
        wait_until("its upload is delayed", || stalled.is_stopped());

        define(&sandbox, "columns = ['n', 'key']");
        if is_replanned {
            sandbox.ok("job stop archive");
            sandbox.output(DRAIN);
            sandbox.ok("job replan archive");
            sandbox.ok("job start archive");
        }
        sandbox.ok(DRAIN);
        let committed = contents(&sandbox);
        assert_eq!(committed.len(), 1);
        stalled.signal(Signal::SIGCONT);
        stalled.exits(0);
        assert!(contents(&sandbox) == committed);
        sandbox.ok("verify archive");
    }
}

#[test]
fn a_value_that_fails_a_window_is_found_before_any_of_its_partitions_is_uploaded() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", "{\"p\":\"a\",\"n\":1}\n{\"p\":\"b\",\"n\":\"-\"}\n");
    let settings = "partition = 'p={p}/part'\ncolumns = [{ name = 'n', type = 'int64' }]";
    define(&sandbox, &format!("{settings}\non_mismatch = 'fail'"));
    assert!(sandbox.exits(1, DRAIN).contains("on_mismatch"));
    assert_eq!(objects(&sandbox), [""; 0]);
    define(&sandbox, &format!("{settings}\nprefix = 'new'"));
    sandbox.ok(DRAIN);
    assert_eq!(sandbox.shipped("out/new").len(), 2);
}

#[test]
fn what_a_write_once_bucket_already_has_is_journaled_if_it_has_the_right_rows() {
    let s3 = S3::shared();
    let proxy = Proxy::start(s3.endpoint());
    let sandbox = Sandbox::new().with_env(proxy.env());
    sandbox.write("logs", records(0..10));
    ship_to_s3(&sandbox, &s3, "compression = 'gzip'");
    assert!(sandbox.killed_at("after-upload:1", DRAIN));
    s3.download(sandbox.path("out"));
    let key = s3.keys().remove(0);
    proxy.set_for("PUT", Fault::Forbidden);
    let replace_with = |rows: &str| {
        sandbox.python(&format!(
            "import gzip\nrows = gzip.open('out/{key}').readlines()\n\
             open('other', 'wb').write(gzip.compress(b''.join({rows}), 0))"
        ));
        s3.put(&key, &fs::read(sandbox.path("other")).unwrap());
    };
    replace_with("rows[1:]");
    assert!(sandbox.exits(1, TRY_ONCE).contains("403"));

    // As an attempt with other memory might have: the same rows in other bytes.
    replace_with("rows");
    let puts = proxy.count("PUT");
    sandbox.ok(DRAIN);
    assert_eq!(proxy.count("PUT"), puts + 1, "the second write was refused");
    let audit = sandbox.json("verify archive");
    assert_eq!(json!([audit["rows"], audit["rewritten"]]), json!([10, 0]));
}
