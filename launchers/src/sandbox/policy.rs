//! Where a sandbox may connect, and where each of its secrets may go.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use serde::{Deserialize, Serialize};
use url::{Host, Url};
use weir_schemas::Name;
use weir_schemas::workstation::Egress;

/// One entry of the `egress` list.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub egress: Egress,
    /// Whether the operator vouches for it. Anybody can write a definition, so other rules reach only the internet.
    pub is_trusted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    pub name: Name,
    pub value: String,
    /// With any, the value stays outside the sandbox.
    pub hosts: Vec<Origin>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub is_tls: bool,
    /// As in an [`Egress`].
    pub host: Name,
    pub port: u16,
}

#[derive(PartialEq, PartialOrd, Debug)]
enum Reach {
    Internet,
    Private,
    /// Loopback, and the link, where clouds hand out a machine's credentials.
    Machine,
}

impl Origin {
    /// Each address has one spelling here, however it was written.
    pub fn of(url: &str) -> Option<Origin> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let host = match url.host()? {
            Host::Domain(name) => name.trim_end_matches('.').into(),
            Host::Ipv4(address) => address.to_string().into(),
            Host::Ipv6(address) => address.to_string().into(),
        };
        Some(Origin { is_tls: url.scheme() == "https", host, port: url.port_or_known_default()? })
    }

    pub(crate) fn authority(&self) -> String {
        let usual_port = if self.is_tls { 443 } else { 80 };
        Egress { host: self.host.clone(), port: Some(self.port).filter(|port| *port != usual_port) }.to_string()
    }
}

impl Secret {
    /// What the sandbox has in its variable.
    pub(crate) fn shown(&self) -> String {
        if self.hosts.is_empty() { self.value.clone() } else { format!("weir-{}-placeholder", self.name) }
    }
}

impl Rule {
    pub(crate) fn lists(&self, origin: &Origin) -> bool {
        let Egress { host, port } = &self.egress;
        let is_host = match host.strip_prefix('*') {
            Some(suffix) => origin.host.ends_with(suffix) && origin.host.parse::<IpAddr>().is_err(),
            None => *host == origin.host,
        };
        is_host && port.map_or(matches!(origin.port, 80 | 443), |port| port == origin.port)
    }

    /// Whoever owns a name decides what it resolves to, so only a rule that is itself an address reaches the machine.
    pub(crate) fn reaches(&self, address: IpAddr) -> bool {
        let furthest = match self.address() {
            _ if !self.is_trusted || self.egress.host.starts_with('*') => Reach::Internet,
            Some(_) => Reach::Machine,
            None => Reach::Private,
        };
        reach_of(address) <= furthest
    }

    /// Whether it names an address that it will never be let through to.
    pub fn is_void(&self) -> bool {
        self.address().is_some_and(|address| !self.reaches(address))
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.address().is_some_and(|address| address.is_loopback())
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        if self.egress.host == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { self.egress.host.parse().ok() }
    }
}

fn reach_of(address: IpAddr) -> Reach {
    match reach_of_range(address) {
        // The machine's own public address leads past its firewall.
        Reach::Internet if UdpSocket::bind((address, 0)).is_ok() => Reach::Private,
        reach => reach,
    }
}

fn reach_of_range(address: IpAddr) -> Reach {
    match address.to_canonical() {
        IpAddr::V4(address) => match address.octets() {
            [0 | 127 | 224.., ..] | [169, 254, ..] => Reach::Machine,
            [10, ..] | [100, 64..128, ..] | [172, 16..32, ..] | [192, 168, ..] => Reach::Private,
            [192, 0, 0, _] | [198, 18 | 19, ..] => Reach::Private,
            _ => Reach::Internet,
        },
        IpAddr::V6(address) => match address.segments() {
            // NAT64 carries an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => reach_of_range(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
            [0x2000..0x4000, ..] => Reach::Internet,
            [0xfc00..0xfe00, ..] => Reach::Private,
            _ => Reach::Machine,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str, is_trusted: bool) -> Rule {
        Rule { egress: Egress::parse(text).unwrap(), is_trusted }
    }

    #[test]
    fn a_rule_lists_its_own_host_and_port_however_they_are_spelt() {
        for (entry, url, is_listed) in [
            ("api.example.com", "https://API.example.com./x", true),
            ("api.example.com", "http://api.example.com", true),
            ("api.example.com", "https://api.example.com:22", false),
            ("api.example.com:443", "http://api.example.com", false),
            ("api.example.com", "https://api.example.com@other.example", false),
            ("*.example.com", "https://a.b.example.com", true),
            ("*.example.com", "https://example.com", false),
            ("*.example.com", "https://badexample.com", false),
            ("*.0.0.1", "http://127.0.0.1", false),
            ("127.0.0.1:81", "http://127.1:81", true),
            ("[::1]:81", "http://[0::1]:81", true),
        ] {
            assert_eq!(rule(entry, true).lists(&Origin::of(url).unwrap()), is_listed, "{entry} and {url}");
        }
    }

    #[test]
    fn a_name_never_leads_to_the_machine_and_only_a_trusted_one_to_its_network() {
        let reached = |entry, is_trusted| {
            [
                "203.0.113.9",
                "10.1.2.3",
                "fd00::1",
                "127.0.0.1",
                "::ffff:127.0.0.1",
                "64:ff9b::7f00:1",
                "0.0.0.0",
                "fe80::1",
            ]
            .into_iter()
            .filter(|address| rule(entry, is_trusted).reaches(address.parse().unwrap()))
            .collect::<Vec<_>>()
        };
        assert_eq!(reached("gateway.example", true), ["203.0.113.9", "10.1.2.3", "fd00::1"]);
        assert_eq!(reached("gateway.example", false), ["203.0.113.9"]);
        assert_eq!(reached("*.example", true), ["203.0.113.9"]);
        for entry in ["127.0.0.1:81", "localhost:81", "10.1.2.3"] {
            assert!(rule(entry, false).is_void() && !rule(entry, true).is_void(), "{entry}");
        }
    }
}
