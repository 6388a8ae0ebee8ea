//! Why a step failed on a record.

use std::borrow::Cow;

/// It goes to logs, so it holds neither data nor settings.
pub(crate) type Reason = Cow<'static, str>;
