//! Status conditions: their vocabulary, and how they are kept.

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

/// The longest message that the API server accepts in a condition, in bytes.
pub const MESSAGE_LIMIT: usize = 32768;

/// The catalog's content is served.
pub const SERVING: &str = "Serving";
/// The controller is moving, or has moved, the resource towards its spec.
pub const PROGRESSING: &str = "Progressing";
/// Some bundle of the extension has rolled out completely.
pub const INSTALLED: &str = "Installed";
/// A revision's objects pass their probes.
pub const AVAILABLE: &str = "Available";
/// A revision has rolled out completely, at some time.
pub const SUCCEEDED: &str = "Succeeded";
/// On a revision: it is ready, and must stay so for a while. False once it has failed to.
pub const SOAKING: &str = "Soaking";
/// The resource is as its spec asks.
pub const READY: &str = "Ready";
/// For kstatus: present while work is under way.
pub const RECONCILING: &str = "Reconciling";
/// For kstatus: present while only a change by the user can help.
pub const STALLED: &str = "Stalled";
/// A run of an action has succeeded.
pub const COMPLETE: &str = "Complete";
/// A run of an action has failed, or was refused.
pub const FAILED: &str = "Failed";
/// A model's newest release is that of its spec and its catalogs as they are.
pub const RELEASED: &str = "Released";
/// The package, a channel or the bundle is deprecated.
pub const DEPRECATED: &str = "Deprecated";
/// The package is deprecated.
pub const PACKAGE_DEPRECATED: &str = "PackageDeprecated";
/// A requested channel is deprecated.
pub const CHANNEL_DEPRECATED: &str = "ChannelDeprecated";
/// The installed bundle is deprecated.
pub const BUNDLE_DEPRECATED: &str = "BundleDeprecated";

/// A reason of a revision's Available: a Secret with its objects is gone.
pub const CONTENT_MISSING: &str = "ContentMissing";
/// A reason of a revision's Available: it is being torn down, and some of its objects have yet to go.
pub const AWAITING_DELETION: &str = "AwaitingDeletion";

/// A reason of a revision's Available: its objects are ready, and an action that follows it has yet to end.
pub const ACTION_RUNNING: &str = "ActionRunning";
/// A reason of a revision's Available: such an action has failed.
pub const ACTION_FAILED: &str = "ActionFailed";

/// The condition of that type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether the condition of that type is present and True.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// Edits the conditions of one generation of a resource.
///
/// Setting a condition to what it already says changes nothing, so comparing a status before and after
/// tells whether it needs to be written.
///
/// ```
/// use olm_api::conditions::{self, Editor, READY};
///
/// let mut list = Vec::new();
/// Editor::new(&mut list, Some(3)).set(READY, true, "Succeeded", "All is well");
/// assert!(conditions::is_true(&list, READY));
/// ```
pub struct Editor<'a> {
    conditions: &'a mut Vec<Condition>,
    generation: Option<i64>,
}

impl<'a> Editor<'a> {
    /// Starts editing, on behalf of the given `metadata.generation`.
    pub fn new(conditions: &'a mut Vec<Condition>, generation: Option<i64>) -> Self {
        Self { conditions, generation }
    }

    /// Sets a condition to True, False or, with `None`, Unknown. An overlong message is cut.
    pub fn set(&mut self, type_: &str, status: impl Into<Option<bool>>, reason: &str, message: &str) {
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let unchanged = find(self.conditions, type_).filter(|old| old.status == status);
        let new = Condition {
            last_transition_time: unchanged.map_or_else(now, |old| old.last_transition_time.clone()),
            message: shorten(message, MESSAGE_LIMIT),
            observed_generation: self.generation,
            reason: reason.to_owned(),
            status: status.to_owned(),
            type_: type_.to_owned(),
        };
        match self.conditions.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = new,
            None => self.conditions.push(new),
        }
    }

    /// Removes a condition.
    pub fn remove(&mut self, type_: &str) {
        self.conditions.retain(|condition| condition.type_ != type_);
    }

    /// Sets Ready, and with it Reconciling and Stalled, which kstatus expects only while they are True.
    pub fn set_readiness(&mut self, readiness: Readiness, reason: &str, message: &str) {
        self.set(READY, readiness == Readiness::Ready, reason, message);
        for (type_, state) in [(RECONCILING, Readiness::Reconciling), (STALLED, Readiness::Stalled)] {
            if readiness == state {
                self.set(type_, true, reason, message);
            } else {
                self.remove(type_);
            }
        }
    }
}

/// Where a resource stands, in the terms of kstatus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// It is as its spec asks.
    Ready,
    /// It may get there without help.
    Reconciling,
    /// It won't get there until someone changes something.
    Stalled,
}

/// The present time, in the whole seconds that the API server stores.
pub fn now() -> Time {
    time(jiff::Timestamp::now())
}

/// A moment, in the whole seconds that the API server stores.
pub fn time(moment: jiff::Timestamp) -> Time {
    Time(Timestamp::from_second(moment.as_second()).unwrap_or_default())
}

/// The API server's time, in the version of jiff that the rest of the code uses.
pub fn moment(time: &Time) -> jiff::Timestamp {
    jiff::Timestamp::from_second(time.0.as_second()).unwrap_or_default()
}

/// Cuts text to `limit` bytes, and shows that it did.
pub fn shorten(text: &str, limit: usize) -> String {
    const MARK: &str = "… [cut]";
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(limit.saturating_sub(MARK.len()))])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut list = Vec::new();
        Editor::new(&mut list, Some(1)).set(READY, false, "A", "first");
        list[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);
        Editor::new(&mut list, Some(2)).set(READY, false, "B", "second");
        assert_eq!(list[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
        Editor::new(&mut list, Some(2)).set(READY, true, "B", "second");
        assert_ne!(list[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
    }

    #[test]
    fn reconciling_and_stalled_are_present_only_while_true() {
        let mut list = Vec::new();
        for (readiness, wanted) in [
            (Readiness::Reconciling, vec![READY, RECONCILING]),
            (Readiness::Stalled, vec![READY, STALLED]),
            (Readiness::Ready, vec![READY]),
        ] {
            Editor::new(&mut list, None).set_readiness(readiness, "Reason", "");
            assert_eq!(list.iter().map(|c| c.type_.as_str()).collect::<Vec<_>>(), wanted);
        }
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let cut = shorten(&"é".repeat(MESSAGE_LIMIT), MESSAGE_LIMIT);
        assert!(cut.len() <= MESSAGE_LIMIT && cut.ends_with("é… [cut]"));
    }
}
