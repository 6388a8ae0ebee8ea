//! The baseline for VRL jobs: a program in a bare loop over the vrl crate.
//!
//! Usage: `vrl_loop FILE THREADS PROGRAM`. The clock covers building each event from fields that are
//! already parsed, and running the program on it. Nothing is read or stored in that time.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::{env, fs, thread};

use logferry_runtime::{Clock, SystemClock};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::value::RawValue;
use vrl::compiler::runtime::Runtime;
use vrl::compiler::{Program, TargetValue, TimeZone};
use vrl::value::{ObjectMap, Value};

type BoxError = Box<dyn Error + Send + Sync>;

enum Field {
    Text(Box<str>),
    Other(Value),
}

fn parse(line: &str) -> Result<Vec<(&str, Field)>, BoxError> {
    let members: BTreeMap<&str, &RawValue> = serde_json::from_str(line)?;
    let field = |literal: &RawValue| {
        Ok::<_, BoxError>(match serde_json::from_str(literal.get())? {
            serde_json::Value::String(text) => Field::Text(text.into()),
            other => Field::Other(other.into()),
        })
    };
    members.into_iter().map(|(key, literal)| Ok((key, field(literal)?))).collect()
}

fn run(program: &Program, records: &[Vec<(&str, Field)>]) -> Result<(), BoxError> {
    let (mut runtime, zone) = (Runtime::default(), TimeZone::Named(chrono_tz::UTC));
    for record in records {
        let event = record.iter().map(|(key, field)| match field {
            Field::Text(text) => ((*key).into(), Value::from(&**text)),
            Field::Other(value) => ((*key).into(), value.clone()),
        });
        let (value, metadata) = (event.collect::<ObjectMap>().into(), ObjectMap::new().into());
        let mut target = TargetValue { value, metadata, secrets: Default::default() };
        runtime.resolve(&mut target, program, &zone).map_err(|error| error.to_string())?;
        runtime.clear();
        black_box(target);
    }
    Ok(())
}

fn cpu_seconds() -> Result<f64, BoxError> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

fn main() -> Result<(), BoxError> {
    let [_, path, threads, source] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: vrl_loop FILE THREADS PROGRAM; `benches/run etl` runs it".into());
    };
    let compiled = vrl::compiler::compile(source, &vrl::stdlib::all());
    let program = &compiled.map_err(|diagnostics| format!("{diagnostics:?}"))?.program;
    let text = fs::read_to_string(path)?;
    let records = text.lines().map(parse).collect::<Result<Vec<_>, _>>()?;
    let shares = records.chunks(records.len().div_ceil(threads.parse()?));

    let (began, cpu_before) = (SystemClock.instant(), cpu_seconds()?);
    thread::scope(|scope| {
        let loops: Vec<_> = shares.map(|share| scope.spawn(move || run(program, share))).collect();
        loops.into_iter().try_for_each(|it| it.join().expect("the loop does not panic"))
    })?;
    let (seconds, cpu_seconds) =
        (SystemClock.elapsed(began).as_secs_f64(), cpu_seconds()? - cpu_before);
    let records = records.len();
    println!(r#"{{"records": {records}, "seconds": {seconds}, "cpu_seconds": {cpu_seconds}}}"#);
    Ok(())
}
