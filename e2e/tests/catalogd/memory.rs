//! The costliest inputs that the default limits allow, all at once, beside the chart's memory limit.

use std::thread;

use olm_e2e::{Request, chart_memory_limit, json};

use crate::{
    clients::{head, send},
    fixtures::package,
    serve::{Serve, TOKEN},
};

const BLOB_BYTES: usize = (16 << 20) - 200;
const VALUES: usize = (1 << 20) - 100;

/// Each catalog is at one limit: the index, a blob's size, or a blob's values in the dearest shapes.
fn catalogs(edition: &str) -> Vec<(&'static str, String)> {
    let bundle = |rest: String| {
        package("a") + &format!(r#"{{"schema":"olm.bundle","package":"a","name":"b",{rest}}}"#)
    };
    let keys: String = (0..VALUES / 2).map(|n| format!(r#""k{n:024}":0,"#)).collect();
    let links =
        format!(r#"{{"type":"olm.csv.metadata","value":{{"links":[{}{{}}]}}}}"#, "{},".repeat(VALUES));
    let icon = json!({"mediatype": "image/png", "base64data": "AAAA".repeat(BLOB_BYTES / 4)});
    let catalogs = [
        ("c", json!({"schema": "olm.package", "name": "a", "icon": icon}).to_string()),
        ("keys", bundle(keys + r#""image":"i""#)),
        ("links", bundle(format!(r#""properties":[{links}]"#))),
        ("packages", (0..80_000).map(|n| package(&format!("p{n}"))).collect()),
        ("blobs", (0..210_000).map(|n| format!(r#"{{"schema":"s{}","package":"q{n}"}}"#, n % 2)).collect()),
    ];
    catalogs.map(|(name, text)| (name, text + &package(edition))).into()
}

#[test]
#[ignore = "takes a minute of two cores, and over 1,024 open files"]
fn the_largest_inputs_at_once_fit_the_charts_limit() {
    let first: Vec<_> =
        catalogs("first").into_iter().map(|(name, text)| (format!("{name}.json"), text)).collect();
    let mut arguments: Vec<_> =
        first.iter().map(|(file, _)| format!("{}={file}", file.trim_end_matches(".json"))).collect();
    arguments.push("--client-timeout=3m".into());
    let files: Vec<_> = first.iter().map(|(file, text)| (file.as_str(), text)).collect();
    let serve = Serve::start(&files, &arguments.iter().map(String::as_str).collect::<Vec<_>>());

    let padding = format!("X-Padding: {}\r\n\r\n", "x".repeat(60_000));
    let routes = ["all", "packages/a"].into_iter().cycle().take(1000);
    let _unread: Vec<_> = routes.map(|route| send(&serve, &(head("GET", route) + &padding))).collect();
    catalogs("second").iter().for_each(|(name, text)| serve.write(&format!("{name}.json"), text));
    let get = |catalog, route| Request::get(&serve.url(catalog, route)).token(TOKEN);
    let ask = |catalog, query| {
        Request::new("POST", &serve.url(catalog, "graphql")).json(&json!({"query": query})).token(TOKEN)
    };
    thread::scope(|scope| {
        for request in [
            get("c", "packages/a/icon"),
            get("keys", "packages/a?view=resolve"),
            get("links", "packages/a?view=resolve"),
            get("packages", "packages?q=p"),
            get("blobs", "metas?schema=s0"),
            ask("keys", "{ olmbundles { image } }"),
            ask("c", "{ olmpackages { icon again: icon } }"),
        ] {
            scope.spawn(|| assert_eq!(request.send().status, 200));
        }
    });
    for (name, _) in catalogs("") {
        serve.wait_until("the update", || !get(name, "metas?name=second").send().body.is_empty());
    }
    println!("catalogd peaked at {} MiB", serve.peak_bytes() >> 20);
    assert!(serve.peak_bytes() < chart_memory_limit("catalogd"));
}
