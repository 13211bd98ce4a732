//! `catalog push`, as crane and cosign see its work.

use std::{fs, os::unix::fs::PermissionsExt};

use olm_e2e::{Bundle, Fault, Registry, catalog_blobs, json};

use crate::desk::{Desk, exits, says};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.catalog("c", &catalog_blobs(Registry::shared(), &[Bundle::new("kite", "1.0.0")]));
    desk
}

#[test]
fn the_same_content_gives_the_same_image_and_crane_reads_it() {
    let (desk, other, registry) = (desk(), desk(), Registry::shared());
    let image = format!("{}/reproducible:1", registry.host);
    registry.fail_times("reproducible/blobs/uploads/", 2, Fault::Status(503));
    let pinned = desk.ok(&format!("push c {image}"));
    assert!(pinned.ends_with(&desk.tool(0, "crane", &format!("digest {image}"))));
    says(&desk.tool(0, "crane", &format!("validate --remote {image}")), &["PASS"]);
    says(&desk.tool(0, "crane", &format!("export {image} -")), &["configs/catalog.json", "kite.v1.0.0"]);

    other.write("c/.indexignore", "notes.txt");
    other.write("c/notes.txt", "private");
    fs::set_permissions(other.path("c/catalog.json"), PermissionsExt::from_mode(0o600)).expect("it is ours");
    let writes = registry.requests("PUT /v2/reproducible/").len();
    assert_eq!(other.ok(&format!("push c {image}")), pinned);
    assert_eq!(registry.requests("PUT /v2/reproducible/").len(), writes);
}

#[test]
fn an_invalid_catalog_or_a_link_to_elsewhere_is_not_pushed() {
    let (desk, registry) = (desk(), Registry::shared());
    let push = format!("push c {}/refused:1", registry.host);
    desk.write("c/extra.yaml", "schema: olm.package\nname: empty\n");
    says(&desk.exits(1, &push).stderr, &["c/extra.yaml, line 1", "nothing was pushed"]);
    desk.write("secret.yaml", "schema: secret");
    std::os::unix::fs::symlink(desk.path("secret.yaml"), desk.path("c/link.yaml")).expect("it can be linked");
    says(&desk.exits(1, &format!("{push} --skip-validation")).stderr, &["links to outside"]);
    assert_eq!(registry.requests("/refused/"), [""; 0]);
}

#[test]
fn cosign_verifies_what_was_signed_with_its_encrypted_key() {
    let desk = desk();
    let image = format!("{}/signed:1", Registry::shared().host);
    let push = format!("push c {image} --sign-key cosign.key");
    desk.tool(0, "cosign", "generate-key-pair");
    says(&exits(1, desk.command(&push).env("COSIGN_PASSWORD", "wrong")).stderr, &["COSIGN_PASSWORD"]);
    says(&desk.exits(1, &push.replace("cosign.key", "cosign.pub")).stderr, &["not a private key"]);
    desk.write("cosign.key", desk.read("cosign.key").replace('\n', "\r\n"));
    desk.ok(&push);
    desk.verify(&image);
    let writes = Registry::shared().requests("PUT /v2/signed/").len();
    desk.ok(&push);
    assert_eq!(Registry::shared().requests("PUT /v2/signed/").len(), writes);
}

#[test]
fn cosign_verifies_a_signed_bundle_too() {
    let (desk, bundle) = (Desk::new(), Bundle::new("kite", "1.0.0"));
    let image = format!("{}/signed-bundle:1", Registry::shared().host);
    desk.bundle(&bundle);
    desk.tool(0, "cosign", "generate-key-pair");
    exits(0, &mut desk.plugin(&format!("bundle push {} {image} --sign-key cosign.key", bundle.name())));
    desk.verify(&image);
}

#[test]
fn a_registry_that_wants_a_token_gets_it_with_every_upload() {
    let registry = Registry::shared();
    registry.fail("/tokens/", Fault::DemandToken);
    desk().ok(&format!("push c {}/tokens:1", registry.host));
    assert_eq!(registry.requests("PUT /v2/tokens/blobs/").len(), 2);
}

#[test]
fn logins_come_from_the_files_and_helpers_of_docker_and_podman() {
    let registry = Registry::shared();
    let (host, push) = (&registry.host, format!("push c {}/private:1", registry.host));
    registry.fail("/private/", Fault::DemandPassword);
    says(&desk().exits(1, &push).stderr, &["access denied"]);

    let (user, password) = ("user", "secret");
    let podman = desk();
    let auths = json!({"auths": {host: {"username": user, "password": password}}});
    podman.write(".config/containers/auth.json", auths.to_string());
    podman.ok(&push);

    let docker = desk();
    docker.write(".docker/config.json", r#"{"credsStore": "desk"}"#);
    // The helper is run as `docker-credential-desk get`, and so sh reads the file `get`.
    let answer = format!(r#"{{"Username": "{user}", "Secret": "{password}"}}"#);
    docker.write("get", format!("read -r server; [ \"$server\" = {host} ] && echo '{answer}'"));
    std::os::unix::fs::symlink("/bin/sh", docker.path("docker-credential-desk")).expect("it can be linked");
    exits(0, docker.command(&push).env("PATH", docker.path("")));

    let mirrored = format!("[[registry]]\nprefix = \"origin.invalid\"\nlocation = \"{host}\"\n");
    docker.write(".config/containers/registries.conf", mirrored);
    exits(0, docker.command("validate origin.invalid/private:1").env("PATH", docker.path("")));
}
