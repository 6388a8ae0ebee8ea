//! The HTTP API: Log Service's routes, `/ingest`, OTLP, Elasticsearch bulk, Loki push and
//! `/metrics`, behind access keys.
//!
//! A 2xx for a write means that it is durable. A caller reaches only what its key allows, and can
//! name no program, address or path of this machine.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod access;
mod admission;
mod api;
mod append;
mod body;
mod budget;
mod call;
mod connections;
mod error;
mod faults;
mod fresh;
mod handler_endpoint;
mod index;
mod jobs;
mod lenient;
mod limits;
mod listen;
mod logstores;
mod metrics;
mod permits;
mod protocols;
mod quotas;
mod readiness;
mod request;
mod router;
mod search;
mod tls;
mod wire;

pub use access::{
    Access, AccessError, Credentials, Grant, Key, Keys, Principal, Right, Scope, Secret,
};
pub use api::{Api, Settings};
pub use budget::Reservation;
pub use error::ApiError;
pub use handler_endpoint::host_handlers;
pub use index::load_index;
pub use jobs::{Intent, JobError, JobService, JobVersion, VisibleJob};
pub use listen::{Listener, Server};
pub use permits::{KeyedPermit, KeyedSemaphore};
pub use quotas::{QuotaError, Quotas};
pub use search::{SearchRequest, parse_query};
pub use tls::Tls;
