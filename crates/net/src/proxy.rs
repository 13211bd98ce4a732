//! Which proxy a request takes, by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` as Go's httpproxy reads them.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// The proxies that the environment names, and the hosts that are reached without them.
#[derive(Debug, Default)]
pub struct Proxies {
    https: Option<Url>,
    http: Option<Url>,
    exemptions: Vec<Exemption>,
}

/// One entry of `NO_PROXY`.
#[derive(Debug)]
struct Exemption {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug)]
enum Hosts {
    All,
    Network(IpNet),
    /// `example.com`: that name, and all below it.
    Domain(String),
    /// `.example.com` or `*.example.com`: only the names below it.
    Below(String),
}

/// The environment's proxies, for a client of reqwest.
pub fn from_env() -> reqwest::Proxy {
    let proxies = Proxies::from_env();
    reqwest::Proxy::custom(move |url| proxies.of(url).cloned())
}

impl Proxies {
    /// Reads each variable in upper case, or else in lower case.
    pub fn from_env() -> Self {
        Self::read(|name| std::env::var(name).ok())
    }

    pub(crate) fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let given = |name: &str| variable(name).filter(|value| !value.is_empty());
        let either = |name: &str| given(name).or_else(|| given(&name.to_lowercase()));
        let proxy = |name| {
            let text = either(name)?;
            Url::parse(&if text.contains("://") { text } else { format!("http://{text}") }).ok()
        };
        let no_proxy = either("NO_PROXY").unwrap_or_default();
        Self {
            https: proxy("HTTPS_PROXY"),
            http: proxy("HTTP_PROXY"),
            exemptions: no_proxy.split(',').filter_map(|entry| Exemption::parse(entry.trim())).collect(),
        }
    }

    /// The proxy for a request to `url`. This machine itself is never reached through one.
    pub fn of(&self, url: &Url) -> Option<&Url> {
        let (name, address) = match url.host()? {
            Host::Domain(name) => (name, None),
            Host::Ipv4(address) => ("", Some(IpAddr::from(address))),
            Host::Ipv6(address) => ("", Some(address.to_canonical())),
        };
        let is_below = |domain: &str| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        let applies = |Exemption { hosts, port }: &Exemption| {
            let has_host = match hosts {
                Hosts::All => true,
                Hosts::Network(network) => address.is_some_and(|address| network.contains(&address)),
                Hosts::Domain(domain) => name == domain || is_below(domain),
                Hosts::Below(domain) => is_below(domain),
            };
            has_host && (port.is_none() || *port == url.port_or_known_default())
        };
        let is_local = name == "localhost" || address.is_some_and(|address| address.is_loopback());
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        proxy.as_ref().filter(|_| !is_local && !self.exemptions.iter().any(applies))
    }
}

impl Exemption {
    /// An entry that is empty or malformed exempts nothing, and spoils no other.
    fn parse(entry: &str) -> Option<Self> {
        let single = |address: IpAddr| Hosts::Network(address.to_canonical().into());
        let everything = (entry == "*").then_some(Hosts::All);
        let addresses = entry.parse().map(Hosts::Network).ok().or_else(|| entry.parse().map(single).ok());
        if let Some(hosts) = everything.or(addresses) {
            return Some(Self { hosts, port: None });
        }
        let (host, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
            Some((host, "")) => (host, None),
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (entry, None),
        };
        let parent = host.strip_prefix("*.").or_else(|| host.strip_prefix('.'));
        let hosts = match Host::parse(parent.unwrap_or(host)).ok()? {
            Host::Domain(domain) if parent.is_some() => Hosts::Below(domain),
            Host::Domain(domain) => Hosts::Domain(domain),
            Host::Ipv4(address) => single(address.into()),
            Host::Ipv6(address) => single(address.into()),
        };
        Some(Self { hosts, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(variables: &[(&str, &str)], url: &str) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Proxies::read(variable).of(&url.parse().unwrap()).map(Url::to_string)
    }

    #[test]
    fn no_proxy_takes_every_form_that_go_takes() {
        for (no_proxy, exempt, proxied) in [
            ("a.test", "a.test x.a.test a.test:5000", "xa.test a.test.org"),
            (".a.test", "x.a.test y.x.a.test", "a.test"),
            ("*.a.test", "x.a.test", "a.test"),
            ("a.test:5000", "a.test:5000 x.a.test:5000", "a.test a.test:5001"),
            ("*.a.test:443", "x.a.test", "x.a.test:5000"),
            (" A.Test ,, b.test,", "a.test b.test", "c.test"),
            ("a.test:port,http://b.test,:1,c.test", "c.test", "a.test b.test"),
            ("a.test,*", "b.test 192.0.2.1", ""),
            ("192.0.2.1,192.0.2.2:6443", "192.0.2.1:1 192.0.2.2:6443 [::ffff:192.0.2.1]", "192.0.2.2"),
            ("192.0.2.9/24,2001:db8::/32", "192.0.2.200 [2001:db8::5]", "198.51.100.1"),
            ("2001:db8::1,[2001:db8::2]:8443", "[2001:db8::1] [2001:db8::2]:8443", "[2001:db8::2]"),
            ("bücher.test", "xn--bcher-kva.test", "bucher.test"),
            ("", "localhost:5000 127.0.0.1 127.9.9.9 [::1]", "a.test localhost.a.test"),
        ] {
            let variables = [("HTTPS_PROXY", "http://proxy.test"), ("NO_PROXY", no_proxy)];
            for (hosts, expected) in [(exempt, false), (proxied, true)] {
                for host in hosts.split_whitespace() {
                    let is_proxied = proxy(&variables, &format!("https://{host}")).is_some();
                    assert_eq!(is_proxied, expected, "{host} with NO_PROXY={no_proxy}");
                }
            }
        }
    }

    #[test]
    fn each_scheme_has_its_variable_and_a_bare_host_means_http() {
        let variables = [
            ("HTTPS_PROXY", ""),
            ("https_proxy", "me:pw@secure.test:3128"),
            ("HTTP_PROXY", "https://plain.test"),
            ("http_proxy", "http://outranked.test"),
        ];
        assert_eq!(proxy(&variables, "https://a.test").unwrap(), "http://me:pw@secure.test:3128/");
        assert_eq!(proxy(&variables, "http://a.test").unwrap(), "https://plain.test/");
        assert_eq!(proxy(&variables[2..], "https://a.test"), None);
    }
}
