//! A folder with a small, faultless bundle, and the plugin to run in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use olm_e2e::{Plugin, Ran, Value, World, scratch_dir};
use tempfile::TempDir;

pub const CSV: &str = "bundle/manifests/csv.yaml";
pub const CRD: &str = "bundle/manifests/crd.yaml";
pub const ANNOTATIONS: &str = "bundle/metadata/annotations.yaml";
pub const FILES: [(&str, &str); 3] = [
    (CSV, include_str!("fixtures/csv.yaml")),
    (CRD, include_str!("fixtures/crd.yaml")),
    (ANNOTATIONS, include_str!("fixtures/annotations.yaml")),
];

pub struct Project {
    folder: TempDir,
    plugin: Plugin,
}

impl Project {
    /// With no files, and no cluster.
    pub fn empty() -> Self {
        let folder = scratch_dir("project");
        let plugin = Plugin { kubeconfig: folder.path().join("none"), cache: folder.path().join(".cache") };
        Self { folder, plugin }
    }

    /// With a bundle of this package in `bundle/`.
    pub fn of(package: &str) -> Self {
        let project = Self::empty();
        for (path, content) in FILES {
            project.write(path, content.replace("yoyo", package));
        }
        project
    }

    pub fn in_world(self, world: &World) -> Self {
        Self { plugin: world.plugin(), ..self }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).expect("the file is there")
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("it has a folder")).expect("the folder can be made");
        fs::write(path, content).expect("the file can be written");
    }

    /// The one document of a YAML file.
    pub fn yaml(&self, path: &str) -> Value {
        serde_saphyr::from_str(&self.read(path)).expect("the file is YAML")
    }

    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        let content = self.read(path);
        assert!(content.contains(from), "{path} lacks {from:?}");
        self.write(path, content.replace(from, to));
    }

    /// The plugin with these space-separated arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.plugin.command(&line.split_whitespace().collect::<Vec<_>>());
        command.current_dir(self.folder.path());
        command
    }

    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> Ran {
        let output = self.command(line).output().expect("the plugin starts");
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        assert_eq!(output.status.code(), Some(code), "{line}:\n{stdout}{stderr}");
        Ran { code: Some(code), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.exits(0, line).stdout
    }

    #[track_caller]
    pub fn json(&self, code: i32, line: &str) -> Value {
        serde_json::from_str(&self.exits(code, line).stdout).expect("the plugin prints JSON")
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, why: &str) {
        let said = self.exits(1, line).stderr;
        assert!(said.contains(why), "{line} should say {why:?}:\n{said}");
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
