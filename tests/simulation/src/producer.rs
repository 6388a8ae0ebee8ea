//! A program that writes numbered records to `raw`. Any write may fail half-way.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use logferry_home::{Home, HomeError, ProducerSequence, TargetShard};
use logferry_record::{BatchBuilder, HashKey, Origin, StoredBatch, Value};

use crate::admin;
use crate::jobs::name;
use crate::world::World;

/// Makes a few records fill the smallest window.
pub const PADDING: &str = match str::from_utf8(&[b'x'; 300]) {
    Ok(text) => text,
    Err(_) => unreachable!(),
};

/// Whether the ETL job can parse the record with this number.
pub fn is_parsable(number: u64) -> bool {
    number % 7 != 3
}

/// The field that the ETL job parses.
pub fn content(number: u64) -> &'static str {
    if is_parsable(number) { r#"{"ok":1}"# } else { "no JSON" }
}

/// One append. Records are numbered from zero in the order that they were first sent.
#[derive(Clone)]
pub struct Write {
    pub numbers: Range<u64>,
    pub key: &'static str,
    pub is_acknowledged: bool,
    target: TargetShard,
    /// With a sequence it is sent until it is acknowledged, and without one only once.
    sequence: Option<ProducerSequence>,
}

#[derive(Default)]
pub struct Producer {
    pub writes: RefCell<Vec<Write>>,
    next_number: Cell<u64>,
    /// It keeps its home open until a call fails.
    home: RefCell<Option<Home>>,
    /// Whether a write is under way, which a stall has interrupted.
    is_writing: Cell<bool>,
}

impl Producer {
    /// Sends the write that is pending again, or else a new one. True if it is acknowledged.
    pub fn write(&self, world: &World) -> bool {
        if self.is_writing.replace(true) {
            return false;
        }
        let home = self.home.take().map_or_else(|| world.open_home("the producer"), Ok);
        let home = home.and_then(|home| self.send(world, &home).map(|()| home));
        if let Err(HomeError::Full(reason)) = &home {
            world.log("write refused as full", reason);
            if world.chance(200) {
                admin::follow_advice(world, reason);
            }
            world.count("disk filled by its backlog", u64::from(world.features.has_small_disk));
        }
        self.is_writing.set(false);
        self.home.replace(home.ok());
        world.history.refresh(world);
        self.home.borrow().is_some()
    }

    /// One write by a new process whose clock is wrong. It cannot stall, so no other sees its clock.
    pub fn write_with_clock_ahead(&self, world: &World, ahead: Duration) {
        let rates = world.rates.take();
        self.home.take();
        world.clock_ahead.set(ahead);
        self.write(world);
        world.clock_ahead.take();
        self.home.take();
        world.rates.set(rates);
    }

    /// Whether the last write is yet to be sent again.
    pub fn has_pending_write(&self) -> bool {
        self.writes.borrow().last().is_some_and(|it| it.sequence.is_some() && !it.is_acknowledged)
    }

    /// Goes back to the `writes` of an earlier moment, and sends none of them again.
    pub fn rewind(&self, mut writes: Vec<Write>) {
        writes.iter_mut().for_each(|write| write.sequence = None);
        self.writes.replace(writes);
        self.home.take();
    }

    /// Numbers for `count` new records.
    pub fn take_numbers(&self, count: u64) -> Range<u64> {
        let first = self.next_number.replace(self.next_number.get() + count);
        first..first + count
    }

    fn send(&self, world: &World, home: &Home) -> Result<(), HomeError> {
        if self.has_pending_write() {
            world.count("write sent again", 1);
        } else {
            let (catalog, key) = (home.catalog(), world.pick(&["a", "b", "c", "d", "e"]));
            let numbers = self.take_numbers(world.draw(1..=4));
            let sequence =
                ProducerSequence { key: "producer".into(), number: numbers.start, expires: None };
            self.writes.borrow_mut().push(Write {
                numbers,
                key,
                is_acknowledged: false,
                target: TargetShard::by_key(
                    catalog.logstore(&name("raw"))?,
                    HashKey::of(key.as_ref()),
                ),
                sequence: world.chance(600).then_some(sequence),
            });
        }
        let write = self.writes.borrow().last().unwrap().clone();
        home.append(&write.target, write.batches(world).into(), write.sequence.as_ref(), None)?;
        self.writes.borrow_mut().last_mut().unwrap().is_acknowledged = true;
        world.log("acknowledged write", format_args!("of {:?}, key {}", write.numbers, write.key));
        Ok(())
    }
}

/// Enough to outweigh the journal entries that a record causes, which never expire.
fn incompressible_text(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..10_000).map(|_| random.alphanumeric()).collect()
}

impl Write {
    fn batches(&self, world: &World) -> Vec<StoredBatch> {
        let (mut batches, mut builder) = (Vec::new(), BatchBuilder::default());
        for n in self.numbers.clone() {
            let number = n.to_string();
            // Dead letters never expire here, so they stay small.
            let padding = match world.features.has_small_disk && is_parsable(n) {
                true => incompressible_text(n),
                false => PADDING.to_owned(),
            };
            let fields = [
                ("n", Value::json(number.as_bytes())),
                ("key", Value::text(self.key)),
                ("content", Value::text(content(n))),
                ("size", if n % 5 == 4 { Value::text("large") } else { Value::json(b"1") }),
                ("padding", Value::text(&padding)),
            ];
            builder.push(None, &Origin::default(), fields);
            let ends_batch = n % 3 == 0 || n + 1 == self.numbers.end;
            batches.extend(ends_batch.then(|| builder.finish().unwrap()));
        }
        batches
    }
}
