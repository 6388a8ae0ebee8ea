//! Putting back an earlier copy of the home, while the buckets keep all that was shipped since.

use std::collections::BTreeMap;

use logferry_sequence::Outage;

use crate::producer::Write;
use crate::world::World;

/// The home and the producer's writes at one moment.
pub struct Backup {
    lengths: BTreeMap<String, usize>,
    writes: Vec<Write>,
}

impl Backup {
    pub fn take(world: &World) -> Self {
        world.log("backup", "");
        let writes = world.producer.writes.borrow().clone();
        Self { lengths: world.history.mirror.lengths(), writes }
    }

    /// Stops every process and replaces the home. Later writes are lost unless they were shipped.
    pub fn restore(self, world: &World) {
        world.processes.take();
        world.disk.fix();
        world.disk.suffer(Outage::Crash);
        world.buckets.land_late_uploads(world, 1000);
        world.replaces.restore(world, world.history.latest_time(world));
        world.log("restore", "");
        world.history.mirror.rewind(&self.lengths, &*world.open_store().unwrap());
        world.history.forget();
        world.producer.rewind(self.writes);
    }
}
