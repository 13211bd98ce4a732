//! Actions and integrations, with real pods.

use olm_e2e::{json, scratch_dir, until};

use crate::{cluster::*, operator::*};

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_backup_writes_a_file_that_the_plugin_downloads_and_an_upgrade_waits_for_it() {
    let installed =
        Installed::new("backup", |name| vec![plain(name, "1.0.0"), plain(name, "1.1.0").replaces("1.0.0")]);
    let (name, folder) = (&installed.name, scratch_dir("download"));
    let container = json!({"name": "copy", "image": *IMAGE, "command": ["/echo-operator", "backup"]});
    let backup = json!({
        "name": "backup", "claim": "dumps", "before": ["Upgrade"], "job": {"template": {"spec": {"containers": [container]}}},
        "parameters": {"type": "object", "properties": {"target": {"type": "string", "default": "local"}}},
    });
    kubectl(&format!(
        "patch {} --type=merge -p {}",
        installed.extension.0,
        json!({"spec": {"actions": [backup]}})
    ));
    installed.pin("1.1.0");
    installed.is_unready_with(&["the upgrade waits for action backup", "dumps"]);
    assert_eq!(get(&installed.extension.0)["status"]["install"]["bundle"]["version"], "1.0.0");

    let _volume = Created::new(&volume(name));
    let metadata = json!({"name": "dumps", "namespace": name});
    try_apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim_spec(name)})).unwrap();
    installed.reaches("1.1.0");

    let said = plugin(&format!("action {name} backup target=$(PATH) --download {}", folder.path().display()));
    assert!(
        ["[copy] copying to $(PATH)", "target: $(PATH)", "Wrote"].iter().all(|part| said.contains(part)),
        "{said}"
    );
    assert_eq!(std::fs::read_to_string(folder.path().join("dump.json")).unwrap(), r#"{"target":"$(PATH)"}"#);

    let first = kubectl(&format!(
        "get extensionactions -n {name} --sort-by .metadata.creationTimestamp -o jsonpath={{.items[0].metadata.name}}"
    ));
    let page = console().get(&format!("run?name={name}&run={first}")).send().text();
    assert!(page.contains("copying to local"), "{page}");
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_consumer_reads_its_providers_password_before_and_after_a_rotation() {
    let provider = Installed::new("provider", |name| vec![plain(name, "1.0.0")]);
    let consumer = Installed::new("consumer", |name| vec![plain(name, "1.0.0")]);
    let set_password = |password: &str| {
        let metadata = json!({"name": "login", "namespace": provider.name});
        try_apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}})).unwrap();
    };
    let reads = |password: &str| {
        let show = "/echo-operator show PASS /bindings/db/password /bindings/db/ready-replicas";
        let line = format!("exec -n {0} deployment/{0} -- {show}", consumer.name);
        until(password, || try_kubectl(&line) == Ok(format!("{password}\n{password}\n1")));
    };
    set_password("first");
    let said = plugin(&format!(
        "integrate {}:db {} --secret login --env password=PASS",
        consumer.name, provider.name
    ));
    assert!(said.contains("is ready"), "{said}");
    reads("first");
    set_password("second");
    reads("second");
}
