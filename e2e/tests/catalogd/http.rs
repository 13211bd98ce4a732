//! HTTP itself: encodings, validators, ranges, methods and versions.

use olm_e2e::{Request, block_on, certificates};
use olm_image::Digest;

use crate::{
    fixtures::{bulky, decoded},
    serve::{Serve, TOKEN},
};

const ROUTES: [&str; 4] = ["all", "metas?schema=olm.bundle", "packages/kite", "packages/kite?view=resolve"];

#[test]
fn the_etag_of_all_is_the_digest_of_its_bytes() {
    let reply = Serve::shared().get("all");
    let digest = Digest::of(&reply.body).to_string();
    assert_eq!(reply.header("etag"), format!("\"{digest}\""));
    assert_eq!(reply.header("x-catalogd-digest"), digest);
    assert_eq!(reply.header("content-type"), "application/jsonl");
    assert_eq!(reply.header("cache-control"), "no-cache");
}

#[test]
fn each_encoding_carries_the_same_bytes_under_its_own_etag() {
    let serve = Serve::shared();
    for route in ROUTES {
        let plain = serve.get(route);
        let mut tags = vec![plain.header("etag").to_owned()];
        for (accepted, chosen) in [("gzip, zstd;q=0.5", "gzip"), ("gzip;q=0.5, zstd", "zstd")] {
            let request = || serve.request(route).header("accept-encoding", accepted);
            let reply = request().send();
            assert_eq!(
                (reply.header("content-encoding"), reply.header("vary")),
                (chosen, "Accept-Encoding"),
                "{route}"
            );
            assert_eq!(decoded(&reply), plain.body);
            assert_eq!(request().header("if-none-match", &tags.join(", ")).send().status, 200);
            assert_eq!(request().header("if-none-match", reply.header("etag")).send().status, 304);
            tags.push(reply.header("etag").to_owned());
        }
    }
}

#[test]
fn a_large_reply_is_compressed_as_one_member_from_the_first_request_on() {
    let content = bulky("big", 48);
    let serve = Serve::start(&[("c/big.json", &content)], &["c=c"]);
    for route in ["all", "packages/big"] {
        for encoding in ["zstd", "gzip"] {
            let reply = serve.request(route).header("accept-encoding", encoding).send();
            assert_eq!(reply.header("content-encoding"), encoding);
            assert!(decoded(&reply) == content.as_bytes(), "{route} differs in {encoding}");
        }
    }
}

#[test]
fn conditions_are_judged_by_tag_and_by_date() {
    let serve = Serve::shared();
    for route in ROUTES {
        let reply = serve.get(route);
        for (header, value, status) in [
            ("if-none-match", reply.header("etag"), 304),
            ("if-modified-since", reply.header("last-modified"), 304),
            ("if-modified-since", "Sat, 01 Jan 2000 00:00:00 GMT", 200),
            ("if-unmodified-since", "Sat, 01 Jan 2000 00:00:00 GMT", 412),
            ("if-match", "\"other\"", 412),
        ] {
            assert_eq!(serve.request(route).header(header, value).send().status, status, "{route} {header}");
        }
    }
}

#[test]
fn head_gives_the_headers_of_get() {
    let serve = Serve::shared();
    for route in ROUTES {
        let (get, head) =
            (serve.get(route), Request::new("HEAD", &serve.url("c", route)).token(TOKEN).send());
        assert_eq!((head.status, head.body.len()), (200, 0));
        assert_eq!(head.header("content-length"), get.body.len().to_string());
        assert_eq!(head.header("etag"), get.header("etag"));
    }
}

#[test]
fn a_range_is_of_the_plain_bytes_unless_it_resumes_a_compressed_download() {
    let serve = Serve::shared();
    let request = || serve.request("all").header("accept-encoding", "gzip");
    let (plain, gzip) = (serve.get("all"), request().send());
    let part = request().header("range", "bytes=10-19").send();
    assert_eq!((part.status, &part.body[..]), (206, &plain.body[10..20]));
    assert_eq!(part.header("content-range"), format!("bytes 10-19/{}", plain.body.len()));
    let rest = request().header("range", "bytes=100-").header("if-range", gzip.header("etag")).send();
    assert_eq!((rest.status, &rest.body[..]), (206, &gzip.body[100..]));
    assert_eq!(request().header("range", "bytes=99999999-").send().status, 416);
}

#[test]
fn mistakes_get_upstreams_statuses_and_a_line_of_text() {
    let serve = Serve::shared();
    for (method, catalog, route, status) in [
        ("GET", "Not_A_Name", "all", 400),
        ("GET", "..%2F..%2Flock", "all", 400),
        ("GET", "absent", "all", 404),
        ("GET", "c", "everything", 404),
        ("GET", "c", "metas?colour=%0Ared", 400),
        ("GET", "c", "packages/kite?view=other", 400),
        ("GET", "c", "packages?limit=0", 400),
        ("GET", "c", "packages?continue=1", 400),
        ("GET", "c", "providers?kind=Kite&label=lts", 400),
        ("POST", "c", "all", 405),
        ("GET", "c", "graphql", 405),
    ] {
        let reply = Request::new(method, &serve.url(catalog, route)).token(TOKEN).send();
        assert_eq!((reply.status, reply.text().lines().count()), (status, 1), "{method} {catalog} {route}");
        assert!(reply.header("content-type").starts_with("text/plain"));
    }
}

#[test]
fn a_request_body_past_its_limit_is_refused() {
    let request = Request::new("POST", &Serve::shared().url("c", "graphql")).token(TOKEN);
    assert_eq!(request.body("application/json", vec![b' '; (1 << 20) + 1]).send().status, 413);
}

#[test]
fn http2_serves_the_same_bytes() {
    let serve = Serve::shared();
    let ca = reqwest::Certificate::from_pem(&std::fs::read(&certificates().ca).unwrap());
    let client = reqwest::Client::builder().tls_certs_only(ca).no_proxy().build().unwrap();
    let (version, body) = block_on(async {
        let response = client.get(serve.url("c", "all")).bearer_auth(TOKEN).send().await.unwrap();
        (response.version(), response.bytes().await.unwrap())
    });
    assert_eq!((version, body), (reqwest::Version::HTTP_2, serve.get("all").body));
}
