//! Planning for one extension.
//!
//! Each extension has a `menu` of choices. Those that depend on each other, and the packages that they might
//! bring in, make a `universe`, which is solved as a whole. The `verdict` is the same for all of the group, and
//! the `report` is one extension's part of it.

mod catalogs;
mod choice;
mod encode;
mod explain;
mod gate;
mod home;
mod menu;
mod report;
mod sequence;
mod universe;
mod verdict;
mod wanted;

use std::sync::Arc;

use catalogs::Catalogs;
use olm_api::ClusterCatalog;
use report::Report;
use universe::Universe;
use verdict::Verdict;

use crate::{Cluster, Failure, FailureKind, Fetched, Hold, Member, Members, Plan, Resolution, Step};

/// All that a plan depends on, apart from the content of catalogs.
#[derive(Clone, Copy)]
pub struct World<'a> {
    /// Every extension.
    pub members: &'a Members,
    /// Every catalog, in any order.
    pub catalogs: &'a [Arc<ClusterCatalog>],
    /// The cluster.
    pub cluster: &'a Cluster,
}

/// Decides what the extension should run, or asks for more of the catalogs first.
pub fn plan(name: &str, world: &World, fetched: &Fetched) -> Step {
    let catalogs = Catalogs::new(world.catalogs, fetched);
    let unknown = || Failure::new(FailureKind::Invalid, format!("there is no extension {name:?}"));
    let Some(member) = world.members.get(name) else {
        let (consulted, group) = Default::default();
        return Step::Done(Box::new(Resolution {
            result: Err(unknown()),
            consulted,
            group,
            recheck_at: None,
        }));
    };
    let universe = Universe::around(member, world, &catalogs);
    let missing = catalogs.missing.take();
    if !missing.is_empty() && !universe.is_too_large() {
        return Step::Fetch(missing.into_iter().collect());
    }
    let members = || universe.slots.iter().filter_map(|slot| slot.member.as_ref());
    let openings = members().filter_map(|(_, gates)| match gates.window()? {
        Hold::Window { opens } => Some(*opens),
        _ => None,
    });
    Step::Done(Box::new(Resolution {
        consulted: catalogs.consulted.take(),
        group: members()
            .map(|(other, _)| other.name())
            .filter(|other| *other != name)
            .map(str::to_owned)
            .collect(),
        recheck_at: openings.min(),
        result: decide(member, universe).unwrap_or_else(|| Err(too_hard(member))),
    }))
}

/// `None` past the limits. The solver has no other way to fail, since everyone can stay as they are.
fn decide<'a>(member: &'a Member, universe: Universe<'a>) -> Option<Result<Plan, Failure>> {
    let id = universe.slot_of(member).filter(|_| !universe.is_too_large())?;
    let verdict = Verdict::new(universe).ok()?;
    let (_, gates) = verdict.universe.slots[id].member.as_ref()?;
    Some(Report { verdict: &verdict, id, member, gates }.plan())
}

fn too_hard(member: &Member) -> Failure {
    let message = format!(
        "the dependencies of package {:?} take more work to resolve than the limit allows: narrow the version, \
         the channels or the catalog selector",
        member.package()
    );
    Failure::new(FailureKind::TooHard, message)
}
