//! Issuing and rotating certificates, judged by a real TLS verifier.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use olm_service::pki::{CA_CRT, Data, TLS_CRT, TLS_KEY, Verdict, issue, review};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

const LIFETIME: Duration = Duration::from_secs(90 * 86_400);

fn day(number: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_900_000_000 + number * 86_400)
}

fn names() -> Vec<String> {
    vec!["hook.example.svc".into(), "10.0.0.1".into()]
}

fn authorities(data: &Data) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(&data[CA_CRT]).flatten().collect()
}

/// Whether a client with one Secret's bundle accepts a server with another's certificate.
fn trusts(client: &Data, server: &Data, name: &str, now: SystemTime) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities(client));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider)
        .build()
        .expect("there is a CA");
    let leaf = CertificateDer::from_pem_slice(&server[TLS_CRT]).expect("there is a certificate");
    let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
    let name = ServerName::try_from(name).expect("it is a name");
    verifier.verify_server_cert(&leaf, &[], &name, &[], now).is_ok()
}

/// Takes at most one step, and tells when the next is due.
fn step(data: &Data, names: &[String], now: SystemTime) -> (Data, SystemTime) {
    let look = |data| review(data, names, LIFETIME, now).expect("the names are valid");
    let next = match look(data) {
        Verdict::Keep { until } => return (data.clone(), until),
        Verdict::Replace(next) => next,
    };
    let Verdict::Keep { until } = look(&next) else { panic!("one step must be enough for now") };
    assert!(until > now);
    (next, until)
}

#[test]
fn a_new_certificate_is_valid_for_its_names_and_its_lifetime() {
    let data = issue(&names(), LIFETIME, day(0)).unwrap();
    assert!(names().iter().all(|name| trusts(&data, &data, name, day(89))));
    assert!(!trusts(&data, &data, "other.example.svc", day(0)));
    assert!(!trusts(&data, &data, "10.0.0.1", day(91)));
    assert_eq!(step(&data, &names(), day(59)), (data, day(60)));
}

#[test]
fn through_years_of_rotation_either_side_may_lag_by_a_step() {
    let (mut data, mut due) = step(&Data::new(), &names(), day(0));
    let mut history = Vec::new();
    while due < day(1000) {
        let (next, later) = step(&data, &names(), due);
        for (client, server) in [(&data, &next), (&next, &data), (&next, &next)] {
            assert!(trusts(client, server, "10.0.0.1", due));
        }
        history.push((authorities(&next).len(), next[TLS_CRT] != data[TLS_CRT]));
        (data, due) = (next, later);
    }
    assert!(history.len() > 40);
    assert!(
        history.chunks_exact(3).all(|rotation| rotation == [(2, false), (2, true), (1, false)]),
        "{history:?}"
    );
}

#[test]
fn a_rotation_that_starts_late_still_ends_in_time() {
    let old = issue(&names(), LIFETIME, day(0)).unwrap();
    let (staged, due) = step(&old, &names(), day(88));
    assert_eq!((&staged[TLS_CRT], due), (&old[TLS_CRT], day(89)));
}

#[test]
fn a_new_name_needs_no_new_ca() {
    let old = issue(&names(), LIFETIME, day(0)).unwrap();
    let (new, _) = step(&old, &["*.apps.example.com".into()], day(1));
    assert!(trusts(&old, &new, "catalog.apps.example.com", day(1)));
    assert_eq!(new[CA_CRT], old[CA_CRT]);
}

#[test]
fn damaged_or_expired_data_is_replaced_at_once() {
    let good = issue(&names(), LIFETIME, day(0)).unwrap();
    let other = issue(&names(), LIFETIME, day(0)).unwrap();
    for key in [TLS_CRT, TLS_KEY, CA_CRT] {
        for wrong in [b"\xffgarbage".to_vec(), other[key].clone()] {
            let mut damaged = good.clone();
            damaged.insert(key.into(), wrong);
            let (mended, _) = step(&damaged, &names(), day(1));
            assert!(mended != damaged && trusts(&mended, &mended, "10.0.0.1", day(1)), "{key}");
        }
    }
    let (renewed, _) = step(&good, &names(), day(200));
    assert!(trusts(&renewed, &renewed, "10.0.0.1", day(200)));
    assert_eq!(authorities(&renewed).len(), 1);
}

#[test]
fn another_issuers_certificate_is_rotated_out_without_a_gap() {
    let mut foreign = issue(&names(), LIFETIME, day(0)).unwrap();
    foreign.remove("ca.key");
    let (staged, due) = step(&foreign, &names(), day(1));
    assert_eq!(staged[TLS_CRT], foreign[TLS_CRT]);
    let (ours, _) = step(&staged, &names(), due);
    assert!(ours[TLS_CRT] != foreign[TLS_CRT] && trusts(&staged, &ours, "10.0.0.1", due));
}

#[test]
fn a_name_that_no_certificate_can_hold_is_an_error() {
    assert!(issue(&["no name".into()], LIFETIME, day(0)).unwrap_err().to_string().contains("\"no name\""));
}
