//! One run of `helm template`.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, io};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::{Error, Limits, Request, redaction};

const CHART: &str = "chart.tgz";
const MESSAGE_BYTES: u64 = 1 << 20;

/// The child has no PATH, so ours is searched here.
pub fn find() -> Result<PathBuf, Error> {
    let (folders, name) =
        (env::var_os("PATH").unwrap_or_default(), format!("helm{}", env::consts::EXE_SUFFIX));
    let found = env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file());
    Ok(std::path::absolute(found.ok_or(Error::Missing)?)?)
}

pub async fn run(helm: &Path, chart: &[u8], request: &Request, limits: Limits) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir()?;
    tokio::fs::write(folder.path().join(CHART), chart).await?;
    let mut child = Command::new(helm)
        .args(arguments(request))
        .env_clear()
        .current_dir(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    // Helm reads the values before it opens the chart, so the limits are in force by then.
    confine(&child, limits)?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If it has ended already, its message says why.
            drop(stdin.write_all(as_yaml(&request.values).as_bytes()).await);
        }
        Ok(())
    };
    let too_large = Error::TooLarge(limits.output >> 20);
    let output = async {
        let output = read(stdout, limits.output + 1).await?;
        if output.len() as u64 > limits.output { Err(too_large) } else { Ok(output) }
    };
    let message = async { Ok(read(stderr, MESSAGE_BYTES).await?) };
    let all = async {
        let ((), output, message) = tokio::try_join!(feed, output, message)?;
        Ok::<_, Error>((child.wait().await?, output, message))
    };
    let ended = tokio::time::timeout(limits.time, all).await;
    let (status, output, message) = ended.map_err(|_| Error::TooSlow(limits.time.as_secs()))??;
    let message = String::from_utf8_lossy(&message);
    // Helm exits with 1. Go's runtime exits with 2 when it gets no memory, and starts its last words so.
    let is_starved =
        ["out of memory", "cannot allocate memory", "stack overflow"].map(|it| message.contains(it));
    match (status.code(), message.find("Error: ")) {
        (Some(0), _) => Ok(output),
        (Some(2), _) if is_starved.contains(&true) => Err(Error::TooHungry(limits.memory >> 20)),
        (Some(1), Some(at)) => Err(Error::Failed(redaction::explain(&message[at..], &request.values))),
        _ => Err(Error::Unreachable(format!("it ended with {status}"))),
    }
}

/// Always as for an install. An upgrade's templates would expect `lookup` to find the release's passwords.
fn arguments(request: &Request) -> Vec<String> {
    let Request { release, namespace, kubernetes, apis, include_crds, .. } = request;
    let flags = (!kubernetes.is_empty()).then(|| format!("--kube-version={kubernetes}"));
    let flags = flags
        .into_iter()
        .chain([format!("--namespace={namespace}")])
        .chain(apis.iter().map(|api| format!("--api-versions={api}")));
    let flags = flags.chain(include_crds.then(|| "--include-crds".into()));
    let rest = ["--values=-", "--", release, CHART].map(str::to_owned);
    ["template".to_owned()].into_iter().chain(flags).chain(rest).collect()
}

/// JSON is YAML, but for the characters that YAML allows only as escapes.
fn as_yaml(values: &serde_json::Value) -> String {
    let mut yaml = String::new();
    for c in values.as_object().map_or("{}".into(), |_| values.to_string()).chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(c));
            }
            c => yaml.push(c),
        }
    }
    yaml
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// The limit on processor time ends a child whose parent has died.
#[cfg(target_os = "linux")]
fn confine(child: &Child, limits: Limits) -> io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return Ok(()) };
    let seconds = 4 * limits.time.as_secs().max(1);
    for (resource, most) in [(Resource::Data, limits.memory), (Resource::Cpu, seconds), (Resource::Core, 0)] {
        prlimit(Some(pid), resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn confine(_: &Child, _: Limits) -> io::Result<()> {
    Ok(())
}
