//! `catalogd serve` as a command.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use olm_e2e::{Process, Request, block_on, scratch_dir, tools::binary, until_some};

use crate::{fixtures::package, serve::Serve};

#[test]
fn the_line_that_it_prints_has_all_that_a_client_needs() {
    let directory = scratch_dir("generated");
    fs::write(directory.path().join("c.yaml"), "schema: olm.package\nname: a\n").unwrap();
    let mut command = Command::new(binary("catalogd"));
    command
        .args(["serve", "c=c.yaml", "--listen=127.0.0.1:0"])
        .current_dir(&directory)
        .env("TMPDIR", directory.path());
    let process = Process::spawn(command, &directory.path().join("log"));
    let line = until_some("the curl line", || {
        process
            .log()
            .split_inclusive('\n')
            .find(|line| line.starts_with("curl") && line.ends_with('\n'))
            .map(String::from)
    });
    let [_, ca, _, token, rest] = line.split('\'').collect::<Vec<_>>()[..] else { panic!("{line}") };
    assert_eq!(fs::metadata(token).unwrap().permissions().mode() & 0o077, 0);

    let (url, secret) = (rest.split_whitespace().last().unwrap(), fs::read_to_string(token).unwrap());
    let ca = reqwest::Certificate::from_pem(&fs::read(ca).unwrap());
    let client = reqwest::Client::builder().tls_certs_only(ca).no_proxy().http1_only().build().unwrap();
    let status =
        |token| block_on(async { client.get(url).bearer_auth(token).send().await.unwrap().status() });
    assert_eq!([secret.trim(), "guess"].map(status), [200, 401]);
    assert!(!process.log().contains(secret.trim()));
    assert!(process.terminate().success());
    assert!(!fs::exists(token).unwrap(), "the temporary directory was left behind");
}

#[test]
fn a_directory_is_reloaded_and_a_broken_edit_changes_nothing() {
    let serve = Serve::start(&[("c/a.json", package("a"))], &["c=c"]);
    let modified = serve.get("all").header("last-modified").to_owned();
    serve.write("c/deep/b.yaml", "\u{feff}# mine\r\n---\r\nschema: olm.package\r\nname: b\r\n---\r\n");
    serve.wait_serves(&["a", "b"]);
    assert_eq!(serve.request("all").header("if-modified-since", &modified).send().status, 200);
    serve.write("c/a.json", "{\n\"name\": ");
    serve.wait_logs("a.json, line 2");
    assert_eq!(serve.packages(), ["a", "b"]);
    fs::remove_file(serve.path("c/a.json")).unwrap();
    serve.wait_serves(&["b"]);
}

#[test]
fn a_link_in_a_directory_is_followed_only_inside_it() {
    let files =
        [("c/.indexignore", "..data".into()), ("c/..data/a.json", package("a")), ("b.json", package("b"))];
    let serve = Serve::start(&files, &["c=c"]);
    std::os::unix::fs::symlink("../b.json", serve.path("c/b.json")).unwrap();
    std::os::unix::fs::symlink("..data/a.json", serve.path("c/a.json")).unwrap();
    serve.wait_serves(&["a"]);
}

#[test]
fn a_change_to_the_token_file_takes_effect() {
    let serve = Serve::start(&[("c.json", package("a"))], &["c=c.json"]);
    serve.write("token", "rotated\n");
    serve.wait_until("the old token to be refused", || serve.get("all").status == 401);
    assert!(Request::get(&serve.url("c", "all")).token("rotated").succeeds());
}

#[test]
fn a_mistake_on_the_command_line_is_explained() {
    for (arguments, cause) in [
        (&["c"][..], "expected NAME=SOURCE"),
        (&["../c=c"], "DNS subdomain"),
        (&["c=absent"], "no file or directory \"absent\""),
        (&["c=c", "c=c"], "the same name"),
        (&["c=."], "is inside catalog"),
    ] {
        let serve = Serve::spawn(&[("c/a.json", package("a"))], arguments);
        assert!(!serve.wait_exit().success());
        assert!(serve.log().contains(cause), "{}", serve.log());
    }
}
