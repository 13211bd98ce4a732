//! Reads which namespaces a `watchNamespaceSelector` selects, for checks and previews.

use olm_bundle::fields::name;
use olm_bundle::{Object, selection};
use olm_cluster::{Error, List, Objects, kinds};
use serde_json::Value;

/// The namespaces that these objects follow, by name. It makes no request unless one of them has a selector.
pub async fn selected(objects: &[Object], cluster: &impl Objects) -> Result<Vec<String>, Error> {
    let Some(selector) = objects.iter().find_map(|object| selection::selector(object)) else {
        return Ok(Vec::new());
    };
    let if_active = |it: Value| it["metadata"]["deletionTimestamp"].is_null().then(|| name(&it).to_owned());
    List::metadata_of(&kinds::NAMESPACE).labelled(selector.to_string()).filter_map(cluster, if_active).await
}

/// The objects as they would be applied now.
pub async fn expanded(objects: &[Object], cluster: &impl Objects) -> Result<Vec<Object>, Error> {
    let namespaces = selected(objects, cluster).await?;
    Ok(objects.iter().flat_map(|object| selection::expand(object.clone(), &namespaces)).collect())
}

/// What `new` may do and `old` may not. Another selector counts, whatever it selects now.
pub async fn added_permissions(
    old: &[Object],
    new: &[Object],
    cluster: &impl Objects,
) -> Result<Vec<String>, Error> {
    let [before, after] = [old, new].map(|objects| objects.iter().find_map(|it| selection::selector(it)));
    let (old, new) = (expanded(old, cluster).await?, expanded(new, cluster).await?);
    let mut added = olm_bundle::permissions::added(old.iter().map(|it| &**it), new.iter().map(|it| &**it));
    let moved = after.filter(|after| before.as_ref() != Some(after));
    added.extend(moved.map(|selector| format!("its roles in every namespace with the labels {selector}")));
    Ok(added)
}
