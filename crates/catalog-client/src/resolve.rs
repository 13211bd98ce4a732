//! Drives planning to its answer, by fetching what it asks for.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use olm_resolve::{Answer, Fetched, Query, Request, Resolution, Step, World, plan};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::{Client, Error};

/// Each round plans from the start, so past this depth a package's dependencies are fetched along with it.
const PLAIN_ROUNDS: usize = 4;
/// With more bundles than this, a plan may take long enough to hold up other tasks, such as renewing the Lease.
const QUICK_PLAN_BUNDLES: usize = 256;
const RETRY_AFTER: Duration = Duration::from_secs(5);

impl Client {
    /// Decides what the extension should run. If a catalog failed to answer, `recheck_at` says when to try again.
    pub async fn resolve(&self, name: &str, world: &World<'_>) -> Resolution {
        let (mut fetched, mut round) = (Fetched::new(), 0);
        let mut resolution = loop {
            match step(name, world, &fetched) {
                Step::Done(resolution) => break *resolution,
                Step::Fetch(requests) => {
                    self.fetch_all(requests, world, &mut fetched, round >= PLAIN_ROUNDS).await
                }
            }
            round += 1;
        };
        if fetched.values().any(|answer| matches!(answer, Answer::Down(_))) {
            let retry = world.platform.now.checked_add(RETRY_AFTER).ok();
            resolution.recheck_at = resolution.recheck_at.into_iter().chain(retry).min();
        }
        resolution
    }

    async fn fetch_all(
        &self,
        requests: Vec<Request>,
        world: &World<'_>,
        fetched: &mut Fetched,
        look_ahead: bool,
    ) {
        let mut asked: HashSet<_> = requests.iter().cloned().collect();
        let mut running: FuturesUnordered<_> = requests.into_iter().map(|it| self.reply(it, world)).collect();
        while let Some((request, answer)) = running.next().await {
            if look_ahead && let Answer::Package(package) = &answer {
                for name in package.likely_dependencies() {
                    let next =
                        Request { catalog: request.catalog.clone(), query: Query::Package(name.to_owned()) };
                    if !fetched.contains_key(&next) && asked.insert(next.clone()) {
                        running.push(self.reply(next, world));
                    }
                }
            }
            fetched.insert(request, answer);
        }
    }

    async fn reply(&self, request: Request, world: &World<'_>) -> (Request, Answer) {
        let answer =
            match world.catalogs.iter().find(|it| it.metadata.name.as_ref() == Some(&request.catalog)) {
                Some(catalog) => self.answer(catalog, &request.query).await,
                None => Err(Error::NotServed),
            };
        (request, answer.unwrap_or_else(|error| Answer::Down(error.to_string())))
    }
}

fn step(name: &str, world: &World, fetched: &Fetched) -> Step {
    let size =
        |answer: &Answer| if let Answer::Package(package) = answer { package.releases().count() } else { 1 };
    if fetched.values().map(size).sum::<usize>() > QUICK_PLAN_BUNDLES
        && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread
    {
        tokio::task::block_in_place(|| plan(name, world, fetched))
    } else {
        plan(name, world, fetched)
    }
}
