//! Planning for one extension.
//!
//! An extension can't be planned alone: its version limits those of its dependencies, and theirs limit its own.
//! So each call solves the whole group of linked extensions, and returns one extension's share. The result
//! doesn't depend on who asks, which is how extensions that reconcile separately come to agree.
//!
//! 1. `menu` lists what each extension could do next, best first. It takes the spec from `wanted`, the packages
//!    from `catalogs`, and the catalog to stay with from `home`.
//! 2. `universe` gathers the menus of the group, and the packages that could be brought in as dependencies.
//! 3. `encode` states that as a problem for the solver.
//! 4. `verdict` solves it twice: without and with what `gate` holds back, such as upgrades that lack approval.
//! 5. `report` makes the plan, with the order of moves from `sequence` and the reasons from `explain`.

mod catalogs;
mod encode;
mod explain;
mod gate;
mod home;
mod menu;
mod newest;
mod report;
mod sequence;
mod universe;
mod verdict;
mod wanted;

use catalogs::Catalogs;
use report::Report;
use universe::Universe;
pub use universe::World;
use verdict::Verdict;

use crate::{Decision, Failure, FailureKind, Fetched, Hold, Member, Resolution, Step};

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
fn decide<'a>(member: &'a Member, universe: Universe<'a>) -> Option<Result<Decision, Failure>> {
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
