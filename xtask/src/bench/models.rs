//! Measures a hub with many members, which are all one API server.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use olm_e2e::{Bundle, SYSTEM_NAMESPACE, World, condition, json, model_extension, until_within};

use super::report::{Goal, Report, timed};

const PATIENCE: Duration = Duration::from_secs(1800);
const EXTENSIONS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// How many members to register
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(2..))]
    members: u32,
}

pub fn run(&Options { members }: &Options) -> Result<Report> {
    eprintln!("Starting a hub and a member");
    let (hub, member) =
        (World::builder().controller_flags(&["--reconcile=models"]).start(), World::private());
    let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    let kubeconfig = member.portable_kubeconfig(&member.account(SYSTEM_NAMESPACE, "olm-hub", &[everything]));
    let packages: Vec<_> = (0..EXTENSIONS).map(|index| format!("op{index}")).collect();
    hub.publish(
        "fleet",
        &Vec::from_iter(packages.iter().flat_map(|it| Bundle::chain(it, &["1.0.0", "1.1.0"]))),
    );
    let at = |version: &str| {
        Vec::from_iter(
            packages
                .iter()
                .map(|it| model_extension(it, json!({"source": {"catalog": {"version": version}}}))),
        )
    };
    let register = |index: u32| hub.register(&format!("member-{index}"), json!({}), &kubeconfig);
    register(0);
    let model = hub.create_model(
        "fleet",
        json!({"catalogs": ["fleet"], "extensions": at("1.0.0"), "clusters": {"selector": {}}}),
    );
    let until_ready = |count: u32| {
        until_within("every member to be Ready", PATIENCE, || {
            let model = hub.get(&model);
            condition(&model, "Ready")["status"] == "True"
                && model["status"]["stages"][0]["clusters"]["ready"] == count
        });
    };
    let release = |version: &str, count: u32| {
        timed(|| {
            hub.patch(&model, json!({"spec": {"extensions": at(version)}}));
            until_ready(count);
            Ok(())
        })
    };
    until_ready(1);
    let alone = release("1.1.0", 1)?;
    release("1.0.0", 1)?;
    sleep(Duration::from_secs(15));
    let with_one = hub.controller().resident_bytes();

    eprintln!("Registering {members} members, and releasing to them");
    (1..members).for_each(|index| drop(register(index)));
    until_ready(members);
    let together = release("1.1.0", members)?;
    let requests = || hub.requests_by("operator-controller").len() + member.requests_by("olm-hub").len();
    sleep(Duration::from_secs(5));
    let before = requests();
    sleep(Duration::from_secs(10));
    let (idle, resident) = (requests() - before, hub.controller().resident_bytes());

    let mut report = Report::default();
    report.time(&format!("A release to {members} members"), together, ("to one", alone), Goal::None);
    report.count("Requests in 10 s of idling", idle as f64, Goal::AtMost(0.0));
    report.memory("Idle memory with one member", with_one, Goal::None);
    report.memory(&format!("Idle memory with {members}"), resident, Goal::None);
    report.memory(
        "For each member",
        resident.saturating_sub(with_one) / u64::from(members - 1),
        Goal::AtMost(1.0),
    );
    report.memory("Peak memory", hub.controller().peak_bytes(), Goal::None);
    Ok(report)
}
