//! Checks the samples in `alm-examples` against their CRDs' schemas.

use olm_bundle::{Bundle, crd};
use serde_json::Value;

use super::report::Found;
use crate::author::bundle::fields::{items, name, text};

const FIELD: &str = "metadata.annotations.alm-examples";

pub fn check(bundle: &Bundle, found: &mut Found) {
    let written = text(&bundle.csv()["metadata"]["annotations"]["alm-examples"]);
    if written.trim().is_empty() {
        return;
    }
    let examples: Vec<Value> = match serde_json::from_str(written) {
        Ok(examples) => examples,
        Err(error) => {
            let message = format!("alm-examples is not a JSON list: {error}");
            return found.warning(FIELD, message, "write the samples as a JSON list of objects");
        }
    };
    let spec = &bundle.csv()["spec"];
    let elsewhere = [&spec["customresourcedefinitions"]["required"], &spec["apiservicedefinitions"]["owned"]];
    for (index, example) in examples.iter().enumerate() {
        let kind = &example["kind"];
        let title = format!("example {} {:?}", text(kind), name(example));
        let group = text(&example["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let mut crds = super::crds::all(bundle);
        match crds.find(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == *kind) {
            Some(crd) => {
                for violation in crd::validate(crd, example) {
                    let fix = format!("make the example and the schema of {} agree", crd.name());
                    let field = format!("{FIELD}[{index}].{}", violation.field);
                    found.warning(field.trim_end_matches('.'), format!("{title}: {violation}"), fix);
                }
            }
            None if elsewhere.iter().flat_map(|it| items(it)).any(|api| api["kind"] == *kind) => {}
            None => found.warning(
                &format!("{FIELD}[{index}].kind"),
                format!("{title} is of no API that the bundle owns or requires"),
                "correct its apiVersion and kind, or remove it",
            ),
        }
    }
}
