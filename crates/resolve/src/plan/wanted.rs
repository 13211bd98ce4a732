//! What one extension's spec allows, bundle by bundle.

use std::fmt::Write;
use std::sync::Arc;

use olm_api::extension::UpgradeConstraintPolicy as Policy;

use crate::package::Listing;
use crate::ranking::Ranking;
use crate::upgrade_graph::{Path, UpgradeGraph};
use crate::{Failure, FailureKind, Format, Member, Package, Platform, Release, SpecRange};

/// How many edges an extension may be asked to walk for the sake of a dependent.
const MAX_DETOUR: usize = 32;

/// Why a release is never chosen, as the rest of a sentence about it.
#[derive(Clone)]
pub(super) enum Refusal {
    Cluster(String),
    Other(String),
}

impl Refusal {
    pub fn of(release: &Release, platform: &Platform) -> Option<Self> {
        let defect =
            release.properties.defect.as_ref().map(|defect| Self::Other(format!("can't be used: {defect}")));
        defect.or_else(|| release.properties.platform.objection(platform).map(Self::Cluster))
    }

    pub fn text(&self) -> &str {
        let (Self::Cluster(text) | Self::Other(text)) = self;
        text
    }
}

pub(super) struct Wanted<'a> {
    pub member: &'a Member,
    pub channels: &'a [String],
    pub policy: Policy,
    version: Option<(&'a str, SpecRange)>,
    platform: &'a Platform,
}

impl<'a> Wanted<'a> {
    pub fn new(member: &'a Member, platform: &'a Platform) -> Result<Self, Failure> {
        let invalid = |message: String| Failure::new(FailureKind::Invalid, message);
        if member.direct.is_some() {
            return Ok(Self {
                member,
                channels: &[],
                policy: Policy::SelfCertified,
                version: None,
                platform,
            });
        }
        let filter =
            member.filter().ok_or_else(|| invalid("what spec.source names has not been read".into()))?;
        let version = filter.version.as_deref().filter(|text| !text.is_empty());
        let version = version.map(|text| text.parse().map(|range| (text, range))).transpose();
        let version =
            version.map_err(|error| invalid(format!("desired version range is invalid: {error}")))?;
        Ok(Self {
            member,
            channels: &filter.channels,
            policy: filter.upgrade_constraint_policy,
            version,
            platform,
        })
    }

    pub fn in_range(&self, release: &Release) -> bool {
        self.version.as_ref().is_none_or(|(_, range)| range.contains(release.version.number()))
            && self.member.direct.iter().flat_map(|it| it.releases()).all(|named| named.same_bundle(release))
    }

    pub fn accepts(&self, listing: &Listing) -> bool {
        // As with Helm, a chart's prerelease must be asked for, unless the chart has nothing else.
        let is_unasked = self.version.is_none() && self.channels.is_empty() && self.member.direct.is_none();
        let is_early = || listing.release.format() == Format::Chart && !listing.in_default_channel;
        self.in_range(&listing.release)
            && listing.is_in(self.channels)
            && !(is_unasked && !listing.release.version.number().pre.is_empty() && is_early())
    }

    /// The best bundle that the range would match if it were no prerelease, unless the range matches any.
    pub fn missed_prerelease(&self, package: &'a Package) -> Option<&'a Arc<Release>> {
        let (_, range) =
            self.version.as_ref().filter(|_| !package.listings.iter().any(|it| self.accepts(it)))?;
        let mut releases = package.listings.iter().filter(|it| it.is_in(self.channels)).map(|it| &it.release);
        releases.find(|release| range.misses_as_prerelease(release.version.number()))
    }

    /// What is on the cluster already is never refused.
    pub fn refusal(&self, release: &Release) -> Option<Refusal> {
        if self.member.installed.iter().chain(self.member.current()).any(|it| it.same_bundle(release)) {
            None
        } else if self.member.failed.contains(&release.version) {
            Some(Refusal::Other(
                "failed to roll out, and is not tried again until it is asked for anew".into(),
            ))
        } else {
            Refusal::of(release, self.platform)
        }
    }

    /// The release of a retained revision that the spec pins, where the policy allows a return to it.
    pub fn pinned_retained(&self) -> Option<&'a Arc<Release>> {
        let pinned = self.version.as_ref().is_some_and(|(_, range)| range.is_pin());
        let mut retained =
            self.member.retained.iter().filter(|_| pinned && self.policy != Policy::CatalogProvided);
        retained.find(|release| self.in_range(release) && self.refusal(release).is_none())
    }

    /// The ways to an acceptable bundle, best first. A path to the installed version means staying.
    pub fn paths(&self, package: &'a Package) -> Vec<Path<'a>> {
        let ranking = Ranking::new(package, self.channels);
        let accepted = ranking.sorted(package).into_iter().filter(|listing| self.accepts(listing));
        let Some(installed) = self.member.installed.as_ref().filter(|_| self.policy != Policy::SelfCertified)
        else {
            return accepted.map(|listing| vec![listing]).collect();
        };
        // If 1.1.0 is stuck rolling out over 1.0.0 and the user asks for 1.2.0, the edge from 1.1.0 counts too.
        let walks = self.policy == Policy::CatalogPath;
        let unwanted_rollout = self.member.current().filter(|current| !walks && !self.in_range(current));
        let is_near = |listing: &&Listing| {
            listing.release.version == installed.version
                || [installed]
                    .into_iter()
                    .chain(unwanted_rollout)
                    .any(|from| listing.follows(from, self.channels))
        };
        let mut paths: Vec<Path> = accepted.filter(is_near).map(|listing| vec![listing]).collect();
        if walks {
            let graph = self.graph(package, installed, |_| true);
            let approved = self.member.spec().upgrade.as_ref().and_then(|it| it.approved_version.as_deref());
            let is_approved = |it: &Listing| approved.is_some_and(|text| it.release.version.is_called(text));
            let mut longer = graph.paths_towards(installed, |listing| self.accepts(listing));
            longer.extend(
                graph.paths_towards(installed, |listing| self.accepts(listing) && is_approved(listing)),
            );
            paths.extend(longer);
            paths.sort_by_key(|path| {
                (path.last().map(|end| ranking.rank(end)), path.len(), ranking.rank(path[0]))
            });
        }
        paths
    }

    /// Paths of several edges to newer versions, for when a dependent needs one. The stops on the way must ask
    /// for nothing new.
    pub fn detours(&self, package: &'a Package, from: &Release) -> Vec<Path<'a>> {
        let graph = self.graph(package, from, |it| self.accepts(it) && it.release.version > from.version);
        let asks_nothing_new = |stop: &Listing| {
            stop.release.properties.requires.iter().all(|it| from.properties.requires.contains(it))
        };
        let mut paths = graph.paths_from(from, MAX_DETOUR, asks_nothing_new);
        paths.retain(|path| path.len() > 1);
        paths.sort_by_key(|path| path.last().map(|end| end.rank()));
        paths
    }

    fn graph(
        &self,
        package: &'a Package,
        from: &Release,
        keep: impl Fn(&Listing) -> bool,
    ) -> UpgradeGraph<'a> {
        let usable = |it: &&Listing| {
            it.release.version != from.version && keep(it) && self.refusal(&it.release).is_none()
        };
        let listings = Ranking::new(package, self.channels).sorted(package);
        UpgradeGraph::new(listings.into_iter().filter(usable).collect(), self.channels)
    }

    /// A message in upstream's words, which begin with "no bundles found" or "found bundles".
    pub fn failure(&self, kind: FailureKind, opening: &str, detail: &str) -> Failure {
        let mut message =
            format!("{}{opening} for package {:?}", upgrading_from(self.member), self.member.package());
        if let Some((text, _)) = &self.version {
            _ = write!(message, " matching version {text:?}");
        }
        if !self.channels.is_empty() {
            _ = write!(message, " in channels [{}]", self.channels.join(" "));
        }
        Failure::new(kind, message + detail)
    }
}

/// How upstream's messages begin when something is installed.
pub(super) fn upgrading_from(member: &Member) -> String {
    let opening =
        |it: &Arc<Release>| format!("error upgrading from currently installed version \"{}\": ", it.version);
    member.installed.as_ref().map(opening).unwrap_or_default()
}
