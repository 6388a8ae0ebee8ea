//! Host files and flags.

use super::topology;
use crate::{ClusterError, Topology, addresses};

fn read(processes: usize, bytes: &[u8]) -> Result<Vec<String>, ClusterError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    addresses(processes, Some(file.path()))
}

#[track_caller]
fn assert_usage<T: std::fmt::Debug>(result: Result<T, ClusterError>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.is_usage() && error.to_string().contains(expected), "{error}");
}

#[test]
fn the_default_addresses_are_those_of_timely() {
    assert_eq!(addresses(2, None).unwrap(), ["localhost:2101", "localhost:2102"]);
    assert!(addresses(1, None).unwrap().is_empty());
}

#[test]
fn a_host_file_reads_the_same_however_it_was_saved() {
    let text = "\u{feff}# hosts\r\n\r\n  node-1:2101\t# first\r\n[fd00::1]:2101\r\nspare:1";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (unix, old_mac) = (text.replace('\r', ""), text.replace('\n', ""));
    for bytes in [text.as_bytes(), unix.as_bytes(), old_mac.as_bytes(), &utf16] {
        assert_eq!(read(2, bytes).unwrap(), ["node-1:2101", "[fd00::1]:2101"]);
    }
}

#[test]
fn a_wrong_host_file_is_refused_with_its_line() {
    for bad in ["b", "b:", ":1", "b:0", "b:65536", "b 1", "http://b:1", "::1:1", "b:1,c:1"] {
        assert_usage(read(2, format!("a:1\r\n\r\n{bad}").as_bytes()), &format!("line 3: {bad:?}"));
    }
    assert_usage(read(2, b"a:1\nA:1\n"), "line 2: A:1 is also on line 1");
    assert_usage(read(3, b"a:1\n# b:1\n"), "--processes 3 needs an address for each, and it has 1");
    assert_usage(read(2, &vec![b'\n'; 2 << 20]), "larger than 1 MiB");
    let folder = tempfile::tempdir().unwrap();
    assert_usage(addresses(2, Some(&folder.path().join("absent"))), "absent");
}

#[test]
fn counts_out_of_range_are_refused() {
    assert_usage(addresses(0, None), "--processes must be from 1 to 1024");
    assert_usage(addresses(usize::MAX, None), "--processes must be from 1 to 1024");
    assert_usage(Topology { workers: 0, ..topology(0, &[]) }.check(), "--workers must be");
    assert_usage(topology(1, &[]).check(), "--process 1 must be less than --processes");
}

#[test]
fn only_loopback_may_go_without_a_secret() {
    let check = |other: &str, secret: Option<&str>| {
        let addresses = ["127.0.0.1:1".to_owned(), other.to_owned()];
        Topology { secret: secret.map(Into::into), ..topology(0, &addresses) }.check()
    };
    for loopback in ["127.0.0.2:1", "[::1]:1", "LocalHost:2"] {
        check(loopback, None).unwrap();
    }
    for other in ["192.0.2.1:1", "0.0.0.0:1", "localhost.example:1"] {
        assert_usage(check(other, None), "LOGFERRY_CLUSTER_SECRET");
        assert_usage(check(other, Some("")), "LOGFERRY_CLUSTER_SECRET");
        check(other, Some("secret")).unwrap();
    }
}
