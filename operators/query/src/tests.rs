//! Tests of the language by example, against a plain evaluator, and of searches over a home.

mod language;
mod plain;
mod random;
mod searching;
