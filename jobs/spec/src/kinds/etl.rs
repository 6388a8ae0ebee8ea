//! `[[etl]]`: a logstore through a function.

mod definition;
pub(crate) mod function;
mod parameters;
mod preview;
mod sample_call;
mod settings;
mod unmasked;

use logferry_home::{Job, Name, StartAt};
use logferry_query::FilterSpec;
use logferry_record::{Rule, Timestamp};

pub use self::definition::{EtlSpec, OnFailure};
use crate::detail::Detail;
use crate::filters;
use crate::job_kind::{JobKind, WindowTiming};
use crate::named::{Named, Reference};
use crate::reader::{Read, Table};
use crate::sampling::Samples;
use crate::settings::{Context, Visitor};

impl JobKind for EtlSpec {
    fn kind(&self) -> &'static str {
        "etl"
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

    fn outputs_by_key(&self) -> Vec<(&'static str, &Name)> {
        let outputs = [
            ("target", self.target.as_ref()),
            ("dead_letter", self.dead_letter()),
            ("log_logstore", self.log_logstore.as_ref()),
        ];
        outputs.into_iter().filter_map(|(key, logstore)| Some((key, logstore?))).collect()
    }

    fn dead_letter(&self) -> Option<&Name> {
        EtlSpec::dead_letter(self)
    }

    fn references(&self, named: &Named) -> Vec<Reference> {
        function::references(&self.function, &self.function_names, named)
    }

    fn ends(&self) -> (String, Option<String>) {
        (self.logstore.to_string(), self.target.as_ref().map(Name::to_string))
    }

    fn time_range(&self) -> (StartAt, Option<Timestamp>) {
        (self.start_at, self.end_at)
    }

    fn timing(&self) -> Option<WindowTiming> {
        Some(WindowTiming { interval: self.interval, ..WindowTiming::default() })
    }

    fn waits_for_parent_shards(&self) -> bool {
        true
    }

    fn has_rule(&self, rule: &Rule) -> bool {
        self.function.has_rule(rule)
    }

    fn duplicated_work(&self, other: &dyn JobKind) -> Option<String> {
        let (other, target) = (other.downcast::<Self>()?, self.target.as_ref()?);
        let is_same = self.logstore == other.logstore && self.target == other.target;
        (is_same && filters::overlap(&self.filter, &other.filter))
            .then(|| format!("turns {} into {target}", self.logstore))
    }

    fn preview(
        &self,
        job: &Job,
        samples: &mut Samples<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Detail, String> {
        let (shown, output) = preview::preview(
            self,
            self.tenant(job, job.version()),
            &filters::sample::preview(&self.filter, samples.of(&self.logstore, notes)?, notes),
            samples.calls_functions.then(|| sample_call::call(self, job, samples.home.now())),
            notes,
        )?;
        if let Some(target) = &self.target {
            samples.add(target, output)?;
        }
        Ok(Detail::Etl(shown))
    }
}
