//! The connection to one member, and what its two watches show.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use olm_api::conditions::{self, Condition, READY, STALLED, shorten};
use olm_api::keys;
use olm_bundle::fields::{items, text};
use olm_cluster::{Error, Kind, Reader, Writer, kinds};
use olm_model::Health;
use olm_service::api_server::ApiServer;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Options;

/// A member that takes longer than this is passed over, though it is still waited for.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// The field manager of what a hub writes.
pub const MANAGER: &str = "olm-model";
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// A hub that starts would otherwise shake hands with all members at once, and find them all slow.
static CONNECTING: Semaphore = Semaphore::const_new(64);
/// So that members which don't answer keep no others from connecting.
const CONNECTING_TIME: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum Credentials {
    /// For the hub's own cluster.
    Own(kube::Client),
    Kubeconfig(Arc<Secret>),
}

pub struct Member {
    pub view: watch::Receiver<View>,
    credentials: Credentials,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub enum View {
    Connecting,
    Unreachable(String),
    Connected(Arc<Seen>),
}

/// A member at one moment, and the way to it.
#[derive(Clone)]
pub struct Seen {
    pub reader: Reader,
    pub writer: Writer,
    pub system_namespace: String,
    /// Its catalogs and extensions, by kind and name.
    objects: [HashMap<String, Arc<Observed>>; 2],
}

/// A catalog or an extension, reduced to whose it is and how it does.
#[derive(PartialEq)]
pub struct Observed {
    pub uid: String,
    pub generation: Option<i64>,
    /// The UID of the model that wrote it, and the release.
    pub written_for: Option<(String, i64)>,
    pub is_deleting: bool,
    pub health: Health,
    pub version: Option<String>,
    pub dependencies: Vec<String>,
}

impl Member {
    pub fn connect(credentials: Credentials, options: Arc<Options>) -> Self {
        let (sender, view) = watch::channel(View::Connecting);
        let own = credentials.clone();
        let task = tokio::spawn(async move {
            let mut failing_since = Instant::now();
            loop {
                let fault = follow(&own, &options, &sender).await;
                if let View::Connected(_) = sender.send_replace(View::Unreachable(fault)) {
                    failing_since = Instant::now();
                }
                sleep((failing_since.elapsed() / 4).clamp(Duration::from_secs(1), LONGEST_RETRY)).await;
            }
        });
        Self { view, credentials, _task: AbortOnDropHandle::new(task) }
    }

    pub fn has(&self, credentials: &Credentials) -> bool {
        match (&self.credentials, credentials) {
            (Credentials::Kubeconfig(own), Credentials::Kubeconfig(other)) => {
                Arc::ptr_eq(own, other) || own.data == other.data
            }
            (Credentials::Own(_), Credentials::Own(_)) => true,
            _ => false,
        }
    }
}

impl Seen {
    /// Its catalogs or its extensions, by name. Other kinds are not watched.
    pub fn all(&self, kind: &Kind) -> Option<&HashMap<String, Arc<Observed>>> {
        watched().iter().position(|it| it.is(kind)).map(|place| &self.objects[place])
    }

    pub fn get(&self, kind: &Kind, name: &str) -> Option<&Observed> {
        self.all(kind)?.get(name).map(Arc::as_ref)
    }

    /// The newest release of this model that any of them was written for.
    pub fn release_of(&self, model_uid: &str) -> Option<i64> {
        self.objects.iter().flat_map(HashMap::values).filter_map(|it| it.release_of(model_uid)).max()
    }
}

impl Observed {
    pub fn release_of(&self, model_uid: &str) -> Option<i64> {
        self.written_for.as_ref().filter(|(uid, _)| uid == model_uid).map(|(_, release)| *release)
    }

    /// It reads no more than it needs, so that a member may be of any version.
    fn of(object: &DynamicObject) -> Self {
        let (status, generation) = (&object.data["status"], object.metadata.generation);
        let all: Vec<Condition> = serde_json::from_value(status["conditions"].clone()).unwrap_or_default();
        let health = match conditions::find(&all, READY).filter(|it| it.observed_generation == generation) {
            None => Health::Progressing("the cluster's olm-rs has yet to act on it".into()),
            Some(ready) if ready.status == "True" => {
                Health::Ready(conditions::moment(&ready.last_transition_time))
            }
            Some(ready) if conditions::is_true(&all, STALLED) => {
                Health::Stalled(shorten(&ready.message, 1024))
            }
            Some(ready) => Health::Progressing(shorten(&ready.message, 1024)),
        };
        let written_for = object.annotations().get(keys::MODEL_RELEASE).and_then(|it| it.split_once('/'));
        Self {
            uid: object.uid().unwrap_or_default(),
            generation,
            written_for: written_for.and_then(|(uid, release)| Some((uid.into(), release.parse().ok()?))),
            is_deleting: object.metadata.deletion_timestamp.is_some(),
            health,
            version: status["install"]["bundle"]["version"].as_str().map(|it| shorten(it, 64)),
            dependencies: items(&status["dependencies"]).iter().map(|it| text(&it["name"]).into()).collect(),
        }
    }
}

fn watched() -> [&'static Kind; 2] {
    [&kinds::CATALOG, &kinds::EXTENSION]
}

/// Why a request to a member failed, for status.
pub fn explain(error: &Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| (*it).source());
    // Such an error holds what the plugin has printed.
    let is_of_plugin = causes.into_iter().any(|it| it.is::<kube::client::AuthError>());
    match error.code() {
        Some(401) => "it doesn't accept the hub's credentials, which may have expired".into(),
        None if is_of_plugin => "its kubeconfig's exec plugin gives no credentials".into(),
        _ => shorten(&error.to_string(), 1024),
    }
}

/// The client, and the namespace of the member's olm-rs.
async fn client(credentials: &Credentials, options: &Arc<Options>) -> Result<(kube::Client, String), String> {
    let (secret, options) = match credentials {
        Credentials::Own(client) => return Ok((client.clone(), options.system_namespace.clone())),
        Credentials::Kubeconfig(secret) => (secret.clone(), options.clone()),
    };
    // Making a client reads the system's roots, and runs the exec plugin.
    let made = tokio::task::spawn_blocking(move || {
        let text = secret.data.as_ref().and_then(|data| data.get(olm_model::KUBECONFIG_KEY));
        let text = text.ok_or_else(|| format!("its Secret has no key {:?}", olm_model::KUBECONFIG_KEY))?;
        let mut config =
            olm_net::kubeconfig::confined(&text.0, &options.exec_plugins).map_err(|it| it.to_string())?;
        config.connect_timeout = Some(PATIENCE);
        let named = Some(config.default_namespace.clone()).filter(|it| it != "default");
        let unusable =
            |_| "its kubeconfig has a certificate, a key, a proxy or an exec plugin that doesn't work";
        let server = ApiServer::new(config, &mut Default::default()).map_err(unusable)?;
        Ok((server.client(), named.unwrap_or_else(|| options.system_namespace.clone())))
    });
    made.await.map_err(|error| error.to_string())?
}

/// Keeps the view current until the member is lost, and says how.
async fn follow(credentials: &Credentials, options: &Arc<Options>, view: &watch::Sender<View>) -> String {
    let turn = CONNECTING.acquire().await;
    let mut following = pin!(async {
        match client(credentials, options).await {
            Ok((client, namespace)) => watch_both(client, namespace, view).await,
            Err(fault) => fault,
        }
    });
    let mut changes = view.subscribe();
    let impatience = async {
        let mut connected =
            pin!(async { drop(changes.wait_for(|it| matches!(it, View::Connected(_))).await) });
        let is_quick = timeout(CONNECTING_TIME, &mut connected).await.is_ok();
        drop(turn);
        if !is_quick && timeout(PATIENCE, &mut connected).await.is_err() {
            view.send_replace(View::Unreachable(format!("it has not answered in {PATIENCE:?}")));
            if timeout(LONGEST_RETRY, connected).await.is_err() {
                return format!("it has not answered in {LONGEST_RETRY:?}");
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        fault = &mut following => fault,
        fault = impatience => fault,
    }
}

async fn watch_both(client: kube::Client, system_namespace: String, view: &watch::Sender<View>) -> String {
    let events = watched().into_iter().enumerate().map(|(place, kind)| {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind.api_resource());
        watcher(api, watcher::Config::default().page_size(50)).map(move |event| (place, event)).boxed()
    });
    let mut events = stream::select_all(events.collect::<Vec<_>>());
    let (reader, writer) = (Reader::new(client.clone()), Writer::new(client).managed_by(MANAGER));
    let mut seen = Seen { reader, writer, system_namespace, objects: Default::default() };
    let mut is_listed = [false; 2];
    while let Some((place, event)) = events.next().await {
        let objects = &mut seen.objects[place];
        match event {
            Ok(Event::Init) => (*objects, is_listed[place]) = (HashMap::new(), false),
            Ok(Event::InitDone) => is_listed[place] = true,
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let new = Arc::new(Observed::of(&object));
                if objects.insert(object.name_any(), new.clone()) == Some(new) {
                    continue;
                }
            }
            Ok(Event::Delete(object)) => drop(objects.remove(&object.name_any())),
            Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) => {
                return match Error::new("connecting", error) {
                    error if error.is_not_found() => "olm-rs is not installed on it".into(),
                    error => explain(&error),
                };
            }
            // A watch that has expired or was cut resumes by itself, and fails to start if the member is gone.
            Err(_) => sleep(Duration::from_millis(500)).await,
        }
        if is_listed == [true; 2] {
            view.send_replace(View::Connected(seen.clone().into()));
        }
    }
    "its watches have ended".into()
}
