//! Names of labels, annotations and finalizers.

use sha2::{Digest, Sha256};

macro_rules! keys {
    ($($(#[$doc:meta])+ $name:ident = $suffix:literal;)+) => {
        $($(#[$doc])+ pub const $name: &str = concat!("olm.operatorframework.io/", $suffix);)+
    };
}

keys! {
    /// Label on a catalog: its own name, so that selectors can pick it.
    METADATA_NAME = "metadata.name";
    /// Label on a catalog: `true` if only extensions whose selector gives its name may use it.
    OPT_IN = "opt-in";
    /// Label on revisions and managed objects: the kind of their owner.
    OWNER_KIND = "owner-kind";
    /// Label on revisions, their Secrets and managed objects: the name of their extension.
    OWNER_NAME = "owner-name";
    /// Label on a Secret of object data: the revision that it belongs to.
    REVISION_NAME = "revision-name";
    /// Label on an extension: `true` while it exists only as a dependency of others.
    AUTOMATIC = "automatic";
    /// Label on an ExtensionAction that the controller made: why, such as `Schedule` or `BeforeUpgrade`.
    TRIGGER = "trigger";
    /// Label on what a model has written to a cluster, and on the Secrets of its releases: the model's name.
    MODEL = "model";
    /// Label on a Secret of a hub: `true` if models may copy it to their clusters.
    DISTRIBUTE = "distribute";

    /// Annotation on revisions and managed objects: the package.
    PACKAGE_NAME = "package-name";
    /// Annotation on a revision: the bundle's name.
    BUNDLE_NAME = "bundle-name";
    /// Annotation on revisions and managed objects: the bundle's version.
    BUNDLE_VERSION = "bundle-version";
    /// Annotation on a revision: the bundle's release, if it has one.
    BUNDLE_RELEASE = "bundle-release";
    /// Annotation on a revision: the bundle's image.
    BUNDLE_REFERENCE = "bundle-reference";
    /// Annotation on a revision: the catalog's record of the bundle, as JSON.
    RESOLVED = "resolved";
    /// Annotation on a revision: a digest of all that its objects were rendered from.
    INPUTS = "inputs";
    /// Annotation on a revision: a digest of the keys and the policy that its image's signature satisfied.
    VERIFIED_WITH = "verified-with";
    /// Annotation on a revision: the files of the bundle that were left out, as JSON.
    OMITTED = "omitted";
    /// Annotation on a revision: `Succeeded` or `Failed`, once that is known.
    OUTCOME = "outcome";
    /// Annotation on a failed revision: a digest of the request that led to it.
    FAILED_REQUEST = "failed-request";
    /// Annotation on a revision: why it was made.
    OCCASION = "occasion";
    /// Annotation on a revision: the source and the configuration that it was made from, as JSON.
    REQUEST = "request";
    /// Annotation on a revision: a digest of the settings that it has from Secrets and ConfigMaps.
    SOURCED = "sourced";
    /// Annotation on a revision: the Jobs that have finished, as JSON.
    RUNS = "runs";
    /// Annotation on a revision: the actions and endpoints that its package declares, as JSON.
    DECLARATIONS = "declarations";
    /// Annotation on a revision, and on a workload: the names of the integrations that it uses, joined by commas.
    INTEGRATIONS = "integrations";
    /// Annotation on an integration's copy of a Secret, and on the pods that use it: a salted digest of its content.
    BINDING = "binding";
    /// Annotation on an ExtensionAction: its Job. It is set before that is made, so that no run is repeated.
    JOB = "job";
    /// Annotation on the pods of a run: its parameters, as JSON.
    PARAMETERS = "parameters";
    /// Annotation on an extension: the runs that no step waits for, joined by commas.
    SKIP_ACTION = "skip-action";
    /// Annotation on an extension: up to when each action's schedule has been followed, as JSON.
    SCHEDULED = "scheduled";
    /// Annotation on an extension: the kinds of which its revisions have left objects, joined by commas.
    KEPT_KINDS = "kept-kinds";
    /// Annotation on a managed object: the number of the revision that holds it. On a run: the one that waits for it.
    REVISION = "revision";
    /// Annotation on a managed object that existed before its extension did.
    ADOPTED = "adopted";
    /// Annotation on a Secret or a ConfigMap that holds a value which its chart made up.
    GENERATED = "generated";
    /// Annotation on a revision: when a certificate that its chart generated is to be made anew.
    RENEW_AT = "renew-at";
    /// Annotation on a managed object that comes from `spec.objects`.
    ADDED = "added";
    /// Annotation on a managed object: the JSON pointers of the fields that are left to others, as JSON.
    IGNORE = "ignore";
    /// Annotation on a managed object that follows the namespaces with these labels.
    NAMESPACE_SELECTOR = "namespace-selector";
    /// Annotation on a bundle's entry in a catalog: the schema of its values, as JSON.
    VALUES_SCHEMA = "values-schema";
    /// Annotation on an object with settings from a Secret, so that nobody can guess them from its hash.
    SALT = "salt";
    /// Annotation on a CRD: the extension that may take it over from its present owner.
    HAND_OVER_TO = "hand-over-to";
    /// Annotation on a revision that holds values from a Secret: errors about its objects are abridged.
    CONFIDENTIAL = "confidential";
    /// Annotation on an extension: the installed version, for when a restore has dropped its status.
    INSTALLED_VERSION = "installed-version";
    /// Annotation on an extension: the number of the installed revision, for the same purpose.
    INSTALLED_REVISION = "installed-revision";
    /// Annotation on an extension: the catalog of the installed bundle, for the same purpose.
    INSTALLED_CATALOG = "installed-catalog";
    /// Annotation on an APIService: the plural names of the resources that it serves, joined by commas.
    SERVED_RESOURCES = "served-resources";
    /// Annotation on a revision that returned to an earlier bundle but kept CRDs of a later one.
    KEPT_CRDS = "kept-crds";
    /// Annotation on a failed revision: what it was waiting for when its time ran out.
    FAILURE = "failure";
    /// Annotation on an automatic extension: when it was first asked for.
    REQUIRED_AT = "required-at";
    /// Annotation on an automatic extension: the extensions that it was created for, joined by commas.
    REQUIRED_BY = "required-by";
    /// Annotation on what a model has written to a cluster: `<the model's UID>/<release>`.
    MODEL_RELEASE = "model-release";
    /// Annotation on the same: a digest of the spec that was written, which tells when a field has been dropped.
    MODEL_DIGEST = "model-digest";
    /// Annotation on a webhook configuration, CRD or APIService: `<namespace>/<name>` of the serving
    /// certificate's Secret, which the controller issues, and whose CA it keeps in `caBundle`.
    INJECT_CA_FROM = "inject-ca-from";

    /// Finalizer on a catalog.
    DELETE_SERVER_CACHE = "delete-server-cache";
    /// Finalizer on an extension.
    UNINSTALL = "uninstall";
    /// Finalizer on a revision.
    TEARDOWN = "teardown";
    /// Finalizer on a Job, until its result is recorded.
    RECORD_RUN = "record-run";

    /// Type of the Secrets that hold a revision's objects.
    OBJECT_DATA = "object-data";
}

/// Before an extension's name, as an annotation on an object that it shares with its owner. The value is a digest
/// of the content that the extension ships.
pub const SHARED_WITH: &str = "shared-with.olm.operatorframework.io/";

/// A resource's name as a label value. Names can be longer than label values, so a long one ends in a hash.
///
/// ```
/// use olm_api::keys::label_value;
///
/// assert_eq!(label_value("argocd"), "argocd");
/// assert_eq!(label_value(&"a".repeat(200)).len(), 63);
/// ```
pub fn label_value(name: &str) -> String {
    if name.len() <= 63 {
        return name.to_owned();
    }
    format!("{}_{}", &name[..name.floor_char_boundary(46)], hex::encode(&Sha256::digest(name)[..8]))
}
