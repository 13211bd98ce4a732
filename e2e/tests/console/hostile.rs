//! A stranger's catalog and a stranger's site, in a real browser.

use std::future::ready;
use std::sync::Arc;

use axum::response::Html;
use base64::{Engine, prelude::BASE64_STANDARD};
use olm_e2e::{Bundle, Image, block_on, catalog_blobs, json};
use parking_lot::Mutex;

use crate::browser::Browser;
use crate::fixtures::{installed, shared};

/// Serves one page on another port, and gives its origin and the paths that it was asked for.
fn other_site(page: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = requests.clone();
    let site = axum::Router::new().fallback(move |uri: axum::http::Uri| {
        log.lock().push(uri.path().to_owned());
        ready(Html(page.clone()))
    });
    let origin = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port is free");
        let origin = format!("http://{}", listener.local_addr().expect("it is bound"));
        tokio::spawn(axum::serve(listener, site).into_future());
        origin
    });
    (origin, requests)
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn script_in_a_name_a_description_or_an_icon_does_not_run_and_nothing_remote_loads() {
    let ((world, console), (site, requests)) = (shared(), other_site(String::new()));
    let markup = format!(r#""><script>window.ran=1</script><img src="{site}/img" onerror="window.ran=1">"#);
    let about = json!({
        "displayName": markup,
        "provider": {"name": markup},
        "description": format!("**Harmless** [link](javascript:window.ran=1) ![]({site}/markdown)\n\n{markup}"),
        "links": [{"name": "Home", "url": "javascript:window.ran=1"}],
        "annotations": {"categories": markup, "description": markup},
    });
    let icon = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="window.ran=1">
        <script>window.ran=1</script><image href="{site}/svg" width="9" height="9"/></svg>"#
    );
    let bundle = Bundle::new("trojan", "1.0.0").property("olm.csv.metadata", about);
    let mut blobs = catalog_blobs(&world.registry, &[bundle]);
    blobs[0]["icon"] = json!({"mediatype": "image/svg+xml", "base64data": BASE64_STANDARD.encode(icon)});
    world.serve("trojans", &Image::of_blobs(&blobs));

    let browser = Browser::take();
    for page in ["?catalog=trojans", "package?name=trojan"] {
        browser.open(&console.url(page));
        browser.sees(&markup);
        browser.wait("document.querySelector('.emblem img').naturalWidth === 9");
        // The policy would stop these too, but they should not be there at all.
        let live = "main script, [onerror], [href^=javascript], img[src^=http]";
        assert_eq!(browser.eval(&format!("document.querySelectorAll('{live}').length")), 0, "{page}");
        assert_eq!(browser.eval("'ran' in window"), false, "{page}");
    }
    assert_eq!(browser.eval("document.querySelector('.prose strong').textContent"), "Harmless");
    browser.open(&console.url("icon?catalog=trojans&name=trojan"));
    assert_eq!(browser.eval("[document.documentElement.localName, 'ran' in window]"), json!(["svg", false]));
    assert_eq!(*requests.lock(), Vec::<String>::new());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_form_on_another_site_is_refused_even_with_the_secret() {
    let ((world, console), extension) = (shared(), installed("drawbridge"));
    let (site, _) = other_site(format!(
        r#"<form method="post" action="{}"><input name="name" value="drawbridge">
        <input name="paused" value="true"><button>Send</button></form>"#,
        console.url("pause")
    ));
    let browser = Browser::take();
    browser.open(&site);
    browser.click("Send");
    browser.sees("only from its own pages");
    assert_ne!(world.get(&extension)["spec"]["paused"], true);

    browser.open(&console.url("extension?name=drawbridge"));
    browser.click("Pause");
    browser.sees("Resume");
    assert_eq!(world.get(&extension)["spec"]["paused"], true);
}
