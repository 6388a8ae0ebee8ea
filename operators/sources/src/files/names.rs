//! What rotation does to a file's name. A name never proves that two files are one; it only
//! decides between a copy and a coincidence once their content is found to be the same.

use std::collections::HashMap;

const SEPARATORS: [char; 3] = ['.', '-', '_'];
const ARCHIVE_ENDINGS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
/// The kubelet writes an archive under a name that ends in `.tmp`.
const COPY_ENDINGS: [&str; 3] = ["bak", "old", "tmp"];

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

/// `path` without what rotation has added after its extension. The files of one log share it.
pub(super) fn log_of(path: &str) -> &str {
    let (folder, name) = split(path);
    let shorter = std::iter::successors(Some(name), |name| shortened(name));
    let shortest = shorter.take_while(|name| name.contains('.')).last().unwrap_or(name);
    &path[..folder.len() + shortest.len()]
}

/// Sorts the files of one log, oldest first: by rising dates or falling numbers, then the live one.
/// Their times would not do, since the kubelet compresses a file only when it rotates the next.
pub(super) fn rotation_order(path: &str) -> i128 {
    let added = &path[log_of(path).len()..];
    let digits = String::from_iter(added.chars().filter(char::is_ascii_digit).take(30));
    match digits.parse::<i128>() {
        Ok(number) if digits.len() <= 4 => -number,
        Ok(date) => date,
        Err(_) => i128::MAX - i128::from(!added.is_empty()),
    }
}

/// What the `live` file of a log has become: the first of the paths `now` that is a later rotation
/// than all of those `before`.
pub(super) fn rotated_to<'a, 'b>(
    live: &str,
    before: impl Iterator<Item = &'b str>,
    now: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let is_rotated = |path: &str| path != live && path.starts_with(live) && log_of(path) == live;
    let latest = before.filter(|path| is_rotated(path)).map(rotation_order).max();
    let later = now.filter(|path| is_rotated(path) && Some(rotation_order(path)) > latest);
    later.min_by_key(|path| rotation_order(path))
}

/// Sorts the files of each log among the places that they have in `files`. `place` gives a file's
/// path, and what orders equal paths. Also returns, for each, the index of the one before it.
pub(crate) fn sort_within_logs<'a, File, Tie: Ord>(
    files: Vec<File>,
    place: impl Fn(&File) -> (&'a str, Tie),
) -> (Vec<File>, Vec<Option<usize>>) {
    let mut logs = HashMap::<&str, (Vec<usize>, Vec<File>)>::new();
    for (index, file) in files.into_iter().enumerate() {
        let (indexes, files) = logs.entry(log_of(place(&file).0)).or_default();
        indexes.push(index);
        files.push(file);
    }
    let mut placed = Vec::new();
    for (indexes, mut files) in logs.into_values() {
        files.sort_by_cached_key(|file| {
            let (path, tie) = place(file);
            (rotation_order(path), tie)
        });
        let previous = std::iter::once(None).chain(indexes.iter().copied().map(Some));
        placed.extend(indexes.iter().copied().zip(files.into_iter().zip(previous)));
    }
    placed.sort_unstable_by_key(|(index, _)| *index);
    placed.into_iter().map(|(_, file)| file).unzip()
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
