//! Notices a column or a `{field}` that stays empty only because records spell it in another letter
//! case, or with spaces around it. Shipping matches names exactly, since `id` and `ID` may be two fields.

use std::collections::{HashMap, HashSet};

/// The names that a shipping job asks records for.
pub(crate) struct CaseMismatches {
    names: HashSet<String>,
    by_lower_case: HashMap<String, String>,
}

impl CaseMismatches {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        // A dotted name may be a key, or a path into the field before its first dot.
        let keys = names.flat_map(|name| [name.split('.').next().unwrap_or(name), name]);
        let names: HashSet<String> = keys.map(str::to_owned).collect();
        let by_lower_case =
            names.iter().map(|name| (name.trim().to_lowercase(), name.clone())).collect();
        Self { names, by_lower_case }
    }

    /// What to tell the user about a batch that has these keys.
    pub fn warning(&self, keys: &[String]) -> Option<String> {
        keys.iter().filter(|key| !self.names.contains(*key)).find_map(|key| {
            let name = self.by_lower_case.get(&key.trim().to_lowercase())?;
            (!keys.contains(name)).then(|| {
                format!(
                    "the job asks for {name:?}, which is null in records that spell it {key:?}; \
                     use their spelling in columns and partition, or rename the field in an ETL job"
                )
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(names: &[&str], keys: &[&str]) -> Option<String> {
        let keys: Vec<_> = keys.iter().map(|&key| key.to_owned()).collect();
        CaseMismatches::new(names.iter().copied()).warning(&keys)
    }

    #[test]
    fn only_a_name_that_case_alone_leaves_empty_is_reported() {
        assert!(warning(&["größe"], &["a", "GRÖßE"]).unwrap().contains("GRÖßE"));
        assert!(warning(&["http.status"], &["HTTP"]).unwrap().contains(r#""http""#));
        assert!(warning(&["id "], &["id"]).is_some() && warning(&["id"], &[" Id"]).is_some());
        assert_eq!(warning(&["id"], &["ID", "id"]), None);
        assert_eq!(warning(&["id", "ID"], &["ID"]), None);
        assert_eq!(warning(&["id"], &["other"]), None);
    }
}
