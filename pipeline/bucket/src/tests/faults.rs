//! A failing store gives a readable error, and after it has recovered, one right object.

use super::*;

#[test]
fn each_fault_is_named_after_few_tries_and_then_passes() {
    let fixture = Fixture::new();
    let bucket = fixture.bucket();
    for (fault, words, tries) in [
        (Fault::Forbidden, ["403 AccessDenied", "policy"], 1),
        (Fault::NoSuchBucket, ["404 NoSuchBucket", "create the bucket"], 1),
        (Fault::Unavailable, ["503 SlowDown", "wait"], 3),
        (Fault::Reset, ["broke", "network"], 3),
    ] {
        fixture.proxy.set(fault);
        let before = fixture.proxy.count("PUT");
        let small = publish(&bucket, "small", b"x").unwrap_err();
        assert_eq!(fixture.proxy.count("PUT") - before, tries);
        for error in [
            small,
            publish(&bucket, "large", &noise(LARGE)).unwrap_err(),
            wait(bucket.get("small")).unwrap_err(),
            wait(bucket.inspect("small")).unwrap_err(),
            wait(bucket.list("")).unwrap_err(),
            wait(bucket.probe("")).unwrap_err(),
        ] {
            assert_eq!(error.is_missing_bucket(), fault == Fault::NoSuchBucket);
            assert_says(error, &[&fixture.s3.url(), words[0], words[1]]);
        }
    }
    fixture.proxy.set(Fault::Pass);
    publish(&bucket, "small", b"x").unwrap();
    publish(&bucket, "large", &noise(LARGE)).unwrap();
    fixture.assert_holds(&[("small", b"x"), ("large", &noise(LARGE))]);
}

#[test]
fn a_hang_is_a_timeout_and_is_not_repeated() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::Hang);
    for length in [1, 8 * MIB, LARGE] {
        let error =
            publish(&fixture.with_idle_timeout(Duration::from_millis(200)), "a", &noise(length));
        assert_says(error.unwrap_err(), &["timeout", &fixture.proxy.endpoint()]);
    }
    until("the requests are counted", || fixture.proxy.requests().len() >= 3);
    assert_eq!(fixture.proxy.requests().len(), 3);
}

#[test]
fn a_link_too_slow_for_the_timeout_gets_through_on_a_later_try() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::Slow { bytes_per_second: 200_000 });
    let (bucket, bytes) = (fixture.with_idle_timeout(Duration::from_millis(100)), noise(100_000));
    assert_says(publish(&bucket, "a", &bytes).unwrap_err(), &["timeout"]);
    until("the object is through", || publish(&bucket, "a", &bytes).is_ok());
    assert_eq!(wait(bucket.inspect("a")), Ok(Some(stored(&bytes))));
}

#[test]
fn a_hanging_bucket_is_bounded_and_does_not_stop_another() {
    let (hanging, healthy) = (Fixture::new(), Fixture::new());
    hanging.proxy.set(Fault::Hang);
    let bucket = hanging.with_idle_timeout(Duration::from_secs(600));
    let stuck: Vec<_> = (0..200)
        .map(|number| {
            let bucket = bucket.clone();
            runtime()
                .spawn(async move { bucket.put(&number.to_string(), "text/plain", marker()).await })
        })
        .collect();
    until("it holds its reserve and the whole pool", || hanging.proxy.count("PUT") >= 64);
    publish(&healthy.bucket(), "a", &noise(LARGE)).unwrap();
    assert_eq!(hanging.proxy.count("PUT"), 64);
    hanging.proxy.set(Fault::Pass);
    for put in stuck {
        wait(put).unwrap().unwrap();
    }
    assert_eq!(hanging.s3.keys().len(), 200);
}

#[test]
fn a_completion_whose_reply_is_lost_is_one_right_object() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::DropCompletion);
    let bytes = noise(LARGE);
    assert_eq!(publish(&fixture.bucket(), "a", &bytes), Ok(stored(&bytes)));
    assert_eq!((fixture.proxy.count("PUT"), fixture.proxy.count("HEAD")), (2, 1));
    fixture.assert_holds(&[("a", &bytes)]);
}

#[test]
fn a_completion_that_fails_after_its_status_is_a_failure() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::FailCompletion);
    assert_says(publish(&fixture.bucket(), "a", &noise(LARGE)).unwrap_err(), &["InternalError"]);
    fixture.assert_holds(&[]);
}

#[test]
fn a_failed_upload_is_aborted_and_the_older_object_is_not_taken_for_it() {
    let fixture = Fixture::new();
    let bucket = fixture.bucket();
    publish(&bucket, "a", &noise(LARGE)).unwrap();
    let completion = format!("POST /{}/a?uploadId", &fixture.s3.url()["s3://".len()..]);
    for step in ["partNumber=2", &completion] {
        fixture.proxy.set_for(step, Fault::Unavailable);
        assert_says(publish(&bucket, "a", &vec![0; LARGE]).unwrap_err(), &["503"]);
    }
    assert_eq!(fixture.proxy.count("DELETE"), 2);
    fixture.assert_holds(&[("a", &noise(LARGE))]);
}

#[test]
fn an_upload_that_could_not_be_aborted_goes_after_the_retry() {
    let fixture = Fixture::new();
    let (bucket, bytes) = (fixture.bucket(), noise(LARGE));
    fixture.proxy.set_for("uploadId", Fault::Forbidden);
    publish(&bucket, "a", &bytes).unwrap_err();
    assert_eq!(fixture.s3.unfinished_uploads(), ["a"]);
    fixture.proxy.set(Fault::Pass);
    publish(&bucket, "a", &bytes).unwrap();
    fixture.assert_holds(&[("a", &bytes)]);
}

#[test]
fn a_dropped_upload_is_aborted() {
    let fixture = Fixture::new();
    fixture.proxy.set_for("partNumber", Fault::Hang);
    let bucket = fixture.bucket();
    let spool = spooled(&bucket, &noise(LARGE));
    let upload = runtime().spawn(async move { bucket.publish("a", "text/plain", spool).await });
    until("a part is on its way", || fixture.proxy.count("PUT") > 0);
    upload.abort();
    until("the upload is gone", || fixture.s3.unfinished_uploads().is_empty());
    assert_eq!(fixture.proxy.count("DELETE"), 1);
}

#[test]
fn a_store_that_is_down_is_named() {
    let fixture = Fixture::new();
    // Bound but not listening: connections are refused, and nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", socket.local_addr().unwrap());
    let bucket = fixture.open(&spec(fixture.s3.url()), &s3::environment(&endpoint)).unwrap();
    assert_says(
        publish(&bucket, "a", b"x").unwrap_err(),
        &["cannot connect", &endpoint, "refused"],
    );
}
