//! `permissions`.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use olm_bundle::permissions::Needs;
use serde_json::{Value, json};

use super::install::Target;
use crate::cluster::Cluster;
use crate::extensions::needs;
use crate::terminal::{Exit, Syntax, note, out};

#[derive(Debug, clap::Args)]
pub struct Permissions {
    #[command(flatten)]
    target: Target,
    /// The ServiceAccount to write the roles for [default: NAME-installer]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Print what this ServiceAccount lacks instead, and exit with 3 if it lacks anything
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with = "account")]
    check: Option<String>,
    /// The form of the roles
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Syntax,
}

impl Permissions {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let (mut request, world) = (self.target.request()?, cluster.world().await?);
        let checked = self
            .check
            .as_deref()
            .map(|account| account.split_once('/').map_or((None, account), |(a, b)| (Some(a), b)));
        // The account in `actAs` always lives in the install namespace.
        request.namespace =
            request.namespace.or(checked.and_then(|(namespace, _)| namespace).map(str::to_owned));
        let extension = cluster.prepare(&request, &world).await?;
        let choice = cluster.choose(&extension, &world).await?;
        let mut objects = cluster.render(&extension, &choice.release, &world.apis).await?.objects;
        let namespace = &extension.spec.namespace;
        for new in &choice.create {
            // With `actAs`, a dependency is installed beside its dependent, by the same account.
            let mut dependency = new.extension.clone();
            dependency.spec.namespace.clone_from(namespace);
            objects.extend(cluster.render(&dependency, &new.release, &world.apis).await?.objects);
        }
        let needs = needs(&objects, &world.apis);
        let Some((home, account)) = checked else {
            let account = self.account.unwrap_or_else(|| format!("{}-installer", extension.name_any()));
            return self.output.print(&roles(&needs, namespace, &account));
        };
        let missing = cluster.missing_rights(&needs, home.unwrap_or(namespace), account).await?;
        missing.iter().for_each(|line| out!("{line}"));
        ensure!(missing.is_empty(), Exit::Findings);
        note!("{account} has all that {} needs", choice.release);
        Ok(())
    }
}

fn roles(needs: &Needs, home: &str, account: &str) -> Vec<Value> {
    const GROUP: &str = "rbac.authorization.k8s.io";
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": home}}),
    ];
    for (scope, rules) in needs.rules() {
        let name =
            if scope.as_deref() == Some(home) { account.to_owned() } else { format!("{home}-{account}") };
        let (kind, metadata) = match scope {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        objects.push(
            json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "rules": rules}),
        );
        objects.push(json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
        }));
    }
    objects
}
