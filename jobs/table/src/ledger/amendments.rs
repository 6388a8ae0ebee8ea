//! What the sequence `jobs/ID/objects` says of each object, kept up to date by reading only what is
//! new. Of an object that has been replaced it keeps just a hash, since those only ever grow.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use logferry_home::{Home, HomeError, Id, Job, Ledger, SpecVersion};
use logferry_record::HashKey;
use logferry_sequence::Position;
use logferry_spec::ShipSpec;

use super::entry::{Action, Amendment, Entry, Status};
use super::{LiveObject, Origin};
use crate::error::TableError;
use crate::ship_job::{ShipJob, destination, url_of};

/// An entry can name many thousands of objects.
const PAGE_ENTRIES: u64 = 16;
const AMENDMENTS_IN_AN_ENTRY: usize = 1000;

pub(crate) struct Amendments {
    sequence: Ledger<Status>,
    index: Index,
}

#[derive(Default)]
struct Index {
    /// The latest amendment of each object that has not been replaced, by its URL.
    by_url: BTreeMap<String, (Position, Amendment)>,
    /// Where each other object was replaced or abandoned, by the hash of its URL.
    replaced: HashMap<[u8; 16], Position>,
    /// The attempts that have taken effect.
    committed: HashSet<Id>,
    next: Position,
    changed_to: Position,
    /// The job's version when these URLs were worked out. A moved bucket changes them.
    version: SpecVersion,
    specs: BTreeMap<SpecVersion, ShipSpec>,
}

fn hash(url: &str) -> [u8; 16] {
    HashKey::of(url.as_bytes()).0.to_le_bytes()
}

impl Amendments {
    /// They are empty until [`Self::refresh`].
    pub fn of(home: &Home, job: &Job) -> Self {
        Self { sequence: sequence(home, job), index: Index::default() }
    }

    /// Takes in what has been appended since the last call.
    pub fn refresh(&mut self, home: &Home, job: &Job) -> Result<(), HomeError> {
        self.sequence.refresh()?;
        let index = &mut self.index;
        if index.version < job.version() {
            *index = Index { version: job.version(), ..Index::default() };
        }
        visit(&self.sequence, index.next..self.sequence.next(), |position, entry| {
            index.apply(home, job, position, entry)
        })
    }

    /// As [`Self::refresh`], for a caller that needs only [`Self::status`].
    pub fn refresh_status(&mut self) -> Result<(), HomeError> {
        self.sequence.refresh().map(drop)
    }

    pub fn status(&self) -> &Status {
        self.sequence.state()
    }

    /// The number of the next replace in the bucket and prefix of `version`.
    pub fn next_number(&self, ship_job: &ShipJob, version: SpecVersion) -> Result<u64, TableError> {
        let (place, mut next) = (destination(&*ship_job.spec(version)?), 0);
        for (&other, &number) in &self.status().next_numbers {
            if destination(&*ship_job.spec(other)?) == place {
                next = next.max(number);
            }
        }
        Ok(next)
    }

    /// The position before which the bucket reflects every entry by now.
    pub fn settled_to(mut self) -> Result<Position, HomeError> {
        Ok(self.sequence.refresh()?.unsettled.unwrap_or(self.sequence.next()))
    }

    /// Appends `entry` on top of what the last refresh saw. False if another process came first.
    pub fn append(&mut self, entry: Entry) -> Result<bool, HomeError> {
        self.sequence.append(entry)
    }

    /// Appends `amendments` in order, unless the table has changed since these were read. False if
    /// it has; some of them may then be stored.
    pub fn adopt(
        &self,
        home: &Home,
        job: &Job,
        amendments: &[Amendment],
    ) -> Result<bool, HomeError> {
        let (mut sequence, mut has_changed) = (sequence(home, job), false);
        sequence.refresh()?;
        visit(&sequence, self.index.next..sequence.next(), |_, entry| {
            has_changed |= entry.changes_table();
            Ok::<_, HomeError>(())
        })?;
        for some in amendments.chunks(AMENDMENTS_IN_AN_ENTRY) {
            has_changed = has_changed || !sequence.append(Entry::Adopt(some.to_vec()))?;
        }
        Ok(!has_changed)
    }

    /// Visits the entries at `positions`, oldest first.
    pub fn visit<E: From<HomeError>>(
        &self,
        positions: Range<Position>,
        on_entry: impl FnMut(Position, Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        visit(&self.sequence, positions, on_entry)
    }

    /// The position of the next entry.
    pub fn next(&self) -> Position {
        self.index.next
    }

    /// The position after the last entry that changed the table.
    pub fn changed_to(&self) -> Position {
        self.index.changed_to
    }

    /// Where the object at `url` was last amended or replaced.
    pub fn position_of(&self, url: &str) -> Option<Position> {
        self.index.by_url.get(url).map(|(position, _)| *position).or_else(|| self.replaced_at(url))
    }

    /// Where the object at `url` was replaced, or its plan abandoned.
    pub fn replaced_at(&self, url: &str) -> Option<Position> {
        let replaced = Some(&self.index.replaced).filter(|it| !it.is_empty())?;
        replaced.get(&hash(url)).copied()
    }

    /// Whether the plan of `attempt` has taken effect.
    pub fn has_committed(&self, attempt: Id) -> bool {
        self.index.committed.contains(&attempt)
    }

    /// Whether `live` is still in the table as it is described.
    pub fn is_current(&self, live: &LiveObject) -> bool {
        self.position_of(&live.url)
            == match live.origin {
                Origin::Journal(..) => None,
                Origin::Amendment(_, position) => Some(position),
            }
    }

    /// The amendment of the object at `url`, unless that has been replaced.
    pub fn get(&self, url: &str) -> Option<&Amendment> {
        self.index.by_url.get(url).map(|(_, amendment)| amendment)
    }

    /// Those of the objects whose URLs start with `prefix`, apart from replaced ones.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Amendment> {
        let from = self.index.by_url.range(prefix.to_owned()..);
        from.take_while(move |(url, _)| url.starts_with(prefix)).map(|(_, (_, it))| it)
    }

    /// The objects that amendments have put in the table.
    pub(super) fn live(&self) -> impl Iterator<Item = LiveObject> {
        let live = self.index.by_url.iter().filter(|(_, (_, it))| it.action != Action::Remove);
        live.map(|(url, (position, it))| LiveObject::amended(url.clone(), *position, it))
    }
}

impl Index {
    /// After a failure it can be called again with the same entry.
    fn apply(
        &mut self,
        home: &Home,
        job: &Job,
        position: Position,
        entry: Entry,
    ) -> Result<(), HomeError> {
        let changed_to = if entry.changes_table() { position + 1 } else { self.changed_to };
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        match entry {
            Entry::Adopt(amendments) => added = amendments,
            Entry::Abandon(plan) => removed = plan.outputs,
            Entry::Replace(replace) => {
                self.committed.insert(replace.attempt);
                for group in replace.groups {
                    removed.extend(group.old.into_iter().map(|old| (old.version, old.key)));
                    added.extend(group.new);
                }
            }
            _ => {}
        }
        for (version, key) in removed {
            let url = self.url(home, job, version, &key)?;
            self.by_url.remove(&url);
            self.replaced.insert(hash(&url), position);
        }
        for amendment in added {
            let url = self.url(home, job, amendment.version, &amendment.object.key)?;
            self.replaced.remove(&hash(&url));
            self.by_url.insert(url, (position, amendment));
        }
        (self.next, self.changed_to) = (position + 1, changed_to);
        Ok(())
    }

    fn url(
        &mut self,
        home: &Home,
        job: &Job,
        version: SpecVersion,
        key: &str,
    ) -> Result<String, HomeError> {
        Ok(match self.specs.entry(version) {
            Occupied(known) => url_of(known.get(), key),
            Vacant(place) => url_of(place.insert(spec_at(home, job, version)?), key),
        })
    }
}

fn sequence(home: &Home, job: &Job) -> Ledger<Status> {
    home.ledger(&format!("{}/objects", job.folder()))
}

fn visit<E: From<HomeError>>(
    sequence: &Ledger<Status>,
    Range { start: mut next, end }: Range<Position>,
    mut on_entry: impl FnMut(Position, Entry) -> Result<(), E>,
) -> Result<(), E> {
    while next < end {
        let page = sequence.history(next, PAGE_ENTRIES.min(end - next) as usize)?;
        if page.is_empty() {
            let message = format!("entry {next} of the job's objects is gone; was it deleted?");
            return Err(HomeError::Unavailable(message).into());
        }
        for logged in page {
            next = logged.position + 1;
            on_entry(logged.position, logged.event)?;
        }
    }
    Ok(())
}

/// The definition at `version`, which another process may have stored since `job` was read.
pub(crate) fn spec_at(home: &Home, job: &Job, version: SpecVersion) -> Result<ShipSpec, HomeError> {
    match version <= job.version() {
        true => ShipSpec::at(job, version),
        false => ShipSpec::at(home.refresh()?.job(&job.name)?, version),
    }
}
