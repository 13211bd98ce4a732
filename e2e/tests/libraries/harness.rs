//! The promises that the harness makes to other tests.

use std::{
    env,
    io::{BufRead, BufReader, Read},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use olm_e2e::{Bundle, Cluster, Process, Registry, condition, json, sample_catalog, scratch_dir, until};

#[test]
fn deployments_become_available_unless_they_are_never_ready() {
    let cluster = Cluster::shared();
    cluster.namespace("marked");
    for (bundle, available) in
        [(Bundle::new("well", "1.0.0"), "True"), (Bundle::new("ill", "1.0.0").never_ready(), "False")]
    {
        let spec = &bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"];
        let deployment = json!({"metadata": {"name": bundle.package}, "spec": spec});
        let path = cluster.create("/apis/apps/v1/namespaces/marked/deployments", deployment);
        let marked = cluster.wait_for(&path, "Progressing", "True");
        assert_eq!(condition(&marked, "Available")["status"], available);
    }
    cluster.remove("/api/v1/namespaces/marked");
}

#[test]
fn the_samples_make_a_catalog() {
    let pushed = Registry::shared().push("samples:1", &sample_catalog(Registry::shared()));
    let files = crate::pull(&crate::puller(), &pushed.pinned).unwrap();
    let larder = olm_fbc::Package::from_lines("larder", &files["configs/larder/catalog.json"]).unwrap();
    assert_eq!(larder.default_channel, "stable");
    assert_eq!(files.len(), 5);
}

/// Runs this binary again as the victim, which is the same test with `VICTIM` set.
#[test]
fn nothing_outlives_a_killed_test() {
    if env::var_os("VICTIM").is_some() {
        let (directory, port) = (scratch_dir("victim"), olm_e2e::free_port());
        let mut crane = Command::new(olm_e2e::tools::find("crane").unwrap());
        crane.args(["registry", "serve", &format!("--address=127.0.0.1:{port}")]);
        let _crane = Process::spawn(crane, &directory.path().join("log"));
        eprintln!("{port} {}", directory.path().display());
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let mut victim = Command::new(env::current_exe().unwrap())
        .args(["--nocapture", "nothing_outlives_a_killed_test"])
        .env("VICTIM", "1")
        .env_remove("OLM_E2E_KEEP")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(victim.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (port, directory) = line.split_once(' ').unwrap();
    let listening = || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok();
    until("the victim's child to start", listening);

    victim.kill().unwrap();
    victim.wait().unwrap();
    until("its child and its files to go", || {
        !listening() && !Path::new(directory).parent().unwrap().exists()
    });
}
