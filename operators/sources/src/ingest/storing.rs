//! Turns what the readers have ready into tasks.

use std::collections::BTreeMap;

use logferry_parse::Counts;
use logferry_record::HashRange;

use super::Ingest;
use super::journal::{Halt, Journal};
use super::reading::Item;
use super::recognise::Work;
use super::registry::Change;
use super::watched::Outcome;
use crate::news::Teller;
use crate::source::Slot;
use crate::spread::Spread;

/// The half of a run that stays on the calling thread while files are read.
pub(super) struct Storing<'a> {
    pub ingest: &'a Ingest,
    pub should_stop: &'a dyn Fn() -> bool,
    pub teller: Teller<'a>,
    pub journal: Journal<'a>,
    pub spread: Spread,
    /// The lines refused in each file, for the end of a run that has one.
    pub refused: BTreeMap<String, u64>,
}

impl Storing<'_> {
    pub fn check_for_stop(&self) -> Result<(), Halt> {
        if (self.should_stop)() { Err(Halt::Stopped) } else { Ok(()) }
    }

    /// Makes one task of `load`, and returns the outcomes of the files that ended in it.
    pub fn store(
        &mut self,
        load: Vec<(usize, Item)>,
        works: &[Work],
        ranges: &[HashRange],
    ) -> Result<Vec<(Slot, Outcome)>, Halt> {
        let (mut batches, mut counts, mut bytes) = (Vec::new(), Counts::default(), 0);
        let (mut places, mut outcomes, mut refused) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (index, item) in load {
            let known = match item {
                Item::Chunk(mut chunk, known) => {
                    batches.append(&mut chunk.batches);
                    counts += chunk.counts;
                    bytes += chunk.input_bytes;
                    chunk.notices.iter().for_each(|notice| self.teller.notice(notice));
                    if chunk.counts.refused > 0 && !self.ingest.follow {
                        refused.push((known.path.clone(), chunk.counts.refused));
                    }
                    Some(known)
                }
                Item::End(outcome, known) => {
                    outcomes.push((works[index].slot, outcome));
                    known
                }
            };
            places.extend(known.map(|known| (index, Change::Put(works[index].id, known))));
        }
        self.teller.read(bytes);
        let mut aimed = Vec::new();
        if !batches.is_empty() {
            aimed =
                self.spread.aim(&self.ingest.home, &*self.ingest.logstore()?, ranges, batches)?;
        }
        self.journal.commit(places.into_values().collect(), counts, aimed, &self.teller)?;
        for (name, lines) in refused {
            *self.refused.entry(name).or_default() += lines;
        }
        Ok(outcomes)
    }
}
