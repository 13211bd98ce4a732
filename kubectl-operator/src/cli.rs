//! The tree of commands.

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::author::{bundle, run};
use crate::commands::{
    action, actions, browse, catalog, check, cluster, completion, configure, describe, extensions, install,
    integrate, logs, migrate, model, olm, olmv1, outdated, permissions, plan, reference, support, token,
    topology, uninstall, upgrade, why,
};
use crate::connection::{Connection, Flags};

/// Find, install, upgrade and remove Kubernetes operators and other extensions
#[derive(Parser)]
#[command(name = "kubectl-operator", bin_name = "kubectl operator", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Search all catalogs for packages
    Search(browse::Search),
    /// List every channel of every package, with its newest version
    ListAvailable(browse::ListAvailable),
    /// Show a package: channels, versions, upgrade graph, APIs and dependencies
    Describe(describe::Describe),
    /// Install a package with its dependencies, and wait until it runs
    Install(install::Install),
    /// Change an extension's settings, after showing what that does
    Configure(configure::Configure),
    /// Show what applying manifests would do; exit with 3 if the controller would refuse any
    Plan(plan::Plan),
    /// List the installed extensions
    List(extensions::List),
    /// List the extensions that have newer versions, and what holds each back
    Outdated(outdated::Outdated),
    /// Show one extension in full
    Get(extensions::Get),
    /// List the custom resources of an extension's APIs
    ListOperands(extensions::ListOperands),
    /// List an extension's revisions
    History(extensions::History),
    /// Say who needs an extension, and what holds it at its version
    Why(why::Why),
    /// Print the logs of an extension's pods, with those of containers that have restarted
    Logs(logs::Logs),
    /// Collect resources, Events, pod states and logs into an archive, without secrets
    SupportBundle(support::SupportBundle),
    /// List an extension's actions, with their parameters
    Actions(actions::Actions),
    /// Run an action, follow its log and print its outputs; exit with 1 if it fails
    Action(action::Action),
    /// Give one extension the Secret of another, and keep it current
    Integrate(integrate::Integrate),
    /// Draw the extensions with their dependencies and integrations
    Graph(topology::Graph),
    /// Move an extension to a newer version, or to another channel
    Upgrade(upgrade::Upgrade),
    /// Approve the upgrade or the change of settings that an extension is waiting with
    Approve(upgrade::Approve),
    /// Return an extension to an earlier revision, and pin it there
    Rollback(upgrade::Rollback),
    /// Stop upgrades and repairs of an extension
    Pause(upgrade::Pause),
    /// Let upgrades and repairs go on
    Resume(upgrade::Resume),
    /// Remove an extension, and keep its data unless told otherwise
    Uninstall(uninstall::Uninstall),
    /// Print the least RBAC with which an account can install a package, or what an account lacks
    Permissions(permissions::Permissions),
    /// Find the extensions that stand in the way of a Kubernetes upgrade; exit with 3 if there are any
    Check(check::Check),
    /// Move operators from OLM v0 to olm-rs, while they keep running
    Migrate(migrate::Migrate),
    /// Release a set of extensions, in stages, to this cluster or to many
    #[command(subcommand)]
    Model(model::Command),
    /// Manage the members that this cluster's models release to
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Install, check or remove olm-rs itself
    #[command(subcommand)]
    Olm(olm::Command),
    /// The spellings of upstream's plugin
    #[command(subcommand)]
    Olmv1(olmv1::Command),
    /// Manage the cluster's catalogs, and make, publish and mirror your own
    #[command(subcommand)]
    Catalog(CatalogCommand),
    /// Make, check, compare and publish bundles
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Try a bundle on the cluster, with no catalog
    #[command(subcommand)]
    Run(run::Command),
    Cleanup(run::Cleanup),
    /// Print a short-lived token for catalogd's API
    Token(token::Token),
    /// Browse catalogs and manage extensions in a web browser
    Console(crate::console::Command),
    /// Print the script that completes commands and names in a shell
    Completion(completion::Completion),
    /// Print the command reference as Markdown
    #[command(hide = true)]
    Reference,
}

#[derive(Subcommand)]
enum CatalogCommand {
    #[command(flatten)]
    InCluster(catalog::Command),
    #[command(flatten)]
    Authoring(crate::author::catalog::Command),
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let cluster = || Connection::connect(&self.flags);
        match self.command {
            Command::Search(it) => it.run(&cluster().await?).await,
            Command::ListAvailable(it) => it.run(&cluster().await?).await,
            Command::Describe(it) => it.run(&cluster().await?).await,
            Command::Install(it) => it.run(&cluster().await?).await,
            Command::Plan(it) => it.run(&cluster().await?).await,
            Command::Configure(it) => it.run(&cluster().await?).await,
            Command::List(it) => it.run(&self.flags).await,
            Command::Outdated(it) => it.run(&self.flags).await,
            Command::Logs(it) => it.run(&cluster().await?).await,
            Command::SupportBundle(it) => it.run(&cluster().await?).await,
            Command::Get(it) => it.run(&cluster().await?).await,
            Command::ListOperands(it) => it.run(&cluster().await?).await,
            Command::History(it) => it.run(&cluster().await?).await,
            Command::Why(it) => it.run(&cluster().await?).await,
            Command::Actions(it) => it.run(&cluster().await?).await,
            Command::Action(it) => it.run(&cluster().await?).await,
            Command::Integrate(it) => it.run(&cluster().await?).await,
            Command::Graph(it) => it.run(&cluster().await?).await,
            Command::Upgrade(it) => it.run(&cluster().await?).await,
            Command::Approve(it) => it.run(&cluster().await?).await,
            Command::Rollback(it) => it.run(&cluster().await?).await,
            Command::Pause(it) => it.run(&cluster().await?).await,
            Command::Resume(it) => it.run(&cluster().await?).await,
            Command::Uninstall(it) => it.run(&cluster().await?).await,
            Command::Catalog(CatalogCommand::InCluster(it)) => it.run(&cluster().await?).await,
            Command::Bundle(it) => it.run(&self.flags).await,
            Command::Run(it) => it.run(&cluster().await?).await,
            Command::Cleanup(it) => it.run(&cluster().await?).await,
            Command::Permissions(it) => it.run(&cluster().await?).await,
            Command::Check(it) => it.run(&cluster().await?).await,
            Command::Migrate(it) => it.run(&self.flags).await,
            Command::Model(it) => it.run(&cluster().await?).await,
            Command::Cluster(it) => it.run(&cluster().await?).await,
            Command::Olm(it) => it.run(&self.flags).await,
            Command::Olmv1(it) => it.run(&cluster().await?).await,
            Command::Catalog(CatalogCommand::Authoring(it)) => it.run(&self.flags).await,
            Command::Token(it) => it.run(&cluster().await?).await,
            Command::Console(it) => it.run(&cluster().await?).await,
            Command::Completion(it) => it.run(),
            Command::Reference => reference::print(<Self as clap::CommandFactory>::command()),
        }
    }
}
