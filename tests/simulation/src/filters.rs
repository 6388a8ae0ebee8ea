//! Filters on shipping jobs. In some seeds `archive` and `twin` divide their logstore, and every
//! edit of one may divide it anew. Where the home is restored, `archive` alone has a filter, which
//! leaves many windows without an object.

use serde_json::Value;

use crate::world::World;

pub const PAIR: [&str; 2] = ["archive", "twin"];
const QUERIES: [&str; 4] = ["size:large", "content:json", "n > 12", "*"];

/// The jobs that one edit of `job` defines, each with its `where`.
pub fn draw<'a>(world: &World, job: &'a str) -> Vec<(&'a str, Value)> {
    if world.features.has("twin") && PAIR.contains(&job) {
        let query = world.pick(&QUERIES);
        vec![(PAIR[0], query.into()), (PAIR[1], format!("not {query}").into())]
    } else {
        let has_filter = world.features.has_filters && job == "archive";
        vec![(job, has_filter.then_some(QUERIES[0]).into())]
    }
}

/// Whether `job` rightly has no copy of the record with this number. It must not have one then.
pub fn leaves_out(world: &World, job: &str, number: u64) -> bool {
    if world.features.has("twin") && PAIR.contains(&job) {
        PAIR.iter().any(|&other| other != job && world.buckets.has_copy(other, number))
    } else {
        world.features.has_filters && job == "archive" && number % 5 != 4
    }
}
