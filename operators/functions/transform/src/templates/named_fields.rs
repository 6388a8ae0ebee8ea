//! Counts the fields that a step's parameters name, and those that they only just miss.
//!
//! It looks at the record as it arrives, apart from what the step then does. So a name is counted
//! also where another one covers it, as `user` covers `user.id`.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::settings::Settings;
use crate::hits::{Hits, RuleId, Rules};
use crate::json::{self, JsonTree};
use crate::row::{Row, is_reserved};

struct Named {
    name: String,
    parameter: &'static str,
    rule: RuleId,
}

#[derive(Default)]
pub(super) struct NamedFields {
    by_folded_name: HashMap<String, Vec<Named>>,
    /// The folded paths that lead to a name.
    parents: HashSet<String>,
    metadata: Vec<(String, RuleId)>,
}

impl NamedFields {
    /// Adds a rule for each name in `parameters`.
    pub fn new(settings: &Settings<'_>, parameters: &[&'static str], rules: &mut Rules) -> Self {
        let mut fields = Self::default();
        for &parameter in parameters {
            let mut seen = HashSet::default();
            for (written, name) in settings.names(parameter).filter(|it| seen.insert(it.1)) {
                let (rule, folded) = (rules.add(parameter, Some(written)), fold(name));
                fields.metadata.extend(is_reserved(name).then(|| (name.to_owned(), rule)));
                fields.parents.extend(folded.match_indices('.').map(|(at, _)| folded[..at].into()));
                let named = Named { name: name.to_owned(), parameter, rule };
                fields.by_folded_name.entry(folded.into_owned()).or_default().push(named);
            }
        }
        fields
    }

    pub fn names_metadata(&self) -> bool {
        !self.metadata.is_empty()
    }

    pub fn count(&self, row: &Row<'_>, hits: &mut Hits) {
        if self.by_folded_name.is_empty() {
            return;
        }
        for field in &row.fields {
            if self.count_path(&field.key, hits)
                && let Ok(Some(literal)) = field.literal()
                && let Ok(tree) = JsonTree::parse(literal)
            {
                self.count_members(&tree, &field.key, hits);
            }
        }
        for (name, rule) in &self.metadata {
            if row.metadata(name).is_some_and(|field| !field.bytes.is_empty()) {
                hits.hit(*rule);
            }
        }
    }

    fn count_members(&self, tree: &JsonTree<'_>, path: &str, hits: &mut Hits) {
        match tree {
            JsonTree::Scalar(_) => {}
            JsonTree::Array(items) => {
                items.iter().for_each(|item| self.count_members(item, path, hits))
            }
            JsonTree::Object(members) => {
                for (key, value) in members {
                    let path = format!("{path}.{}", json::unquote(key));
                    if self.count_path(&path, hits) {
                        self.count_members(value, &path, hits);
                    }
                }
            }
        }
    }

    /// Counts one field or member, and says whether a name may lie inside it.
    fn count_path(&self, path: &str, hits: &mut Hits) -> bool {
        let folded = fold(path);
        let alike = self.by_folded_name.get(&*folded).map_or(&[][..], Vec::as_slice);
        for named in alike {
            if named.name == path {
                hits.hit(named.rule);
            } else if !alike.iter().any(|it| it.name == path && it.parameter == named.parameter) {
                hits.near_miss(named.rule);
            }
        }
        self.parents.contains(&*folded)
    }
}

/// `name` in lower case, without white space or a byte order mark.
fn fold(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()) {
        return name.into();
    }
    let visible = name.chars().filter(|&c| !c.is_whitespace() && c != '\u{feff}');
    visible.flat_map(char::to_lowercase).collect()
}
