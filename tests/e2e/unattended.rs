//! Running with nobody watching: health, limits on tenants, and reloads.

mod server;
