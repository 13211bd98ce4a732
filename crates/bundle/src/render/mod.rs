//! Turns a bundle and its configuration into the objects to apply.

mod api_services;
mod certificates;
mod deployments;
mod operator_condition;
mod rbac;
mod servers;
mod webhooks;

use olm_api::declarations::Declarations;
use serde_json::{Map, Value, json};

pub use self::certificates::Certificates;
pub(crate) use self::rbac::{binding, role};
use self::servers::Servers;
use crate::config::{Config, Watch};
use crate::csv::Csv;
use crate::fields::{entries, is_empty, items, items_mut, set};
use crate::load::{Kind, number_port};
use crate::object::merge_duplicates;
use crate::{Bundle, ConfigError, Finding, Object};

/// How a bundle is to be installed.
#[derive(Clone, Default)]
pub struct Options {
    /// The namespace that the operator runs in.
    pub namespace: String,
    /// `values`, `deploymentConfig`, and what the operator watches.
    pub config: Map<String, Value>,
    /// If some of that is secret: a secret text for the objects that hold it. Readers see a hash of each stored
    /// object, by which they could otherwise test a guess.
    pub salt: Option<String>,
    /// Who issues the certificates of webhooks and API services.
    pub certificates: Certificates,
    /// Whether the cluster serves OLM v0's OperatorCondition API.
    pub operator_condition: bool,
}

/// What a bundle installs.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The objects, each once.
    pub objects: Vec<Object>,
    /// What the bundle holds but doesn't install, and why.
    pub left_out: Vec<Finding>,
    /// The actions and endpoints that its publisher declares.
    pub declarations: Declarations,
}

/// What every generator reads.
struct Install<'a> {
    csv: &'a Csv,
    namespace: &'a str,
    config: Config,
    servers: Servers<'a>,
    options: &'a Options,
}

impl Install<'_> {
    fn follow_selector(&self, object: &mut Object) {
        if let Watch::Selected(_, selector) = &self.config.watch {
            object.annotate(olm_api::keys::NAMESPACE_SELECTOR, &selector.to_string());
        }
    }
}

/// Renders a bundle. The same bundle and options always give the same objects.
pub fn render(bundle: &Bundle, options: &Options) -> Result<Rendered, ConfigError> {
    let install = Install {
        csv: &bundle.csv,
        namespace: &options.namespace,
        config: Config::parse(&options.config, bundle.install_modes(), &options.namespace)?,
        servers: Servers::of(&bundle.csv.spec),
        options,
    };
    let mut left_out = bundle.findings().left_out.clone();

    // Of two objects with one name the later wins: a shipped ServiceAccount, but a generated Service, which
    // has taken in the shipped one's ports.
    let mut objects = rbac::generate(&install);
    for object in &bundle.objects {
        if object.kind() == "Secret"
            && install.servers.iter().any(|server| server.certificate == object.name())
        {
            left_out.extend(object.finding("gives way to the issued certificate"));
        } else {
            objects.push(place(&install, object.clone()));
        }
    }
    objects.extend(rbac::follow_namespace(&install, &objects));
    objects.extend(deployments::generate(&install));
    objects.extend(webhooks::configurations(&install));
    objects.extend(api_services::generate(&install));
    objects.extend(servers::services(&install, &objects));
    objects.extend(certificates::generate(&install));
    if options.operator_condition {
        objects.extend(operator_condition::generate(&install));
    }
    let mut objects = merge_duplicates(objects, &mut Vec::new());
    install.config.apply(bundle.values(), options.salt.as_deref(), &mut objects)?;
    for deployment in objects.iter_mut().filter(|it| options.operator_condition && it.kind() == "Deployment")
    {
        operator_condition::announce(&install, deployment.value_mut());
    }
    Ok(Rendered { objects, left_out, declarations: bundle.declared.declarations.clone() })
}

/// Fits a shipped object to this install.
fn place(install: &Install, mut object: Object) -> Object {
    if Kind::named(object.kind()).is_some_and(|kind| kind.namespaced) {
        set(object.value_mut(), &["metadata"], "namespace", install.namespace);
    }
    match object.kind() {
        "CustomResourceDefinition" => webhooks::convert_by_webhook(install, &mut object),
        // A bundle cannot know its namespace, and the API server requires one here.
        "ClusterRoleBinding" => {
            for subject in items_mut(object.value_mut(), "/subjects") {
                if subject["kind"] == "ServiceAccount" && is_empty(&subject["namespace"]) {
                    set(subject, &[], "namespace", install.namespace);
                }
            }
        }
        "Service" if !items(&object["spec"]["ports"]).is_empty() => {
            for deployment in &install.csv.spec.install.spec.deployments {
                let labels = &deployment.spec["template"]["metadata"]["labels"];
                if entries(&object["spec"]["selector"]).all(|(key, value)| labels[key] == *value) {
                    for port in items_mut(object.value_mut(), "/spec/ports") {
                        number_port(port.get_mut("targetPort"), &deployment.unnamed_ports);
                    }
                }
            }
        }
        _ => {}
    }
    object
}

/// An object with the fields of `body`, less those that are null.
pub(crate) fn object(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
    body: Value,
) -> Object {
    let mut object = without_nulls(body);
    set(&mut object, &[], "apiVersion", api_version);
    set(&mut object, &[], "kind", kind);
    set(&mut object, &[], "metadata", without_nulls(json!({"name": name, "namespace": namespace})));
    object.into()
}

/// Drops the null fields of one map, not of those within it.
fn without_nulls(mut map: Value) -> Value {
    if let Value::Object(map) = &mut map {
        map.retain(|_, value| !value.is_null());
    }
    map
}
