//! What the standard paths of containers' logs say about them. Only a path's end is looked at, since
//! a node's `/var/log` is often mounted elsewhere or copied to a bucket.

/// The tags for the records of the file at `path`; none if it is not a standard one.
pub(crate) fn tags_of_path(path: &str) -> Vec<(&'static str, &str)> {
    let mut parts = path.rsplit(['/', '\\']);
    let name = parts.next().unwrap_or_default();
    let Some((stem, _)) = name.rsplit_once(".log") else { return Vec::new() };
    let (folder, above) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let is_id = |id: &str| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());

    // pods/NAMESPACE_POD_UID/CONTAINER/RESTARTS.log
    if let Some([namespace, pod, _]) = three_names(above)
        && stem.parse::<u32>().is_ok()
    {
        return vec![("namespace", namespace), ("pod", pod), ("container", folder)];
    }
    // containers/POD_NAMESPACE_CONTAINER-ID.log
    if let Some([pod, namespace, rest]) = three_names(stem)
        && let Some((container, id)) = rest.rsplit_once('-')
        && is_id(id)
    {
        let names = [("namespace", namespace), ("pod", pod), ("container", container)];
        return names.into_iter().chain([("container_id", id)]).collect();
    }
    // containers/ID/ID-json.log
    let id = stem.strip_suffix("-json").filter(|id| is_id(id));
    Vec::from_iter(id.map(|id| ("container_id", id)))
}

/// Kubernetes allows no underscore in a name.
fn three_names(text: &str) -> Option<[&str; 3]> {
    let names: [&str; 3] = Vec::from_iter(text.split('_')).try_into().ok()?;
    names.iter().all(|name| !name.is_empty()).then_some(names)
}
