//! What rotation does to a file's name. A name never proves that two files are one; it only
//! decides between a copy and a coincidence once their content is found to be the same.

const SEPARATORS: [char; 3] = ['.', '-', '_'];
const ARCHIVE_ENDINGS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
const COPY_ENDINGS: [&str; 2] = ["bak", "old"];

/// A path's folder, with its closing slash, and its last part.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other))
}

/// `name` without its last word, if rotation may have added that.
fn shortened(name: &str) -> Option<&str> {
    let (rest, word) = name.rsplit_once(SEPARATORS)?;
    let is_added = word.starts_with(|first: char| first.is_ascii_digit())
        || is_one_of(word, &ARCHIVE_ENDINGS)
        || is_one_of(word, &COPY_ENDINGS);
    is_added.then_some(rest)
}

/// The names that rotation turns into `name`, by adding to the end or before the extension.
pub(super) fn before_rotation(name: &str) -> Vec<String> {
    let shorter = |name| std::iter::successors(shortened(name), |name| shortened(name));
    let mut names: Vec<String> = shorter(name).map(String::from).collect();
    if let Some((stem, extension)) = shorter(name).last().unwrap_or(name).rsplit_once('.') {
        names.extend(shorter(stem).map(|stem| format!("{stem}.{extension}")));
    }
    names
}

/// The paths whose rotated copy `path` may be: in its own folder, or in the one above.
pub(super) fn originals(path: &str) -> Vec<String> {
    let (folder, name) = split(path);
    let above = folder.strip_suffix('/').map(|folder| split(folder).0);
    let names = before_rotation(name);
    let within = |folder| names.iter().map(move |name| format!("{folder}{name}"));
    std::iter::once(folder).chain(above).flat_map(within).collect()
}

/// Whether the name of `path` is a rotation of that of `original`, in whatever folder.
pub(super) fn is_rotation(path: &str, original: &str) -> bool {
    before_rotation(split(path).1).iter().any(|name| name == split(original).1)
}

/// Whether `path` is what compressing `original` in place makes.
pub(super) fn is_archive_of(path: &str, original: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(rest, end)| rest == original && is_one_of(end, &ARCHIVE_ENDINGS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_and_siblings_do_not() {
        let rotated = "app.log.1 app.log.2.GZ app.log-20260301 app.log.2026-03-01_10 app.1.log \
                       app-2026-03-01T10-00-00.123.log.zst app.log.bak old/app.log.1";
        for name in rotated.split(' ') {
            assert!(originals(&format!("/l/{name}")).contains(&"/l/app.log".into()), "{name}");
        }
        for name in
            ["app.log", "app-error.log", "app2.log", "web.log.1", "b/app.log", "a/b/app.log.1"]
        {
            assert!(!originals(&format!("/l/{name}")).contains(&"/l/app.log".into()), "{name}");
        }
        assert!(!is_rotation("part-2.json", "part-1.json"));
        assert!(!is_rotation("app.log", "app.log.1"));
    }
}
