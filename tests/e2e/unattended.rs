//! Running with nobody watching: health, limits on tenants, and reloads.

mod function_limits;
mod many_jobs;
mod server;
