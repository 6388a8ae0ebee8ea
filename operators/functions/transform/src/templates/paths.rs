//! Sets of field names in which a dot leads into a JSON object, or into each object of an array.
//! `a.b` also names a field that is called `a.b`.

use foldhash::HashSet;

use crate::row::is_reserved;

/// Why a name with a dot cannot be applied to a record.
pub(super) const OBJECT_IN_TEXT: &str =
    "a name leads into an object that is stored as text; parse that field first, or name all of it";

#[derive(Default)]
pub(super) struct Paths {
    named: HashSet<String>,
    parents: HashSet<String>,
}

impl<'a> FromIterator<&'a str> for Paths {
    fn from_iter<Names: IntoIterator<Item = &'a str>>(names: Names) -> Self {
        let mut paths = Self::default();
        for name in names {
            paths.parents.extend(name.match_indices('.').map(|(dot, _)| name[..dot].into()));
            paths.named.insert(name.into());
        }
        paths
    }
}

impl Paths {
    pub fn names(&self, path: &str) -> bool {
        self.named.contains(path)
    }

    /// Whether any name is not that of metadata.
    pub fn names_a_field(&self) -> bool {
        self.named.iter().any(|name| !is_reserved(name))
    }

    /// Whether something inside `path` is named.
    pub fn leads_into(&self, path: &str) -> bool {
        self.parents.contains(path)
    }
}
