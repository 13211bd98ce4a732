//! What Helm prints, and what becomes of generated values.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use olm_api::revision::Occasion;
use olm_bundle::chart::{Before, Chart, Output, is_generated};
use olm_bundle::{Object, phases_for};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const NOW: &str = "2030-01-10T00:00:00Z";

fn object(kind: &str, name: &str, mut fields: Value) -> Value {
    let group = match kind {
        "Deployment" => "apps/",
        "Job" => "batch/",
        _ => "",
    };
    json_patch::merge(
        &mut fields,
        &json!({"apiVersion": format!("{group}v1"), "kind": kind, "metadata": {"name": name, "namespace": "home"}}),
    );
    fields
}

fn secret(keys: Value) -> Value {
    object("Secret", "login", json!({"stringData": keys}))
}

fn printed(objects: &[Value]) -> Vec<u8> {
    objects
        .iter()
        .flat_map(|it| format!("---\n# Source: kite/templates/all.yaml\n{it}\n").into_bytes())
        .collect()
}

/// The objects of a chart whose templates are `render`, given what each of two renderings makes up.
fn kept<T: Copy>(
    render: impl Fn(T) -> Vec<Value>,
    made_up: [T; 2],
    live: &[Value],
    values: &Value,
) -> (Vec<Object>, Option<Timestamp>) {
    let [first, second] = made_up.map(|it| printed(&render(it)));
    let output = Output::read(&first, &second, Default::default()).expect("it is valid");
    let (mut rendered, generated) = output.place("home", Occasion::Upgrade, |_| true);
    let live = live.iter().map(|it| (Object::from(it.clone()).identity(), it.clone())).collect();
    let due = generated.keep(
        &mut rendered.objects,
        &Before { live, ..Before::default() },
        values,
        NOW.parse().expect("a time"),
    );
    (rendered.objects, due.expect("there are few"))
}

fn text_after(template: &str, made_up: [&str; 2], old: &str) -> String {
    let render = |it: &str| vec![secret(json!({"text": template.replace("{}", it)}))];
    let live = object("Secret", "login", json!({"data": {"text": BASE64_STANDARD.encode(old)}}));
    kept(render, made_up, &[live], &Value::Null).0[0]["stringData"]["text"].as_str().expect("text").into()
}

#[test]
fn the_generated_part_of_a_text_stays_and_the_rest_follows_the_chart() {
    for (template, old, wanted) in [
        ("{}", "p@ss w0rd", "p@ss w0rd"),
        ("{}", "", "Ax1first"),
        ("db://me:{}@new", "db://me:Kept123@old", "db://me:Kept123@new"),
        ("db://you:{}@here", "db://me:Kept123@here", "db://you:Kept123@here"),
        ("port: 2\npassword: \"{}\"\n", "password: \"a b!\"\nport: 1\n", "port: 2\npassword: \"a b!\"\n"),
        ("host: new\ntoken: {}\n", "host: old\n", "host: new\ntoken: Ax1first\n"),
        (r#"{"key":"{}","port":2}"#, r#"{"key":"Kept123","port":1}"#, r#"{"key":"Kept123","port":2}"#),
    ] {
        assert_eq!(text_after(template, ["Ax1first", "By2second"], old), wanted, "{template}");
    }
}

#[test]
fn an_order_that_is_left_to_chance_is_kept_and_is_no_password() {
    assert_eq!(text_after("{}", ["a,b,c", "c,a,b"], "b,c,a"), "b,c,a");
    assert_eq!(text_after("{}", ["a,b,c", "c,a,b"], "b,a"), "a,b,c");
    let (objects, _) = kept(|it: &str| vec![secret(json!({"list": it}))], ["a,b", "b,a"], &[], &Value::Null);
    assert!(!is_generated(&objects[0]));
}

#[test]
fn a_new_place_for_an_old_password_gets_that_password() {
    let render = |it: &str| {
        let uses = json!({"data": {"dsn": format!("user-{it}"), "encoded": BASE64_STANDARD.encode(it)}});
        vec![object("ConfigMap", "new", uses), secret(json!({"password": it}))]
    };
    let (objects, _) =
        kept(render, ["Ax1first", "By2second"], &[secret(json!({"password": "Kept123"}))], &Value::Null);
    assert_eq!(objects[0]["data"], json!({"dsn": "user-Kept123", "encoded": "S2VwdDEyMw=="}));
    assert!(objects.iter().all(|it| is_generated(it)));
}

#[test]
fn a_checksum_changes_only_with_what_its_pod_uses_and_a_generated_name_is_followed() {
    let render = |(made_up, used, other): (&str, u8, u8)| {
        let volumes = json!([{"name": "a", "configMap": {"name": "used"}}, {"name": "b", "secret": {"secretName": made_up}}]);
        let pod = json!({"metadata": {"annotations": {"sum": format!("sum{made_up}")}, "labels": {"app": "other"}}, "spec": {"volumes": [volumes[0]]}});
        let map = |name, number: u8| object("ConfigMap", name, json!({"data": {"n": number.to_string()}}));
        let follower = object("Pod", "follower", json!({"spec": {"volumes": volumes}}));
        vec![
            object("Deployment", "app", json!({"spec": {"template": pod}})),
            follower,
            map("used", used),
            map("other", other),
            object("Secret", made_up, json!({})),
        ]
    };
    for (used, other, wanted) in [(1, 1, "sumformer"), (1, 2, "sumformer"), (2, 1, "sumfirst1")] {
        let (objects, _) = kept(
            render,
            [("first1", used, other), ("second", used, other)],
            &render(("former", 1, 1)),
            &Value::Null,
        );
        assert_eq!(objects[0]["spec"]["template"]["metadata"]["annotations"]["sum"], wanted);
        assert_eq!(objects[1]["spec"]["volumes"][1]["secret"]["secretName"], objects[4].name());
    }
}

#[test]
fn a_hash_stays_as_long_as_its_password_does() {
    let hash = |password: &str| bcrypt::hash(password, 4).unwrap();
    let (old, made_up) = (hash("former"), [hash("former"), hash("former"), hash("chosen"), hash("chosen")]);
    for (password, made_up) in [("former", &made_up[..2]), ("chosen", &made_up[2..])] {
        let (render, live) = (|it: &str| vec![secret(json!({"hash": it}))], [secret(json!({"hash": old}))]);
        let (objects, _) =
            kept(render, [&made_up[0], &made_up[1]], &live, &json!({"admin": {"password": password}}));
        let now = objects[0]["stringData"]["hash"].as_str().unwrap();
        assert!(bcrypt::verify(password, now).unwrap() && (now == old) == (password == "former"));
    }
}

/// A CA and a leaf for `name`, which were made on that day of January 2030 and last twelve days.
fn issued(name: &str, day: u8) -> Value {
    let made = |names: Vec<String>| {
        let mut params = rcgen::CertificateParams::new(names).expect("the names are valid");
        (params.not_before, params.not_after) =
            (rcgen::date_time_ymd(2030, 1, day), rcgen::date_time_ymd(2030, 1, day + 12));
        let key = rcgen::KeyPair::generate().expect("a key");
        (params.self_signed(&key).expect("a certificate").pem(), key.serialize_pem())
    };
    let ((authority, _), (leaf, key), (_, unrelated)) = (made(vec![]), made(vec![name.into()]), made(vec![]));
    secret(json!({"chain": format!("{leaf}{authority}"), "key": key, "unrelated": unrelated}))
}

#[test]
fn certificates_are_renewed_together_with_their_keys_when_they_are_due_or_for_other_names() {
    for (name, day, stays, due) in [("app", 5, true, 13), ("app", 1, false, 18), ("former", 5, false, 18)] {
        let (old, fresh) = (issued(name, day), [issued("app", 10), issued("app", 10)]);
        let (objects, next) = kept(
            |it: &Value| vec![it.clone()],
            [&fresh[0], &fresh[1]],
            std::slice::from_ref(&old),
            &Value::Null,
        );
        let mut wanted = if stays { &old } else { &fresh[0] }["stringData"].clone();
        wanted["unrelated"] = old["stringData"]["unrelated"].clone();
        assert_eq!(
            (&objects[0]["stringData"], next),
            (&wanted, format!("2030-01-{due}T00:00:00Z").parse().ok())
        );
    }
}

#[test]
fn hooks_come_first_by_weight_and_one_of_each_name_is_taken() {
    let hook = |kind, name, events: &str, weight: &str| {
        object(
            kind,
            name,
            json!({"metadata": {"annotations": {"helm.sh/hook": events, "helm.sh/hook-weight": weight}}}),
        )
    };
    let all = [
        object("Service", "app", json!({})),
        object("ServiceAccount", "shared", json!({})),
        hook("ServiceAccount", "shared", "pre-upgrade", ""),
        hook("Job", "migrate", "pre-upgrade", "10"),
        hook("Job", "migrate", "post-install", "0"),
        hook("Job", "backup", "pre-upgrade", "9"),
        hook("ConfigMap", "late", "post-upgrade", "0"),
    ];
    let phases =
        phases_for(kept(|()| all.to_vec(), [(), ()], &[], &Value::Null).0, Occasion::Upgrade, true).unwrap();
    let names: Vec<_> =
        phases.iter().map(|it| it.objects.iter().map(Object::name).collect::<Vec<_>>()).collect();
    assert_eq!(names, [&["shared", "backup", "migrate"][..], &["app"], &["late"]]);
}

#[test]
fn a_chart_is_told_by_its_metadata_at_the_top() {
    let load = |paths: &[&str], metadata: &str| {
        let files: BTreeMap<_, _> = paths.iter().map(|path| ((*path).to_owned(), metadata.into())).collect();
        Chart::load(files, Default::default())
            .map(|it| it.metadata.version.to_string())
            .map_err(|it| it.to_string())
    };
    assert_eq!(
        load(&["kite/Chart.yaml", "kite/charts/x/Chart.yaml"], "\u{feff}version: v1.2\r\n").as_deref(),
        Ok("1.2.0")
    );
    assert!(
        load(&["kite/Chart.yaml", "manifests/a.yaml"], "version: 1.0.0").unwrap_err().contains("no chart")
    );
    assert!(load(&["Chart.yaml"], "{version: 1.0.0, type: library}").unwrap_err().contains("library"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_password_stays(made_up in ["[!-~]{16}", "[!-~]{16}"], old in "[!-~]{8,24}") {
        for template in ["{}", "user: me\npassword: {}\n"] {
            let old = template.replace("{}", &old);
            prop_assert_eq!(text_after(template, [&made_up[0], &made_up[1]], &old), old);
        }
    }
}
