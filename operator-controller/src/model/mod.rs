//! The model reconciler, or *hub*: makes releases, and takes them through a model's stages.
//!
//! A pass reads only from memory, so no cluster can delay it. Each cluster of a model has a [`Delivery`] of its own,
//! which does the talking and reports back.

mod delivery;
mod member;
pub mod metrics;
mod releases;
mod sync;
mod wanted;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use olm_api::model::ClusterExtensionModelStatus;
use olm_api::{ClusterCatalog, ClusterExtensionModel};
use olm_cluster::{Error, Reader, Writer, kinds};
use olm_model::{Cluster, Fleet, Labels, Situation};
use olm_service::metrics::ReconcileMetrics;
use olm_service::watches::Watches;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::delivery::{Delivery, Order, Terms};
use self::member::{Credentials, Member};
use self::releases::Releases;
use crate::cache::Cache;
use crate::queue::{self, Next, Reconciler, Waker};

/// Reports come in bursts, and a pass may write status, so it first waits for this long, and a little for each cluster.
const GATHERING: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct Options {
    /// Where olm-rs runs, and catalogs have their logins.
    pub system_namespace: String,
    /// Where the Secrets of members, releases and settings are.
    pub namespace: String,
    /// The programs that a member's kubeconfig may run.
    pub exec_plugins: Vec<String>,
}

pub struct Hub {
    options: Arc<Options>,
    client: kube::Client,
    reader: Reader,
    writer: Writer,
    catalogd: olm_catalog_client::Client,
    pub models: Cache<ClusterExtensionModel>,
    catalogs: Cache<ClusterCatalog>,
    kubeconfigs: Cache<Secret>,
    secrets: Watches<Secret>,
    /// Models share one connection to a member, for as long as any selects it.
    members: Mutex<HashMap<String, Weak<Member>>>,
    queue: Waker,
}

/// Runs the hub. `announce` is given it once it exists.
pub async fn run(
    options: Options,
    client: kube::Client,
    catalogd: olm_catalog_client::Client,
    metrics: Arc<ReconcileMetrics>,
    announce: impl FnOnce(&Arc<Hub>),
) {
    let ((waker, inbox), has_model) = (queue::channel(), Arc::new(Notify::new()));
    let (changed, mut changes) = watch::channel(());
    let (queue, first, [catalogs, kubeconfigs]) =
        (waker.clone(), has_model.clone(), [(); 2].map(|()| changed.clone()));
    let hub = Arc::new(Hub {
        options: options.into(),
        reader: Reader::new(client.clone()),
        writer: Writer::new(client.clone()),
        catalogd,
        models: Cache::new(
            |_| None,
            move |old: Option<&Arc<ClusterExtensionModel>>, new| {
                first.notify_one();
                old.or(new).inspect(|model| queue.wake(&model.name_any()));
            },
        ),
        catalogs: Cache::new(|_| None, move |_, _| catalogs.send_replace(())),
        kubeconfigs: Cache::new(|_| None, move |_, _| kubeconfigs.send_replace(())),
        secrets: Watches::new(client.clone(), changed),
        members: Mutex::default(),
        queue: waker,
        client,
    });
    announce(&hub);
    let (client, config) = (|| hub.client.clone(), || watcher::Config::default().page_size(100));
    let of_members =
        config().labels(olm_model::CLUSTER_NAME).fields(&format!("type={}", olm_model::MEMBER_TYPE));
    let reconcile = async {
        tokio::join!(hub.models.listed(), hub.catalogs.listed(), hub.kubeconfigs.listed());
        inbox.run(Models(hub.clone()), metrics).await;
    };
    let wake_all = async {
        while changes.changed().await.is_ok() {
            hub.models.all().iter().for_each(|model| hub.queue.wake(&model.name_any()));
        }
    };
    tokio::join!(hub.models.follow(Api::all(client()), config(), |_| true), async {
        // A cluster without models pays for one watch, and holds no member's credentials in memory.
        has_model.notified().await;
        tokio::join!(
            hub.catalogs.follow(Api::all(client()), config(), |_| true),
            hub.kubeconfigs.follow(Api::namespaced(client(), &hub.options.namespace), of_members, |_| true),
            wake_all,
            reconcile,
        )
    });
}

struct Models(Arc<Hub>);

#[derive(Default)]
struct State {
    uid: Option<String>,
    releases: Releases,
    terms: Arc<Terms>,
    deliveries: BTreeMap<String, Delivery>,
}

impl Reconciler for Models {
    const NAME: &str = "clusterextensionmodel";
    type State = State;

    async fn reconcile(&self, name: &str, state: &mut State) -> Next {
        tokio::time::sleep(GATHERING + GATHERING.mul_f64(state.deliveries.len() as f64 / 100.0)).await;
        let model = self.0.models.get("", name).filter(|model| model.metadata.deletion_timestamp.is_none());
        let Some(model) = model else {
            *state = State::default();
            return Next::Forget;
        };
        if state.uid != model.uid() {
            *state = State { uid: model.uid(), ..State::default() };
        }
        converge(&model, state, &self.0).await.unwrap_or_else(|error| {
            if !error.is_conflict() {
                tracing::warn!(model = name, %error, "a pass failed, and will be repeated");
            }
            Next::Retry(LONGEST_RETRY)
        })
    }
}

/// Release, decide, record the decision, and only then pass it on.
async fn converge(model: &ClusterExtensionModel, state: &mut State, hub: &Hub) -> Result<Next, Error> {
    let before = model.status.clone().unwrap_or_default();
    let (summaries, refusal, fleet) = match Fleet::of(&model.spec) {
        Ok(fleet) => {
            let (summaries, refusal) = state.releases.update(model, hub).await?;
            (summaries, refusal, Some(fleet))
        }
        Err(refusal) => (before.releases.clone(), Some(refusal), None),
    };
    let newest = summaries.first().map(|it| it.number).filter(|number| state.releases.has(*number));
    let Some((fleet, release)) = fleet.zip(newest) else {
        state.deliveries.clear();
        hub.record(model, olm_model::summarise(model, summaries, refusal.as_ref(), None)).await?;
        return Ok(state.releases.next());
    };

    let terms = Terms {
        model: model.name_any(),
        uid: model.uid().unwrap_or_default(),
        releases: state.releases.all(),
        logins: state.releases.logins(hub).await?,
        rivals: hub
            .models
            .all()
            .iter()
            .map(|it| it.name_any())
            .filter(|it| *it != model.name_any())
            .collect(),
        adopts: model.spec.adopt,
    };
    if terms != *state.terms {
        state.terms = terms.into();
    }
    let members = hub.members_of(&fleet);
    state.deliveries.retain(|name, delivery| members.get(name).is_some_and(|(it, _)| delivery.is_to(it)));
    let observe = |(name, (member, labels)): (&String, &(Arc<Member>, Labels))| {
        let start = || Delivery::start(member, &state.terms, labels, hub.queue.clone());
        let report = state.deliveries.entry(name.clone()).or_insert_with(start).report();
        Cluster { name: name.clone(), stage: fleet.stage_of(labels), report }
    };
    let clusters: Vec<_> = members.iter().map(observe).collect();

    let (spec, now) = (&model.spec, jiff::Timestamp::now());
    let situation =
        Situation { spec, fleet: &fleet, release, before: &before.stages, clusters: &clusters, now };
    let decision = olm_model::decide(&situation);
    let kept = olm_model::retained(&summaries, &situation, &decision);
    let status = olm_model::summarise(model, kept.clone(), refusal.as_ref(), Some((&clusters, &decision)));
    hub.record(model, status).await?;

    for ((delivery, (_, labels)), standing) in
        state.deliveries.values().zip(members.values()).zip(&decision.standings)
    {
        let may_write = fleet.stage_of(labels).is_some() && !model.spec.paused;
        delivery.give(Order {
            terms: state.terms.clone(),
            labels: labels.clone(),
            assignment: standing.assignment,
            may_write,
        });
    }
    state.releases.keep_only(&kept, model, hub).await?;
    Ok(decision.recheck_at.map_or(Next::OnChange, Next::at).or(state.releases.next()))
}

impl Hub {
    /// By name, each with its labels.
    fn members_of(&self, fleet: &Fleet) -> BTreeMap<String, (Arc<Member>, Labels)> {
        let mut known = self.members.lock();
        known.retain(|_, member| member.strong_count() > 0);
        let mut connect = |name: &str, credentials: Credentials, labels: Labels| {
            let member = known.get(name).and_then(Weak::upgrade).filter(|member| member.has(&credentials));
            let member = member.unwrap_or_else(|| Member::connect(credentials, self.options.clone()).into());
            known.insert(name.to_owned(), Arc::downgrade(&member));
            (name.to_owned(), (member, labels))
        };
        if fleet.is_local() {
            return [connect(olm_model::LOCAL, Credentials::Own(self.client.clone()), Labels::new())].into();
        }
        let secrets = self.kubeconfigs.all();
        let selected = secrets.iter().filter(|secret| fleet.selects(secret.labels())).filter_map(|secret| {
            let name = olm_model::member_name(&secret.metadata)?;
            Some(connect(name, Credentials::Kubeconfig(secret.clone()), secret.labels().clone()))
        });
        selected.collect()
    }

    /// It fails if the model has changed meanwhile, so no decision is carried out that a pause came before.
    async fn record(
        &self,
        model: &ClusterExtensionModel,
        status: ClusterExtensionModelStatus,
    ) -> Result<(), Error> {
        if model.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let updated = ClusterExtensionModel { status: Some(status), ..model.clone() };
        let stored = self
            .models
            .record(self.writer.put_status(&kinds::MODEL.object_of(&model.metadata), &updated).await?);
        let earlier = || model.status.iter().flat_map(|it| &it.stages);
        for stage in stored.status.iter().flat_map(|it| &it.stages) {
            if !earlier()
                .any(|it| (&it.name, it.release, it.state) == (&stage.name, stage.release, stage.state))
            {
                let (name, message) = (model.name_any(), stage.message.escape_debug());
                tracing::info!(model = name, stage.release, stage = stage.name, state = ?stage.state, "{message}");
            }
        }
        Ok(())
    }
}
