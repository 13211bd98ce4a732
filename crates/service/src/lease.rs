//! Leader election on a Lease, compatible with client-go's.
//!
//! No timestamp that another machine wrote is ever compared with our clock. A candidate takes a lease
//! that it has itself seen stand unchanged for the lease's duration, and a leader steps down, sooner than
//! that, once a renewal is overdue. Every write names the version that it read, so only one can win.

use std::{
    hash::{BuildHasher, RandomState},
    pin::pin,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{Error, chain, flags::duration};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// The pace of an election.
#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Timing {
    /// How long a lease must go unrenewed before another replica takes it
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION")]
    #[arg(default_value = "137s", value_parser = duration)]
    pub lease_duration: Duration,

    /// How long a leader that cannot renew goes on leading
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION")]
    #[arg(default_value = "107s", value_parser = duration)]
    pub renew_deadline: Duration,

    /// Time between attempts to take or renew the lease
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION")]
    #[arg(default_value = "26s", value_parser = duration)]
    pub retry_period: Duration,
}

impl Timing {
    /// Refuses durations with which two replicas could lead at once.
    pub fn validate(&self) -> Result<(), Error> {
        let steps = [Duration::ZERO, self.retry_period, self.renew_deadline, self.lease_duration];
        if steps.is_sorted_by(|shorter, longer| shorter < longer) {
            return Ok(());
        }
        Err(Error::Flags(
            "--leader-elect-* must satisfy 0 < retry-period < renew-deadline < lease-duration".into(),
        ))
    }
}

/// One replica's part in an election.
pub struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    timing: Timing,
    /// The lease as last read or written, and when it was first seen in that state.
    seen: Option<(Lease, Instant)>,
}

impl Candidate {
    /// A candidate for the Lease `name`, with an identity that no other process has.
    pub fn new(client: Client, namespace: &str, name: &str, timing: Timing) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "olm".into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { leases: Api::namespaced(client, namespace), name: name.into(), identity, timing, seen: None }
    }

    /// Keeps `leader` current until `stop`, and then hands the lease back. A lost lease is sought again.
    pub async fn run(mut self, leader: watch::Sender<bool>, stop: CancellationToken) {
        let campaign = async {
            loop {
                let acquired = self.acquire().await;
                tracing::info!(lease = self.name, identity = self.identity, "became the leader");
                leader.send_replace(true);
                self.hold(acquired).await;
                leader.send_replace(false);
                tracing::warn!(lease = self.name, "lost the lease");
            }
        };
        stop.run_until_cancelled(campaign).await;
        leader.send_if_modified(std::mem::take);
        if !matches!(timeout(RELEASE_TIMEOUT, self.release()).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.name, "could not release the lease, so it will have to expire");
        }
    }

    /// Gives the time at which the winning attempt began.
    async fn acquire(&mut self) -> Instant {
        // The watch only shortens the wait after a release. The election is correct without it.
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = pin!(watcher(self.leases.clone(), only_ours).default_backoff().touched_objects());
        loop {
            let started = Instant::now();
            match timeout(self.timing.renew_deadline, self.claim()).await {
                Ok(Ok(true)) => return started,
                Ok(Err(error)) => tracing::warn!(error = chain(&error), "cannot take the lease"),
                Ok(Ok(false)) | Err(_) => {}
            }
            let _ = timeout(self.timing.retry_period, changes.next()).await;
        }
    }

    /// Returns when the lease is another's, or a renewal is overdue.
    async fn hold(&mut self, mut renewed: Instant) {
        loop {
            let deadline = renewed + self.timing.renew_deadline;
            sleep_until(deadline.min(Instant::now() + self.timing.retry_period)).await;
            let started = Instant::now();
            if started >= deadline {
                return;
            }
            // One request on a dead connection must not use up all the time that is left.
            let patience = deadline.min(started + self.timing.renew_deadline / 2);
            match timeout_at(patience, self.renew()).await {
                Ok(Ok(true)) => renewed = started,
                Ok(Ok(false)) => return,
                Ok(Err(error)) => tracing::warn!(error = chain(&error), "cannot renew the lease"),
                Err(_) => tracing::warn!("renewing the lease timed out"),
            }
        }
    }

    /// One request, unless someone else has written the lease since we did.
    async fn renew(&mut self) -> kube::Result<bool> {
        let last = self.seen.as_ref().map(|(lease, _)| lease.clone());
        Ok(self.write(last).await? || self.claim().await?)
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        let current = self.leases.get_opt(&self.name).await?;
        if let Some(lease) = &current
            && self.seen.as_ref().is_none_or(|(seen, _)| seen.spec != lease.spec)
        {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        // A deleted lease is waited out too: its holder does not know yet.
        if let Some((lease, since)) = &self.seen
            && holder(lease).is_some_and(|holder| holder != self.identity)
        {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
            if since.elapsed() < seconds.map_or(self.timing.lease_duration, Duration::from_secs) {
                return Ok(false);
            }
        }
        self.write(current).await
    }

    /// Writes the lease as ours, on condition that it is still `previous`.
    async fn write(&mut self, previous: Option<Lease>) -> kube::Result<bool> {
        let now = Some(MicroTime(Timestamp::now()));
        let exists = previous.is_some();
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let mut lease = previous.unwrap_or(Lease { metadata, spec: None });
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.timing.lease_duration.as_secs_f64().ceil() as i32);
        let written = if exists {
            self.leases.replace(&self.name, &PostParams::default(), &lease).await
        } else {
            self.leases.create(&PostParams::default(), &lease).await
        };
        match written {
            Ok(lease) => {
                self.seen = Some((lease, Instant::now()));
                Ok(true)
            }
            Err(kube::Error::Api(status)) if status.code == 409 || (exists && status.code == 404) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    async fn release(&self) -> kube::Result<()> {
        loop {
            let ours = |lease: &Lease| holder(lease) == Some(&self.identity);
            let Some(mut lease) = self.leases.get_opt(&self.name).await?.filter(ours) else { return Ok(()) };
            lease.spec = lease.spec.map(|spec| LeaseSpec { holder_identity: None, ..spec });
            match self.leases.replace(&self.name, &PostParams::default(), &lease).await {
                // A renewal that was cut short may have landed in between.
                Err(kube::Error::Api(status)) if status.code == 409 => sleep(Duration::from_millis(50)).await,
                outcome => return outcome.map(drop),
            }
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
