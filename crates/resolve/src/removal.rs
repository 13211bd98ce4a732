//! When an extension may go: who still needs it, and whether an automatic one has served its purpose.

use jiff::{SignedDuration, Timestamp};
use olm_api::keys;

use crate::cel_rule::Meter;
use crate::links::{Link, Links, is_alone, reachable, tests};
use crate::{Member, Members, Platform};

/// How long a new dependency is kept before its dependent's status must list it.
const CREATION_GRACE: SignedDuration = SignedDuration::from_secs(30);
/// How long a restored dependency waits for its dependents to be restored too.
const RESTORE_GRACE: SignedDuration = SignedDuration::from_mins(10);

/// The extensions that would be left with a requirement unmet if this one went now. Its deletion waits for them.
///
/// Extensions that need each other don't wait for each other once they, and all that need them, are being deleted
/// or are automatic.
pub fn needed_by(name: &str, members: &Members, platform: &Platform) -> Vec<String> {
    let Some(member) = members.get(name).filter(|member| !is_alone(member, members)) else {
        return Vec::new();
    };
    let links = Links::new(members);
    let blockers = |member: &Member| -> Vec<&Member> {
        let dependents = links.dependents(member).into_iter().map(|(dependent, _)| dependent);
        dependents.filter(|dependent| relies_on(dependent, member, &links, platform)).collect()
    };
    let mut direct = blockers(member);
    let leaves = |it: &&Member| it.is_deleting() || it.is_automatic() && !it.spec().paused;
    if reachable(member, blockers).iter().all(leaves) {
        direct.retain(|dependent| !reachable(dependent, blockers).iter().any(|other| other.name() == name));
    }
    direct.into_iter().map(|dependent| dependent.name().to_owned()).collect()
}

fn relies_on(dependent: &Member, member: &Member, links: &Links, platform: &Platform) -> bool {
    let meter = Meter::new();
    let needs = tests(dependent).filter(|test| !test.is_served(platform)).any(|test| {
        let stands_in = |other: &Member| {
            ![member.name(), dependent.name()].contains(&other.name())
                && !other.is_deleting()
                && other.installed.is_some()
                && other.live().all(|release| test.passes(release, &meter))
        };
        // Halfway through a joint upgrade, the right package is at the wrong version.
        member.live().any(|release| test.names(&release.package) || test.passes(release, &meter))
            && !links.prospects(test).into_iter().any(stands_in)
    });
    // A revision that upstream made doesn't record what it provides, but the dependent's status knows.
    let unrecorded = member.live().any(|release| release.catalog.is_none())
        && dependent.current().is_some()
        && dependent.published_dependencies().iter().any(|dependency| dependency.name == member.name());
    needs || unrecorded
}

/// What to do with an extension that may have outlived its dependents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// A user declared it, or something needs it.
    Keep,
    /// Delete it.
    Now,
    /// Nothing needs it, but a dependent may be about to say so. Ask again then.
    At(Timestamp),
}

/// Whether this is an automatic extension that no declared one needs, directly or not.
pub fn removal(name: &str, members: &Members, platform: &Platform) -> Removal {
    let Some(member) = members.get(name).filter(|member| member.is_automatic() && !member.is_deleting())
    else {
        return Removal::Keep;
    };
    let links = Links::new(members);
    let holders = reachable(member, |member| {
        let dependents = links.dependents(member).into_iter();
        dependents
            .filter(|(other, link)| *link == Link::Needs || !has_spoken(other))
            .map(|(other, _)| other)
            .collect()
    });
    let anchored = |it: &&Member| !it.is_automatic() || it.spec().paused || it.extension.status.is_none();
    if holders.iter().any(anchored) {
        return Removal::Keep;
    }
    let grace = holders.into_iter().filter_map(|holder| end_of_grace(holder, members)).max();
    grace.filter(|end| *end > platform.now).map_or(Removal::Now, Removal::At)
}

/// Whether the member's releases and status can be trusted to list all that it needs.
fn has_spoken(member: &Member) -> bool {
    let generation = member.extension.metadata.generation.unwrap_or_default();
    member.installed.is_some()
        && member.extension.status.as_ref().is_some_and(|status| status.observed_generation >= generation)
}

fn end_of_grace(member: &Member, members: &Members) -> Option<Timestamp> {
    let created =
        Timestamp::from_second(member.extension.metadata.creation_timestamp.as_ref()?.0.as_second()).ok()?;
    let first_asked = member.annotation(keys::REQUIRED_AT).and_then(|time| time.parse::<Timestamp>().ok());
    let restored = first_asked.is_some_and(|asked| created.duration_since(asked) > CREATION_GRACE);
    let present = |name| members.contains_key(name);
    if restored && !member.required_by().all(present) {
        created.checked_add(RESTORE_GRACE).ok()
    } else if member.installed.is_none() && member.required_by().any(present) {
        created.checked_add(CREATION_GRACE).ok()
    } else {
        None
    }
}
