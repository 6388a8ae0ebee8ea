//! What a healthy store ends up holding, as boto3 sees it.

use object_store::{ObjectStoreExt, PutMode};

use super::*;

#[test]
fn a_strict_store_gets_every_size_right() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::Strict);
    let bucket = fixture.bucket();
    let objects =
        [0, 10, 8 * MIB, 16 * MIB + 5].map(|length| (format!("{length}.gz"), noise(length)));
    for (key, bytes) in &objects {
        assert_eq!(publish(&bucket, key, bytes), Ok(stored(bytes)));
        assert_eq!(wait(bucket.inspect(key)), Ok(Some(stored(bytes))));
    }
    assert_eq!((fixture.proxy.count("PUT"), fixture.proxy.count("POST")), (3 + 3, 2));
    fixture.assert_holds(&objects.each_ref().map(|(key, bytes)| (&key[..], &bytes[..])));
    assert_eq!(tree(fixture.scratch.path()), [""; 0]);
}

#[test]
fn each_object_and_part_carries_the_checksum_that_object_lock_demands() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::DemandMd5);
    let objects = [("empty", &noise(0)[..]), ("small", &noise(MIB)), ("large", &noise(LARGE))];
    for (key, bytes) in objects {
        publish(&fixture.bucket(), key, bytes).unwrap();
    }
    fixture.assert_holds(&objects);
    let (store, prefix) = fixture.client().store().unwrap();
    let without = wait(store.put(&prefix.join("a"), "a".into())).unwrap_err();
    assert_says(BucketError::from_store("s3://test", without), &["400 InvalidRequest"]);
}

#[test]
fn objects_have_their_type_and_class_and_no_content_encoding() {
    let fixture = Fixture::new();
    let url = fixture.s3.url().replace("s3://", "oss://");
    let bucket =
        fixture.open(&BucketSpec { storage_class: Some("IA".into()), ..spec(url) }, &[]).unwrap();
    for (key, length) in [("small.json.gz", 10), ("large.json.gz", LARGE)] {
        publish(&bucket, key, &noise(length)).unwrap();
        let headers = fixture.s3.headers(key);
        assert_eq!(headers["content-type"], "application/gzip");
        assert_eq!(headers["x-amz-storage-class"], "STANDARD_IA");
        assert!(!headers.contains_key("content-encoding"));
    }
    wait(bucket.put("_SUCCESS", "application/json", marker())).unwrap();
    assert!(
        fixture.s3.headers("_SUCCESS").get("x-amz-storage-class").is_none_or(|it| it == "STANDARD")
    );
}

#[test]
fn keys_are_stored_and_listed_exactly_as_given() {
    let (fixture, place) = (Fixture::new(), TempDir::new().unwrap());
    let directory = Bucket::open(&spec(place.path().to_str().unwrap()), place.path()).unwrap();
    let keys =
        ["a b+c/ ~*#?&<.json ", "day=1/zone=eu%2Fwest/10:00_1", "day=1/_SUCCESS", "day=10/é日本"];
    for bucket in [fixture.bucket(), directory] {
        for key in keys {
            wait(bucket.put(key, "text/plain", "old".into())).unwrap();
            wait(bucket.put(key, "text/plain", marker())).unwrap();
            assert_eq!(wait(bucket.get(key)), Ok(Some(marker())));
        }
        for prefix in ["", "a b+", "day=1", "day=1/", "day=1/zone=eu%2F", "day=10/é", "none/"] {
            let mut expected: Vec<_> =
                keys.into_iter().filter(|it| it.starts_with(prefix)).collect();
            expected.sort_unstable();
            assert_eq!(wait(bucket.list(prefix)).unwrap(), expected, "{bucket} {prefix}");
        }
        assert_eq!(wait(bucket.get("day=1/none")), Ok(None));
        assert_eq!(wait(bucket.inspect("day=1/none")), Ok(None));
    }
    fixture.assert_holds(&keys.map(|key| (key, &b"{}"[..])));
    assert_says(
        publish(&fixture.bucket(), &"k".repeat(1024), b"").unwrap_err(),
        &["limit of 1024"],
    );
}

#[test]
fn a_listing_goes_past_its_first_page() {
    let fixture = Fixture::new();
    let bucket = fixture.open(&spec(fixture.s3.url()), &fixture.s3.env()).unwrap();
    let keys: Vec<_> = (0..1001).map(|number| format!("{number:04}")).collect();
    let puts = keys.iter().map(|key| bucket.put(key, "text/plain", Bytes::new()));
    wait(futures::future::try_join_all(puts)).unwrap();
    assert_eq!(wait(fixture.bucket().list("")).unwrap(), keys);
    assert_eq!(fixture.proxy.count("GET"), 2);
}

#[test]
fn a_probe_leaves_nothing() {
    let fixture = Fixture::new();
    assert_eq!(wait(fixture.bucket().probe("logs/")).unwrap(), [""; 0]);
    fixture.proxy.set_for("partNumber", Fault::Forbidden);
    assert_says(wait(fixture.bucket().probe("")).unwrap_err(), &["a part", "kms:Decrypt", "403"]);
    for (request, words) in [("list-type", "`verify`"), ("&uploads=", "lifecycle rule")] {
        fixture.proxy.set_for(request, Fault::Forbidden);
        let [warning] = wait(fixture.bucket().probe("")).unwrap().try_into().unwrap();
        assert_says(warning, &["403", words]);
    }
    fixture.assert_holds(&[]);
    fixture.proxy.set_for("DELETE", Fault::Forbidden);
    assert_says(wait(fixture.bucket().probe("")).unwrap_err(), &["cannot abort", "403"]);
}

#[test]
fn sweeping_aborts_the_uploads_of_one_key_and_needs_no_permission() {
    let fixture = Fixture::new();
    let bucket = fixture.bucket();
    fixture.s3.abandon_uploads(&["d=1/a b%2F.gz", "d=1/a b%2F.gz", "d=1/other.gz"]);
    publish(&bucket, "d=1/a b%2F.gz", b"x").unwrap();
    fixture.proxy.set(Fault::Forbidden);
    assert_eq!(wait(bucket.sweep("")), Ok(()));
    fixture.proxy.set(Fault::Unavailable);
    assert_says(wait(bucket.sweep("")).unwrap_err(), &["503"]);
    fixture.proxy.set(Fault::Pass);
    wait(bucket.sweep("d=1/a b%2F.gz")).unwrap();
    assert_eq!(fixture.s3.unfinished_uploads(), ["d=1/other.gz"]);
    wait(bucket.sweep("")).unwrap();
    fixture.assert_holds(&[("d=1/a b%2F.gz", b"x")]);
}

#[test]
fn the_plain_store_keeps_the_errors_that_a_home_depends_on() {
    use object_store::Error::{AlreadyExists, NotFound};
    let fixture = Fixture::new();
    let (store, prefix) = fixture.client().store().unwrap();
    assert_eq!(format!("s3://test/{prefix}"), fixture.s3.url());
    let path = prefix.join("entry");
    let create =
        |text: &'static str| wait(store.put_opts(&path, text.into(), PutMode::Create.into()));
    assert!(matches!(wait(store.get(&path)), Err(NotFound { .. })));
    assert!(matches!(wait(store.head(&path)), Err(NotFound { .. })));
    create("first").unwrap();
    assert!(matches!(create("second"), Err(AlreadyExists { .. })));
    assert_eq!(wait(store.get_range(&path, 1..3)).unwrap(), "ir");

    fixture.proxy.set(Fault::IgnoreIfNoneMatch);
    create("third").unwrap();
    fixture.assert_holds(&[("entry", b"third")]);
    wait(store.delete(&path)).unwrap();
    assert!(matches!(wait(store.head(&path)), Err(NotFound { .. })));

    fixture.proxy.set(Fault::NoSuchBucket);
    let error = wait(store.get(&path)).unwrap_err();
    assert!(!matches!(error, NotFound { .. }));
    assert!(BucketError::from_store("s3://test", error).is_missing_bucket());
}

/// Shows that passing under `Fault::Strict` means something.
#[test]
fn the_strict_store_refuses_unequal_parts_and_chunked_bodies() {
    let fixture = Fixture::new();
    fixture.proxy.set(Fault::Strict);
    let (store, prefix) = fixture.client().store().unwrap();
    let mut upload = wait(store.put_multipart(&prefix.join("a"))).unwrap();
    for length in [1, 2] {
        wait(upload.put_part(noise(length).into())).unwrap();
    }
    let error = BucketError::from_store("s3://test", wait(upload.complete()).unwrap_err());
    assert_says(error, &["400 InvalidPart"]);

    let pieces = futures::stream::iter([std::io::Result::Ok(marker())]);
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let chunked = client.put(fixture.proxy.endpoint()).body(reqwest::Body::wrap_stream(pieces));
    assert_eq!(wait(async { chunked.send().await }).unwrap().status(), 411);
}
