//! The rights that an account needs to install, repair and remove a set of objects.

use std::collections::{BTreeMap, BTreeSet};

use olm_api::keys::INJECT_CA_FROM;
use serde_json::Value;

use super::Rule;
use super::roles::{RoleRef, is_aggregated, roles, rules};
use super::wording::lines;
use crate::fields::{name, text};
use crate::object::{group, namespace};

/// Rules by namespace; those under `None` hold cluster-wide.
type Scoped = BTreeMap<Option<String>, Vec<Rule>>;

/// What it takes to manage some objects.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    writes: Scoped,
    guards: Vec<Guard>,
}

/// Kubernetes lets an account write a role or a binding only if it holds all that the role grants, or
/// has the verb `escalate` or `bind` on the role.
#[derive(Clone, Debug)]
struct Guard {
    scope: Option<String>,
    role: RoleRef,
    verb: &'static str,
    grants: Grants,
}

#[derive(Clone, Debug)]
enum Grants {
    Rules(Vec<Rule>),
    /// An aggregated role can come to hold anything.
    Anything,
    /// The role is not among the objects.
    Foreign,
}

impl Needs {
    /// `plural` gives the resource name for a group and kind, or `None` to leave that kind out.
    pub fn of<'a>(
        objects: impl IntoIterator<Item = &'a Value>,
        plural: impl Fn(&str, &str) -> Option<String>,
    ) -> Self {
        let objects = Vec::from_iter(objects);
        let mut names: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        for object in &objects {
            if let Some(resource) = plural(group(object), text(&object["kind"])) {
                names.entry((namespace(object), group(object), resource)).or_default().insert(name(object));
            }
            // The controller writes the certificate that this asks for.
            if let Some((scope, secret)) =
                text(&object["metadata"]["annotations"][INJECT_CA_FROM]).split_once('/')
            {
                names.entry((Some(scope), "", "secrets".into())).or_default().insert(secret);
            }
        }
        let mut needs = Self::default();
        for ((scope, group, resource), names) in names {
            let resource_names = names.into_iter().map(str::to_owned).collect();
            needs.writes.entry(scope.map(str::to_owned)).or_default().extend([
                // A request to create carries no name for RBAC to match.
                Rule::new(&["create"], group, &[&resource]),
                Rule { resource_names, ..Rule::new(&["get", "patch", "delete"], group, &[&resource]) },
            ]);
        }

        let roles = roles(&objects);
        let bindings = objects
            .iter()
            .filter_map(|it| Some((namespace(it).map(str::to_owned), RoleRef::bound_by(it)?, "bind")));
        for (scope, role, verb) in
            roles.keys().map(|it| (it.namespace.clone(), it.clone(), "escalate")).chain(bindings)
        {
            let grants = match roles.get(&role) {
                Some(role) if is_aggregated(role) => Grants::Anything,
                Some(role) => Grants::Rules(rules(role, None)),
                None => Grants::Foreign,
            };
            needs.guards.push(Guard { scope, role, verb, grants });
        }
        needs
    }

    /// Adds what it takes to rewrite a CRD's objects at another version.
    pub fn add_migration(&mut self, crd: &Value) {
        self.add_instances(crd, "patch");
        let status = Rule::new(&["patch"], "apiextensions.k8s.io", &["customresourcedefinitions/status"]);
        self.writes
            .entry(None)
            .or_default()
            .push(Rule { resource_names: vec![name(crd).to_owned()], ..status });
    }

    /// Adds what it takes to label a namespace that exists.
    pub fn add_labelling(&mut self, namespace: &str) {
        let rule =
            Rule { resource_names: vec![namespace.into()], ..Rule::new(&["patch"], "", &["namespaces"]) };
        self.writes.entry(None).or_default().push(rule);
    }

    /// Adds what it takes to know which namespaces a selector selects.
    pub fn add_selecting(&mut self) {
        self.writes.entry(None).or_default().push(Rule::new(&["list"], "", &["namespaces"]));
    }

    /// Adds a verb on all of a CRD's objects.
    pub fn add_instances(&mut self, crd: &Value, verb: &str) {
        let rule = Rule::new(&[verb], text(&crd["spec"]["group"]), &[text(&crd["spec"]["names"]["plural"])]);
        self.writes.entry(None).or_default().push(rule);
    }

    /// The namespaces in which rights are needed.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.writes.keys().filter_map(Option::as_deref)
    }

    /// The roles that the objects bind but don't include.
    pub fn foreign_roles(&self) -> BTreeSet<&RoleRef> {
        self.guards.iter().filter(|it| matches!(it.grants, Grants::Foreign)).map(|it| &it.role).collect()
    }

    /// Rules that suffice, by namespace; those under `None` are needed cluster-wide.
    ///
    /// They have the account hold what it grants, since `escalate` would let it grant anything.
    pub fn rules(&self) -> BTreeMap<Option<String>, Vec<Rule>> {
        let mut needed = self.writes.clone();
        for guard in &self.guards {
            let rules = needed.entry(guard.scope.clone()).or_default();
            let wanted = match &guard.grants {
                Grants::Rules(granted) => granted.clone(),
                Grants::Anything | Grants::Foreign => vec![guard.role.rule(guard.verb)],
            };
            for rule in wanted {
                if !rule.beyond(&Vec::from_iter(&*rules)).is_empty() {
                    rules.push(rule);
                }
            }
        }
        needed
    }

    /// All that an account lacks, as short lines.
    ///
    /// `held` has its rules by namespace, with the cluster-wide ones under `None`. `foreign` has those of the
    /// [`foreign_roles`](Self::foreign_roles) that could be read; binding any other takes the verb `bind`.
    pub fn missing(&self, held: &BTreeMap<Option<String>, Vec<Rule>>, foreign: &[Value]) -> Vec<String> {
        let lacking = |scope: &Option<String>, wanted: &[Rule]| -> Vec<Rule> {
            let scopes = BTreeSet::from([&None, scope]);
            let held: Vec<&Rule> = scopes.into_iter().filter_map(|scope| held.get(scope)).flatten().collect();
            wanted.iter().flat_map(|rule| rule.beyond(&held)).collect()
        };
        let foreign = roles(&Vec::from_iter(foreign));
        let mut required: Scoped =
            self.writes.iter().map(|(scope, it)| (scope.clone(), lacking(scope, it))).collect();
        let (mut verbs, mut instead) = (Scoped::new(), Scoped::new());
        for Guard { scope, role, verb, grants } in &self.guards {
            let verb = lacking(scope, &[role.rule(verb)]);
            let unheld = match grants {
                _ if verb.is_empty() => continue,
                Grants::Rules(granted) => Some(lacking(scope, granted)),
                Grants::Foreign => foreign.get(role).map(|role| lacking(scope, &rules(role, None))),
                Grants::Anything => None,
            };
            match unheld {
                None => required.entry(scope.clone()).or_default().extend(verb),
                Some(unheld) if unheld.is_empty() => {}
                Some(unheld) => {
                    verbs.entry(scope.clone()).or_default().extend(verb);
                    instead.entry(scope.clone()).or_default().extend(unheld);
                }
            }
        }
        let worded =
            |rules: Scoped| rules.into_iter().flat_map(|(scope, rules)| lines(&rules, scope.as_deref()));
        let instead = worded(instead).map(|line| format!("or, in place of escalate and bind: {line}"));
        worded(required).chain(worded(verbs)).chain(instead).collect()
    }
}
