//! The logstore of an index. Agents start an index each day and with each upgrade, and all of those
//! are one logstore.

const SEPARATORS: [char; 3] = ['-', '_', '.'];

/// `index` without a trailing date, version or rollover number.
pub(crate) fn logstore_of(index: &str) -> &str {
    let stem = index.trim_end_matches(|it: char| it.is_ascii_digit() || SEPARATORS.contains(&it));
    let mut separators = index.match_indices(SEPARATORS).filter(|&(at, _)| at >= stem.len().max(1));
    let found = separators.find(|&(at, separator)| {
        let suffix = &index[at + 1..];
        is_date(suffix) || separator != "." && (is_version(suffix) || is_rollover(suffix))
    });
    found.map_or(index, |(at, _)| &index[..at])
}

/// A year and at least a month or a week, with or without separators.
fn is_date(suffix: &str) -> bool {
    let mut lengths = suffix.split(SEPARATORS).map(str::len);
    (suffix.starts_with("19") || suffix.starts_with("20"))
        && matches!((lengths.next(), lengths.next()), (Some(4), Some(2)) | (Some(6 | 8 | 10), _))
}

fn is_version(suffix: &str) -> bool {
    let first = suffix.split(['-', '_']).next().unwrap_or_default();
    matches!(Vec::from_iter(first.split('.').map(str::len))[..], [1..=2, 1..=2, 1..=3])
}

fn is_rollover(suffix: &str) -> bool {
    suffix.len() == 6 && suffix.starts_with('0') && !suffix.contains(SEPARATORS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dates_versions_and_rollover_numbers_are_removed() {
        let dates = ["-2026.03.01", "-2026-03-01", "_20260301", ".2026.03", "-2026.03.01.10"];
        let others = ["", "-8.19.0", "-7.17.3-2026.03.01", "-7.17.3-2026.03.01-000001", "-000012"];
        for name in ["web", "web-01", "k8s", "logs-app-default", "host-10.0.0.1", "app-2048", "7"] {
            for suffix in dates.into_iter().chain(others) {
                assert_eq!(logstore_of(&format!("{name}{suffix}")), name, "{suffix}");
            }
        }
        assert_eq!(logstore_of("2026.03.01"), "2026.03.01");
    }
}
