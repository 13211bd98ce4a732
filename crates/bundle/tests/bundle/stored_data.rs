//! Stored objects under a new CRD.

use olm_bundle::crd::{StoredData, compare, prune, validate};
use serde_json::{Value, json};

use crate::fixture::{crd, crd_of, lines};

fn widget(spec: &Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "uid": "1"}, "spec": spec})
}

fn upgrade(old: &Value, new: &Value, spec: Value) -> Vec<String> {
    let plan = StoredData::plan(old, new, &compare(old, new));
    plan.iter().flat_map(|check| lines(&check.check(&widget(&spec)))).collect()
}

fn faults(schema: &Value, spec: &Value) -> String {
    lines(&validate(&crd(schema.clone()), &widget(spec))).join("; ")
}

fn with_size(size: Value) -> Value {
    json!({"type": "object", "properties": {"size": size}})
}

#[test]
fn a_tighter_schema_concerns_only_the_objects_that_break_it() {
    let (old, new) = (
        crd(with_size(json!({"type": "integer"}))),
        crd(with_size(json!({"type": "integer", "maximum": 10}))),
    );
    assert!(upgrade(&old, &new, json!({"size": 10})).is_empty());
    assert_eq!(upgrade(&old, &new, json!({"size": 11})), ["spec.size must be at most 10"]);
    assert!(StoredData::plan(&new, &old, &compare(&new, &old)).is_empty());
}

#[test]
fn a_removed_field_concerns_only_the_objects_that_set_it() {
    let (old, new) = (crd(with_size(json!({"type": "integer"}))), crd(json!({"type": "object"})));
    assert!(upgrade(&old, &new, json!({})).is_empty());
    assert_eq!(
        upgrade(&old, &new, json!({"size": 0})),
        ["spec.size would be lost, because version v1 has no such field"]
    );
}

#[test]
fn a_fault_that_an_object_already_has_does_not_block() {
    let old = with_size(json!({"type": "integer", "maximum": 10}));
    let mut new = old.clone();
    new["minProperties"] = json!(1);
    assert!(upgrade(&crd(old), &crd(new), json!({"size": 50})).is_empty());
}

#[test]
fn a_new_storage_version_must_hold_all_that_is_stored() {
    let (full, bare) = (with_size(json!({"type": "integer"})), json!({"type": "object"}));
    let old = crd_of(&[("v1", full.clone()), ("v2", bare.clone())]);
    let mut new = crd_of(&[("v2", bare), ("v1", full)]);
    assert_eq!(compare(&old, &new), []);
    let plan = StoredData::plan(&old, &new, &[]);
    assert_eq!((plan[0].version(), plan[0].list_version()), ("v2", "v1"));
    assert_eq!(plan[0].check(&widget(&json!({"size": 1}))).len(), 1);

    new["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert!(StoredData::plan(&old, &new, &[]).is_empty(), "the webhook moves the data");
}

#[test]
fn a_field_that_was_only_preserved_is_checked_once_it_gets_a_schema() {
    let old = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut new = old.clone();
    new["properties"] = json!({"limits": with_size(json!({"type": "integer"}))});
    let (old, new) = (crd(old), crd(new));
    assert_eq!(compare(&old, &new), []);
    assert!(upgrade(&old, &new, json!({"limits": {"size": 1}, "other": 1})).is_empty());
    assert_eq!(
        upgrade(&old, &new, json!({"limits": {"weight": 1}})),
        ["spec.limits.weight would be lost, because version v1 has no such field"]
    );
}

#[test]
fn objects_whose_version_goes_are_converted_by_the_old_webhook_and_never_by_the_new() {
    let (full, bare) = (with_size(json!({"type": "integer"})), json!({"type": "object"}));
    let webhook = json!({"strategy": "Webhook"});
    let (old, mut new) = (crd_of(&[("v1", full.clone())]), crd_of(&[("v2", bare.clone())]));
    new["spec"]["conversion"] = webhook.clone();
    assert_eq!(
        upgrade(&old, &new, json!({"size": 1})),
        ["spec.size would be lost, because version v2 has no such field"]
    );

    let (mut old, new) = (crd_of(&[("v1", full), ("v2", bare.clone())]), crd_of(&[("v2", bare)]));
    old["spec"]["conversion"] = webhook;
    assert_eq!(StoredData::plan(&old, &new, &compare(&old, &new))[0].list_version(), "v2");
}

#[test]
fn a_version_that_only_the_new_webhook_can_show_is_refused() {
    let mut old = crd_of(&[("v1", json!({})), ("v2", json!({}))]);
    old["spec"]["versions"][1]["served"] = json!(false);
    let mut new = crd_of(&[("v1", json!({})), ("v2", json!({"maximum": 1}))]);
    new["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert_eq!(
        upgrade(&old, &new, json!(0)),
        ["the object cannot be checked, because the cluster does not serve version v2"]
    );
}

#[test]
fn values_are_judged_in_kubernetes_dialect() {
    let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["size"], "items": with_size(json!({"default": 1}))});
    let embedded = json!({"type": "object", "x-kubernetes-embedded-resource": true});
    let open =
        json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"shut": {"type": "object"}}});
    let required = |size| json!({"required": ["size"], "properties": {"size": size}});
    let either = json!({"x-kubernetes-preserve-unknown-fields": true, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    for (schema, good, bad, fault) in [
        (json!({"type": "integer"}), json!(1.0), json!(1.5), "spec must be of type integer"),
        (json!({"x-kubernetes-int-or-string": true}), json!("1"), json!(true), "integer or string"),
        (json!({"format": "int32"}), json!(i32::MAX), json!(1_u64 << 31), "32 bits"),
        (json!({"minimum": 1, "exclusiveMinimum": true}), json!(2), json!(1), "more than 1"),
        (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35), "multiple of 0.1"),
        (json!({"multipleOf": 0.5}), json!(1.5), json!(1), "cannot be checked"),
        (json!({"format": "byte"}), json!("aGk="), json!(""), "format byte"),
        (json!({"format": "cidr"}), json!("10.0.0.0/8"), json!("10.0.0.0/+8"), "format cidr"),
        (json!({"nullable": true, "enum": [1]}), json!(1), json!(null), "one of [1]"),
        (json!({"maxLength": 2}), json!("éé"), json!("abc"), "at most 2 characters"),
        (json!({"enum": [1, 2]}), json!(2.0), json!(3), "one of [1,2]"),
        (
            json!({"format": "date-time"}),
            json!("2024-02-29T10:00:00.5+01:00"),
            json!("2023-02-29T10:00:00Z"),
            "date-time",
        ),
        (json!({"format": "uri"}), json!("https://example.com:1/a?b"), json!("example"), "format uri"),
        (json!({"x-kubernetes-list-type": "set"}), json!([1, 2]), json!([1, 1]), "spec[1] repeats"),
        (keyed, json!([{"size": 2}, {}]), json!([{"size": 1}, {}]), "spec[1] repeats the size"),
        (required(json!({"nullable": true})), json!({"size": null}), json!({}), "spec.size is required"),
        (
            required(json!({"type": "integer"})),
            json!({"size": 1}),
            json!({"size": null}),
            "spec.size is required",
        ),
        (required(json!({"default": 1, "minimum": 1})), json!({}), json!({"size": 0}), "at least 1"),
        (
            json!({"additionalProperties": with_size(json!({}))}),
            json!({"a": {"size": 1}}),
            json!({"a": {"b": 1}}),
            "spec.a.b is not",
        ),
        (open, json!({"a": {"b": 1}}), json!({"shut": {"b": 1}}), "spec.shut.b is not in the schema"),
        (
            embedded,
            json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}}),
            json!({"kind": "A"}),
            "apiVersion is required",
        ),
        (either, json!({"a": 1}), json!({"a": 1, "b": 1}), "must satisfy oneOf"),
    ] {
        assert_eq!(faults(&schema, &good), "", "{schema}");
        assert!(faults(&schema, &bad).contains(fault), "{schema}: {}", faults(&schema, &bad));
    }
}

#[test]
fn patterns_mean_what_they_do_in_go() {
    for (pattern, good, bad) in [
        (r"^\d\w\s$", "1a ", "١a "),
        (r"^[\w-.]+$", "a-.", "a/"),
        (r"^[^\s]+$", "a\u{a0}", "a b"),
        (r"^{{.*}}$", "{{a}}", "{a}"),
        (r"^a{2,}x{,1}$", "aaax{,1}", "aax"),
        (r"^[[a&&b~~]+$", "[&~", "c"),
        (r"^[]a-c-e]$", "-", "d"),
        (r"^[+--]$", ",", "."),
        (r"^\<\/\Q.*\E\>$", "</.*>", "</ab>"),
        (r"^[[:alpha:]\x30-\x39]\p{L}$", "5é", "-é"),
    ] {
        let schema = json!({"pattern": pattern});
        assert_eq!(faults(&schema, &json!(good)), "", "{pattern}");
        assert_eq!(faults(&schema, &json!(bad)), format!("spec must satisfy the pattern `{pattern}`"));
    }
}

fn under_rule(rule: &str) -> String {
    let schema = json!({"type": "object", "x-kubernetes-validations": [{"rule": rule}], "properties": {
        "size": {"type": "integer"},
        "ratio": {"type": "number"},
        "namespace": {"type": "string"},
        "x-name": {"type": "string"},
        "wait": {"type": "string", "format": "duration"},
        "since": {"type": "string", "format": "date-time"},
        "unset": {"type": "string", "x-kubernetes-validations": [{"rule": "false"}]},
        "ports": {"type": "array", "items": {"type": "integer"}},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    }});
    let spec = json!({
        "size": 3, "ratio": 1, "namespace": "né", "x-name": "a.b", "wait": "90s", "since": "2024-01-01T00:00:00Z",
        "ports": (1..=40).collect::<Value>(), "labels": {"a-b": "c"},
    });
    faults(&schema, &spec)
}

#[test]
fn rules_see_the_types_and_names_that_kubernetes_gives_them() {
    for rule in [
        "self.size + 1 == 4 && self.ratio / 2.0 == 0.5",
        "self.__namespace__ == self.namespace",
        "size(self.namespace) == 2",
        "self.x__dash__name.split('.').join('/') == 'a/b'",
        r"self.x__dash__name.matches('^[\\w-.]+$')",
        "'a:12'.find('[0-9]+') == '12' && 'a'.find(':.*$').size() == 0",
        "self.wait > duration('1m') && self.since < timestamp('2025-01-01T00:00:00Z')",
        "!has(self.unset) && self.?unset.orValue('x') == 'x' && self.?size.hasValue()",
        "self.ports.all(a, self.ports.exists_one(b, a == b))",
        "self.ports.filter(p, p > 38).map(p, p * 2) == [78, 80]",
        "'a-b' in self.labels && self.labels['a-b'] == 'c'",
        "type(self.size) == string ? false : true",
        "!has(self.unset) || isSemver(self.unset)",
        "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').compareTo(quantity('0.5')) == 0",
        "quantity('1k') == quantity('1000') && sign(quantity('-1')) == -1 && !isQuantity('1K')",
        "isIP('::1') && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && ip('1.2.3.4').family() == 4",
        "isCIDR('10.0.0.1/8') && !isCIDR('10.0.0.0/33') && !isCIDR('10.0.0.0/08') && !isCIDR('x/0')",
        "isURL('/a') && !isURL('a/b') && url('HTTPS://u:p@a.b:443/c?d').getHost() == 'a.b:443'",
        "url('HTTP://localhost').getScheme() == 'http' && url('https://a:443').getPort() == '443'",
    ] {
        assert_eq!(under_rule(rule), "");
        assert_eq!(under_rule(&format!("!({rule})")), format!("spec must satisfy the rule `!({rule})`"));
    }
    assert_eq!(under_rule("self.size > oldSelf.size"), "");
    assert!(under_rule("self.unset == 'a'").contains("must satisfy"));
}

#[test]
fn a_rule_that_is_unknown_or_too_costly_has_no_verdict() {
    let loops = "self.ports.all(a, ".repeat(7) + "true" + &")".repeat(7);
    let doubling = format!("size(['ab']{}[0]) > 0", ".map(s, s + s + s + s)".repeat(20));
    let deep = format!("{}true{}", "(".repeat(2000), ")".repeat(2000));
    let long = format!("{}1 > 0", "1+".repeat(3000));
    for rule in [
        "isSemver('1.0.0')",
        "isURL('mailto:a')",
        "quantity('1e99').isLessThan(quantity('1'))",
        "self.size >",
        "'%.999999999f'.format([1.0]) != ''",
        &loops,
        &doubling,
        &deep,
        &long,
    ] {
        assert!(under_rule(rule).starts_with("spec cannot be checked against the rule"), "{rule}");
    }
}

#[test]
fn the_deepest_rule_that_parses_does_not_overflow_the_stack() {
    for (levels, width) in [(5, 5), (30, 1), (1, 30), (30, 30)] {
        let sum =
            (0..levels).fold("self.size".to_owned(), |inner, _| format!("({inner}{})", "+1".repeat(width)));
        let verdict = under_rule(&format!("{sum} > 0"));
        assert!(
            verdict.is_empty() || (levels > 5 || width > 5) && verdict.contains("against the rule"),
            "{verdict}"
        );
    }
}

#[test]
fn only_a_new_rule_needs_a_verdict() {
    let ruled = |rules: &[&str]| {
        crd(
            json!({"x-kubernetes-validations": rules.iter().map(|it| json!({"rule": it})).collect::<Value>()}),
        )
    };
    assert!(
        upgrade(&ruled(&["isSemver(self)"]), &ruled(&["isSemver(self)", "self != ''"]), json!("a"))
            .is_empty()
    );
    assert_eq!(
        upgrade(&ruled(&[]), &ruled(&["isSemver(self)"]), json!("a")),
        ["spec cannot be checked against the rule `isSemver(self)`"]
    );
}

#[test]
fn pruning_spares_metadata_and_declared_fields() {
    let mut object = widget(&json!({"size": 1, "colour": "red"}));
    assert_eq!(prune(&crd(with_size(json!({}))), &mut object), ["spec.colour"]);
    assert_eq!(object, widget(&json!({"size": 1})));
}
