//! Start-up and ending, with a thread standing in for each process.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use logferry_runtime::{Clock, SystemClock};
use timely::worker::Worker;

use super::{TIMEOUT, exchange, expected_sum, free_addresses, topology};
use crate::handshake::GREETING;
use crate::{ClusterError, Topology, execute};

const BRIEF: Duration = Duration::from_millis(700);

struct Running(mpsc::Receiver<Result<Vec<u64>, ClusterError>>);

fn start_with(
    topology: Topology,
    logic: impl Fn(&mut Worker) -> u64 + Send + Sync + 'static,
) -> Running {
    let (result, running) = mpsc::channel();
    thread::spawn(move || result.send(execute(&topology, |_| {}, logic)));
    Running(running)
}

fn start(topology: Topology) -> Running {
    start_with(topology, |worker| exchange(worker).0)
}

impl Running {
    #[track_caller]
    fn error(self, expected: &str) -> ClusterError {
        let error = self.0.recv_timeout(TIMEOUT).unwrap().unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        error
    }
}

#[track_caller]
fn assert_all_exchanged(processes: impl IntoIterator<Item = Running>) {
    let finish = |process: Running| process.0.recv_timeout(TIMEOUT).unwrap().unwrap();
    let sums: Vec<u64> = processes.into_iter().flat_map(finish).collect();
    let expected: Vec<u64> = (0..sums.len()).map(|index| expected_sum(index, sums.len())).collect();
    assert!(!sums.is_empty());
    assert_eq!(sums, expected);
}

fn connect(address: &str) -> TcpStream {
    let started = SystemClock.instant();
    loop {
        match TcpStream::connect(address) {
            Ok(stream) => return stream,
            Err(error) => assert!(SystemClock.elapsed(started) < TIMEOUT, "{error}"),
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// A health check, a wrong protocol, and connections that stall, which are given back open.
fn open_stray_connections(address: &str) -> Vec<TcpStream> {
    drop(connect(address));
    connect(address).write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut stalled = connect(address);
    stalled.write_all(GREETING).unwrap();
    vec![stalled, connect(address)]
}

#[test]
fn every_shape_exchanges_every_record() {
    for (processes, workers) in [(0, 1), (0, 3), (2, 1), (3, 2), (6, 1)] {
        let addresses = free_addresses(processes);
        let start =
            |index| start(Topology { workers, secret: None, ..topology(index, &addresses) });
        let mut cluster: Vec<_> = (0..processes.max(1)).rev().map(start).collect();
        cluster.reverse();
        assert_all_exchanged(cluster);
    }
}

#[test]
fn dataflows_left_open_do_not_hold_up_the_end() {
    for processes in [0, 3] {
        let addresses = free_addresses(processes);
        let leave_open = |worker: &mut Worker| {
            let (sum, input) = exchange(worker);
            // A dataflow that owns its own input can never complete.
            worker.dataflow_core::<u64, _, _, _>("open", None, input, |input, scope| {
                let mut own = timely::dataflow::InputHandleVec::new();
                own.to_stream(scope);
                *input = own;
            });
            worker.step();
            assert!(worker.has_dataflows());
            sum
        };
        let start = |index| start_with(topology(index, &addresses), leave_open);
        assert_all_exchanged((0..processes.max(1)).map(start).collect::<Vec<_>>());
    }
}

#[test]
fn a_busy_process_is_not_frozen_and_a_finished_one_is_not_dead() {
    let addresses = free_addresses(2);
    let silence = Duration::from_secs(1);
    let early = start(Topology { silence, ..topology(0, &addresses) });
    let late = start_with(Topology { silence, ..topology(1, &addresses) }, move |worker| {
        let sum = exchange(worker).0;
        thread::sleep(silence * 2);
        // This completes only if the first process has gone on stepping.
        worker.step_or_park_while(None, {
            let worker = worker.clone();
            move || worker.has_dataflows()
        });
        sum
    });
    assert_all_exchanged([early, late]);
}

#[test]
fn the_deadline_names_whoever_is_missing() {
    let addresses = free_addresses(3);
    let _silent = TcpListener::bind(&addresses[0]).unwrap();
    let alone = start(Topology { startup: BRIEF, ..topology(1, &addresses) });
    let error = alone.error(&format!(
        "gave up after 700ms waiting for process 0 ({}): it does not answer; \
         process 2 ({}): it has not connected to {}",
        addresses[0], addresses[2], addresses[1]
    ));
    assert!(!error.is_usage());
}

#[test]
fn a_port_in_use_is_named() {
    let addresses = free_addresses(2);
    let _taken = TcpListener::bind(&addresses[0]).unwrap();
    start(Topology { startup: BRIEF, ..topology(0, &addresses) })
        .error(&format!("cannot listen on {}", addresses[0]));
}

#[test]
fn a_wrong_secret_is_refused_and_does_not_stop_the_listener() {
    let addresses = free_addresses(2);
    let first = start(topology(0, &addresses));
    for secret in [Some("guess".to_owned()), None] {
        let stranger = start(Topology { secret, ..topology(1, &addresses) });
        assert!(stranger.error("has a different cluster secret").is_usage());
    }
    assert_all_exchanged([first, start(topology(1, &addresses))]);
}

#[test]
fn a_listener_must_prove_the_secret_too() {
    let addresses = free_addresses(2);
    let listener = TcpListener::bind(&addresses[0]).unwrap();
    let dialer = start(topology(1, &addresses));
    let (mut stream, _) = listener.accept().unwrap();
    let (mut greeting, mut proof, mut rest) = ([0; 48], [0; 32], Vec::new());
    stream.read_exact(&mut greeting).unwrap();
    stream.write_all(&greeting).unwrap();
    stream.read_exact(&mut proof).unwrap();
    stream.write_all(&[&[1], proof.as_slice()].concat()).unwrap();
    dialer.error("has a different cluster secret");
    stream.read_to_end(&mut rest).unwrap();
    assert_eq!(rest, b"", "it told an unproven listener about itself");
}

#[test]
fn a_disagreement_is_named_on_both_sides() {
    type Change = fn(&mut Topology);
    let changes: [(Change, &str); 5] = [
        (|other| other.workers = 3, "on --workers (\""),
        (|other| other.addresses.extend(free_addresses(1)), "on --processes (\""),
        (|other| other.agreement[0].1 = "2.0".into(), "on version (\""),
        (|other| other.agreement[1].1 = "long".repeat(100_000), "on jobs;"),
        (|other| other.agreement.push(("drain".into(), "yes".into())), "on drain ("),
    ];
    for (change, named) in changes {
        let addresses = free_addresses(2);
        let mut other = topology(1, &addresses);
        change(&mut other);
        for process in [start(topology(0, &addresses)), start(other)] {
            assert!(process.error(named).is_usage());
        }
    }
}

#[test]
fn host_files_in_different_orders_are_noticed() {
    let addresses = free_addresses(3);
    let mut swapped = addresses.clone();
    swapped.swap(0, 1);
    let first = start(topology(0, &addresses));
    start(topology(2, &swapped)).error("give every process the same host file");
    assert_all_exchanged([first, start(topology(1, &addresses)), start(topology(2, &addresses))]);
}

#[test]
fn a_process_may_come_and_go_while_the_cluster_forms() {
    let addresses = free_addresses(3);
    let (first, last) = (start(topology(0, &addresses)), topology(2, &addresses));
    start(Topology { startup: BRIEF, ..last.clone() }).error("waiting for process 1");
    assert_all_exchanged([first, start(topology(1, &addresses)), start(last)]);
}

#[test]
fn strays_and_newcomers_do_not_disturb_a_cluster() {
    let addresses = free_addresses(2);
    let gate = Arc::new(Barrier::new(2));
    let held = Arc::clone(&gate);
    let first = start_with(topology(0, &addresses), move |worker| {
        if worker.index() == 0 {
            held.wait();
            held.wait();
        }
        exchange(worker).0
    });
    // Served one at a time, these would outlast the deadline.
    let _early: Vec<_> = (0..80).map(|_| open_stray_connections(&addresses[0])).collect();
    let second = start(topology(1, &addresses));
    gate.wait();

    let _late = [open_stray_connections(&addresses[0]), open_stray_connections(&addresses[1])];
    let moved = [addresses[0].clone(), free_addresses(1).remove(0)];
    start(Topology { startup: BRIEF, workers: 3, ..topology(1, &moved) })
        .error("it is still running in an earlier cluster");
    gate.wait();
    assert_all_exchanged([first, second]);
}

#[test]
fn a_panic_without_the_hook_still_ends_every_process() {
    let addresses = free_addresses(2);
    let logic = |worker: &mut Worker| {
        assert!(worker.index() != 3, "out of cheese");
        exchange(worker).0
    };
    let [first, second] = [0, 1].map(|index| start_with(topology(index, &addresses), logic));
    first.error(&format!("process 1 ({}) failed: internal error in thread", addresses[1]));
    second.error("out of cheese");
}
