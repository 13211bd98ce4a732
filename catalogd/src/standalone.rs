//! `catalogd serve`: the same API without a cluster, for CI jobs, mirrors and authors.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, ensure};
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use olm_service::{
    auth::Authorizer,
    flags::{BindAddress, duration},
    listener::Listener,
    logging::LogFlags,
    pki, shutdown,
    tls::{Identity, ProfileFlags},
};
use prometheus_client::registry::Registry;

use crate::{
    engine::{Engine, Tuning},
    failure::Failure,
    loader::Loader,
    roster::is_catalog_name,
    source::{Handling, Source},
};

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct Options {
    /// A catalog's name, and a directory, a catalog file, a tarball or an image
    #[arg(value_name = "NAME=SOURCE", required = true, value_parser = named_source)]
    catalogs: Vec<(String, Source)>,
    /// Where the API is served; port 0 takes any free one
    #[arg(long, visible_alias = "listen", value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    catalogs_server_addr: BindAddress,
    /// Where content and generated credentials are kept [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Who may read catalogs
    #[arg(long, value_name = "MODE", default_value = "token-file")]
    auth: Auth,
    /// Tokens that may read, one a line [default: one is generated]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serving certificate chain in PEM [default: one is generated]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    pull: olm_service::pulling::PullFlags,
    /// How often files are checked for changes
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    reload_interval: Duration,
    /// How often an image's tag is looked up again
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    poll_interval: Duration,
    #[command(flatten)]
    tls_profile: ProfileFlags,
    #[command(flatten)]
    log: LogFlags,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Auth {
    /// Those who have a token from --token-file
    TokenFile,
    /// Everyone
    None,
}

fn named_source(text: &str) -> Result<(String, Source), String> {
    match text.split_once('=') {
        Some((name, source)) if is_catalog_name(name) => Ok((name.into(), source.parse()?)),
        Some(_) => Err("the name must be a DNS subdomain: lowercase letters, digits, '-' and '.'".into()),
        None => Err("expected NAME=SOURCE, such as local=./catalog".into()),
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    options.log.init();
    let names = options.catalogs.iter().map(|(name, _)| name.clone()).collect_vec();
    ensure!(names.iter().all_unique(), "two catalogs have the same name");
    let shutdown = shutdown::on_signal()?;
    let temporary;
    let directory = match &options.cache_dir {
        Some(directory) => directory,
        None => {
            temporary = tempfile::Builder::new().prefix("catalogd-").tempdir()?;
            temporary.path()
        }
    };
    fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    ensure_apart(directory, &options.catalogs)?;

    let (authorizer, token_file) = authorizer(&options, directory)?;
    let store = Engine::open_store(directory).await?;
    let engine =
        Engine::start(&options.tuning, store, &options.pull, None, authorizer, &mut Registry::default())?;
    for stale in engine.loader.store.names().iter().filter(|name| !names.contains(name)) {
        engine.loader.withdraw(stale).await?;
    }
    engine.roster.replace(names.clone());
    let (identity, authority) = identity(&options, directory).await?;
    let listener = Listener::bind(&options.catalogs_server_addr).await?;
    let address = listener.address();
    let listener =
        listener.tls(options.tls_profile.profile()?.server(identity)?).limits(options.tuning.client_limits());

    let keep = async {
        let first =
            options.catalogs.iter().map(|(name, source)| first_load(&engine.loader, name, source, directory));
        let settled = try_join_all(first).await?;
        let trust = authority.map(|path| format!(" --cacert {}", quoted(&path))).unwrap_or_default();
        let token =
            token_file.map(|path| format!(" -H \"Authorization: Bearer $(tail -n1 {})\"", quoted(&path)));
        for name in &names {
            let url = format!("https://{address}/catalogs/{name}/api/v1/packages");
            writeln!(io::stdout(), "curl{trust}{} {url}", token.as_deref().unwrap_or_default())?;
        }
        let catalogs = options.catalogs.iter().zip(settled);
        join_all(
            catalogs.map(|((name, source), loaded)| reload(&engine.loader, name, source, loaded, &options)),
        )
        .await;
        anyhow::Ok(())
    };
    tokio::select! {
        () = listener.serve(engine.router, shutdown) => Ok(()),
        failed = keep => failed,
    }
}

/// Or else the store's own files would be read as a catalog.
fn ensure_apart(cache: &Path, catalogs: &[(String, Source)]) -> anyhow::Result<()> {
    let cache = fs::canonicalize(cache)?;
    for (name, source) in catalogs {
        let inside = matches!(source, Source::Local(path) if fs::canonicalize(path).is_ok_and(|it| cache.starts_with(it)));
        ensure!(
            !inside,
            "the cache directory {} is inside catalog {name:?}: set --cache-dir",
            cache.display()
        );
    }
    Ok(())
}

/// A catalog that has never loaded ends the program, which is what a CI job needs.
async fn first_load(
    loader: &Loader,
    name: &str,
    source: &Source,
    cache: &Path,
) -> anyhow::Result<Result<(), Failure>> {
    // The store knows an image by its digest alone, so this notes the reference that led to it.
    let note = cache.join(format!("{name}.image"));
    let reference = if let Source::Image(image) = source { image.to_string() } else { String::new() };
    if let Some(held) = loader.store.get(name)
        && !reference.is_empty()
        && fs::read_to_string(&note).is_ok_and(|noted| noted == reference)
        && loader.sources.still_trusts(&held.origin, &Handling::default()).await.is_ok()
    {
        // What is stored can be served at once, whatever state the registry is in.
        return Ok(Err(Failure::Transient("the registry has not been asked yet".into())));
    }
    fs::remove_file(&note).ok();
    load(loader, name, source).await.map_err(|failure| anyhow!("catalog {name:?}: {failure}"))?;
    if !reference.is_empty() {
        write_private(&note, reference.as_bytes())?;
    }
    Ok(Ok(()))
}

async fn reload(
    loader: &Loader,
    name: &str,
    source: &Source,
    mut last: Result<(), Failure>,
    options: &Options,
) {
    let (retry, mut failures) = (options.reload_interval, 0);
    let interval = if matches!(source, Source::Local(_)) { retry } else { options.poll_interval };
    loop {
        let served = loader.store.get(name);
        served.iter().for_each(|catalog| catalog.content.prepare_forms());
        failures = if last.is_ok() { 0 } else { failures + 1 };
        let pause =
            if last.is_ok() { interval } else { interval.min(retry * 2_u32.pow((failures - 1).min(16))) };
        match served {
            Some(catalog) => drop(tokio::time::timeout(pause, catalog.content.retirement()).await),
            None => tokio::time::sleep(pause).await,
        }
        let outcome = load(loader, name, source).await;
        if let Some(failure) = outcome.as_ref().err().filter(|_| outcome != last) {
            tracing::warn!(
                catalog = name,
                error = failure.to_string(),
                "cannot reload: the last good content stays"
            );
        }
        last = outcome;
    }
}

async fn load(loader: &Loader, name: &str, source: &Source) -> Result<(), Failure> {
    loader.publish(name, loader.fetch(name, source, &Handling::default()).await?).await.map(drop)
}

fn authorizer(options: &Options, directory: &Path) -> anyhow::Result<(Authorizer, Option<PathBuf>)> {
    if options.auth == Auth::None {
        ensure!(options.token_file.is_none(), "--token-file has no effect with --auth=none");
        return Ok((Authorizer::open(), None));
    }
    let path = options.token_file.clone().unwrap_or_else(|| directory.join("token"));
    if options.token_file.is_none() && fs::metadata(&path).map_or(true, |file| file.len() == 0) {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).map_err(|_| anyhow!("the system has no source of randomness"))?;
        write_private(&path, format!("{}\n", hex::encode(secret)).as_bytes())?;
    }
    let authorizer =
        Authorizer::token_file(path.clone()).with_context(|| format!("cannot use {}", path.display()))?;
    Ok((authorizer, Some(path)))
}

/// The certificate, and if it was generated, the file with its CA. The keys never reach the disk.
async fn identity(options: &Options, directory: &Path) -> anyhow::Result<(Arc<Identity>, Option<PathBuf>)> {
    if let (Some(chain), Some(key)) = (&options.tls_cert, &options.tls_key) {
        return Ok((Identity::from_files(chain, key).await?, None));
    }
    let mut names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
    if let BindAddress::Host(host, _) = &options.catalogs_server_addr {
        names.extend(Some(host.clone()).filter(|host| !names.contains(host)));
    }
    let issued = pki::issue(&names, CERTIFICATE_LIFETIME, SystemTime::now())?;
    let authority = directory.join(pki::CA_CRT);
    fs::write(&authority, &issued[pki::CA_CRT])
        .with_context(|| format!("cannot write {}", authority.display()))?;
    Ok((Identity::from_pem(&issued[pki::TLS_CRT], &issued[pki::TLS_KEY])?, Some(authority)))
}

fn write_private(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(bytes))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// For a POSIX shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
