//! The generated CRDs.

use serde_json::Value;

#[test]
fn the_crds_on_disk_match_the_types() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("crds");
    assert_eq!(folder.read_dir().unwrap().count(), olm_api::crds().len());
    for crd in olm_api::crds() {
        let file = folder.join(format!("{}_{}.yaml", crd.spec.group, crd.spec.names.plural));
        let on_disk: Value = serde_saphyr::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
        let fresh: Value = serde_saphyr::from_str(&serde_saphyr::to_string(&crd).unwrap()).unwrap();
        assert!(on_disk == fresh, "{file:?} is stale: run `cargo run -p olm-api --example crdgen`");
    }
}
