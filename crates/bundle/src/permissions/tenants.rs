//! View, edit and admin roles for an extension's APIs, and their bindings.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::extension::{Access, AccessRole, Subject, SubjectKind};
use olm_api::keys::SERVED_RESOURCES;
use serde_json::{Value, json};

use super::{GROUP, Rule};
use crate::Object;
use crate::fields::text;
use crate::names::is_label;
use crate::object::group;
use crate::render::{binding, role};

/// The ClusterRoles `olm:<extension>:view`, `:edit` and `:admin` for the CRDs and APIServices among
/// `objects`, and the bindings that `access` asks for, each named after its role.
///
/// An APIService's resources are those in its annotation [`SERVED_RESOURCES`].
pub fn tenant_roles<'a>(
    extension: &str,
    objects: impl IntoIterator<Item = &'a Value>,
    access: &Access,
) -> Vec<Object> {
    let mut apis: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for object in objects {
        let resources = match (group(object), text(&object["kind"])) {
            ("apiextensions.k8s.io", "CustomResourceDefinition") => text(&object["spec"]["names"]["plural"]),
            ("apiregistration.k8s.io", "APIService") => {
                text(&object["metadata"]["annotations"][SERVED_RESOURCES])
            }
            _ => continue,
        };
        // Never `*`: it would cover every subresource, and the group's resources that others serve.
        for resource in resources.split(',').map(str::trim).filter(|name| is_label(name)) {
            apis.entry(text(&object["spec"]["group"])).or_default().insert(resource);
        }
    }
    let name = |level| format!("olm:{extension}:{}", word(level));

    let mut objects = Vec::new();
    for level in [AccessRole::View, AccessRole::Edit, AccessRole::Admin] {
        let rules: Vec<Rule> =
            apis.iter().flat_map(|(group, resources)| rules(level, group, resources)).collect();
        let mut role = role(None, &name(level), &rules);
        if access.aggregate {
            role.label(&format!("{GROUP}/aggregate-to-{}", word(level)), "true");
        }
        objects.push(role);
    }

    let mut bound: BTreeMap<(AccessRole, Option<&str>), BTreeSet<&Subject>> = BTreeMap::new();
    for grant in &access.grants {
        let scopes =
            grant.namespaces.iter().map(|it| Some(it.as_str())).chain(grant.all_namespaces.then_some(None));
        for scope in scopes {
            bound.entry((grant.role, scope)).or_default().extend(&grant.subjects);
        }
    }
    objects.extend(bound.into_iter().map(|((level, scope), subjects)| {
        binding(
            scope,
            &name(level),
            ("ClusterRole", &name(level)),
            subjects.into_iter().map(subject).collect(),
        )
    }));
    objects
}

fn word(level: AccessRole) -> &'static str {
    match level {
        AccessRole::View => "view",
        AccessRole::Edit => "edit",
        AccessRole::Admin => "admin",
    }
}

/// As with Kubernetes' own roles, an editor may scale an object but not write its status.
fn rules(level: AccessRole, group: &str, resources: &BTreeSet<&str>) -> Vec<Rule> {
    const READ: &[&str] = &["get", "list", "watch"];
    const WRITE: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];
    let rule = |verbs: &[&str], suffixes: &[&str]| {
        let names = resources
            .iter()
            .flat_map(|resource| suffixes.iter().map(move |suffix| format!("{resource}{suffix}")));
        Rule { resources: names.collect(), ..Rule::new(verbs, group, &[]) }
    };
    let read = rule(READ, &["", "/status", "/scale"]);
    match level {
        AccessRole::View => vec![read],
        AccessRole::Edit => vec![read, rule(WRITE, &["", "/scale"])],
        AccessRole::Admin => vec![rule(&["*"], &["", "/status", "/scale", "/finalizers"])],
    }
}

fn subject(subject: &Subject) -> Value {
    match subject.kind {
        SubjectKind::ServiceAccount => {
            json!({"kind": subject.kind, "name": subject.name, "namespace": subject.namespace})
        }
        SubjectKind::User | SubjectKind::Group => {
            json!({"apiGroup": GROUP, "kind": subject.kind, "name": subject.name})
        }
    }
}
