//! The shared command line.

use clap::Parser;
use olm_service::{Flags, flags::BindAddress};

#[derive(Parser, Debug)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
}

fn parse(line: &str) -> Result<Flags, String> {
    let parsed = Cli::try_parse_from(["server"].into_iter().chain(line.split_whitespace()));
    let flags = parsed.map_err(|error| error.to_string())?.flags;
    flags.lease.validate().and(flags.tls_profile.profile()).map_err(|error| error.to_string())?;
    Ok(flags)
}

#[test]
fn upstreams_flags_are_accepted() {
    let flags = parse(
        "--leader-elect --v=4 --logtostderr --one_output=true --stderrthreshold 2 --pprof-bind-address=:6060 \
         --metrics-bind-address=:8443 --tls-cert=/c --tls-key=/k --global-pull-secret=a/b \
         --feature-gates=One=true,Two=true --feature-gates=Two=false",
    )
    .unwrap();
    assert!(flags.leader_elect);
    assert_eq!(flags.metrics_bind_address, Some(BindAddress::Any(8443)));
    assert_eq!(["One", "Two", "Three"].map(|gate| flags.feature_gate(gate)), [Some(true), Some(false), None]);
    assert_eq!(flags.lease.lease_duration.as_secs(), 137);
}

#[test]
fn the_last_of_a_repeated_flag_wins() {
    let flags =
        parse("--leader-elect --leader-elect=false --system-namespace=a --system-namespace=b").unwrap();
    assert!(!flags.leader_elect);
    assert_eq!(flags.system_namespace(), "b");
}

#[test]
fn addresses_are_read_as_go_reads_them() {
    for text in ["0", ":80", "localhost:80", "127.0.0.1:0", "[::1]:80"] {
        assert_eq!(text.parse::<BindAddress>().unwrap().to_string(), text);
    }
}

#[test]
fn a_bad_flag_is_explained() {
    for (line, says) in [
        ("--tls-cert=/c", "--tls-key"),
        ("--health-probe-bind-address=8081", "HOST:PORT"),
        ("--global-pull-secret=name", "NAMESPACE/NAME"),
        ("--feature-gates=One", "NAME=true"),
        ("--leader-elect-retry-period=soon", "a duration"),
        ("--leader-elect-renew-deadline=3m", "renew-deadline < lease-duration"),
        ("--tls-profile=custom --tls-custom-ciphers=TLS_RSA_WITH_AES_128_CBC_SHA", "is supported"),
    ] {
        let message = parse(line).unwrap_err();
        assert!(message.contains(says), "{line}: {message}");
    }
}

#[test]
fn a_program_may_call_its_own_arguments_flags_too() {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        shared: olm_service::Flags,
    }
    assert!(Flags::parse_from(["server", "--leader-elect"]).shared.leader_elect);
}

#[test]
fn sizes_take_binary_suffixes() {
    for (text, bytes) in [("7", 7), ("64Mi", 64 << 20), ("8GiB", 8 << 30)] {
        assert_eq!(olm_service::flags::size(text), Ok(bytes));
    }
    for text in ["", "Mi", "-1", "1.5Gi", "1M", "99999999999Ti"] {
        assert!(olm_service::flags::size(text).is_err(), "{text}");
    }
}
