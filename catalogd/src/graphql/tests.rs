//! Queries against content in a real store.

use std::{
    io::Write,
    time::{Instant, SystemTime},
};

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::store::{Candidate, Draft, Listing, Origin, Store};

const CATALOG: &str = r#"
{"schema": "olm.package", "name": "ant", "defaultChannel": "stable", "icon": {"mediatype": "image/png"}}
{"schema": "olm.channel", "package": "ant", "name": "stable",
 "entries": [{"name": "ant.v1"}, {"name": "ant.v2", "skips": ["ant.v1"]}]}
{"schema": "olm.bundle", "package": "ant", "name": "ant.v1", "image": "example.com/ant:1",
 "properties": [{"type": "olm.package", "value": {"version": "1.0.0"}}, {"type": "note", "value": 7}]}
{"schema": "olm.bundle", "package": "ant", "name": "ant.v2", "image": "example.com/ant:2"}
{"schema": "olm.package", "name": "bee", "defaultChannel": "alpha"}
{"schema": "olm.bundle", "package": "bee", "name": "bee.v1", "image": "example.com/bee:1"}
"#;

struct Served {
    graphql: Graphql,
    content: Arc<Content>,
    _directory: TempDir,
}

impl Served {
    fn new(catalog: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let store = Store::open(directory.path()).unwrap();
        let (mut listing, mut all) = (Listing::default(), Vec::new());
        for blob in olm_fbc::blobs(catalog.as_bytes(), Default::default()).map(Result::unwrap) {
            listing.push(&blob.schema, &blob.package, &blob.name, blob.json.len() as u64);
            all.extend(blob.json);
        }
        let draft = Draft::write(store.scratch(), listing, |file| file.write_all(&all), |_| Ok(()));
        let origin = Origin {
            source: "test".into(),
            unpacked: SystemTime::now(),
            filtered_with: None,
            verified_with: None,
        };
        let content = store
            .publish("test", Candidate::New(draft.unwrap().named(Digest::of(&all))), origin)
            .unwrap()
            .content
            .clone();
        Self { graphql: Graphql::new(Unsent::new(0)), content, _directory: directory }
    }

    async fn post(&self, body: impl ToString) -> Response {
        self.graphql.answer(self.content.clone(), body.to_string().into()).await
    }

    async fn ask(&self, body: Value) -> Value {
        let response = self.post(body).await;
        assert_eq!(response.status(), StatusCode::OK);
        assert_eq!(response.headers()[header::CONTENT_TYPE], "application/json");
        serde_json::from_slice(&axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap())
            .unwrap()
    }

    async fn data(&self, query: &str) -> Value {
        let mut reply = self.ask(json!({"query": query})).await;
        assert_eq!(reply["errors"], Value::Null, "{query}");
        reply["data"].take()
    }

    async fn error(&self, query: &str) -> String {
        let reply = self.ask(json!({"query": query})).await;
        reply["errors"][0]["message"].as_str().expect("the query is refused").to_owned()
    }

    async fn names(&self, root: &str) -> String {
        let data = self.data(&format!("{{ found: {root} {{ name }} }}")).await;
        data["found"].as_array().unwrap().iter().map(|blob| blob["name"].as_str().unwrap()).join(" ")
    }
}

#[tokio::test]
async fn lists_of_objects_are_typed_and_other_objects_are_json_text() {
    let query = "{ olmpackages(limit: 1) { defaultChannel icon } olmchannels { entries { name skips } }
                   olmbundles(limit: 2) { __typename properties { __typename type value } } }";
    let property = |kind, value| json!({"__typename": "OlmBundleProperties", "type": kind, "value": value});
    let properties = [property("olm.package", r#"{"version":"1.0.0"}"#), property("note", "7")];
    let expected = json!({
        "olmpackages": [{"defaultChannel": "stable", "icon": r#"{"mediatype":"image/png"}"#}],
        "olmchannels": [{"entries": [{"name": "ant.v1", "skips": null}, {"name": "ant.v2", "skips": ["ant.v1"]}]}],
        "olmbundles": [
            {"__typename": "OlmBundle", "properties": properties},
            {"__typename": "OlmBundle", "properties": null},
        ],
    });
    assert_eq!(Served::new(CATALOG).data(query).await, expected);
}

#[tokio::test]
async fn the_summary_counts_blobs_and_fields() {
    let data = Served::new(CATALOG)
        .data("{ summary { totalSchemas schemas { name totalObjects totalFields } } }")
        .await;
    assert_eq!(data["summary"]["totalSchemas"], 3);
    assert_eq!(
        data["summary"]["schemas"][0],
        json!({"name": "olm.bundle", "totalObjects": 3, "totalFields": 5})
    );
    assert_eq!(
        Served::new("").data("{ summary { totalSchemas } }").await,
        json!({"summary": {"totalSchemas": 0}})
    );
}

#[tokio::test]
async fn arguments_filter_and_page() {
    let served = Served::new(CATALOG);
    for (root, names) in [
        (r#"olmbundles(package: "ant")"#, "ant.v1 ant.v2"),
        (r#"olmbundles(package: "ant", offset: 1)"#, "ant.v2"),
        (r#"olmbundles(name: "bee.v1")"#, "bee.v1"),
        (r#"olmbundles(package: "ant", name: "bee.v1")"#, ""),
        (r#"olmpackages(package: "bee")"#, "bee"),
        (r#"olmpackages(package: "bee", name: "ant")"#, ""),
        (r#"olmbundles(package: "", limit: 0, offset: -1)"#, "ant.v1 ant.v2 bee.v1"),
        ("olmbundles(offset: 9)", ""),
    ] {
        assert_eq!(served.names(root).await, names, "{root}");
    }
    let many = Served::new(&r#"{"schema": "x", "name": "x"}"#.repeat(120));
    assert_eq!(many.names("xs(limit: 101)").await.split(' ').count(), 100);
}

#[tokio::test]
async fn variables_are_used_and_optional_ones_may_be_left_out() {
    let query = "query Other { summary { totalSchemas } }
                 query Find($of: String, $n: Int) { olmbundles(package: $of, limit: $n) { name } }";
    let body = json!({"query": query, "operationName": "Find", "variables": {"of": "bee"}});
    let served = Served::new(CATALOG);
    assert_eq!(served.ask(body).await, json!({"data": {"olmbundles": [{"name": "bee.v1"}]}}));
    let nulls = json!({"query": "{ __typename }", "operationName": null, "variables": null});
    assert_eq!(served.ask(nulls).await, json!({"data": {"__typename": "Query"}}));
}

#[tokio::test]
async fn a_type_widens_to_hold_every_value() {
    let served = Served::new(
        r#"{"schema": "m", "int": 1, "float": 1, "big": 1, "mixed": true, "late": [], "odd": [{}]}
           {"schema": "m", "int": 2, "float": 1.5, "big": 5000000000, "mixed": "x", "late": [{"a": 1}], "odd": 1}"#,
    );
    let expected = json!([
        {"int": 1, "float": 1, "big": 1, "mixed": "true", "late": [], "odd": ["{}"]},
        {"int": 2, "float": 1.5, "big": 5_000_000_000_u64, "mixed": "x", "late": [{"a": 1}], "odd": null},
    ]);
    assert_eq!(served.data("{ ms { int float big mixed late { a } odd } }").await["ms"], expected);
    let fields = served.data(r#"{ __type(name: "M") { fields { type { name } } } }"#).await;
    let types =
        fields["__type"]["fields"].as_array().unwrap().iter().filter_map(|it| it["type"]["name"].as_str());
    assert_eq!(types.collect_vec(), ["Float", "Float", "Int", "String", "String"]);
}

#[tokio::test]
async fn clashing_names_are_numbered_and_olms_own_come_first() {
    let extra =
        r#"{"schema": "olm-package", "name": "other"} {"schema": "query", "name": "q"} {"schema": "…"}"#;
    let served = Served::new(&format!("{extra}{CATALOG}"));
    assert_eq!(served.names("olmpackages").await, "ant bee");
    assert_eq!(served.names("olmpackages_2").await, "other");
    assert_eq!(served.names("querys").await, "q");
}

#[test]
fn names_follow_upstreams_rules() {
    for (key, name) in [
        ("defaultChannel", "defaultChannel"),
        ("Default-CHANNEL", "defaultChannel"),
        ("API_version", "apiVersion"),
        ("__typename", "typename"),
        ("1st", "field_1st"),
        ("é", "field_"),
        ("", "value"),
    ] {
        assert_eq!(names::field(key), name);
    }
    assert_eq!(names::root_field("olm.deprecations"), "olmdeprecationss");
    assert_eq!(names::type_name("3.my-CRD.v1"), "MyCrdV1");
}

#[tokio::test]
async fn a_bad_body_is_a_bad_request() {
    let served = Served::new(CATALOG);
    for body in ["nonsense".to_owned(), "{}".into(), json!({"query": " ".repeat(100_001)}).to_string()] {
        assert_eq!(served.post(body).await.status(), StatusCode::BAD_REQUEST);
    }
}

#[tokio::test]
async fn a_query_past_a_limit_is_refused_by_name() {
    let served = Served::new(CATALOG);
    let nested = |levels| format!("{{{} __typename {}}}", "... {".repeat(levels), "}".repeat(levels));
    let aliases = |count| format!("{{ {} }}", (0..count).map(|n| format!("a{n}: __typename")).join(" "));
    let fields = |count| format!("{{ {} }}", "__typename ".repeat(count));
    for query in [nested(9), aliases(50), fields(500)] {
        served.data(&query).await;
    }
    let doubling =
        (0..8).map(|n| format!("fragment f{n} on Query {{ {} }}", format!("...f{} ", n + 1).repeat(9)));
    let deep = "[".repeat(50_000);
    for (query, message) in [
        (nested(10), "maximum depth of 10"),
        (aliases(51), "maximum alias count of 50"),
        (fields(501), "maximum field count of 500"),
        (
            format!("{{ ...f0 }} {} fragment f8 on Query {{ __typename }}", doubling.format(" ")),
            "selection count",
        ),
        ("{ ...a } fragment a on Query { ...a }".into(), "maximum depth"),
        ("{ __typename } fragment a on Query { ...a }".into(), "never used"),
        (format!("{{ olmbundles(name: {deep}"), "bracket depth"),
        (format!(r#"{{ olmbundles(name: ["""" {deep}"#), "never closed"),
        ("{ olmbundles { colour } }".into(), "colour"),
    ] {
        let error = served.error(&query).await;
        assert!(error.contains(message), "{error} lacks {message}");
    }
    assert_eq!(served.names(&format!("olmbundles(name: \"\\\"{deep}\") # {}\n", &deep[..99])).await, "");
}

#[tokio::test]
async fn introspection_may_go_as_deep_as_tools_do() {
    let of_type = format!("{} name {}", "ofType { ".repeat(9), "}".repeat(9));
    let query = format!("{{ __schema {{ types {{ name fields {{ args {{ type {{ {of_type} }} }} }} }} }} }}");
    let data = Served::new(CATALOG).data(&query).await;
    assert!(data["__schema"]["types"].as_array().unwrap().iter().any(|it| it["name"] == "OlmChannelEntries"));
}

#[tokio::test]
async fn replies_are_bounded_alone_and_together() {
    let served = Served::new(&json!({"schema": "x", "text": "a".repeat(1 << 20)}).to_string());
    let copies = |count| format!("{{ xs {{ {} }} }}", (0..count).map(|n| format!("a{n}: text")).join(" "));
    assert!(served.error(&copies(33)).await.contains("larger than 32 MiB"));

    let query = json!({"query": copies(2)});
    let _others = served.graphql.unsent.claim(served.graphql.unsent.left() - (3 << 20)).unwrap();
    let unread = served.post(&query).await;
    assert_eq!(unread.status(), StatusCode::OK);
    assert_eq!(served.post(&query).await.status(), StatusCode::SERVICE_UNAVAILABLE);
    drop(unread);
    assert_eq!(served.post(&query).await.status(), StatusCode::OK);
}

#[tokio::test]
async fn a_blob_that_is_too_large_spoils_only_its_own_fields() {
    let blob = |name, size| json!({"schema": "x", "name": name, "text": "a".repeat(size)});
    let served = Served::new(&format!("{}{}", blob("big", 16 << 20), blob("small", 1)));
    let reply = served.ask(json!({"query": "{ xs { name text } }"})).await;
    assert_eq!(reply["data"]["xs"], json!([{"name": "big", "text": null}, {"name": "small", "text": "a"}]));
    assert_eq!(reply["errors"][0]["path"], json!(["xs", 0, "text"]));
}

#[test]
fn a_query_past_its_deadline_is_dropped() {
    let served = Served::new(CATALOG);
    let schema = schema::build(shape::discover(&served.content).unwrap()).unwrap();
    let request = Request::new("{ olmbundles { image } }").data(Rows::new(served.content.clone()));
    let response = Budget::execute_until(&schema, request, Instant::now());
    assert_eq!(response.errors[0].message, "the query ran for more than 5 s; ask for less");
}
