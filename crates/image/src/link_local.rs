//! Keeps downloads away from link-local addresses, where clouds hand out the node's credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Metadata services outside the link-local ranges: Alibaba's, and those of AWS and Google over IPv6.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Debug, thiserror::Error)]
#[error("{0} is a link-local or metadata address, which nothing is downloaded from")]
pub(crate) struct Forbidden(IpAddr);

/// Screens the very addresses that are connected to, so a name cannot answer differently the second time.
pub(crate) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = screen(tokio::net::lookup_host((name.as_str(), 0)).await?.collect())?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Covers what the [`Resolver`] never sees: a literal address, and a name that a proxy will look up.
pub(crate) async fn check(url: &Url) -> Result<(), Forbidden> {
    let addresses = match (literal(url), url.host_str()) {
        (Some(address), _) => vec![SocketAddr::new(address, 0)],
        // Behind a proxy, outside names need not resolve here.
        (None, name) => {
            tokio::net::lookup_host((name.unwrap_or_default(), 0)).await.into_iter().flatten().collect()
        }
    };
    screen(addresses).map(drop)
}

fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

fn screen(addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Forbidden> {
    match addresses.iter().map(SocketAddr::ip).find(|address| is_forbidden(*address)) {
        Some(address) => Err(Forbidden(address)),
        None => Ok(addresses),
    }
}

fn is_forbidden(address: IpAddr) -> bool {
    METADATA.contains(&address)
        || match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => match address.segments() {
                // An IPv4 address inside: compatible, mapped, or behind NAT64.
                [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, ..] => {
                    is_forbidden(Ipv4Addr::from_bits(address.to_bits() as u32).into())
                }
                _ => address.is_unicast_link_local(),
            },
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_local_address_is_known_in_every_spelling() {
        let forbids = |host| is_forbidden(literal(&format!("http://{host}/").parse().unwrap()).unwrap());
        for host in [
            "169.254.7.7",
            "0xa9fe0707",
            "2851997447",
            "0251.0376.7.7",
            "[fe80::1]",
            "[febf::1]",
            "[::ffff:169.254.7.7]",
            "[64:ff9b::169.254.7.7]",
        ] {
            assert!(forbids(host), "{host}");
        }
        for host in ["127.0.0.1", "10.96.0.1", "169.253.0.1", "[::1]", "[fd00::1]", "[::ffff:192.0.2.1]"] {
            assert!(!forbids(host), "{host}");
        }
        assert!(METADATA.into_iter().all(is_forbidden));
    }

    #[test]
    fn one_link_local_answer_spoils_a_name() {
        let answers = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
        assert_eq!(screen(answers(&["192.0.2.1:0", "[2001:db8::1]:0"])).unwrap().len(), 2);
        let refusal = screen(answers(&["192.0.2.1:0", "169.254.7.7:0"])).unwrap_err();
        assert!(refusal.to_string().starts_with("169.254.7.7 is a link-local"));
    }
}
