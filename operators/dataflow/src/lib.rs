//! The timely operators from which jobs are built. Each is a method on a scope or a stream.
//!
//! ```text
//!        ┌──────── credit ────────┐
//!        └─▶ read_shards ─▶ cut_windows ═▶ encode ─▶ compress ─▶ upload ═╗
//!                             ▲  ║  ▲                                    ║
//!               control ──────┘  ║  ╚═════════════ results ══════════════╝
//!                                ╚═▶ watermark ─▶ publish
//! ```
//!
//! A shipping job passes its attempts through `check_keys` before `encode`.
//! An ETL job has `invoke` in place of `encode`, `compress` and `upload`. A double line crosses
//! workers, and carries descriptors, never records. The timestamp is [`Time`]: mainly the
//! receive time, and then the attempt.
//!
//! Each piece of state belongs to one operator, and no operator blocks its worker. Operators get
//! the time and background threads from their [`Process`].
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod attempts;
mod broadcast;
mod check_keys;
mod compress;
mod config;
mod encode;
mod environment;
mod ingest;
mod invoke;
mod mailbox;
mod messages;
mod metrics;
mod prefetch;
mod publish;
mod read;
mod time;
mod upload;
mod watermark;
mod window;

pub use check_keys::CheckKeys;
pub use compress::Compress;
pub use config::{Control, CutRule, JobConfig, Prepare, ReplanRule, RetryPolicy, TaskPolicy};
pub use encode::Encode;
pub use environment::{JobEnv, Process, Replay};
pub use ingest::{Ingest, OpenIngest, Placement};
pub use invoke::{EtlPlan, Invoke};
pub use messages::{JobEvent, JobProgress, Outcome, Report};
pub use metrics::{JobMetrics, Metrics};
pub use publish::Publish;
pub use read::{ReadShards, ShardWatcher, Subscription};
pub use time::{JobScope, JobStream, NEXT_ATTEMPT, Time};
pub use upload::Upload;
pub use window::{CutWindows, Windows};
