//! What a catalog says about a bundle: its `olm.bundle` blob, as `opm render` writes it.

use std::collections::BTreeSet;
use std::iter::once;

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_api::keys;
use olm_fbc::{Icon, Property, RelatedImage};
use serde_json::value::to_raw_value;
use serde_json::{Map, Value, json};

use crate::Bundle;
use crate::fields::{is_empty, items, set, text};

/// The members of `olm.csv.metadata`, and where the CSV has them.
const METADATA: [(&str, &str); 14] = [
    ("annotations", "/metadata/annotations"),
    ("apiServiceDefinitions", "/spec/apiservicedefinitions"),
    ("crdDescriptions", "/spec/customresourcedefinitions"),
    ("description", "/spec/description"),
    ("displayName", "/spec/displayName"),
    ("installModes", "/spec/installModes"),
    ("keywords", "/spec/keywords"),
    ("labels", "/metadata/labels"),
    ("links", "/spec/links"),
    ("maintainers", "/spec/maintainers"),
    ("maturity", "/spec/maturity"),
    ("minKubeVersion", "/spec/minKubeVersion"),
    ("nativeAPIs", "/spec/nativeAPIs"),
    ("provider", "/spec/provider"),
];

impl Bundle {
    /// The catalog entry of the bundle in `image`, with an `olm.csv.metadata` property to describe it.
    pub fn blob(&self, image: &str) -> olm_fbc::Bundle {
        let members = METADATA.iter().filter_map(|(key, pointer)| {
            let value = self.csv().pointer(pointer).filter(|value| !is_empty(value))?;
            Some(((*key).to_owned(), value.clone()))
        });
        let mut metadata: Map<String, Value> = members.collect();
        // Readers expect strings, and these are the ones that an install would use.
        if let Some(annotations) = metadata.get_mut("annotations") {
            *annotations = json!(self.csv.metadata.annotations);
        }
        if let Some(values) = self.values() {
            let annotations = metadata.entry("annotations").or_insert(Value::Null);
            set(annotations, &[], keys::VALUES_SCHEMA, values.schema.to_string());
        }
        let mut blob = self.bare_blob(image);
        blob.properties.push(property(Property::CSV_METADATA, &metadata.into()));
        blob
    }

    /// The catalog entry with each manifest in an `olm.bundle.object` property. `image` may be empty.
    pub fn blob_with_objects(&self, image: &str) -> olm_fbc::Bundle {
        let mut csv = self.csv().clone();
        self.values().inspect(|values| csv.annotate(keys::VALUES_SCHEMA, &values.schema.to_string()));
        let objects = once(&csv).chain(self.objects());
        let encoded = objects.map(|object| BASE64_STANDARD.encode(Value::to_string(object)));
        let mut blob = self.bare_blob(image);
        for data in BTreeSet::from_iter(encoded) {
            blob.properties.push(property(Property::BUNDLE_OBJECT, &json!({"data": data})));
        }
        blob
    }

    /// The CSV's first icon.
    pub fn icon(&self) -> Option<Icon> {
        let icon = &self.csv()["spec"]["icon"][0];
        let [base64data, mediatype] = ["base64data", "mediatype"].map(|key| text(&icon[key]).to_owned());
        (!base64data.is_empty()).then_some(Icon { base64data, mediatype })
    }

    fn bare_blob(&self, image: &str) -> olm_fbc::Bundle {
        let mut properties = self.declared_properties();
        if !properties.iter().any(|property| property.kind == Property::PACKAGE) {
            let mut package = json!({"packageName": self.package(), "version": self.version()});
            match &self.csv()["spec"]["release"] {
                Value::Number(release) => package["release"] = release.to_string().into(),
                release if !is_empty(release) => package["release"] = release.clone(),
                _ => {}
            }
            properties.push(property(Property::PACKAGE, &package));
        }
        properties.extend(self.apis().chain(self.dependencies.iter().map(requirement)));
        properties.sort_by(|a, b| (&a.kind, a.value.get()).cmp(&(&b.kind, b.value.get())));
        properties.dedup_by(|a, b| a.kind == b.kind && a.value.get() == b.value.get());
        olm_fbc::Bundle {
            name: self.name().to_owned(),
            package: self.package().to_owned(),
            image: image.to_owned(),
            properties,
            related_images: self.related_images(image),
        }
    }

    fn declared_properties(&self) -> Vec<Property> {
        let declared: Value = self.properties().and_then(|json| json.parse().ok()).unwrap_or_default();
        items(&declared).iter().map(|entry| property(text(&entry["type"]), &entry["value"])).collect()
    }

    fn apis(&self) -> impl Iterator<Item = Property> {
        let gvk = |kind, group: &str, named: &Value, version: &Value| {
            property(kind, &json!({"group": group, "kind": text(&named["kind"]), "version": text(version)}))
        };
        let crds = self.objects().iter().filter(|object| object.kind() == "CustomResourceDefinition");
        let shipped = crds.map(|crd| &crd["spec"]).flat_map(move |spec| {
            let versions = items(&spec["versions"]).iter();
            versions.map(move |it| gvk(Property::GVK, text(&spec["group"]), &spec["names"], &it["name"]))
        });
        let spec = &self.csv()["spec"];
        let required = items(&spec["customresourcedefinitions"]["required"]).iter().map(move |crd| {
            let group = text(&crd["name"]).split_once('.').map_or("", |(_, group)| group);
            gvk(Property::GVK_REQUIRED, group, crd, &crd["version"])
        });
        let services = [("owned", Property::GVK), ("required", Property::GVK_REQUIRED)];
        let services = services.into_iter().flat_map(move |(list, kind)| {
            let apis = items(&spec["apiservicedefinitions"][list]).iter();
            apis.map(move |api| gvk(kind, text(&api["group"]), api, &api["version"]))
        });
        shipped.chain(required).chain(services)
    }

    fn related_images(&self, own: &str) -> Vec<RelatedImage> {
        let listed = items(&self.csv()["spec"]["relatedImages"]).iter();
        let mut images: BTreeSet<_> = listed.map(|it| (text(&it["image"]), text(&it["name"]))).collect();
        let named: BTreeSet<_> = images.iter().map(|(image, _)| *image).collect();
        let pods = self.csv.spec.install.spec.deployments.iter().map(|it| &it.spec["template"]["spec"]);
        let containers = pods.flat_map(|pod| [&pod["containers"], &pod["initContainers"]]).flat_map(items);
        let used = containers.map(|container| text(&container["image"])).chain([own]);
        images.extend(used.filter(|image| !named.contains(image)).map(|image| (image, "")));
        let images = images.into_iter().filter(|(image, _)| !image.is_empty());
        images.map(|(image, name)| RelatedImage { name: name.into(), image: image.into() }).collect()
    }
}

/// An entry of `metadata/dependencies.yaml`, as the property that requires it.
pub fn requirement(dependency: &Value) -> Property {
    let value = &dependency["value"];
    match text(&dependency["type"]) {
        Property::GVK => {
            let gvk = json!({"group": value["group"], "kind": value["kind"], "version": value["version"]});
            property(Property::GVK_REQUIRED, &gvk)
        }
        Property::PACKAGE => {
            let package = json!({"packageName": value["packageName"], "versionRange": value["version"]});
            property(Property::PACKAGE_REQUIRED, &package)
        }
        // As OLM v0 reads it. opm leaves the type alone, which turns the need into a claim.
        Property::LABEL => property(Property::LABEL_REQUIRED, value),
        other => property(other, value),
    }
}

fn property(kind: &str, value: &Value) -> Property {
    Property { kind: kind.to_owned(), value: to_raw_value(value).unwrap_or_default() }
}
