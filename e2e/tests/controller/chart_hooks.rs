//! A chart's hooks: their order, their events and their delete policies.

use olm_e2e::{Chart, World, json, stays};

use crate::{charts::start_chart, fixtures::*, manifests::*};

#[test]
fn hooks_run_one_by_one_around_the_rest_and_are_cleaned_up_as_they_ask() {
    let world = World::shared();
    let cleaned = ("delete-policy", "before-hook-creation,hook-succeeded");
    let chart = |version| {
        Chart::new("staged", version)
            .hook(job("zeroth", None), "pre-install", &[("weight", "-5")])
            .hook(object("v1", "ServiceAccount", "helper", json!({})), "pre-install,pre-upgrade", &[cleaned])
            .hook(job("first", None), "pre-install,pre-upgrade", &[cleaned])
            .hook(job("last", None), "post-install", &[])
            .hook(job("probe", None), "test", &[])
    };
    let (extension, _repository) = start_chart(world, &[chart("1.0.0"), chart("1.1.0")], json!({}));
    let (at, helper) = (|name| job_at("staged", name), core("staged", "serviceaccounts", "helper"));
    world.wait_exists(&at("zeroth"));
    stays("the next hook waits", || !world.exists(&at("first")));
    let zeroth = world.end_job(&at("zeroth"), true);
    world.wait_exists(&at("first"));
    assert!(world.exists(&helper) && !world.exists(&core("staged", "secrets", "staged")));
    world.end_job(&at("first"), true);
    world.end_job(&at("last"), true);
    world.reaches(&extension, "1.0.0");
    [&at("first"), &helper].into_iter().for_each(|path| world.wait_gone(path));
    stays("neither returns", || !world.exists(&at("first")) && !world.exists(&helper));

    world.pin(&extension, "1.1.0");
    world.end_job(&at("first"), true);
    world.reaches(&extension, "1.1.0");
    world.wait_gone(&helper);
    assert_eq!(world.get(&at("zeroth"))["metadata"]["uid"], zeroth);
    assert!(!world.exists(&at("probe")));
}

#[test]
fn a_failed_hook_that_is_deleted_by_its_policy_holds_the_rollout_and_does_not_run_again() {
    let world = World::shared();
    let chart = Chart::new("tripped", "1.0.0").hook(
        job("check", None),
        "pre-install",
        &[("delete-policy", "hook-failed")],
    );
    let (extension, _repository) = start_chart(world, &[chart], json!({}));
    world.end_job(&job_at("tripped", "check"), false);
    world.wait_says(&extension, "Ready", "it failed, and has been cleaned up");
    stays("nothing runs", || {
        !world.exists(&job_at("tripped", "check")) && !world.exists(&deployment("tripped"))
    });
}

#[test]
fn the_hooks_of_an_uninstall_run_only_if_data_is_to_be_deleted() {
    let world = World::shared();
    let chart = Chart::new("sweeper", "1.0.0")
        .hook(job("before", None), "pre-delete", &[])
        .hook(object("v1", "ServiceAccount", "broom", json!({})), "post-delete", &[])
        .hook(job("after", None), "post-delete", &[]);
    let (extension, _repository) = start_chart(world, &[chart], json!({}));
    world.reaches(&extension, "1.0.0");
    world.remove(&extension);
    assert_eq!(writes(world, "/namespaces/sweeper/jobs"), 0);

    world.reaches(&world.install("sweeper", "sweeper", json!({"uninstall": {"data": "Delete"}})), "1.0.0");
    world.delete(&extension);
    world.wait_exists(&job_at("sweeper", "before"));
    assert!(world.exists(&deployment("sweeper")));
    world.end_job(&job_at("sweeper", "before"), true);
    world.wait_exists(&job_at("sweeper", "after"));
    let broom = core("sweeper", "serviceaccounts", "broom");
    stays("only the hook is left", || world.exists(&broom) && !world.exists(&deployment("sweeper")));
    world.end_job(&job_at("sweeper", "after"), true);
    world.wait_gone(&extension);
    assert!(
        ![broom, job_at("sweeper", "after"), core("sweeper", "secrets", "sweeper")]
            .iter()
            .any(|it| world.exists(it))
    );
}
