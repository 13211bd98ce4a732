//! Fetches the files of a run, through a pod that mounts its folder.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, DeleteParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use olm_api::ExtensionAction;
use olm_api::action::Files;
use olm_bundle::actions::FILES_FOLDER;
use olm_bundle::fields::text;
use olm_cluster::kinds;
use olm_plan::readiness;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_util::io::SyncIoBridge;

use crate::connection::Connection;

const CONTROLLER: &str = "operator-controller-controller-manager";
const START_TIME: Duration = Duration::from_secs(300);
/// It ends by itself if the plugin is killed.
const POD_SECONDS: u32 = 6 * 3600;

/// Writes the files into `folder`, and gives their paths. `image` stands in for the controller's.
pub async fn download(
    cluster: &Connection,
    run: &ExtensionAction,
    folder: &Path,
    image: Option<&str>,
) -> Result<Vec<PathBuf>> {
    let files = run.status.as_ref().and_then(|status| status.files.as_ref());
    let files = files.with_context(|| format!("run {} has left no files", run.name_any()))?;
    let image = match image {
        Some(image) => image.to_owned(),
        None => {
            controller_image(cluster).await.context("cannot find the controller's image: pass --image")?
        }
    };
    let job = super::job(cluster, run).await?.unwrap_or_default();
    let pod = serde_json::from_value(courier(run, files, &image, &job["spec"]["template"]["spec"]))?;
    let api = Api::<Pod>::namespaced(cluster.client.clone(), &run.namespace().unwrap_or_default());
    let pod = api.create(&PostParams::default(), &pod).await?;
    let received = tokio::select! {
        received = receive(cluster, &api, &pod, folder) => received,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    let deleted = api.delete(&pod.name_any(), &DeleteParams::default()).await;
    let received = received.with_context(|| format!("cannot fetch the files of run {}", run.name_any()))?;
    deleted
        .map(|_| received)
        .with_context(|| format!("the files are fetched, but pod {} is left", pod.name_any()))
}

async fn controller_image(cluster: &Connection) -> Result<String> {
    let target = kinds::DEPLOYMENT.object(cluster.flags.system_namespace(), CONTROLLER);
    let deployment: Value =
        cluster.reader.get(&target).await?.with_context(|| format!("there is no {target}"))?;
    Ok(text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]).into())
}

/// A pod that may run wherever the Job's could, as the same user, so that it can read what that wrote.
fn courier(run: &ExtensionAction, files: &Files, image: &str, job: &Value) -> Value {
    let mut security = job["containers"][0]["securityContext"].clone();
    let is_set = |field| [&security, &job["securityContext"]].iter().any(|context| !context[field].is_null());
    if !is_set("runAsUser") && !is_set("runAsNonRoot") {
        olm_bundle::fields::set(&mut security, &[], "runAsUser", 0);
    }
    let container = json!({
        "name": "files",
        "image": image,
        "args": ["idle"],
        "securityContext": security,
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "128Mi"}},
        "volumeMounts": [{"name": "files", "mountPath": FILES_FOLDER, "subPath": files.path, "readOnly": true}],
    });
    let mut spec = json!({
        "containers": [container],
        "volumes": [{"name": "files", "persistentVolumeClaim": {"claimName": files.claim}}],
        "restartPolicy": "Never",
        "activeDeadlineSeconds": POD_SECONDS,
        "automountServiceAccountToken": false,
    });
    for field in ["securityContext", "nodeSelector", "tolerations", "affinity", "imagePullSecrets"] {
        spec[field] = job[field].clone();
    }
    json!({"metadata": {"generateName": "olm-download-", "ownerReferences": [run.owner_ref(&())]}, "spec": spec})
}

async fn receive(cluster: &Connection, api: &Api<Pod>, pod: &Pod, folder: &Path) -> Result<Vec<PathBuf>> {
    await_start(cluster, pod).await?;
    let command = ["/operator-controller", "send-files", FILES_FOLDER];
    let params = AttachParams::default().max_stdout_buf_size(1 << 20).max_stderr_buf_size(64 << 10);
    let mut process = api.exec(&pod.name_any(), command, &params).await?;
    let streams = process.stdout().zip(process.stderr()).zip(process.take_status());
    let ((archive, mut errors), status) = streams.context("the pod gives no output")?;
    let (archive, folder) = (SyncIoBridge::new(archive), folder.to_owned());
    let unpacked = tokio::task::spawn_blocking(move || unpack(archive, &folder)).await?;
    // Without a reader the connection ends, so there is no status to wait for.
    if unpacked.is_err() {
        process.abort();
    }
    let mut said = String::new();
    errors.read_to_string(&mut said).await.ok();
    ensure!(said.is_empty(), "{}", said.trim());
    let paths = unpacked?;
    ensure!(status.await.and_then(|it| it.status).as_deref() == Some("Success"), "the transfer broke off");
    Ok(paths)
}

async fn await_start(cluster: &Connection, pod: &Pod) -> Result<()> {
    let (target, start) = (kinds::POD.object_of(&pod.metadata), tokio::time::Instant::now());
    loop {
        let live: Value =
            cluster.reader.get(&target).await?.with_context(|| format!("{target} was deleted"))?;
        match text(&live["status"]["phase"]) {
            "Running" => return Ok(()),
            "Pending" | "" if start.elapsed() < START_TIME => {
                tokio::time::sleep(Duration::from_millis(500)).await
            }
            _ => {
                let trouble = readiness::trouble(&target, &cluster.reader).await.ok().flatten();
                bail!(
                    "{target} does not run{}",
                    trouble.map(|it| format!(": {}", it.message)).unwrap_or_default()
                );
            }
        }
    }
}

/// Takes plain files alone, within `folder`, and replaces none. A file gets its name only once it is whole.
fn unpack(archive: impl Read, folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut archive, mut paths) = (tar::Archive::new(archive), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if !kind.is_file() && !kind.is_gnu_sparse() {
            continue;
        }
        let parts = name.components().filter(|part| *part != std::path::Component::CurDir);
        ensure!(
            parts.clone().all(|part| matches!(part, std::path::Component::Normal(_))),
            "{} is not within the run's folder",
            name.display()
        );
        let path = folder.join(parts.collect::<PathBuf>());
        let mut write = || {
            let parent = path.parent().unwrap_or(folder);
            std::fs::create_dir_all(parent)?;
            // Only its owner may read a temporary file, which suits a backup.
            let (mut file, size) = (tempfile::NamedTempFile::new_in(parent)?, entry.size());
            ensure!(std::io::copy(&mut entry, &mut file)? == size, "the transfer broke off");
            file.persist_noclobber(&path).map_err(|error| error.error)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        paths.push(path);
    }
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink())?;
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use tar::EntryType::{Regular, Symlink};

    use super::*;

    fn archive(entries: &[(&str, tar::EntryType)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, kind) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(4);
            header.set_cksum();
            builder.append(&header, &b"data"[..]).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn only_whole_plain_files_arrive_and_none_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let (folder, sound) =
            (&directory.path().join("to"), archive(&[("link", Symlink), ("./a/dump", Regular)]));
        assert!(unpack(&sound[..1538], folder).is_err());
        assert_eq!(unpack(&sound[..], folder).unwrap(), [folder.join("a/dump")]);
        assert!(unpack(&sound[..], folder).is_err());
        for name in ["../out", "/out"] {
            assert!(unpack(&archive(&[(name, Regular)])[..], folder).is_err());
        }
        assert_eq!([directory.path(), folder].map(|it| it.read_dir().unwrap().count()), [1, 1]);
    }
}
