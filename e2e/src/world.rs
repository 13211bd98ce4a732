//! A cluster, a registry and the servers, together.

use std::{ops::Deref, path::PathBuf, sync::LazyLock};

use serde_json::json;

use crate::{Cluster, Registry, Server, reader_rule};

/// The namespace of the servers' accounts and leases.
pub const SYSTEM_NAMESPACE: &str = "olmv1-system";

/// Everything that a user of the product has. It dereferences to its [`Cluster`].
pub struct World {
    /// The first replica of catalogd, whose address is the one in catalogs' status.
    pub catalogd: Server,
    controller: Option<Server>,
    /// The registry, which both servers trust.
    pub registry: Registry,
    /// A token that may read every catalog, and nothing else.
    pub reader_token: String,
    /// The control plane.
    pub cluster: Cluster,
    setup: WorldBuilder,
}

/// Chooses what a private [`World`] runs.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WorldBuilder {
    without_controller: bool,
    catalogd_flags: Vec<String>,
    controller_flags: Vec<String>,
}

impl WorldBuilder {
    /// Runs catalogd alone.
    pub fn without_controller(self) -> Self {
        Self { without_controller: true, ..self }
    }

    /// Adds flags for every replica of catalogd.
    pub fn catalogd_flags(mut self, flags: &[&str]) -> Self {
        self.catalogd_flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Adds flags for every replica of the controller.
    pub fn controller_flags(mut self, flags: &[&str]) -> Self {
        self.controller_flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Starts it all, and waits until the servers are ready.
    pub fn start(self) -> World {
        self.start_in(Cluster::private())
    }

    /// Starts the rest around a cluster that the caller has prepared.
    pub fn start_in(self, cluster: Cluster) -> World {
        let everything = [
            json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}),
            json!({"nonResourceURLs": ["*"], "verbs": ["*"]}),
        ];
        let [catalogd, controller] = ["catalogd", "operator-controller"]
            .map(|name| cluster.kubeconfig(name, &cluster.account(SYSTEM_NAMESPACE, name, &everything)));
        let world = World {
            catalogd: Server::spawn("catalogd", &catalogd, &self.catalogd_flags),
            controller: (!self.without_controller)
                .then(|| Server::spawn("operator-controller", &controller, &self.controller_flags)),
            registry: Registry::private(),
            reader_token: cluster.account("catalog-readers", "reader", &[reader_rule(&[])]),
            cluster,
            setup: self,
        };
        world.servers().for_each(Server::wait_ready);
        world
    }
}

impl World {
    /// One world for all tests of this binary. They must not stop its servers or its registry.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<World> = LazyLock::new(|| World::builder().start_in(Cluster::launch(None)));
        SHARED.joined()
    }

    /// Like [`shared`](Self::shared), without the controller.
    pub fn shared_catalogd() -> &'static Self {
        static SHARED: LazyLock<World> =
            LazyLock::new(|| World::builder().without_controller().start_in(Cluster::launch(None)));
        SHARED.joined()
    }

    /// A world for the caller alone. It waits its turn if too many are running.
    pub fn private() -> Self {
        Self::builder().start()
    }

    /// A private world with other flags, or without the controller.
    pub fn builder() -> WorldBuilder {
        WorldBuilder::default()
    }

    /// The first replica of operator-controller.
    #[track_caller]
    pub fn controller(&self) -> &Server {
        self.controller.as_ref().expect("this world has a controller")
    }

    /// Starts another catalogd with an empty cache, and does not wait for it. Dropping it kills it.
    pub fn add_catalogd(&self, flags: &[&str]) -> Server {
        let external = format!("--external-address={}", self.catalogd.address);
        self.add("catalogd", &self.setup.catalogd_flags, &[&[external.as_str()], flags].concat())
    }

    /// Starts another controller, and does not wait for it. Dropping it kills it.
    pub fn add_controller(&self, flags: &[&str]) -> Server {
        self.add("operator-controller", &self.setup.controller_flags, flags)
    }

    fn add(&self, program: &str, common: &[String], own: &[&str]) -> Server {
        let kubeconfig: PathBuf = self.directory().join(format!("{program}.kubeconfig"));
        let flags: Vec<_> = common.iter().cloned().chain(own.iter().map(ToString::to_string)).collect();
        Server::spawn(program, &kubeconfig, &flags)
    }

    fn servers(&self) -> impl Iterator<Item = &Server> {
        [&self.catalogd].into_iter().chain(&self.controller)
    }

    fn joined(&self) -> &Self {
        self.servers().for_each(|server| server.show_log_on_failure());
        self
    }
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
