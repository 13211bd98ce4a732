//! The deployments that the API server calls, and the Services in front of them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::{Install, object, without_nulls};
use crate::csv::{Deployment, Spec};
use crate::fields::{is_empty, items, set};
use crate::load::number_port;
use crate::{Object, names};

const HTTPS: i32 = 443;

/// A deployment that serves webhooks or APIs.
pub(super) struct Server<'a> {
    pub deployment: &'a Deployment,
    pub service: String,
    pub certificate: String,
    /// The Service's port for each endpoint.
    ports: Vec<(i32, Endpoint)>,
}

/// A port as a definition asks for it.
#[derive(Clone, PartialEq)]
pub(super) struct Endpoint {
    port: i32,
    target: Value,
}

impl Endpoint {
    pub fn new(container_port: i32, target: Option<&IntOrString>) -> Self {
        let port = if container_port == 0 { HTTPS } else { container_port };
        let target = match target {
            None | Some(IntOrString::Int(0)) => port.into(),
            Some(IntOrString::Int(number)) => (*number).into(),
            Some(IntOrString::String(name)) => name.parse::<i32>().map_or(name.as_str().into(), Value::from),
        };
        Self { port, target }
    }
}

pub(super) struct Servers<'a>(BTreeMap<&'a str, Server<'a>>);

impl<'a> Servers<'a> {
    pub fn of(spec: &'a Spec) -> Self {
        let webhooks = spec.webhookdefinitions.iter();
        let webhooks = webhooks
            .map(|it| (&it.deployment_name, Endpoint::new(it.container_port, it.target_port.as_ref())));
        let apis = spec.apiservicedefinitions.owned.iter();
        let apis = apis.map(|it| (&it.deployment_name, Endpoint::new(it.container_port, None)));
        let mut servers = BTreeMap::new();
        for (name, endpoint) in webhooks.chain(apis) {
            let Some(deployment) = spec.deployment(name) else { continue };
            servers.entry(name.as_str()).or_insert_with(|| Server::new(deployment)).expose(endpoint);
        }
        Self(servers)
    }

    pub fn get(&self, deployment: &str) -> Option<&Server<'a>> {
        self.0.get(deployment)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Server<'a>> {
        self.0.values()
    }
}

impl<'a> Server<'a> {
    fn new(deployment: &'a Deployment) -> Self {
        let service = names::service(&deployment.name);
        Self { deployment, certificate: names::certificate(&service), service, ports: Vec::new() }
    }

    /// One port of a Service has one target, so a second target for it gets the next free port.
    fn expose(&mut self, endpoint: Endpoint) {
        if self.port(&endpoint).is_none() {
            let free = (endpoint.port..).find(|port| self.ports.iter().all(|(taken, _)| taken != port));
            self.ports.push((free.unwrap_or(endpoint.port), endpoint));
            self.ports.sort_by_key(|(port, _)| *port);
        }
    }

    fn port(&self, endpoint: &Endpoint) -> Option<i32> {
        self.ports.iter().find(|(_, exposed)| exposed == endpoint).map(|(port, _)| *port)
    }

    /// How the API server reaches `endpoint`.
    pub fn reference(&self, namespace: &str, endpoint: &Endpoint, path: Option<&str>) -> Value {
        without_nulls(
            json!({"namespace": namespace, "name": self.service, "port": self.port(endpoint), "path": path}),
        )
    }
}

pub(super) fn services(install: &Install, shipped: &[Object]) -> Vec<Object> {
    let service = |server: &Server| {
        let spec = &server.deployment.spec;
        let labels = &spec["selector"]["matchLabels"];
        let selector = if is_empty(labels) { &spec["template"]["metadata"]["labels"] } else { labels };
        let ports = server.ports.iter().map(|(port, endpoint)| {
            let mut target = endpoint.target.clone();
            number_port(Some(&mut target), &server.deployment.unnamed_ports);
            json!({"name": port.to_string(), "port": port, "targetPort": target})
        });
        let mut ports: Vec<_> = ports.collect();
        let namesake = shipped.iter().rfind(|it| it.kind() == "Service" && it.name() == server.service);
        namesake.inspect(|it| take_in(&mut ports, items(&it["spec"]["ports"])));
        let body = json!({"spec": {"selector": selector, "ports": ports}});
        let mut service = object("v1", "Service", Some(install.namespace), &server.service, body);
        install.options.certificates.request(&mut service, server);
        service
    };
    install.servers.iter().map(service).collect()
}

/// Adds a shipped Service's ports to the generated ones. A port that both have keeps its shipped name, by which
/// a ServiceMonitor may know it.
fn take_in(ports: &mut Vec<Value>, shipped: &[Value]) {
    let protocol = |port: &Value| port["protocol"].as_str().unwrap_or("TCP").to_owned();
    for port in shipped {
        match ports.iter_mut().find(|it| it["port"] == port["port"] && protocol(it) == protocol(port)) {
            Some(_) if is_empty(&port["name"]) => {}
            Some(generated) => set(generated, &[], "name", port["name"].clone()),
            None => {
                let mut port = port.clone();
                // Among several ports each needs a name, and the generated Service has no node ports.
                if is_empty(&port["name"]) {
                    let name = format!("{}-{}", protocol(&port).to_lowercase(), port["port"]);
                    set(&mut port, &[], "name", name);
                }
                crate::fields::take(&mut port, "nodePort");
                ports.push(port);
            }
        }
    }
}
