//! Whether an extension may make a move now: pauses, approvals, windows and the operator's own say.

use std::sync::Arc;

use jiff::Timestamp;
use olm_api::extension::{Approval, Upgrade, Window};

use super::menu::{Choice, Move};
use crate::cel_rule::Meter;
use crate::links::Links;
use crate::requirement::Test;
use crate::{Format, Hold, Member, Release, Version};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Gate {
    Open,
    /// Not approved itself, but allowed if a dependent's approved move needs it.
    OnDemand,
    Closed(Hold),
}

/// What may hold back the moves of one extension. An automatic one also obeys its sponsors: the extensions that
/// users declared and that need it, directly or not.
pub(super) struct Gates<'a> {
    member: &'a Member,
    sponsors: Vec<&'a Member>,
    window: Option<Hold>,
}

fn settings(member: &Member) -> Option<&Upgrade> {
    member.spec().upgrade.as_ref()
}

fn approval(member: &Member) -> Approval {
    settings(member).map(|upgrade| upgrade.approval).unwrap_or_default()
}

fn approved(member: &Member) -> Option<&str> {
    settings(member)?.approved_version.as_deref()
}

impl<'a> Gates<'a> {
    pub fn new(member: &'a Member, sponsors: Vec<&'a Member>, now: Timestamp) -> Self {
        let gates = Self { member, sponsors, window: None };
        let window = gates.deciders().iter().find_map(|it| window_hold(settings(it)?.window.as_ref()?, now));
        Self { window, ..gates }
    }

    pub fn window(&self) -> Option<&Hold> {
        self.window.as_ref()
    }

    pub fn asks_for_approval(&self) -> bool {
        self.deciders().iter().any(|member| approval(member) != Approval::Automatic)
    }

    pub fn check(&self, choice: &Choice, circumstances: Circumstances) -> Gate {
        if choice.kind == Move::Stay {
            return Gate::Open;
        }
        if let Some(paused) = self.everyone().find(|member| member.spec().paused) {
            // A dependency that several extensions wait for is installed for those that aren't paused.
            if choice.kind != Move::Install || self.member.spec().paused {
                return Gate::Closed(Hold::Paused(paused.name().to_owned()));
            }
        }
        if choice.kind != Move::Upgrade {
            return Gate::Open;
        }
        if self.is_unasked_major(choice) {
            return Gate::Closed(Hold::Major);
        }
        let approved = self.approves(choice, circumstances.brings_extensions);
        if !approved && !self.sponsors_approve() {
            return Gate::Closed(Hold::Approval);
        }
        let condition = self.member.not_upgradeable.clone().map(Hold::OperatorCondition);
        let window = self.window.clone().filter(|_| !circumstances.joint);
        match condition.or(window).filter(|_| !circumstances.replaces_rollout) {
            Some(hold) => Gate::Closed(hold),
            None if approved => Gate::Open,
            None => Gate::OnDemand,
        }
    }

    /// A chart's edges come from its version numbers, and a new major version is how its authors say that an
    /// upgrade may take more than that.
    fn is_unasked_major(&self, choice: &Choice) -> bool {
        let (to, filter) = (choice.destination(), self.member.filter());
        let is_major = |from: &Arc<Release>| to.version.number().major > from.version.number().major;
        to.format() == Format::Chart
            && self.member.current().is_some_and(is_major)
            && filter.is_some_and(|filter| filter.version.as_deref().is_none_or(str::is_empty))
            && !approved(self.member).is_some_and(|text| to.version.is_called(text))
    }

    /// Whose approval modes and windows count. An automatic extension's own were copied from its dependent when
    /// it was created, and may be out of date, so its sponsors' count instead.
    fn deciders(&self) -> &[&'a Member] {
        if self.sponsors.is_empty() { std::slice::from_ref(&self.member) } else { &self.sponsors }
    }

    fn everyone(&self) -> impl Iterator<Item = &'a Member> {
        [self.member].into_iter().chain(self.sponsors.iter().copied())
    }

    fn approves(&self, choice: &Choice, brings_extensions: bool) -> bool {
        let destination = choice.destination();
        let offer =
            self.member.extension.status.as_ref().and_then(|status| status.available_upgrade.as_ref());
        // `OnPermissionChange` approves an upgrade whose published offer adds no permissions. That list leaves out
        // the permissions of new dependencies, so an upgrade that brings any is never approved this way.
        let harmless = !brings_extensions
            && offer.is_some_and(|offer| {
                offer.name == destination.name
                    && offer.catalog.as_ref() == self.member.other_catalog(destination)
                    && offer.added_permissions.is_empty()
            });
        // `approvedVersion: 1.1.0` matches any rebuild of 1.1.0. Once 1.1.0+1 is installed, the approval has been
        // used, and must not let 1.1.0+2 through.
        let mut others = self.member.installed.iter().filter(|it| it.version != destination.version);
        let names_it =
            |text| destination.version.is_called(text) && !others.any(|it| it.version.is_called(text));
        approved(self.member).is_some_and(names_it)
            || self.deciders().iter().all(|member| match approval(member) {
                Approval::Automatic => true,
                Approval::OnPermissionChange => harmless,
                Approval::Manual => false,
            })
    }

    /// Whether each sponsor that asks for approvals is making a move that has one, or needs none.
    fn sponsors_approve(&self) -> bool {
        let mut strict =
            self.sponsors.iter().filter(|sponsor| approval(sponsor) != Approval::Automatic).peekable();
        strict.peek().is_some()
            && strict.all(|sponsor| {
                let approved =
                    approved(sponsor).and_then(|it| it.trim_start_matches('v').parse::<Version>().ok());
                sponsor
                    .installed
                    .as_ref()
                    .is_none_or(|installed| approved.is_some_and(|it| it > installed.version))
            })
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Circumstances {
    /// The move would have other extensions created.
    pub brings_extensions: bool,
    /// A dependency has already moved to a version that only this upgrade supports. The running version is left
    /// with an unmet requirement, so the upgrade doesn't wait for a window.
    pub joint: bool,
    /// It replaces an upgrade that has begun, so it waits neither for a window nor for the operator.
    pub replaces_rollout: bool,
}

/// Whether a dependency has already moved to a version that suits the choice, and not the running release.
pub(super) fn dependency_went_ahead(member: &Member, choice: &Choice, links: &Links) -> bool {
    let meter = Meter::new();
    let running = member.current().into_iter().flat_map(|release| &release.properties.requires);
    running.into_iter().any(|old| {
        let Test::Package(package, _) = &old.test else { return false };
        links.of_package(package).and_then(Member::current).is_some_and(|dependency| {
            let mut new = choice.release.properties.requires.iter().filter(|new| new.test.names(package));
            !old.test.passes(dependency, &meter) && new.any(|new| new.test.passes(dependency, &meter))
        })
    })
}

/// What keeps an upgrade from starting now, if anything.
fn window_hold(window: &Window, now: Timestamp) -> Option<Hold> {
    match window.next_opening(now) {
        Ok(opens) => (opens > now).then_some(Hold::Window { opens }),
        Err(cause) => Some(Hold::InvalidWindow(cause)),
    }
}
