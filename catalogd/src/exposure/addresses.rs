//! Reads the addresses at which catalogd is reached from the objects that lead to it.

use std::net::IpAddr;

use olm_api::catalog::{ExposureType, ExternalUrl};
use rustls::pki_types::ServerName;
use serde_json::Value;

const HTTPS: u64 = 443;
/// Any node will do, so a few spare ones are enough.
const MOST_NODES: usize = 3;

/// A way to catalogd from outside the cluster. The best sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    kind: ExposureType,
    pub host: String,
    port: u64,
}

impl Address {
    /// None for a wildcard, or anything else that neither a URL nor a certificate could name.
    fn new(kind: ExposureType, host: &str, port: u64) -> Option<Self> {
        ServerName::try_from(host).is_ok().then(|| Self { kind, host: host.to_owned(), port })
    }

    pub fn url(&self, catalog: &str) -> ExternalUrl {
        let host = match self.host.parse() {
            Ok(IpAddr::V6(address)) => format!("[{address}]"),
            _ => self.host.clone(),
        };
        let port = if self.port == HTTPS { String::new() } else { format!(":{}", self.port) };
        ExternalUrl { type_: self.kind, url: format!("https://{host}{port}/catalogs/{catalog}") }
    }
}

/// The Services that lead to the catalog API, each with its port for that.
pub struct Backends<'a>(Vec<(&'a Value, &'a Value)>);

impl<'a> Backends<'a> {
    /// The Service `name`, and those that select the same pods and target the same port as its `https`.
    pub fn like(name: &str, services: &'a [Value]) -> Self {
        let own = services.iter().find(|service| service["metadata"]["name"] == name).unwrap_or(&Value::Null);
        let Some(https) = items(&own["spec"]["ports"]).find(|port| port["name"] == "https") else {
            return Self(Vec::new());
        };
        let leads_there =
            |port: &&Value| [&https["targetPort"], &https["name"]].contains(&&port["targetPort"]);
        let alike = services.iter().filter(|service| service["spec"]["selector"] == own["spec"]["selector"]);
        Self(alike.filter_map(|it| Some((it, items(&it["spec"]["ports"]).find(leads_there)?))).collect())
    }

    /// Whether a reference means the catalog API. Its `port` is a name, a number or null.
    fn include(&self, name: &Value, port: &Value) -> bool {
        self.0.iter().any(|(service, own)| {
            service["metadata"]["name"] == *name
                && [&Value::Null, &own["name"], &own["port"], &own["targetPort"]].contains(&port)
        })
    }

    pub fn load_balancers(&self) -> impl Iterator<Item = Address> {
        self.of_type("LoadBalancer").flat_map(|(service, port)| {
            balancer_hosts(service)
                .filter_map(|host| Address::new(ExposureType::LoadBalancer, host, port["port"].as_u64()?))
        })
    }

    pub fn node_ports(&self) -> Vec<u64> {
        self.of_type("NodePort").filter_map(|(_, port)| port["nodePort"].as_u64()).collect()
    }

    fn of_type(&self, kind: &str) -> impl Iterator<Item = &(&'a Value, &'a Value)> {
        self.0.iter().filter(move |(service, _)| service["spec"]["type"] == kind)
    }
}

pub fn of_nodes(nodes: &[Value], ports: &[u64]) -> Vec<Address> {
    let usable =
        nodes.iter().filter(|node| holds(&node["status"], "Ready") && node["spec"]["unschedulable"] != true);
    let hosts = usable.filter_map(|node| {
        let of_type = |kind| items(&node["status"]["addresses"]).find(|address| address["type"] == kind);
        of_type("ExternalIP").or_else(|| of_type("InternalIP"))?["address"].as_str()
    });
    let at = |host| ports.iter().filter_map(move |port| Address::new(ExposureType::NodePort, host, *port));
    hosts.take(MOST_NODES).flat_map(at).collect()
}

pub fn of_ingress(ingress: &Value, backends: &Backends) -> Vec<Address> {
    let is_ours = |backend: &Value| {
        let service = &backend["service"];
        backends.include(&service["name"], service["port"].get("number").unwrap_or(&service["port"]["name"]))
    };
    let serves = |path: &Value| is_ours(&path["backend"]) && covers_catalogs(&path["path"]);
    let rules = items(&ingress["spec"]["rules"]).filter(|rule| items(&rule["http"]["paths"]).any(serves));
    // A rule without a host, like the default backend, answers at the controller's own addresses.
    let fallback = is_ours(&ingress["spec"]["defaultBackend"]).then_some(None);
    (rules.map(|rule| rule["host"].as_str()).chain(fallback))
        .flat_map(|host| host.map_or_else(|| balancer_hosts(ingress).collect(), |host| vec![host]))
        .filter_map(|host| Address::new(ExposureType::Ingress, host, HTTPS))
        .collect()
}

/// Of an OpenShift Route. One without TLS would have tokens sent in the clear, so it has none.
pub fn of_route(route: &Value, backends: &Backends) -> Vec<Address> {
    let spec = &route["spec"];
    let ours = backends.include(&spec["to"]["name"], &spec["port"]["targetPort"]);
    items(&route["status"]["ingress"])
        .filter(|router| {
            ours && spec["tls"].is_object() && covers_catalogs(&spec["path"]) && holds(router, "Admitted")
        })
        .filter_map(|router| Address::new(ExposureType::Route, router["host"].as_str()?, HTTPS))
        .collect()
}

/// The references to the Gateways that have accepted an HTTPRoute or TLSRoute, if it leads to catalogd.
pub fn parents<'a>(route: &'a Value, backends: &Backends) -> Vec<&'a Value> {
    let is_ours = |backend: &Value| {
        backend.get("namespace").is_none_or(|namespace| *namespace == route["metadata"]["namespace"])
            && backends.include(&backend["name"], &backend["port"])
    };
    let ours = items(&route["spec"]["rules"]).any(|rule| {
        let reached =
            rule.get("matches").is_none_or(|all| items(all).any(|it| covers_catalogs(&it["path"]["value"])));
        reached && items(&rule["backendRefs"]).any(is_ours)
    });
    let accepted = items(&route["status"]["parents"]).filter(|parent| ours && holds(parent, "Accepted"));
    let references = accepted.map(|parent| &parent["parentRef"]);
    references.filter(|parent| parent.get("kind").is_none_or(|kind| kind == "Gateway")).collect()
}

/// Of a route, at those listeners of its `parent` that speak `protocol`.
pub fn of_gateway(gateway: &Value, parent: &Value, route: &Value, protocol: &str) -> Vec<Address> {
    let chosen = |listener: &&Value| {
        listener["protocol"] == protocol
            && parent.get("sectionName").is_none_or(|name| *name == listener["name"])
            && parent.get("port").is_none_or(|port| *port == listener["port"])
    };
    let mut found = Vec::new();
    for listener in items(&gateway["spec"]["listeners"]).filter(chosen) {
        let asked: Vec<_> = items(&route["spec"]["hostnames"]).filter_map(Value::as_str).collect();
        let hosts = match (listener["hostname"].as_str(), asked.is_empty()) {
            (None, true) => {
                items(&gateway["status"]["addresses"]).filter_map(|it| it["value"].as_str()).collect()
            }
            (None, false) => asked,
            (Some(own), true) => vec![own],
            (Some(own), false) => asked.into_iter().filter_map(|host| narrower(host, own)).collect(),
        };
        let port = listener["port"].as_u64().unwrap_or(HTTPS);
        found.extend(hosts.into_iter().filter_map(|host| Address::new(ExposureType::Gateway, host, port)));
    }
    found
}

/// What two host names have in common, where either may be a wildcard.
fn narrower<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    let within =
        |host: &str, wide: &str| wide.strip_prefix('*').map_or(host == wide, |end| host.ends_with(end));
    within(one, other).then_some(one).or_else(|| within(other, one).then_some(other))
}

fn covers_catalogs(prefix: &Value) -> bool {
    matches!(prefix.as_str().unwrap_or_default().trim_end_matches(['/', '*']), "" | "/catalogs")
}

fn balancer_hosts(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["status"]["loadBalancer"]["ingress"])
        .filter_map(|it| it["hostname"].as_str().or(it["ip"].as_str()))
}

fn holds(status: &Value, condition: &str) -> bool {
    items(&status["conditions"]).any(|it| it["type"] == condition && it["status"] == "True")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
