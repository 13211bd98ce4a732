//! Who the console answers, and with what headers.

use olm_e2e::Request;

use crate::fixtures::{assert_says, installed, shared};

#[test]
fn nothing_is_served_without_the_secret_of_this_start() {
    let (world, console) = shared();
    let other = world.plugin().console();
    let secret = other.address.strip_prefix(other.origin()).unwrap();
    for path in ["/", "/installed", "//installed", "/console.js", secret] {
        assert_says(&Request::get(&format!("{}{path}", console.origin())).send(), 403, "Open the address");
    }
    assert!(console.get("installed").succeeds());
}

#[test]
fn only_loopback_names_are_answered() {
    let (_, console) = shared();
    let port = console.origin().rsplit(':').next().unwrap();
    let status = |host: &str| console.get("installed").header("host", host).send().status;
    assert_eq!(status(&format!("localhost:{port}")), 200);
    assert_eq!(status(&format!("localhost.example.com:{port}")), 403);
    assert_eq!(status("127.0.0.1:1"), 403);
}

#[test]
fn state_changes_only_by_a_post_from_the_consoles_own_origin() {
    let ((world, console), extension) = (shared(), installed("gate"));
    let fields = "name=gate&paused=true";
    let post =
        || Request::new("POST", &console.url("pause")).body("application/x-www-form-urlencoded", fields);
    assert_eq!(post().send().status, 403);
    for origin in ["null", "http://example.com", "http://127.0.0.1:1"] {
        assert_eq!(post().header("origin", origin).send().status, 403, "{origin}");
        assert_eq!(console.get("installed").header("origin", origin).send().status, 403, "{origin}");
    }
    assert_eq!(console.get(&format!("pause?{fields}")).send().status, 405);
    let before = world.get(&extension);
    let uninstall = format!("uninstall?name=gate&uid={}", before["metadata"]["uid"].as_str().unwrap());
    assert!(console.get(&uninstall).succeeds());
    console.get("change?name=gate&kind=rollback&revision=1&reviewed=any").send();
    console.get("actions?name=gate&action=any").send();
    assert_eq!(world.get(&extension)["metadata"]["generation"], 1);

    assert_says(&console.post("pause", fields).send(), 200, "Resume");
    assert_eq!(world.get(&extension)["spec"]["paused"], true);
}

#[test]
fn every_reply_carries_a_strict_policy() {
    let (_, console) = shared();
    let pages = ["installed", "console.js", "extension?name=absent", "absent", "models", "connections"]
        .map(|page| console.url(page));
    for url in pages.iter().map(String::as_str).chain([console.origin()]) {
        let reply = Request::get(url).send();
        let policy = reply.header("content-security-policy");
        assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{url}");
        assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        assert_eq!(reply.header("referrer-policy"), "same-origin");
    }
}

#[test]
fn a_name_cannot_lead_to_another_path_of_the_api_server() {
    let (_, console) = shared();
    assert_says(&console.get("extension?name=..%2Fclustercatalogs").send(), 400, "is not a name");
}
