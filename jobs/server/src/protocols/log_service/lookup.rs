//! Finding the logstore that a call names, and checking the caller's right on it.

use std::sync::Arc;

use logferry_home::{Logstore, Name};

use crate::access::Right;
use crate::call::Call;
use crate::error::ApiError;

impl Call {
    /// `name` in the request's project.
    pub(super) fn name(&self, name: &str) -> Result<Name, ApiError> {
        Name::new(&self.project(), name).map_err(ApiError::parameter)
    }

    /// The logstore in the path.
    pub(super) fn logstore(&self, right: Right) -> Result<Arc<Logstore>, ApiError> {
        self.logstore_named(self.segment("logstore"), right)
    }

    /// The logstore in the path, for a key with any right on it.
    pub(super) fn visible_logstore(&self) -> Result<Arc<Logstore>, ApiError> {
        let may_write = self.principal.may(Right::Write, &self.name(self.segment("logstore"))?);
        self.logstore(if may_write { Right::Write } else { Right::Read })
    }

    /// The right comes first, so that a refusal says nothing of what exists.
    pub(super) fn logstore_named(
        &self,
        name: &str,
        right: Right,
    ) -> Result<Arc<Logstore>, ApiError> {
        let name = self.name(name)?;
        self.require(right, &name)?;
        self.api.catalog()?.logstore(&name).cloned().or_else(|missing| {
            self.existing_project()?;
            Err(missing.into())
        })
    }
}
