//! Leader election on a real Lease.

use std::time::{Duration, Instant};

use olm_e2e::{Cluster, block_on, json, stays, until};
use olm_service::lease::{Candidate, Timing};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
/// Longer than any test waits, so only a release can hand such a lease over.
const LASTING: [u64; 3] = [600_000, 500_000, 200];

struct Replica {
    leader: watch::Receiver<bool>,
    _stop: DropGuard,
}

impl Replica {
    fn start(cluster: &Cluster, lease: &str, milliseconds: [u64; 3]) -> Self {
        let [lease_duration, renew_deadline, retry_period] = milliseconds.map(Duration::from_millis);
        cluster.namespace("default");
        let timing = Timing { lease_duration, renew_deadline, retry_period };
        let candidate = Candidate::new(cluster.client(), "default", lease, timing);
        let ((sender, leader), stop) = (watch::channel(false), CancellationToken::new());
        block_on(async { drop(tokio::spawn(candidate.run(sender, stop.clone()))) });
        Self { leader, _stop: stop.drop_guard() }
    }

    fn leads(&self) -> bool {
        *self.leader.borrow()
    }
}

#[test]
fn one_of_several_leads_and_hands_over_when_it_stops() {
    let mut replicas: Vec<_> =
        (0..3).map(|_| Replica::start(Cluster::shared(), "several", LASTING)).collect();
    for _ in 0..2 {
        until("a leader", || replicas.iter().any(Replica::leads));
        stays("one leader", || replicas.iter().filter(|replica| replica.leads()).count() == 1);
        replicas.retain(|replica| !replica.leads());
    }
    until("the last one to lead", || replicas[0].leads());
    assert_eq!(Cluster::shared().get(&format!("{LEASES}/several"))["spec"]["leaseTransitions"], 2);
}

#[test]
fn a_follower_notices_a_release_without_waiting_for_its_next_attempt() {
    let slow = [600_000, 500_000, 400_000];
    let first = Replica::start(Cluster::shared(), "prompt", slow);
    until("the first to lead", || first.leads());
    let second = Replica::start(Cluster::shared(), "prompt", slow);
    stays("the second follows", || !second.leads());
    drop(first);
    until("the second to lead", || second.leads());
}

#[test]
fn a_dead_holder_is_waited_out_whatever_its_clock_said() {
    let cluster = Cluster::shared();
    cluster.namespace("default");
    for (name, renewed) in
        [("behind", "2001-01-01T00:00:00.000000Z"), ("ahead", "2999-01-01T00:00:00.000000Z")]
    {
        let spec = json!({"holderIdentity": "dead", "leaseDurationSeconds": 2, "renewTime": renewed});
        cluster.create(LEASES, json!({"metadata": {"name": name}, "spec": spec}));
        let started = Instant::now();
        let replica = Replica::start(cluster, name, LASTING);
        until("the takeover", || replica.leads());
        assert!(started.elapsed() >= Duration::from_secs(2), "{name}");
    }
}

#[test]
fn a_leader_steps_down_when_another_holds_its_lease_and_not_when_it_is_only_edited() {
    let (cluster, path) = (Cluster::shared(), format!("{LEASES}/usurped"));
    let mut replica = Replica::start(cluster, "usurped", LASTING);
    until("a leader", || replica.leads());
    replica.leader.mark_unchanged();
    cluster.patch(&path, json!({"metadata": {"labels": {"edited": "yes"}}}));
    stays("it leads throughout", || !replica.leader.has_changed().unwrap());

    cluster.patch(&path, json!({"spec": {"holderIdentity": "another"}}));
    until("it steps down", || !replica.leads());
    drop(replica);
    stays("the other's lease is left alone", || cluster.get(&path)["spec"]["holderIdentity"] == "another");
}

#[test]
fn a_leader_that_cannot_renew_steps_down_and_returns_later() {
    let cluster = Cluster::private();
    let replica = Replica::start(&cluster, "cut-off", [4000, 3000, 200]);
    until("a leader", || replica.leads());
    cluster.api_server.pause();
    until("it steps down", || !replica.leads());
    cluster.restart_api_server();
    until("it leads again", || replica.leads());
}
