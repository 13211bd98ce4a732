//! `permissions`.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use olm_api::object_set::Account;
use olm_bundle::permissions::Needs;
use olm_plan::permissions;
use serde_json::{Value, json};

use super::install::Target;
use crate::connection::Connection;
use crate::planning::Planner;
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
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let (mut request, planner) = (self.target.request()?, Planner::new(cluster).await?);
        let checked = self
            .check
            .as_deref()
            .map(|account| account.split_once('/').map_or((None, account), |(a, b)| (Some(a), b)));
        // The account in `actAs` always lives in the install namespace.
        request.namespace =
            request.namespace.or(checked.and_then(|(namespace, _)| namespace).map(str::to_owned));
        request.act_as = Some(String::new());
        let mut extension = request.prepare(cluster, &planner).await?;
        let acting = extension.spec.clone();
        extension.spec.act_as = None;
        let (decision, namespace) = (planner.destination(&extension).await?, &extension.spec.namespace);
        let mut objects = planner.render(&extension, &decision.release).await?;
        // With `actAs`, a dependency is installed beside its dependent, by the same account.
        for new in olm_plan::placed(decision.create.clone(), &acting, &planner.seen, &planner).await? {
            objects.extend(planner.render(&new.extension, &new.release).await?);
        }
        let needs = permissions::needs(&objects, namespace, &planner.seen.apis);
        let Some((home, account)) = checked else {
            let account = self.account.unwrap_or_else(|| format!("{}-installer", extension.name_any()));
            return self.output.print(&roles(&needs, namespace, &account));
        };
        let checked =
            Account { namespace: home.unwrap_or(namespace).into(), service_account: account.into() };
        let missing = permissions::missing(&needs, &checked, &planner).await;
        let missing = missing
            .with_context(|| format!("cannot review ServiceAccount {}/{account}", checked.namespace))?;
        let missing = missing.context("this cluster's authorizer cannot list rules")?;
        missing.iter().for_each(|line| out!("{line}"));
        ensure!(missing.is_empty(), Exit::Findings);
        note!("{account} has all that {} needs", decision.release);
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
