//! Running a closure on every worker of this process, and ending together with the other processes.

use std::io;
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use logferry_runtime::{Clock, SystemClock};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks, initialize_from};
use timely::worker::Worker;
use timely::{CommunicationConfig, WorkerConfig};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::control::{ControlSender, LossCause, Message};
use crate::data::DataStream;
use crate::error::ClusterError;
use crate::exit_reason::describe_panic;
use crate::handshake::{Incarnation, random};
use crate::links::{Event, Links};
use crate::sockets::Endpoint;
use crate::supervised::{self, ExitReason};
use crate::topology::Topology;
use crate::{startup, watch};

/// What the calling thread is told while the workers run.
enum Progress {
    /// The closure of one of this process's workers has returned.
    Returned,
    /// No other process needs this one any more.
    PeersFinished,
    Fatal(String),
}

/// Runs `worker` on each of this process's workers, and gives their results in order.
///
/// A worker whose closure has returned keeps stepping its dataflows until the closures of all
/// workers in all processes have. Then the dataflows are dropped, complete or not: a closure must
/// itself step until the work it cares about is done.
///
/// If a process is lost or a worker panics, `on_fatal` gets one line, on the calling thread, and
/// should end the process. If it returns, so does this, with [`ClusterError::Fatal`], and the
/// workers are left behind. Start-up errors are only returned.
pub fn execute<T: Send + 'static>(
    topology: &Topology,
    on_fatal: impl Fn(&str) + Send + Sync + 'static,
    worker: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
) -> Result<Vec<T>, ClusterError> {
    topology.check()?;
    supervised::attach();
    let control = ControlSender::new(topology.process);
    let outcome = run(topology, &control, worker);
    match &outcome {
        Ok(_) => supervised::report_exit(&ExitReason::Finished),
        Err(error) => {
            let line = error.to_string();
            control.report_own_loss(LossCause::Failed(line.clone()));
            // A supervisor gives all its processes one secret, so a wrong one means that some
            // other cluster took the port first. Only a mismatch would come again.
            if !matches!(error, ClusterError::Mismatch(_)) {
                supervised::report_exit(&ExitReason::Failed(line.clone()));
            }
            if matches!(error, ClusterError::Fatal(_)) {
                on_fatal(&line);
            }
        }
    }
    outcome
}

fn run<T: Send + 'static>(
    topology: &Topology,
    control: &Arc<ControlSender>,
    logic: impl Fn(&mut Worker) -> T + Send + Sync + 'static,
) -> Result<Vec<T>, ClusterError> {
    let cannot_start = |why| ClusterError::system("start the workers")(io::Error::other(why));
    let (report, progress) = mpsc::channel();
    let (allocators, watch) = if topology.processes() > 1 {
        let (sockets, watch) = connect(topology, Arc::clone(control), report.clone())?;
        let allocators = networked(topology, sockets, &watch)
            .map_err(ClusterError::system("start the network threads"))?;
        (allocators, Some(watch))
    } else {
        let config = match topology.workers {
            1 => CommunicationConfig::Thread,
            workers => CommunicationConfig::Process(workers),
        };
        (config.try_build().map_err(cannot_start)?.0, None)
    };

    let over = Arc::new(AtomicBool::new(false));
    let is_over = Arc::clone(&over);
    let workers = initialize_from(allocators, Box::new(()), move |allocator| {
        let mut worker =
            Worker::new(WorkerConfig::default(), allocator, Some(SystemClock.instant()));
        let result = catch_unwind(AssertUnwindSafe(|| {
            let result = logic(&mut worker);
            let _ = report.send(Progress::Returned);
            worker.step_or_park_while(None, || !is_over.load(Ordering::Acquire));
            for dataflow in worker.installed_dataflows() {
                worker.drop_dataflow(dataflow);
            }
            result
        }));
        result.map_err(|panic| {
            let line = describe_panic(&*panic, None);
            let _ = report.send(Progress::Fatal(line.clone()));
            line
        })
    })
    .map_err(cannot_start)?;

    let ending = await_ending(topology.workers, &progress, watch.as_ref());
    over.store(true, Ordering::Release);
    workers.guards().iter().for_each(|worker| worker.thread().unpark());
    if let Err(line) = ending {
        // Dropping them would wait for closures that wait for the lost worker.
        std::mem::forget(workers);
        return Err(ClusterError::Fatal(line));
    }
    workers.join().into_iter().map(|result| result.flatten().map_err(ClusterError::Fatal)).collect()
}

fn await_ending(
    mut working: usize,
    progress: &mpsc::Receiver<Progress>,
    mut watch: Option<&UnboundedSender<Event>>,
) -> Result<(), String> {
    for step in progress {
        match step {
            Progress::Returned => working -= 1,
            Progress::PeersFinished => watch = None,
            Progress::Fatal(line) => return Err(line),
        }
        match (working, watch) {
            (0, None) => return Ok(()),
            (0, Some(watch)) => drop(watch.send(Event::Returned)),
            _ => {}
        }
    }
    Err("the workers ended without a result".into())
}

/// Starts the thread that forms the cluster and then watches it. Gives the data connections, and
/// the way to reach that thread.
fn connect(
    topology: &Topology,
    control: Arc<ControlSender>,
    report: mpsc::Sender<Progress>,
) -> Result<(Vec<Option<TcpStream>>, UnboundedSender<Event>), ClusterError> {
    let (events, inbox) = unbounded_channel();
    let endpoint = Arc::new(Endpoint {
        topology: topology.clone(),
        incarnation: Incarnation(random().map_err(ClusterError::system("draw random bytes"))?),
        running: AtomicBool::new(false),
        events: events.clone(),
    });
    let (formed, sockets) = mpsc::channel();
    let heartbeat = move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(error) => {
                return drop(formed.send(Err(ClusterError::system("start the heartbeat")(error))));
            }
        };
        let mut links = Links::new(Arc::clone(&endpoint), Arc::clone(&control), inbox);
        match runtime.block_on(startup::form(&mut links)) {
            Ok(sockets) => drop(formed.send(Ok(sockets))),
            Err(error) => {
                control.report_own_loss(LossCause::Failed(error.to_string()));
                // Frees the port, without waiting for a slow name look-up.
                runtime.shutdown_background();
                return drop(formed.send(Err(error)));
            }
        }
        let (final_message, progress) = match runtime.block_on(watch::watch(&mut links)) {
            Ok(()) => (Message::Finished, Progress::PeersFinished),
            Err(loss) => {
                let line = loss.describe(&endpoint.topology);
                (Message::GaveUp(loss), Progress::Fatal(line))
            }
        };
        // If this process has announced a stop or a panic, its peers leave because of that.
        let is_first = control.broadcast_final(&final_message);
        runtime.shutdown_background();
        let _ = report.send(if is_first { progress } else { Progress::PeersFinished });
    };
    thread::Builder::new()
        .name("heartbeat".into())
        .spawn(heartbeat)
        .map_err(ClusterError::system("start the heartbeat"))?;
    let ended = || Err(ClusterError::Startup("the heartbeat thread ended early".into()));
    Ok((sockets.recv().unwrap_or_else(|_| ended())?, events))
}

fn networked(
    topology: &Topology,
    sockets: Vec<Option<TcpStream>>,
    watch: &UnboundedSender<Event>,
) -> io::Result<Vec<AllocatorBuilder>> {
    let streams = sockets
        .into_iter()
        .enumerate()
        .map(|(peer, socket)| Some(DataStream::new(socket?, peer, watch.clone())))
        .collect();
    let Topology { workers, process, .. } = *topology;
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
    let (builders, threads) =
        initialize_networking_from_sockets(local, streams, process, workers, hooks)?;
    // Dropping this would join the network threads, which may sleep for good. Nothing that they
    // hold matters once every closure has returned.
    std::mem::forget(threads);
    Ok(builders.into_iter().map(AllocatorBuilder::Tcp).collect())
}
