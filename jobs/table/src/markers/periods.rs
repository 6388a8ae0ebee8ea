//! Which periods await a marker, and what each holds.
//!
//! The journals' objects are indexed by period, in one listing each, and a marker is its listing
//! with the ledger's amendments applied. So any step can be repeated, by any process, and a late
//! object or an amendment only makes the marker due again.

use std::collections::{BTreeMap, BTreeSet};

use logferry_home::journal::Event;
use logferry_home::{Home, HomeError, Job, Ledger, SpecVersion, State, fault_point};
use logferry_record::{HashKey, ShardId, Timestamp};
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};

use crate::ledger::{Amendments, Entry, Origin, spec_at};

const JOURNAL_PAGE: usize = 256;

/// The rows of objects, by key.
type Rows = BTreeMap<String, u64>;

/// The objects in one period.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Listing(pub Rows);

impl State for Listing {
    type Event = Rows;

    fn apply(&mut self, _: Position, objects: Self::Event) {
        self.0.extend(objects);
    }
}

/// Where `job` keeps the listing of a `directory` in the bucket `url`.
pub(super) fn listing_name(job: &Job, url: &str, directory: &str) -> String {
    let url = job.bucket_aliases.get(url).map_or(url, String::as_str);
    format!("{}/periods/{}", job.folder(), HashKey::of(format!("{url}\n{directory}").as_bytes()))
}

/// A period whose marker is missing or out of date.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Unmarked {
    pub directory: String,
    pub end: Timestamp,
    /// A version that names its bucket.
    pub version: SpecVersion,
    /// When its first object was listed, unless it has been marked before.
    pub opened: Option<Timestamp>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Periods {
    /// How far each shard's journal has been taken into the listings.
    read_to: BTreeMap<ShardId, Position>,
    /// How far the amendments have made periods due.
    #[serde(default)]
    amended_to: Position,
    /// By the name of the period's listing.
    pub unmarked: BTreeMap<String, Unmarked>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PeriodEvent {
    Listed(ShardId, Position, BTreeMap<String, Unmarked>),
    Amended(Position, BTreeMap<String, Unmarked>),
    Marked(Vec<String>),
}

impl State for Periods {
    type Event = PeriodEvent;

    fn apply(&mut self, _: Position, entry: PeriodEvent) {
        match entry {
            PeriodEvent::Listed(shard, position, periods) => {
                self.read_to.insert(shard, position);
                self.unmarked.extend(periods);
            }
            PeriodEvent::Amended(position, periods) => {
                self.amended_to = position;
                self.unmarked.extend(periods);
            }
            PeriodEvent::Marked(periods) => {
                periods.iter().for_each(|name| _ = self.unmarked.remove(name))
            }
        }
    }
}

impl Periods {
    pub fn of(home: &Home, job: &Job) -> Ledger<Self> {
        home.ledger(&format!("{}/markers", job.folder()))
    }

    /// Whether the marker of a `directory` in the bucket `url` must list an object by now. It need
    /// not while that marker is still due.
    pub fn must_list(&self, job: &Job, url: &str, directory: &str, origin: Origin) -> bool {
        let is_listed = match origin {
            Origin::Journal(shard, at) => self.read_to.get(&shard).is_some_and(|&to| at < to),
            Origin::Amendment(_, at) => at < self.amended_to,
        };
        is_listed && !self.unmarked.contains_key(&listing_name(job, url, directory))
    }
}

/// Takes what has been committed or amended since into the listings and the `periods`.
pub(crate) fn list_new_objects(
    home: &Home,
    job: &Job,
    periods: &mut Ledger<Periods>,
    amendments: &mut Amendments,
) -> Result<(), HomeError> {
    let source = job.source.expect("a shipping job has a source");
    for shard in home.refresh()?.logstore_by_id(source)?.shards.iter().map(|shard| shard.id) {
        let journal = home.journal(&job.shard_folder(shard));
        loop {
            let from = periods.state().read_to.get(&shard).copied().unwrap_or_default();
            let page = journal.history(from, JOURNAL_PAGE)?;
            let Some(read_to) = page.last().map(|logged| logged.position + 1) else { break };
            let events = page.iter().flat_map(|logged| &logged.event);
            let (mut touched, additions) = by_period(home, job, events)?;
            let mut has_new = false;
            for (name, period) in &mut touched {
                let is_new = home.store().sequence(name).last()?.is_none();
                let known = periods.state().unmarked.get(name);
                period.opened = known.map_or(is_new.then(|| home.now()), |known| known.opened);
                has_new |= is_new;
            }
            // After a crash, a listing that `periods` did not know would pass for a marked one.
            if has_new && !periods.append(PeriodEvent::Listed(shard, from, touched.clone()))? {
                continue;
            }
            for (name, objects) in additions {
                let mut listing = home.ledger::<Listing>(&name);
                listing.update(|_| Ok::<_, HomeError>(Some(objects.clone())))?;
            }
            fault_point("after-listing");
            if periods.append(PeriodEvent::Listed(shard, read_to, touched))?
                && page.len() < JOURNAL_PAGE
            {
                break;
            }
        }
    }
    amendments.refresh(home, job)?;
    while periods.state().amended_to < amendments.changed_to() {
        let Periods { amended_to, unmarked, .. } = periods.state();
        let (mut touched, mut changed) = (ByPeriod::new(), BTreeSet::new());
        amendments.visit(*amended_to..amendments.changed_to(), |_, entry| {
            match entry {
                Entry::Adopt(adopted) => {
                    changed.extend(adopted.into_iter().map(|it| (it.version, it.object.period)))
                }
                Entry::Replace(replace) => {
                    for group in replace.groups {
                        changed.insert((group.old[0].version, group.period));
                        changed.extend(group.new.map(|it| (it.version, it.object.period)));
                    }
                }
                _ => {}
            }
            Ok::<_, HomeError>(())
        })?;
        for (version, period) in changed {
            let Some((directory, end)) = period else { continue };
            let name = listing_name(job, &spec_at(home, job, version)?.bucket.url, &directory);
            let opened = match unmarked.get(&name) {
                Some(known) => known.opened,
                None => home.store().sequence(&name).last()?.is_none().then(|| home.now()),
            };
            touched.insert(name, Unmarked { directory, end, version, opened });
        }
        periods.append(PeriodEvent::Amended(amendments.changed_to(), touched))?;
    }
    Ok(())
}

/// Something for each period, by the name of its listing.
type ByPeriod<T> = BTreeMap<String, T>;

/// The periods that `events` put objects in, and the rows of those objects.
fn by_period<'a>(
    home: &Home,
    job: &Job,
    events: impl Iterator<Item = &'a Event>,
) -> Result<(ByPeriod<Unmarked>, ByPeriod<Rows>), HomeError> {
    let (mut periods, mut additions) = (ByPeriod::new(), ByPeriod::<Rows>::new());
    for event in events {
        let Event::Done(done) = event else { continue };
        let version = done.cut.version;
        let spec = spec_at(home, job, version)?;
        for object in &done.output.objects {
            let Some((directory, end)) = object.period.clone() else { continue };
            let name = listing_name(job, &spec.bucket.url, &directory);
            additions.entry(name.clone()).or_default().insert(object.key.clone(), object.rows);
            periods.insert(name, Unmarked { directory, end, version, opened: None });
        }
    }
    Ok((periods, additions))
}
