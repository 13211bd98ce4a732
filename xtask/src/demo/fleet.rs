//! The tour of `--fleet`: one model on two clusters.

use anyhow::Result;
use olm_e2e::{World, certificates, json, model_extension, sample_catalog, tools::binary};

use super::{PACKAGE, SAMPLES, quoted, show_with, step};

/// Gives the second cluster, which runs until it is dropped.
pub fn tour(hub: &World) -> Result<World> {
    step("Starting a second cluster. The first is the hub, and its own canary");
    let member = World::private();
    let plugin = hub.plugin_with_contexts(&[("production", &member)]);
    let show = |line: &str| show_with(&plugin, line);
    let image = hub.registry.push(&format!("catalogs/{SAMPLES}:latest"), &sample_catalog(&hub.registry));
    show(&format!("catalog add {SAMPLES} {}", image.tagged))?;
    show("cluster add hub --name staging --labels ring=canary")?;
    show("cluster add production")?;

    step(&format!("Creating the model shop, with {PACKAGE} 1.0"));
    let within = |range: &str| [model_extension(PACKAGE, json!({"source": {"catalog": {"version": range}}}))];
    let spec = json!({
        "catalogs": [SAMPLES],
        "extensions": within("1.0.x"),
        "clusters": {"selector": {}},
        "stages": [
            {"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "soak": "5s"},
            {"name": "rest", "approval": "Manual"},
        ],
        "approved": {"rest": 1},
    });
    let model = hub.create_model("shop", spec);
    show("cluster list")?;
    show("model status shop --watch")?;

    step("Widening its range to 1.x. The canary soaks, and production waits for approval");
    hub.patch(&model, json!({"spec": {"extensions": within("1.x")}}));
    show("model status shop --watch")?;
    show("model approve shop")?;
    show("model history shop")?;

    step("Try these in another terminal");
    println!(
        "  export KUBECONFIG={} OLM_REGISTRY_CA_DIR={}",
        quoted(&plugin.kubeconfig),
        quoted(&certificates().ca_dir)
    );
    for line in ["model rollback shop", "model render shop", "list --all-contexts"] {
        println!("  {} {line}", quoted(&binary("kubectl-operator")));
    }
    Ok(member)
}
