//! Probes: what an object must report to count as ready.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{rule, union};

const FIELD_PATH: &str = r"^[a-zA-Z0-9]+(\.[a-zA-Z0-9]+)*$";

/// Assertions about some of a set's objects.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Probe {
    /// The objects that the assertions apply to.
    pub selector: ProbeSelector,
    /// What must hold for each of them.
    #[schemars(length(min = 1, max = 20))]
    pub assertions: Vec<Assertion>,
}

/// A choice of objects.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [union("type", "GroupKind", "groupKind"), union("type", "Label", "label")]))]
pub struct ProbeSelector {
    /// GroupKind or Label.
    #[serde(rename = "type")]
    pub type_: SelectorType,
    /// Selects all objects of a kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_kind: Option<GroupKind>,
    /// Selects objects by label.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "has(self.matchLabels) != has(self.matchExpressions)",
        "exactly one of matchLabels or matchExpressions must be set",
    )]))]
    pub label: Option<LabelSelector>,
}

/// The ways to choose objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum SelectorType {
    /// By kind.
    GroupKind,
    /// By label.
    Label,
}

/// A kind of object.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct GroupKind {
    /// The API group, empty for the core group.
    pub group: String,
    /// The kind.
    pub kind: String,
}

/// One thing that must hold for an object.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    union("type", "ConditionEqual", "conditionEqual"),
    union("type", "FieldsEqual", "fieldsEqual"),
    union("type", "FieldValue", "fieldValue"),
]))]
pub struct Assertion {
    /// ConditionEqual, FieldsEqual or FieldValue.
    #[serde(rename = "type")]
    pub type_: AssertionType,
    /// A status condition has a given status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition_equal: Option<ConditionEqual>,
    /// Two fields exist and are equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields_equal: Option<FieldsEqual>,
    /// A field is a given string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_value: Option<FieldValue>,
}

/// The kinds of assertion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum AssertionType {
    /// On a condition.
    ConditionEqual,
    /// On two fields.
    FieldsEqual,
    /// On one field.
    FieldValue,
}

/// A condition and its expected status.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ConditionEqual {
    /// The type of the condition, such as Ready.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 200))]
    pub type_: String,
    /// True or False.
    #[schemars(extend("enum" = ["True", "False"]))]
    pub status: String,
}

/// Two fields that must be equal.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldsEqual {
    /// The path of one field, such as status.replicas.
    #[schemars(length(min = 1, max = 200), pattern(FIELD_PATH))]
    pub field_a: String,
    /// The path of the other.
    #[schemars(length(min = 1, max = 200), pattern(FIELD_PATH))]
    pub field_b: String,
}

/// A field and its expected value.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldValue {
    /// The path of the field, such as status.phase.
    #[schemars(length(min = 1, max = 200), pattern(FIELD_PATH))]
    pub field_path: String,
    /// The string that it must be.
    #[schemars(length(min = 1, max = 200))]
    pub value: String,
}
