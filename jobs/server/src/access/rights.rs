//! Rights, and the places to which they apply. Whatever no grant allows is refused.

use std::fmt;
use std::str::FromStr;

use logferry_home::Name;
use logferry_spec::Spec;
use serde::{Deserialize, Serialize};

/// What may be done. Writing does not include reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Pull records, use consumer groups, and see settings and jobs.
    Read,
    /// Append records.
    Write,
    /// Both, and create, change and delete.
    Admin,
}

/// Where a right applies: `*`, `PROJECT/*`, or a logstore's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Scope {
    /// The whole home.
    Everything,
    /// A project and all that is in it, now or later.
    Project(String),
    /// One logstore.
    Logstore(Name),
}

/// One right in one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// What.
    pub right: Right,
    /// Where.
    pub scope: Scope,
}

impl Grant {
    /// What a root key has.
    pub const EVERYTHING: Self = Self { right: Right::Admin, scope: Scope::Everything };
}

impl Scope {
    fn project(&self) -> Option<&str> {
        match self {
            Self::Everything => None,
            Self::Project(project) => Some(project),
            Self::Logstore(name) => Some(name.project()),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        match self {
            Self::Everything => true,
            Self::Project(_) => self.project() == other.project(),
            Self::Logstore(_) => self == other,
        }
    }
}

/// An authenticated caller.
#[derive(Clone, Debug)]
pub struct Principal {
    key_id: String,
    grants: Vec<Grant>,
}

impl Principal {
    pub(crate) fn new(key_id: String, grants: Vec<Grant>) -> Self {
        Self { key_id, grants }
    }

    /// Its key's id, which is no secret.
    pub fn key_id(&self) -> &str {
        &self.key_id
    }

    /// What it may do.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// Whether it has `right` in the whole of `scope`.
    pub fn may_in(&self, right: Right, scope: &Scope) -> bool {
        let mut covering = self.grants.iter().filter(|grant| grant.scope.covers(scope));
        covering.any(|grant| grant.right == right || grant.right == Right::Admin)
    }

    /// Whether it has `right` on a logstore, which need not exist.
    pub fn may(&self, right: Right, logstore: &Name) -> bool {
        self.may_in(right, &Scope::Logstore(logstore.clone()))
    }

    /// Whether it has any right on a logstore, and so may know its name and its shards.
    pub fn sees(&self, logstore: &Name) -> bool {
        self.may(Right::Read, logstore) || self.may(Right::Write, logstore)
    }

    /// Whether it may do everything. Quotas and shares do not apply to such a key.
    pub fn is_root(&self) -> bool {
        self.may_in(Right::Admin, &Scope::Everything)
    }

    /// Whether it administers anything, and so may create something.
    pub fn is_admin_anywhere(&self) -> bool {
        self.grants.iter().any(|grant| grant.right == Right::Admin)
    }

    /// Whether it has any right on anything in `project`.
    pub fn sees_project(&self, project: &str) -> bool {
        self.grants.iter().any(|grant| grant.scope.project().is_none_or(|own| own == project))
    }

    /// Whether it may see a job's settings, state, history and logs.
    pub fn may_see_job(&self, spec: &Spec) -> bool {
        spec.source()
            .or(spec.outputs().first().copied())
            .is_some_and(|it| self.may(Right::Read, it))
    }

    /// Whether it may create, edit, stop, start or delete a job with this definition: it
    /// administers what the job reads, and may itself write what the job writes.
    pub fn may_manage_job(&self, spec: &Spec) -> bool {
        let on_outputs = if spec.source().is_some() { Right::Write } else { Right::Admin };
        spec.source().is_none_or(|source| self.may(Right::Admin, source))
            && spec.outputs().into_iter().all(|output| self.may(on_outputs, output))
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_suffix("/*")) {
            ("*", _) => Ok(Self::Everything),
            (_, Some(project)) => {
                Name::new(project, project).map(|_| Self::Project(project.into()))
            }
            _ => text.parse().map(Self::Logstore),
        }
    }
}

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("*"),
            Self::Project(project) => write!(f, "{project}/*"),
            Self::Logstore(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(right: Right, scope: &str) -> Principal {
        let grants = vec![Grant { right, scope: scope.parse().unwrap() }];
        Principal { key_id: "key".into(), grants }
    }

    #[test]
    fn a_grant_reaches_its_scope_and_no_further() {
        let places = ["*", "shop/*", "shop/web", "shop/web2", "shop2/web", "default/*", "web"];
        for (scope, reached) in [
            ("*", &places[..]),
            ("shop/*", &["shop/*", "shop/web", "shop/web2"]),
            ("shop/web", &["shop/web"]),
            ("default/*", &["default/*", "web"]),
            ("default/web", &["web"]),
        ] {
            let allows = |place: &&str| {
                holder(Right::Admin, scope).may_in(Right::Read, &place.parse().unwrap())
            };
            assert_eq!(places.into_iter().filter(allows).collect::<Vec<_>>(), reached);
        }
    }

    #[test]
    fn only_admin_includes_other_rights() {
        let rights = [Right::Read, Right::Write, Right::Admin];
        for (held, wanted) in rights.iter().flat_map(|&held| rights.map(|wanted| (held, wanted))) {
            let may = holder(held, "web").may(wanted, &"web".parse().unwrap());
            assert_eq!(may, held == wanted || held == Right::Admin, "{held} {wanted}");
        }
    }

    #[test]
    fn a_scope_is_not_a_glob() {
        for text in ["", "web*", "*/web", "*/*", "a/b/*", "../x"] {
            assert!(text.parse::<Scope>().is_err(), "{text}");
        }
    }
}
