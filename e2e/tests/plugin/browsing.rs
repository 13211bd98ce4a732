//! Searching and describing, and the manners of the command line.

use std::process::Stdio;

use olm_e2e::{Bundle, json, tools::repository};

use crate::fixtures::{offering, row, samples, says, words};

#[test]
fn search_ranks_matches_and_prints_them_in_every_format() {
    let plugin = samples();
    assert_eq!(
        row(&plugin.ok(&words("search sql --catalog samples")), "larder")[..3],
        ["larder", "1.2.0", "samples"]
    );
    assert_eq!(plugin.ok(&words("search larder --catalog samples -o name")).lines().next(), Some("larder"));
    says(&plugin.ok(&words("search sql --catalog samples -o wide")), &["PROVIDER", "fast,stable"]);
    says(&plugin.ok(&words("search sql --catalog samples -o yaml")), &["defaultChannel: stable"]);
    let labelled = plugin.json(&words("search -l olm.operatorframework.io/metadata.name=samples -o json"));
    assert_eq!(labelled["items"].as_array().map(Vec::len), Some(5));
    let sorted = plugin.ok(&words("search --catalog samples --sort-by version --no-headers"));
    let versions: Vec<_> = sorted.lines().map(|line| words(line)[1]).collect();
    assert!(versions.is_sorted() && versions.len() == 5, "{sorted}");
    says(&plugin.fails(&words("search --catalog samples --sort-by colour")), &["cannot sort by \"colour\""]);
}

#[test]
fn list_available_has_a_row_for_each_channel_or_version() {
    let plugin = samples();
    assert_eq!(
        plugin.ok(&words("list-available larder -o name")),
        "larder/fast/2.0.0-rc.1\nlarder/stable/1.2.0\n"
    );
    assert_eq!(plugin.ok(&words("list-available larder --all-versions -o name")).lines().count(), 7);
}

#[test]
fn describe_shows_a_package_and_draws_its_graph() {
    let plugin = samples();
    says(
        &plugin.ok(&words("describe larder")),
        &["stable (default)", "1.2.0, 1.1.0, 1.0.0", "AllNamespaces", "Database", "Failover"],
    );
    says(&plugin.ok(&words("describe dovecote")), &["version 0.9.0: 0.9.0 can deliver a message twice"]);
    assert_eq!(plugin.json(&words("describe larder -c fast -o json"))["shown"]["version"], "2.0.0-rc.1");
    says(&plugin.ok(&words("describe dovecote --graph")), &["0.9.1   ← 0.8.0, 0.9.0 (skipped)"]);
    says(
        &plugin.ok(&words("describe larder -c stable --graph mermaid")),
        &["flowchart LR", "c0v2 --> c0v1", "#62;=1.0.0"],
    );
    says(
        &plugin.ok(&words("describe larder -c stable --graph dot")),
        &["digraph {", "c0v2 -> c0v0 [style=dashed"],
    );
}

#[test]
fn a_mistyped_name_gets_a_suggestion_and_a_bad_range_one_line() {
    let plugin = samples();
    for command in ["describe lardre", "install lardre", "list-available lardre"] {
        says(&plugin.fails(&words(&format!("{command} --catalog samples"))), &["did you mean \"larder\"?"]);
    }
    says(&plugin.exits(0, &words("search lardre --catalog samples")).stderr, &["did you mean \"larder\"?"]);
    says(&plugin.fails(&words("install larder -c stabel")), &["did you mean \"stable\"?"]);
    let refusal = plugin.exits(2, &words("install larder --version one")).stderr;
    says(refusal.lines().next().unwrap_or_default(), &["invalid value 'one' for '--version"]);
}

#[test]
fn control_characters_in_a_catalog_never_reach_the_terminal() {
    let nasty = "red\u{1b}[31m bell\u{7} csi\u{9b}2J \u{202e}drawkcab\rover";
    let about = json!({"displayName": nasty, "description": nasty, "annotations": {"description": nasty}});
    let (_, plugin) = offering(&[Bundle::new("noisy", "1.0.0").property("olm.csv.metadata", about)]);
    for command in
        ["search noisy -o wide", "search noisy -o json", "describe noisy", "describe noisy -o yaml"]
    {
        let output = plugin.ok(&words(command));
        assert!(output.contains("bell"), "{command}: {output}");
        assert!(
            !output.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{command}: {output:?}"
        );
    }
    assert_eq!(plugin.json(&words("describe noisy -o json"))["about"]["description"], nasty);
}

#[test]
fn a_closed_pipe_is_no_error_hides_no_finding_and_ends_a_watch() {
    for (line, code) in [
        ("search --catalog samples", 0),
        ("catalog list --watch", 0),
        ("permissions larder --check nobody", 3),
    ] {
        let (reader, writer) = std::io::pipe().expect("a pipe can be made");
        drop(reader);
        let mut command = samples().command(&words(line));
        let output = command.stdout(writer).stderr(Stdio::piped()).output().expect("the plugin starts");
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(code), &[][..]), "{line}");
    }
}

#[test]
fn kubectl_and_shells_complete_commands_and_package_names() {
    let plugin = samples();
    let complete = |asker, arguments: &[&str]| {
        let mut command = plugin.command(arguments);
        let output = command.env("OLM_COMPLETE", asker).output().expect("the plugin starts");
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    assert_eq!(complete("kubectl", &["install", "lard"]), "larder\n:4\n");
    assert_eq!(complete("kubectl", &["unin"]), "uninstall\n:4\n");
    assert_eq!(complete("fish", &["--", "kubectl-operator", "describe", "dove"]), "dovecote\n");
    assert_eq!(complete("kubectl", &["--context", "absent", "install", "lard"]), ":4\n");
    says(&plugin.ok(&words("completion bash")), &["OLM_COMPLETE"]);
    says(&plugin.ok(&words("completion kubectl")), &["OLM_COMPLETE=kubectl exec kubectl-operator"]);
}

#[test]
fn the_command_reference_is_up_to_date() {
    let page = std::fs::read_to_string(repository().join("docs/commands.md")).expect("the page exists");
    let generated =
        std::process::Command::new(olm_e2e::tools::binary("kubectl-operator")).arg("reference").output();
    assert!(
        page.as_bytes() == generated.expect("the plugin starts").stdout,
        "run `cargo run -q -p kubectl-operator -- reference > docs/commands.md`"
    );
}
