//! Reads one file from where it was left, and hands over each chunk with what the registry is to
//! say of the file once that chunk is stored.

use std::io;

use logferry_parse::{Chunk, Input, ReadError, Reader};
use logferry_record::HashRange;

use super::probe::Probe;
use super::recognise::Work;
use super::registry::Known;
use super::watched::{Calm, Outcome, Watched};
use crate::conveyor::{Conveyor, weight};
use crate::source::PATH_TAG;

pub(super) enum Item {
    Chunk(Box<Chunk>, Box<Known>),
    /// How the read ended, and what the registry has yet to hear.
    End(Outcome, Option<Box<Known>>),
}

/// Why a chunk was not taken.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the file changed, or the read was stopped")]
    Interrupted,
    #[error("the last line looks unfinished")]
    HalfALine,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct Reading<'a> {
    pub reader: &'a Reader,
    pub ranges: &'a [HashRange],
    pub conveyor: &'a Conveyor<Item>,
    pub follow: bool,
}

/// About how many bytes of the file, as it is stored, a read will go through.
pub(super) fn bytes_left(file: &Watched, known: &Known) -> u64 {
    file.source.stat.size.saturating_sub(if known.is_archive { 0 } else { known.place.offset })
}

impl Reading<'_> {
    /// Reads the conveyor's input `index`, and ends it.
    pub fn read(&self, index: usize, file: &Watched, work: &Work) {
        let mut known = work.known.clone();
        let outcome = self.read_into(index, file, &mut known);
        let outcome = outcome.unwrap_or_else(|error| Outcome::of_error(&file.source, &error));
        let is_news = known.place.offset > 0 && known != work.known;
        self.conveyor.end(index, Item::End(outcome, is_news.then(|| known.into())));
    }

    fn read_into(&self, index: usize, file: &Watched, known: &mut Known) -> io::Result<Outcome> {
        let share = self.conveyor.admit(index, bytes_left(file, known));
        let (source, start) = (&file.source, known.place.offset);
        let probe = Probe::open(source)?;
        let calm = match file.calm() {
            // The whole lines go first, so that a doubt about the last holds back nothing else.
            Calm::Quiet if file.read_in.is_none() && !probe.is_archive => Calm::Active,
            calm => calm,
        };
        let finished = calm != Calm::Active;
        let is_doubtful = calm == Calm::Quiet && probe.ends_within_line()?;
        let (fingerprint, seal) = (probe.fingerprint.clone(), probe.seal()?);
        let seen = Known {
            is_archive: probe.is_archive,
            is_whole: false,
            seal: None,
            ..file.holding(known)
        };
        let (content, witness) = probe.into_content()?;
        let input = Input {
            name: source.name.clone(),
            content,
            ranges: self.ranges.to_vec(),
            tags: vec![(PATH_TAG.into(), source.name.clone())],
            resume: (start > 0).then(|| known.place.clone()),
            finished,
            memory_bytes: share.memory_bytes,
        };

        let read = self.reader.read(input, share.threads, |chunk| {
            let mut modified = source.stat.modified;
            if let Some(witness) = &witness {
                let stat = witness.stat()?;
                let has_woken = self.follow && finished && stat.version != source.stat.version;
                if has_woken || !witness.still_holds([&known.place, &chunk.end])? {
                    return Err(Refusal::Interrupted);
                }
                modified = stat.modified;
            }
            if is_doubtful && chunk.counts.unparsed + chunk.counts.ragged > 0 {
                return Err(Refusal::HalfALine);
            }
            let (fingerprint, place) = (fingerprint.up_to(chunk.end.offset), chunk.end.clone());
            // Not the listed time, which may be from before a truncation.
            let first_modified =
                if known.place.offset == 0 { modified } else { known.first_modified };
            *known = Known { fingerprint, place, first_modified, modified, ..seen.clone() };
            let bytes = weight(&chunk);
            let item = Item::Chunk(chunk.into(), known.clone().into());
            self.conveyor.push(index, item, bytes).map_err(|_| Refusal::Interrupted)
        });

        let has_advanced = known.place.offset > start;
        if read.is_ok() && !has_advanced {
            *known = seen;
        }
        Ok(match read {
            Ok(_) if finished => {
                (known.is_whole, known.seal) = (true, seal);
                Outcome::Done
            }
            Ok(_) | Err(ReadError::Sink(Refusal::HalfALine)) => {
                Outcome::Partly { calm, has_advanced }
            }
            Err(ReadError::NothingParses { .. }) if is_doubtful => {
                Outcome::Partly { calm, has_advanced }
            }
            Err(ReadError::Sink(Refusal::Interrupted) | ReadError::NotTheSameContent { .. }) => {
                Outcome::Wait
            }
            Err(ReadError::Sink(Refusal::Io(error)) | ReadError::Io { source: error, .. }) => {
                return Err(error);
            }
            Err(error) => Outcome::Rejected(error.to_string()),
        })
    }
}
