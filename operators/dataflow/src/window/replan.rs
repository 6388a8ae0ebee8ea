//! When a failing task moves to a newer version of its job.
//!
//! An upload under the old version may have arrived, or may yet arrive. Under other keys its rows
//! would be there twice, and under the same keys it would replace the committed object. So a task
//! moves by itself only after a failure which proves that the old version wrote nothing.

use logferry_home::ErrorKind;
use logferry_home::journal::OpenTask;

use crate::config::TaskPolicy;

/// Whether `open` moves to the present version. `failure` is this process's latest.
pub(super) fn may_move(open: &OpenTask, failure: Option<ErrorKind>, policy: &TaskPolicy) -> bool {
    let (rule, version) = (&policy.replan, open.cut.version);
    let wrote_nothing = match failure {
        Some(ErrorKind::Unencodable) => true,
        Some(ErrorKind::NoBucket) => {
            rule.other_bucket.contains(&version)
                && open.cut.endpoint.is_some()
                && !open.is_redirected
                && !needs_redirect(open, policy)
        }
        _ => false,
    };
    let is_allowed = version < rule.allowed_before && open.failures > 0;
    version < policy.version && (wrote_nothing || is_allowed && would_help(open, failure, policy))
}

/// Whether the present version might succeed where the task's own has failed. With the same keys
/// it would use the same bucket in the same way, so only a failure to encode can go away.
pub(super) fn would_help(open: &OpenTask, failure: Option<ErrorKind>, policy: &TaskPolicy) -> bool {
    open.cut.version < policy.version
        && match failure {
            Some(ErrorKind::Conflict | ErrorKind::Superseded) => false,
            Some(ErrorKind::Permanent | ErrorKind::Unencodable) => true,
            _ => !policy.replan.same_keys.contains(&open.cut.version),
        }
}

/// Whether the next attempt would go to another store than the journal knows of. That is journaled
/// first, since afterwards no store's `NoSuchBucket` speaks for all attempts.
pub(super) fn needs_redirect(open: &OpenTask, policy: &TaskPolicy) -> bool {
    let endpoint = policy.replan.endpoint(open.cut.version);
    !open.is_redirected && open.cut.endpoint.is_some_and(|recorded| Some(recorded) != endpoint)
}
