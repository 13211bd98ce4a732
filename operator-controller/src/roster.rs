//! Every extension as resolution sees it, kept current one member at a time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use olm_api::keys;
use olm_plan::Family;
use olm_resolve::{Members, Release};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Roster {
    members: Mutex<Arc<Members>>,
    /// The messages of operators that refuse upgrades, by family.
    pub refusals: Mutex<HashMap<String, String>>,
    /// The release that a source other than a catalog was last found to name, by family.
    pub identified: Mutex<HashMap<String, Arc<Release>>>,
    /// The families whose extensions have integrations with a family.
    pub consumers: Mutex<HashMap<String, BTreeSet<String>>>,
    /// Held while a decision that bears on other extensions is confirmed and written.
    pub agreement: tokio::sync::Mutex<()>,
}

impl Roster {
    pub fn members(&self) -> Arc<Members> {
        self.members.lock().clone()
    }

    /// Reads the family of one extension anew, and returns the families whose plans may change with it.
    pub fn update(&self, extension: &str, read: impl FnOnce() -> Family) -> BTreeSet<String> {
        // The family is read under the lock, so that the last update to finish has the newest state.
        let mut members = self.members.lock();
        let mut linked: BTreeSet<_> = olm_resolve::linked(extension, &members).into_iter().collect();
        let family = read();
        let refusal = self.refusals.lock().get(&family.name).cloned();
        let identified = self.identified.lock().get(&family.name).cloned();
        match olm_plan::member(&family, refusal, identified.as_ref()) {
            Some(member) => Arc::make_mut(&mut members).insert(member),
            None => {
                self.refusals.lock().remove(&family.name);
                self.identified.lock().remove(&family.name);
                Arc::make_mut(&mut members).remove(extension);
            }
        }
        linked.extend(olm_resolve::linked(extension, &members));
        linked.iter().map(|name| keys::label_value(name)).collect()
    }
}
