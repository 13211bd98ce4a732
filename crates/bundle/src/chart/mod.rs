//! Helm's charts: what goes into `helm template`, and the objects that come out.
//!
//! A [`Chart`] is rendered twice. [`Output`] reads both results, and whatever differs is [`Generated`].

mod generated;
mod output;

use std::collections::BTreeMap;
use std::io;

use flate2::Compression;
use flate2::write::GzEncoder;
use olm_fbc::Limits;
use olm_fbc::helm::{ChartVersion, Location};
use serde_json::{Map, Value};

pub use self::generated::{Before, Generated, Identity, is_generated};
pub use self::output::Output;
use crate::config::Config;
use crate::load::Reader;
use crate::{ConfigError, Finding, Findings, InstallModes, InvalidBundle, Object, Options, Origin};

/// The key of the Secret that holds a release's notes.
pub const NOTES: &str = "NOTES.txt";
const METADATA: &str = "Chart.yaml";
const NOTES_PREFIX: &str = "olm-notes-";
/// `helm template` prints no notes, so a template of ours puts them into a Secret. They may hold passwords.
const NOTES_TEMPLATE: &str = r#"{{- with include (print $.Template.BasePath "/NOTES.txt") $ | replace "<no value>" "" | trim }}
apiVersion: v1
kind: Secret
metadata:
  name: olm-notes-{{ $.Release.Name }}
data:
  NOTES.txt: {{ b64enc . | quote }}
{{- end }}
"#;

/// The files of a chart.
pub struct Chart {
    /// From the folder that has Chart.yaml.
    files: BTreeMap<String, Vec<u8>>,
    /// What that says.
    pub metadata: ChartVersion,
}

/// The name of the Secret with a release's notes.
pub fn notes_secret(release: &str) -> String {
    format!("{NOTES_PREFIX}{release}")
}

impl Chart {
    /// Whether these files are a chart, by themselves or, as Helm packages it, in one folder.
    pub fn is_among<'a>(paths: impl Iterator<Item = &'a String> + Clone) -> bool {
        root(paths).is_some()
    }

    /// Reads Chart.yaml. The rest is Helm's to read.
    pub fn load(files: BTreeMap<String, Vec<u8>>, limits: Limits) -> Result<Self, InvalidBundle> {
        let invalid =
            |finding: Finding| InvalidBundle(Findings { errors: vec![finding], ..Findings::default() });
        let fault = |fault: &str| invalid(Origin::file(METADATA).finding(fault));
        let skipped = root(files.keys()).ok_or_else(|| fault("it is missing, so this is no chart"))?.len();
        let files: BTreeMap<_, _> =
            files.into_iter().map(|(path, bytes)| (path[skipped..].into(), bytes)).collect();
        let mut documents = Reader::new(limits).documents(METADATA, &files[METADATA]).map_err(invalid)?;
        let (_, metadata) = documents.pop().ok_or_else(|| fault("it is empty"))?;
        if metadata["type"] == "library" {
            return Err(fault("a library chart can't be installed"));
        }
        let metadata =
            ChartVersion::new(metadata).ok_or_else(|| fault("its version must be one such as 1.2.3"))?;
        Ok(Self { files, metadata })
    }

    /// Its catalog entry, as one version of a package.
    pub fn blob(&self, package: &str, image: &str) -> olm_fbc::Bundle {
        self.metadata.bundle(package, Location { image: image.into(), digest: None })
    }

    /// One of its files.
    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.files.get(path).map(Vec::as_slice)
    }

    /// The package that Helm is given. A folder would do no good, since Helm would apply .helmignore once more.
    pub fn package(&self) -> io::Result<Vec<u8>> {
        let has_notes = self.files.contains_key(&format!("templates/{NOTES}"));
        // Helm runs templates in reverse order of their names, so this one changes nothing for the others.
        let notes = has_notes.then_some(("templates/NOTES.olm.yaml", NOTES_TEMPLATE.as_bytes()));
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, bytes) in self.files.iter().map(|(path, bytes)| (path.as_str(), &bytes[..])).chain(notes) {
            let mut header = tar::Header::new_gnu();
            header.set_mode(0o644);
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, format!("chart/{path}"), bytes)?;
        }
        tar.into_inner()?.finish()
    }

    /// The lines of its templates that may ask which APIs are served.
    pub fn questions_about_apis(&self) -> String {
        let templates = self.files.iter().filter(|(path, _)| path.contains("templates/"));
        let texts = templates.filter_map(|(_, bytes)| str::from_utf8(bytes).ok());
        let lines = texts.flat_map(|text| text.split_inclusive('\n'));
        lines.filter(|line| line.contains("APIVersions") || line.contains("apiVersions.has")).collect()
    }
}

/// Configuration that suits a chart, as far as that is known without Helm.
pub struct Settings(Config);

impl Settings {
    /// A chart takes `values` and `deploymentConfig`.
    pub fn parse(config: &Map<String, Value>, namespace: &str) -> Result<Self, ConfigError> {
        let config = Config::parse(config, InstallModes { all: true, ..Default::default() }, namespace)?;
        match config.values {
            Value::Null | Value::Object(_) => Ok(Self(config)),
            _ => Err("field \"values\" must be a map".to_owned().into()),
        }
    }

    /// What Helm is given.
    pub fn values(&self) -> &Value {
        &self.0.values
    }

    /// Applies the rest. A template may put a value into any object, so each gets the salt.
    pub fn apply(&self, options: &Options, objects: &mut [Object]) {
        self.0.apply_to_deployments(None, objects);
        for object in objects.iter_mut().filter(|it| it.kind() != "CustomResourceDefinition") {
            options.salt.iter().for_each(|salt| object.annotate(olm_api::keys::SALT, salt));
        }
    }
}

fn root<'a>(mut paths: impl Iterator<Item = &'a String> + Clone) -> Option<&'a str> {
    if paths.clone().any(|path| path == METADATA) {
        return Some("");
    }
    let is_top = |folder: &&str| folder.ends_with('/') && folder.matches('/').count() == 1;
    let folder = paths.clone().filter_map(|path| path.strip_suffix(METADATA)).find(is_top)?;
    paths.all(|path| path.starts_with(folder)).then_some(folder)
}

fn is_notes(object: &Object) -> bool {
    object.kind() == "Secret" && object.name().starts_with(NOTES_PREFIX)
}
