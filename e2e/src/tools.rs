//! Finds the programs that the harness runs.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// The programs that a cluster, a registry and the chart need.
pub const REQUIRED: [&str; 7] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "crane", "helm", "cosign"];

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("e2e/ is inside the repository")
}

/// Where `cargo xtask` installs the tools that the machine lacks.
pub fn cache() -> PathBuf {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    set("OLM_TOOLS_DIR").unwrap_or_else(|| {
        let caches = set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        caches.unwrap_or_else(|| repository().join("target")).join("olm-rs/tools-1.34")
    })
}

/// Looks in `KUBEBUILDER_ASSETS`, `PATH` and the cache.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let directories = assets.into_iter().chain(env::split_paths(&path)).chain([cache()]);
    directories.map(|directory| directory.join(name)).find(|candidate| candidate.is_file())
}

/// Chromium and its driver, if the machine has both. Nothing installs them.
pub fn browser() -> Option<[PathBuf; 2]> {
    Some([find("chromium").or_else(|| find("chromium-browser"))?, find("chromedriver")?])
}

pub(crate) fn tool(name: &str) -> PathBuf {
    find(name).unwrap_or_else(|| panic!("{name} is not installed: run `cargo xtask tools`"))
}

/// `PATH`, with the folder of Helm before the rest.
pub(crate) fn path_with_helm() -> OsString {
    let (helm, path) = (find("helm"), env::var_os("PATH").unwrap_or_default());
    let folders =
        helm.as_deref().and_then(Path::parent).map(Path::to_owned).into_iter().chain(env::split_paths(&path));
    env::join_paths(folders).unwrap_or(path)
}

static BINARIES: OnceLock<PathBuf> = OnceLock::new();

/// Has [`binary`] look in `directory`, whatever the environment says. Only the first call counts.
pub fn use_binaries_in(directory: PathBuf) {
    BINARIES.get_or_init(|| directory);
}

/// One of the project's own programs, as Cargo last built it.
pub fn binary(name: &str) -> PathBuf {
    let own = env::current_exe().expect("the running program has a path");
    let directories = match BINARIES.get().cloned().or_else(|| env::var_os("OLM_BIN_DIR").map(PathBuf::from))
    {
        Some(directory) => vec![directory],
        // A test binary is one level down, in deps/.
        None => own.ancestors().skip(1).take(2).map(Path::to_owned).collect(),
    };
    (directories.iter().map(|directory| directory.join(name)).find(|candidate| candidate.is_file()))
        .unwrap_or_else(|| {
            panic!("{name} is not in {directories:?}: run `cargo build`, or `cargo xtask test`")
        })
}
