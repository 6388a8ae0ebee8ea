//! `[[ship]]`: a logstore into a bucket.

pub(crate) mod bucket;
mod bucket_name;
mod definition;
mod edit;
mod encoding;
mod preview;
mod settings;
mod table;

use logferry_bucket::BucketSpec;
use logferry_home::{Job, Name, StartAt};
use logferry_query::FilterSpec;
use logferry_record::{SettingError, Timestamp};

pub use self::definition::{Inferred, ShipSpec};
pub use self::table::{CatalogSpec, TableFormat};
use crate::detail::Detail;
use crate::filters;
use crate::job_kind::{JobKind, WindowTiming};
use crate::named::{Named, Reference};
use crate::reader::{Read, Table};
use crate::sampling::Samples;
use crate::settings::{Context, Visitor};

impl JobKind for ShipSpec {
    fn kind(&self) -> &'static str {
        "ship"
    }

    fn settings(&mut self, visitor: &mut Visitor<'_>) -> Read<()> {
        settings::settings(self, visitor)
    }

    fn validate(&self, table: &Table<'_>, context: &Context<'_>) -> Read<()> {
        settings::validate(self, table, context)
    }

    fn source(&self) -> Option<&Name> {
        Some(&self.logstore)
    }

    fn filter(&self) -> Option<&FilterSpec> {
        Some(&self.filter)
    }

    fn filter_mut(&mut self) -> Option<&mut FilterSpec> {
        Some(&mut self.filter)
    }

    fn bucket(&self) -> Option<(&BucketSpec, &str)> {
        Some((&self.bucket, &self.layout.prefix))
    }

    fn references(&self, named: &Named) -> Vec<Reference> {
        vec![bucket_name::reference(self, named)]
    }

    fn ends(&self) -> (String, Option<String>) {
        (self.logstore.to_string(), Some(self.destination()))
    }

    fn time_range(&self) -> (StartAt, Option<Timestamp>) {
        (self.start_at, self.end_at)
    }

    fn timing(&self) -> Option<WindowTiming> {
        Some(WindowTiming { interval: self.interval, delay: self.delay })
    }

    fn warnings(&self) -> Vec<String> {
        // These concern readers of plain directories.
        let layout = self.compile_layout().ok().filter(|_| !self.is_iceberg());
        layout.map(|layout| layout.warnings()).unwrap_or_default()
    }

    fn inherit(&mut self, earlier: &[&dyn JobKind]) -> Vec<String> {
        let (earlier, to) = (downcast_all(earlier), self.destination());
        let from = earlier.first().map(|old| old.destination()).filter(|from| *from != to);
        let moved = from.map(|from| format!("new objects go to {to}; those so far stay in {from}"));
        let kept = edit::keep_columns(self, &earlier);
        edit::keep_field_ids(self, &earlier);
        kept.into_iter().chain(moved).collect()
    }

    fn check_edit(&self, earlier: &[&dyn JobKind]) -> Read<()> {
        edit::check(self, &downcast_all(earlier))
    }

    fn check_conflict(&self, name: &Name, other: &dyn JobKind) -> Read<()> {
        let Some(other) = other.downcast::<Self>() else { return Ok(()) };
        let place = |it: &Self| it.catalog.clone().map(|it| (it.url, it.warehouse, it.table));
        if self.catalog.is_some() && place(self) == place(other) {
            let message = format!("job {name} also commits to this table; give each its own");
            return Err(SettingError::new("catalog.table", message));
        } else if (self.is_iceberg() || other.is_iceberg()) && share_destination(self, other) {
            let message = format!(
                "job {name} also ships to {}, and an Iceberg table belongs to one job; give each \
                 its own prefix",
                self.destination()
            );
            return Err(SettingError::new("prefix", message));
        } else if !((self.markers || other.markers) && share_destination(self, other)) {
            return Ok(());
        }
        Err(SettingError::new(
            if self.markers { "markers" } else { "prefix" },
            format!(
                "job {name} also ships to {}, and a marker speaks for one job only; give each \
                 its own prefix, or run `logferry job delete {name}`",
                self.destination()
            ),
        ))
    }

    fn duplicated_work(&self, other: &dyn JobKind) -> Option<String> {
        let other = other.downcast::<Self>()?;
        let is_same = self.logstore == other.logstore && share_destination(self, other);
        (is_same && filters::overlap(&self.filter, &other.filter))
            .then(|| format!("ships {} to {}", self.logstore, self.destination()))
    }

    fn preview(
        &self,
        job: &Job,
        samples: &mut Samples<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Detail, String> {
        let sample =
            filters::sample::preview(&self.filter, samples.of(&self.logstore, notes)?, notes);
        preview::preview(job.id, self, &sample, samples.home.now(), notes).map(Detail::Ship)
    }
}

fn downcast_all<'a>(versions: &[&'a dyn JobKind]) -> Vec<&'a ShipSpec> {
    versions.iter().filter_map(|version| version.downcast()).collect()
}

fn share_destination(a: &ShipSpec, b: &ShipSpec) -> bool {
    // A job without an endpoint may get the other's from the environment.
    let endpoints = a.bucket.endpoint.as_ref().zip(b.bucket.endpoint.as_ref());
    a.destination() == b.destination() && endpoints.is_none_or(|(a, b)| a == b)
}
