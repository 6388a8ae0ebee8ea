//! The jobs of one worker. Each job is a dataflow of its own, so one that is stuck holds back no
//! other's frontier.
//!
//! Timely needs every worker to build the same dataflows in the same order, and processes see the
//! catalog change at different moments. So the first worker decides which jobs start, and broadcasts
//! that. Each worker then sends its own dataflows the edits that it sees.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use logferry_dataflow::{Control, JobConfig, JobEnv, JobProgress, Process, Time};
use logferry_home::{Catalog, Id, Job, Name};
use logferry_runtime::MemoryPermits;
use logferry_spec::Spec;
use serde::{Deserialize, Serialize};
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Inspect, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::jobs::Selection;
use crate::kinds::{self, Inputs, JobKind};
use crate::suspension::{Changes, Suspensions};

/// Jobs that start together, so that a drain knows all that feed each other.
#[derive(Clone, Serialize, Deserialize)]
struct Start {
    /// The revision of the catalog that they were found in. A worker waits until it has seen that,
    /// so that it cannot take a new job for a deleted one.
    revision: u64,
    /// Each job's id, name and kind.
    jobs: Vec<(Id, Name, String)>,
    /// The version of the selection, and its jobs. Other jobs stop, as if they had been deleted.
    selected: (u64, BTreeSet<Id>),
    /// Idle jobs whose dataflows end until a later message starts them again.
    suspended: BTreeSet<Id>,
}

/// Builds one worker's dataflows, and passes changes in the catalog on to them.
pub struct Runner {
    process: Arc<Process>,
    selection: Arc<Selection>,
    permits: MemoryPermits,
    /// The catalog that the dataflows have been told of.
    catalog: Option<Arc<Catalog>>,
    /// Only the first worker has it, for as long as jobs may start.
    starts: Option<InputHandleVec<u64, Start>>,
    started: BTreeSet<Id>,
    /// Only the first worker uses it, and not in a drain.
    suspensions: Suspensions,
    /// The version of the selection that has been announced.
    announced: Option<u64>,
    received: Rc<RefCell<VecDeque<Start>>>,
    starts_probe: ProbeHandle<u64>,
    dataflows: Vec<Dataflow>,
}

struct Dataflow {
    env: JobEnv,
    kind: &'static dyn JobKind,
    /// The job as last seen, until it is deleted or leaves the selection.
    job: Option<Arc<Job>>,
    config: Option<Arc<JobConfig>>,
    control: InputHandleVec<Time, Control>,
    probe: ProbeHandle<Time>,
    /// Set by the job's last message.
    has_ended: Rc<Cell<bool>>,
    is_draining: bool,
    is_suspended: bool,
}

impl Runner {
    /// A runner that starts the selected jobs once `worker` is stepped.
    pub fn new(worker: &mut Worker, process: Arc<Process>, selection: Arc<Selection>) -> Self {
        let (mut starts, received) =
            (InputHandleVec::new(), Rc::<RefCell<VecDeque<Start>>>::default());
        let queue = received.clone();
        let (starts_probe, _) = worker.dataflow_named("Starts", |scope| {
            let starts = starts.to_stream(scope).broadcast();
            (
                starts
                    .inspect(move |start: &Start| queue.borrow_mut().push_back(start.clone()))
                    .probe()
                    .0,
                (),
            )
        });
        Self {
            suspensions: Suspensions::new(process.clone()),
            process,
            selection,
            permits: MemoryPermits::default(),
            catalog: None,
            starts: (worker.index() == 0).then_some(starts),
            started: BTreeSet::new(),
            announced: None,
            received,
            starts_probe,
            dataflows: Vec::new(),
        }
    }

    /// Call this before each step of the worker. False once every job has ended for good.
    pub fn update(&mut self, worker: &mut Worker) -> bool {
        let catalog = self.process.home.catalog();
        if self.catalog.replace(catalog.clone()).is_none_or(|old| old.revision != catalog.revision)
        {
            self.dataflows.iter_mut().for_each(|dataflow| dataflow.follow(&catalog));
            self.announced = None;
        }
        self.announce_selection(&catalog);
        let is_known = |start: &mut Start| start.revision <= catalog.revision;
        let next_start =
            |received: &RefCell<VecDeque<Start>>| received.borrow_mut().pop_front_if(is_known);
        while let Some(start) = next_start(&self.received) {
            let (version, selected) = &start.selected;
            if self.process.index != 0 {
                self.selection.adopt(*version, selected, &catalog);
            }
            for dataflow in &mut self.dataflows {
                dataflow.is_suspended |= start.suspended.contains(&dataflow.env.id);
                if dataflow.is_suspended || !selected.contains(&dataflow.env.id) {
                    dataflow.end();
                }
            }
            for (id, name, kind) in start.jobs {
                let dataflow = self.build(worker, &catalog, id, name, kinds::named(&kind));
                self.dataflows.push(dataflow);
            }
        }
        if self.process.drain.is_some() {
            self.drain_jobs_whose_input_is_complete(&catalog);
        }
        for ended in self.dataflows.extract_if(.., |dataflow| dataflow.probe.done()) {
            if ended.is_suspended {
                self.process.metrics.with(ended.env.id, |metrics| metrics.outcomes.clear());
            }
            // A job that is suspended or has left the selection can come back.
            if ended.job.is_none() && ended.env.job(&catalog).is_some() {
                self.started.remove(&ended.env.id);
                self.announced = None;
            }
        }
        if !self.selection.waits_for_jobs && self.is_idle() {
            self.starts = None;
        }
        !(self.starts_probe.done()
            && self.received.borrow().is_empty()
            && self.dataflows.is_empty())
    }

    /// The watermark of each running job: all that it takes and that was received earlier is committed.
    pub fn watermarks(&self) -> impl Iterator<Item = (Id, Time)> {
        self.dataflows.iter().filter_map(|Dataflow { env, probe, .. }| {
            probe.with_frontier(|frontier| Some((env.id, *frontier.first()?)))
        })
    }

    /// Whether no job runs or is about to.
    fn is_idle(&self) -> bool {
        self.dataflows.is_empty()
            && self.suspensions.is_empty()
            && self.received.borrow().is_empty()
            && self.announced == Some(self.selection.version())
            && self.starts.as_ref().is_some_and(|it| !self.starts_probe.less_than(it.time()))
    }

    fn announce_selection(&mut self, catalog: &Catalog) {
        let Some(starts) = &mut self.starts else { return };
        let version = self.selection.version();
        let Changes { is_any_due, suspended } = self.suspensions.poll(can_suspend);
        if self.announced.replace(version) == Some(version) && !is_any_due && suspended.is_empty() {
            return;
        }
        let (selected, mut jobs) = (self.selection.jobs(catalog), Vec::new());
        let ids = BTreeSet::from_iter(selected.iter().map(|job| job.id));
        self.suspensions.retain(catalog, &ids);
        let sources = BTreeMap::from_iter(catalog.logstores.values().map(|it| (it.id, it)));
        for job in selected.iter().filter(|job| !self.started.contains(&job.id)) {
            let latest = catalog
                .jobs
                .get(&job.name)
                .filter(|it| it.id == job.id && self.process.drain.is_none());
            if let Some((job, source)) =
                latest.and_then(|job| Some((job, sources.get(&job.source?)?)))
                && !self.suspensions.may_start(job, source, can_suspend)
            {
                continue;
            }
            match Spec::of(job) {
                Ok(spec) => jobs.push((job.id, job.name.clone(), spec.kind().to_owned())),
                // One job that cannot be understood must not keep out the others.
                Err(error) => self.process.metrics.warn(job.id, &job.name, &error.to_string()),
            }
        }
        if !jobs.is_empty() || !suspended.is_empty() || version > 0 {
            self.started.extend(jobs.iter().map(|(id, ..)| *id));
            // A reload may have stored its jobs since `catalog` was read.
            let revision = self.process.home.catalog().revision;
            starts.send(Start { revision, jobs, selected: (version, ids), suspended });
            // Each at a time of its own, which keeps them in order on their way.
            starts.advance_to(starts.time() + 1);
        }
        if self.process.drain.is_some() {
            self.starts = None;
        }
    }

    fn build(
        &self,
        worker: &mut Worker,
        catalog: &Catalog,
        id: Id,
        name: Name,
        kind: &'static dyn JobKind,
    ) -> Dataflow {
        let env = JobEnv {
            process: self.process.clone(),
            id,
            name,
            replay: self.selection.replay.clone(),
            permits: self.permits.clone(),
            worker: worker.index(),
            peers: worker.peers(),
        };
        let (job, config) = (env.job(catalog).cloned(), configure(&env, kind, catalog));
        let (mut control, has_ended) = (InputHandleVec::new(), Rc::<Cell<bool>>::default());
        let probe = worker.dataflow_named(&env.name.to_string(), |scope| {
            let inputs = Inputs {
                env: &env,
                selection: &self.selection,
                config: config.clone(),
                control: control.to_stream(scope),
            };
            let has_ended = has_ended.clone();
            let progress = kind.build(scope, inputs);
            progress
                .inspect(move |message| {
                    has_ended.update(|was| was || *message == JobProgress::Ended)
                })
                .probe()
                .0
        });
        Dataflow {
            env,
            kind,
            job,
            config,
            control,
            probe,
            has_ended,
            is_draining: false,
            is_suspended: false,
        }
    }

    fn drain_jobs_whose_input_is_complete(&mut self, catalog: &Catalog) {
        // An unfinished task can still write to an output that an edit has since replaced.
        self.drain_unless_fed(|job| job.outputs.clone());
        // Such past outputs can form a loop, which the present ones never do.
        if self.dataflows.iter().all(|it| !it.is_draining || it.has_ended.get()) {
            self.drain_unless_fed(|job| {
                let Ok(spec) = Spec::of(job) else { return Vec::new() };
                spec.outputs()
                    .iter()
                    .filter_map(|name| Some(catalog.logstores.get(name)?.id))
                    .collect()
            });
        }
    }

    /// Starts to drain each job whose source is among the `outputs` of no running job.
    fn drain_unless_fed(&mut self, outputs: impl Fn(&Job) -> Vec<Id>) {
        let running = self.dataflows.iter().filter(|dataflow| !dataflow.has_ended.get());
        let written =
            BTreeSet::from_iter(running.flat_map(|it| &it.job).flat_map(|job| outputs(job)));
        for dataflow in self.dataflows.iter_mut().filter(|dataflow| !dataflow.is_draining) {
            let source = dataflow.job.as_ref().and_then(|job| job.source);
            if source.is_none_or(|id| !written.contains(&id)) {
                dataflow.is_draining = true;
                dataflow.send(Control::Drain);
            }
        }
    }
}

impl Dataflow {
    /// Tells the dataflow if its job or its source has changed.
    fn follow(&mut self, catalog: &Catalog) {
        let Some(job) = self.env.job(catalog).filter(|_| self.job.is_some()) else {
            return self.end();
        };
        let has_changed = self.job.replace(job.clone()).is_none_or(|old| !Arc::ptr_eq(&old, job));
        if has_changed && job.source.is_none() {
            self.send(Control::Edit(job.clone()));
        }
        let is_current = self.config.as_ref().is_some_and(|config| {
            let source = catalog.logstores.get(&config.source.name);
            Arc::ptr_eq(&config.job, job)
                && source.is_some_and(|it| Arc::ptr_eq(&config.source, it))
        });
        if !is_current && let Some(config) = configure(&self.env, self.kind, catalog) {
            self.config = Some(config.clone());
            self.send(Control::Update(config));
        }
    }

    fn end(&mut self) {
        if self.job.take().is_some() {
            self.send(Control::Delete);
        }
    }

    fn send(&mut self, message: Control) {
        self.control.send_batch(&mut vec![message]);
    }
}

fn can_suspend(job: &Job) -> bool {
    Spec::of(job).is_ok_and(|spec| kinds::named(spec.kind()).can_suspend(job))
}

/// The job's settings, unless it has been deleted, reads no logstore or cannot be understood.
fn configure(env: &JobEnv, kind: &dyn JobKind, catalog: &Catalog) -> Option<Arc<JobConfig>> {
    let config = kind.configure(env, env.job(catalog)?, env.source(catalog)?);
    // Only an edit by a later release fails. The last definition then stays in force.
    let warn = |error: &_| env.process.metrics.warn(env.id, &env.name, &format!("{error}"));
    config.inspect_err(warn).ok().map(Arc::new)
}
