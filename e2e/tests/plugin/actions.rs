//! `actions`, `action`, `integrate` and `graph`.

use std::thread::scope;

use olm_e2e::{Bundle, json};

use crate::fixtures::*;

#[test]
fn an_action_is_listed_run_and_exits_with_its_result() {
    let days = json!({"type": "integer", "default": 7, "maximum": 30, "description": "How long to keep it"});
    let backup = json!({
        "name": "backup", "description": "Copies \u{1b}[2Jall", "before": ["Uninstall"],
        "parameters": {"type": "object", "properties": {"days": days}},
        "job": {"template": {"spec": {"containers": [{"name": "main", "image": "registry.invalid/a"}]}}},
    });
    let (world, plugin) = offering(&[Bundle::new("clerk", "1.0.0").declares(json!({"actions": [backup]}))]);
    plugin.ok(&words("install clerk"));
    says(
        &plugin.ok(&words("actions clerk")),
        &["before Uninstall", "Copies \u{fffd}[2Jall", "days", "default 7"],
    );
    says(&plugin.fails(&words("action clerk backup days=31")), &["parameters.days must be at most 30"]);
    says(&plugin.fails(&words("action clerk restore")), &["no action \"restore\", only backup"]);
    says(&plugin.fails(&words("action clerk backup --download here")), &["names no claim"]);
    assert!(world.running_jobs("clerk").is_empty());

    scope(|scope| {
        scope.spawn(|| world.complete_next_job("clerk", &json!({"bytes": 12})));
        assert_eq!(plugin.json(&words("action clerk backup days=3 -o json")), json!({"bytes": 12}));
    });
    let run = plugin.ok(&words("action clerk backup --no-wait"));
    plugin.exits(4, &["action", "clerk", "--run", run.trim(), "--timeout", "1s"]);
    world.end_job(&world.next_job("clerk"), false);
    says(
        &plugin.fails(&["action", "clerk", "--run", run.trim()]),
        &["action backup failed: Job clerk-backup-"],
    );
    says(&plugin.ok(&words("actions clerk")), &["JobFailed"]);
}

#[test]
fn an_integration_is_found_made_drawn_and_undone() {
    let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "p"}});
    let endpoint = |name, interface| json!({"name": name, "interface": interface, "secret": "login"});
    let requires = |optional| json!({"requires": [{"name": "db", "interface": "sql", "optional": optional}]});
    let (world, plugin) = offering(&[
        Bundle::new("cellar", "1.0.0")
            .declares(json!({"provides": [endpoint("web", "http"), endpoint("main", "sql")]}))
            .object(login),
        Bundle::new("tavern", "1.0.0").declares(requires(true)),
        Bundle::new("inn", "1.0.0").declares(requires(false)).requires("cellar", ">=1.0.0"),
    ]);
    ["install cellar", "install tavern"].iter().for_each(|line| drop(plugin.ok(&words(line))));
    says(&plugin.fails(&words("integrate cellar tavern")), &["cellar is the one that provides"]);
    says(&plugin.fails(&words("integrate tavern cellar:web")), &["it has web (http), main (sql)"]);
    says(
        &plugin.ok(&words("integrate tavern cellar --env password=PASS")),
        &["SERVICE_BINDING_ROOT", "is ready"],
    );
    plugin.ok(&words("integrate tavern:spare cellar --secret login"));
    assert_eq!(
        world.get(&extension("tavern"))["spec"]["integrations"],
        json!([
            {"name": "db", "extension": "cellar", "endpoint": "main", "env": {"password": "PASS"}},
            {"name": "spare", "extension": "cellar", "secret": "login"},
        ])
    );
    says(&plugin.exits(3, &words("install inn --dry-run")).stdout, &["it waits for the integration \"db\""]);
    plugin.ok(&words("install inn --integrate db=cellar:main"));

    says(&plugin.ok(&["graph"]), &["inn 1.0.0\n  depends on cellar\n  integrates with cellar, as db\n"]);
    says(&plugin.ok(&words("graph -o mermaid")), &["[\"tavern 1.0.0\"]", "-. \"spare\" .->"]);
    says(
        &plugin.ok(&words("graph -o dot")),
        &["[label=\"tavern 1.0.0\"]", "[style=dashed, label=\"spare\"]"],
    );
    says(&plugin.fails(&words("uninstall cellar")), &["tavern (for an integration)"]);
    plugin.ok(&words("integrate tavern cellar --undo"));
    world.wait_gone("/api/v1/namespaces/tavern/secrets/olm-binding.db.tavern");
    says(&plugin.fails(&words("integrate tavern cellar --undo")), &["no such integration"]);
}
