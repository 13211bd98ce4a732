//! `migrate`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use serde_json::json;

use super::migrate_helm::FromHelm;
use super::values;
use super::wait::Wait;
use crate::connection::{Connection, Flags, explain, text, title};
use crate::extensions;
use crate::migration;
use crate::migration::{Conversion, Migrant, Selection, Skipped, convert};
use crate::terminal::{self, Exit, Syntax, confirm, note, out, section};
use olm_cluster::Apis;

#[derive(Debug, clap::Args)]
pub struct Migrate {
    /// Only the Subscriptions of these packages [default: all]
    #[arg(value_name = "PACKAGE")]
    packages: Vec<String>,
    /// Take over these Helm releases, or all, in place of OLM v0's operators
    #[arg(long, value_name = "NAMESPACE/RELEASE", num_args = 0.., conflicts_with_all = ["packages", "files", "olm_v0_stopped"])]
    helm: Option<Vec<String>>,
    /// Only the Subscriptions or the releases in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Convert these manifests and print the result, with no cluster; - is standard input; may be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Change nothing, and print the new resources
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Syntax>,
    /// Change nothing, and show the plan
    #[arg(long)]
    dry_run: bool,
    /// Don't ask before going ahead
    #[arg(short, long)]
    yes: bool,
    /// Where to save what is removed [default: olm-v0-backup-TIME.json, or helm-backup-TIME.json]
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    /// OLM v0's controllers are not Deployments by their usual names here, and you have stopped them yourself
    #[arg(long)]
    olm_v0_stopped: bool,
    /// The namespace whose CatalogSources OLM v0 offers to all; may be repeated
    #[arg(long = "global-catalog-namespace", value_name = "NAME", default_values = ["olm", "openshift-marketplace"])]
    global_namespaces: Vec<String>,
    /// How long each step may take
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    timeout: std::time::Duration,
}

impl Migrate {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        if let Some(named) = self.helm {
            let Self { namespace, output, dry_run, yes, backup, timeout, .. } = self;
            let command = FromHelm { named, namespace, output, dry_run, yes, backup, timeout };
            return command.run(&Connection::connect(flags).await?).await;
        }
        let selection = Selection {
            namespace: self.namespace.clone(),
            packages: self.packages.clone(),
            global_namespaces: self.global_namespaces.clone(),
        };
        if !self.files.is_empty() {
            let objects = values::objects(&self.files)?;
            let mut conversion = convert(&objects, &[], &selection);
            let others =
                objects.iter().filter(|it| !text(&it["apiVersion"]).starts_with("operators.coreos.com/"));
            conversion
                .notes
                .extend(others.map(|it| format!("{} is not OLM v0's, and is not printed", title(it))));
            return print_resources(&conversion, self.output.unwrap_or_default());
        }
        let cluster = Connection::connect(flags).await?;
        let mut survey = migration::survey(&cluster, &selection).await?;
        if let Some(syntax) = self.output {
            return print_resources(&survey.conversion, syntax);
        }
        if self.dry_run {
            let unserved = migration::read_catalogs(&cluster, &survey.conversion).await;
            migration::vet(&cluster, &mut survey, &unserved).await?;
        }
        let (apis, Conversion { catalogs, migrants, skipped, .. }) =
            (cluster.apis().await?, &survey.conversion);
        let has_operators = !migrants.is_empty() || !survey.unfinished.is_empty();
        let (shown, is_idle) = (skipped.len(), catalogs.is_empty() && !has_operators);
        print_plan(&cluster, &apis, &survey.conversion, &survey.unfinished, is_idle).await?;
        if has_operators && !self.olm_v0_stopped {
            migration::require_v0(&cluster).await?;
        }
        if self.dry_run {
            return verdict(&survey.conversion);
        }
        if is_idle {
            migration::restart_v0(&cluster).await?;
            return verdict(&survey.conversion);
        }
        confirm("Go ahead?", self.yes)?;
        let wait = Wait { no_wait: false, timeout: self.timeout };
        note!("Loading the catalogs, and checking each operator against them");
        let vetting = async {
            migration::add_catalogs(&cluster, &mut survey.conversion).await?;
            migration::vet(&cluster, &mut survey, &HashMap::new()).await
        };
        wait.during("the catalogs", vetting).await?;
        print_skipped(&survey.conversion.skipped[shown..]);

        let fresh = survey.conversion.migrants.iter().map(Migrant::waiting).collect_vec();
        let all = [fresh.as_slice(), &survey.unfinished].concat();
        self.save(&cluster, &apis, &all).await?;
        for migrant in &survey.conversion.migrants {
            migration::enrol(&cluster, &apis, migrant).await?;
        }
        hand_over(&cluster, &apis, &all, wait).await.inspect_err(|_| {
            note!("The operators keep running. Run `kubectl operator migrate` again to go on.");
        })?;
        verdict(&survey.conversion)
    }

    async fn save(&self, cluster: &Connection, apis: &Apis, extensions: &[ClusterExtension]) -> Result<()> {
        let mut objects = Vec::new();
        for extension in extensions {
            objects
                .extend(migration::affected(cluster, apis, extension).await?.iter().map(terminal::document));
        }
        migration::back_up(&objects, self.backup.as_deref(), "olm-v0")
    }
}

async fn hand_over(
    cluster: &Connection,
    apis: &Apis,
    extensions: &[ClusterExtension],
    wait: Wait,
) -> Result<()> {
    if extensions.is_empty() {
        return migration::restart_v0(cluster).await;
    }
    note!("Stopping OLM v0, and taking the operators from it");
    let release = async {
        migration::stop_v0(cluster).await?;
        for extension in extensions {
            migration::release(cluster, apis, extension).await?;
        }
        Ok(())
    };
    // It must not come back to a CSV that is half deleted.
    let released = wait.during("OLM v0's records to go", release).await;
    released.inspect_err(|_| note!("OLM v0 stays stopped until the migration is through."))?;
    // All at once, since they may need each other.
    for extension in extensions {
        extensions::set_paused(cluster, &extension.name_any(), false).await?;
    }
    let mut complete = true;
    for extension in extensions {
        match wait.until_ready(cluster, &extension.name_any(), None).await {
            Ok(()) => migration::conclude(cluster, apis, extension).await?,
            Err(error) => {
                note!("error: {}", explain(&error));
                complete = false;
            }
        }
    }
    migration::restart_v0(cluster).await?;
    ensure!(complete, Exit::Failed);
    Ok(())
}

fn print_resources(conversion: &Conversion, syntax: Syntax) -> Result<()> {
    let Conversion { catalogs, migrants, skipped, notes } = conversion;
    let resources = catalogs
        .iter()
        .map(|it| json!(it))
        .chain(
            migrants
                .iter()
                .map(Migrant::resources)
                .flat_map(|(it, secret)| secret.into_iter().chain([json!(it)])),
        )
        .collect_vec();
    ensure!(
        !resources.is_empty() || !skipped.is_empty(),
        "found no CatalogSource or Subscription to convert"
    );
    syntax.print(&resources)?;
    notes.iter().for_each(|words| note!("note: {words}"));
    for migrant in migrants.iter().filter(|it| it.follows_default_channel()) {
        let title = migrant.title();
        note!(
            "note: {title}: put the package's default channel in spec.source.catalog.channels, or all count"
        );
    }
    skipped.iter().for_each(|it| note!("skipped {}: {}", it.object, it.reason));
    verdict(conversion)
}

async fn print_plan(
    cluster: &Connection,
    apis: &Apis,
    conversion: &Conversion,
    unfinished: &[ClusterExtension],
    is_idle: bool,
) -> Result<()> {
    out!(
        "{}",
        if is_idle {
            "There is nothing to migrate."
        } else {
            "This is the plan. No CRD or custom resource is deleted."
        }
    );
    let image = |it: &olm_api::ClusterCatalog| it.spec.source.image.iter().map(|image| &image.ref_).join("");
    section(
        "Add catalogs",
        conversion.catalogs.iter().map(|it| format!("{} from {}", it.name_any(), image(it))),
    );
    let (mut adopted, mut removed) = (Vec::new(), Vec::new());
    for migrant in &conversion.migrants {
        let version = migrant.csv.as_ref().map_or("", |csv| text(&csv["spec"]["version"]));
        adopted.push(format!(
            "{} becomes extension {} at {version}",
            migrant.title(),
            migrant.extension.name_any()
        ));
        removed.extend(migration::affected(cluster, apis, &migrant.waiting()).await?.iter().map(title));
    }
    section("Adopt, if the catalog still has that version", &adopted);
    section("Go on with", unfinished.iter().map(ResourceExt::name_any));
    section("Save, and then replace or take over", removed);
    if !adopted.is_empty() || !unfinished.is_empty() {
        let named = |it: &k8s_openapi::api::apps::v1::Deployment| {
            format!("Deployment {}/{}", it.namespace().unwrap_or_default(), it.name_any())
        };
        section("Stop meanwhile", migration::v0_controllers(cluster).await?.iter().map(named));
    }
    section("Notes", &conversion.notes);
    print_skipped(&conversion.skipped);
    Ok(())
}

pub(super) fn print_skipped(skipped: &[Skipped]) {
    section("Skip", skipped.iter().map(|it| format!("{}: {}", it.object, it.reason)));
}

fn verdict(conversion: &Conversion) -> Result<()> {
    ensure!(conversion.skipped.is_empty(), Exit::Findings);
    Ok(())
}
