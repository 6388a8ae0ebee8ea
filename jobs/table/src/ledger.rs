//! The ledger of a shipping job's objects: those in its journals' `done` events, amended by one
//! sequence for the whole job, `jobs/ID/objects`.
//!
//! An amendment overrules the journals whichever was written first, and a later amendment of a key
//! overrules an earlier one. The sequence is never trimmed.

use std::collections::BTreeMap;

use logferry_home::journal::{Event, Object};
use logferry_home::{Home, HomeError, Job, Ledger, SpecVersion, State};
use logferry_record::ShardId;
use logferry_sequence::Position;
use logferry_spec::ShipSpec;
use serde::{Deserialize, Serialize};

use crate::error::TableError;
use crate::ship_job::{ShipJob, url_of};

const PAGE_ENTRIES: usize = 32;
const AMENDMENTS_IN_AN_ENTRY: usize = 1000;

/// What an amendment says of its object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    /// It is in the table.
    Add,
    /// It is in the table, with other rows than it was shipped with.
    Edit,
    /// It is no longer in the table.
    Remove,
}

/// One change to the set of objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Amendment {
    pub action: Action,
    /// A version that names the object's bucket and format.
    pub version: SpecVersion,
    pub object: Object,
}

/// One entry of the sequence.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// The bucket was accepted as it was found.
    Adopt(Vec<Amendment>),
}

/// The sequence is read from its start, so its snapshots hold nothing.
#[derive(Default, Serialize, Deserialize)]
struct NoState {}

impl State for NoState {
    type Event = Entry;

    fn apply(&mut self, _: Position, _: Entry) {}
}

fn sequence(home: &Home, job: &Job) -> Ledger<NoState> {
    home.ledger(&format!("{}/objects", job.folder()))
}

/// The latest amendment of each object, with its position, by the object's URL.
#[derive(Default)]
pub(crate) struct Amendments {
    by_url: BTreeMap<String, (Position, Amendment)>,
    next: Position,
    /// The job's version when these URLs were worked out. A moved bucket changes them.
    version: SpecVersion,
}

impl Amendments {
    /// Takes in what has been appended since the last call.
    pub fn refresh(&mut self, home: &Home, job: &Job) -> Result<(), HomeError> {
        if self.version != job.version() {
            *self = Self { version: job.version(), ..Self::default() };
        }
        let (sequence, mut specs) = (sequence(home, job), BTreeMap::new());
        loop {
            let page = sequence.history(self.next, PAGE_ENTRIES)?;
            let is_last = page.len() < PAGE_ENTRIES;
            for logged in page {
                let Entry::Adopt(amendments) = logged.event;
                for amendment in amendments {
                    let spec = match specs.get(&amendment.version) {
                        Some(spec) => spec,
                        None => {
                            let spec = spec_at(home, job, amendment.version)?;
                            &*specs.entry(amendment.version).or_insert(spec)
                        }
                    };
                    self.by_url
                        .insert(url_of(spec, &amendment.object.key), (logged.position, amendment));
                }
                self.next = logged.position + 1;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// Appends `amendments` in order, unless the sequence has grown since these were read. False if
    /// it has; some of them may then be stored.
    pub fn append(
        &self,
        home: &Home,
        job: &Job,
        amendments: &[Amendment],
    ) -> Result<bool, HomeError> {
        let mut sequence = sequence(home, job);
        sequence.refresh()?;
        if sequence.next() != self.next {
            return Ok(false);
        }
        for some in amendments.chunks(AMENDMENTS_IN_AN_ENTRY) {
            if !sequence.append(Entry::Adopt(some.to_vec()))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The position of the next entry.
    pub fn next(&self) -> Position {
        self.next
    }

    /// Those of the objects whose URLs start with `prefix`.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (Position, &'a Amendment)> {
        let from = self.by_url.range(prefix.to_owned()..);
        from.take_while(move |(url, _)| url.starts_with(prefix)).map(|(_, (at, it))| (*at, it))
    }
}

/// The definition at `version`, which another process may have stored since `job` was read.
pub(crate) fn spec_at(home: &Home, job: &Job, version: SpecVersion) -> Result<ShipSpec, HomeError> {
    match version <= job.version() {
        true => ShipSpec::at(job, version),
        false => ShipSpec::at(home.refresh()?.job(&job.name)?, version),
    }
}

/// Where an object entered the ledger.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Journal(ShardId, Position),
    Amendment(Action, Position),
}

/// An object that is in the table.
#[derive(Clone)]
pub(crate) struct LiveObject {
    pub url: String,
    pub version: SpecVersion,
    pub object: Object,
    pub origin: Origin,
}

impl ShipJob {
    /// Visits each journal event, and each object that is in the table. Returns the amendments.
    pub fn read_ledger(
        &self,
        mut on_event: impl FnMut(ShardId, &Event),
        mut on_object: impl FnMut(LiveObject) -> Result<(), TableError>,
    ) -> Result<Amendments, TableError> {
        let mut amendments = Amendments::default();
        amendments.refresh(&self.home, &self.job())?;
        for shard in self.source()?.shards.iter().map(|shard| shard.id) {
            self.replay(shard, |position, event| {
                on_event(shard, &event);
                let Event::Done(done) = event else { return Ok(()) };
                let (version, origin) = (done.cut.version, Origin::Journal(shard, position));
                let spec = self.spec(version)?;
                for object in &done.output.objects {
                    let url = url_of(&spec, &object.key);
                    if !amendments.by_url.contains_key(&url) {
                        on_object(LiveObject { url, version, object: object.clone(), origin })?;
                    }
                }
                Ok(())
            })?;
        }
        for (url, (position, amendment)) in &amendments.by_url {
            let Amendment { action, version, object } = amendment.clone();
            if action != Action::Remove {
                let origin = Origin::Amendment(action, *position);
                on_object(LiveObject { url: url.clone(), version, object, origin })?;
            }
        }
        Ok(amendments)
    }
}
