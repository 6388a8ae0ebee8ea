//! Clusters on loopback, with real exchanges between their workers.

mod harness;
mod processes;
mod settings;
mod threads;

use std::cell::Cell;
use std::net::TcpListener;
use std::rc::Rc;
use std::time::Duration;

use timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::Topology;

/// Longer than anything should take, however busy the machine.
const TIMEOUT: Duration = Duration::from_secs(30);
const NUMBERS: u64 = 1000;

fn free_addresses(processes: usize) -> Vec<String> {
    let bind = |_| TcpListener::bind("127.0.0.1:0").unwrap();
    let listeners: Vec<_> = (0..processes).map(bind).collect();
    listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect()
}

fn topology(process: usize, addresses: &[String]) -> Topology {
    Topology {
        workers: 2,
        process,
        addresses: addresses.to_vec(),
        secret: Some("open sesame".into()),
        agreement: vec![("version".into(), "1.0".into()), ("jobs".into(), "archive".into())],
        startup: TIMEOUT,
        silence: Duration::from_secs(5),
    }
}

/// Every worker sends the same numbers, each to the worker that owns it. Gives the sum that this
/// worker received, and the input, still open.
fn exchange(worker: &mut Worker) -> (u64, InputHandleVec<u64, u64>) {
    let (mut input, probe) = (InputHandleVec::new(), ProbeHandle::new());
    let sum = Rc::new(Cell::new(0));
    let seen = Rc::clone(&sum);
    worker.dataflow(|scope| {
        scope
            .input_from(&mut input)
            .exchange(|number: &u64| *number)
            .inspect(move |number| seen.set(seen.get() + number))
            .probe_with(&probe);
    });
    (0..NUMBERS).for_each(|number| input.send(number));
    input.advance_to(1);
    worker.step_or_park_while(None, || probe.less_than(&1));
    (sum.get(), input)
}

fn expected_sum(worker: usize, workers: usize) -> u64 {
    (worker as u64..NUMBERS).step_by(workers).sum::<u64>() * workers as u64
}
