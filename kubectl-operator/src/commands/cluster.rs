//! `cluster`: the members of a hub.

use anyhow::{Result, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use olm_api::ClusterExtensionModel;
use olm_model::{CLUSTER_NAME, Fleet, Labels};
use serde_json::{Value, json};

use super::values;
use crate::connection::{Connection, Flags};
use crate::models::{self, members};
use crate::terminal::{ListFlags, Row, age, note, or_none, out};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Give this cluster an account on another, and make that a member
    Add {
        /// The other cluster's context in the kubeconfig
        #[arg(value_name = "CONTEXT")]
        member: String,
        /// The member's name [default: the context's]
        #[arg(long)]
        name: Option<String>,
        /// Its labels, which models and stages select by
        #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
        labels: Vec<(String, String)>,
        /// Its API server as the hub reaches it [default: as in the context]
        #[arg(long, value_name = "URL")]
        server: Option<String>,
        #[command(flatten)]
        home: Home,
    },
    /// List the members, with their stage in each model
    List {
        #[command(flatten)]
        list: ListFlags,
        #[command(flatten)]
        home: Home,
    },
    /// Forget a member, and leave all that it runs
    Remove {
        /// The member
        name: String,
        /// Also delete the hub's account on it, through this context
        #[arg(long, value_name = "CONTEXT")]
        revoke: Option<String>,
        #[command(flatten)]
        home: Home,
    },
}

#[derive(Debug, clap::Args)]
pub struct Home {
    /// The hub's namespace for the Secrets of members [default: the system namespace]
    #[arg(long, value_name = "NAME")]
    models_namespace: Option<String>,
}

impl Home {
    pub fn namespace<'a>(&'a self, hub: &'a Connection) -> &'a str {
        self.models_namespace.as_deref().unwrap_or(hub.flags.system_namespace())
    }
}

impl Command {
    pub async fn run(self, hub: &Connection) -> Result<()> {
        let connect =
            async |context| Connection::connect(&Flags { context: Some(context), ..hub.flags.clone() }).await;
        match self {
            Self::Add { member, name, labels, server, home } => {
                let name = name.unwrap_or_else(|| member.clone());
                ensure!(olm_bundle::is_label(&name), "{name:?} is no DNS label: give the member a --name");
                let (member, labels) = (connect(member).await?, labels.into_iter().collect());
                members::add((hub, home.namespace(hub)), &member, &name, server.as_deref(), labels).await?;
                out!("{name} is a member");
            }
            Self::List { list, home } => {
                let (all, models) =
                    tokio::try_join!(members::list(hub, home.namespace(hub)), models::list(hub))?;
                let rows =
                    all.into_iter().map(|(name, secret)| Listed::new(name, secret, &models)).collect_vec();
                list.print(
                    &rows,
                    "This cluster has no members: add one with `kubectl operator cluster add`",
                )?;
            }
            Self::Remove { name, revoke, home } => {
                members::remove(hub, home.namespace(hub), &name).await?;
                out!("{name} is no member any more, and keeps what it runs");
                match revoke {
                    Some(context) => members::revoke(&connect(context).await?).await?,
                    None => note!("Any account that the hub has there stays, with its token."),
                }
            }
        }
        Ok(())
    }
}

struct Listed {
    name: String,
    labels: Labels,
    age: String,
    /// As `model/stage`.
    stages: Vec<String>,
    problem: Option<String>,
}

impl Listed {
    fn new(name: String, secret: ObjectMeta, models: &[ClusterExtensionModel]) -> Self {
        let mut labels = secret.labels.unwrap_or_default();
        let stage = |model: &ClusterExtensionModel| {
            let fleet = Fleet::of(&model.spec).ok().filter(|fleet| fleet.selects(&labels))?;
            let stage = fleet.stage_of(&labels).and_then(|place| fleet.stages().nth(place));
            Some(format!("{}/{}", model.name_any(), stage.map_or("<none>", |stage| &stage.name)))
        };
        let stages = models.iter().filter_map(stage).collect();
        let mut unready = models.iter().flat_map(|it| &it.status).flat_map(|it| &it.unready);
        let problem = unready.find(|it| it.name == name).map(|it| it.message.clone());
        labels.remove(CLUSTER_NAME);
        Self { name, labels, age: age(secret.creation_timestamp.as_ref()), stages, problem }
    }
}

impl Row for Listed {
    const COLUMNS: &[&str] = &["NAME", "LABELS", "STAGES", "AGE", "NOT READY"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let listed = |text: String| or_none(Some(text).filter(|it| !it.is_empty()));
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let problem =
            crate::terminal::brief(self.problem.as_deref().unwrap_or_default(), if wide { 1024 } else { 80 });
        vec![self.name.clone(), listed(labels), listed(self.stages.join(",")), self.age.clone(), problem]
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn document(&self) -> Value {
        json!({"name": self.name, "labels": self.labels, "stages": self.stages, "problem": self.problem})
    }
}
