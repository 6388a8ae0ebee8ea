//! The project in a host name: `PROJECT.ENDPOINT`. An endpoint alone means the project `default`.

use std::net::Ipv4Addr;

use crate::call::Call;

pub(super) const DEFAULT_PROJECT: &str = "default";

impl Call {
    /// The project that the host names, if it names one.
    pub(super) fn named_project(&self) -> Option<String> {
        project_in(&self.header("host")?.to_lowercase(), &self.api.settings.domains)
    }

    pub(super) fn project(&self) -> String {
        self.named_project().unwrap_or_else(|| DEFAULT_PROJECT.to_owned())
    }
}

fn project_in(host: &str, domains: &[String]) -> Option<String> {
    // With the endpoint `http://@ADDRESS`, the Python clients send `PROJECT.@ADDRESS`.
    if let Some((before, _)) = host.split_once('@') {
        return before.strip_suffix('.').map(str::to_owned);
    }
    let name = host.split([':', '[']).next()?;
    let is_endpoint =
        name.parse::<Ipv4Addr>().is_ok() || domains.iter().any(|it| it.eq_ignore_ascii_case(name));
    name.split_once('.').filter(|_| !is_endpoint).map(|(project, _)| project.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_reaching_the_server_keeps_the_project() {
        let project = |host| project_in(host, &["logs.example".to_owned()]);
        for host in [
            "shop.@127.0.0.1",
            "shop.@127.0.0.1:80",
            "shop.127.0.0.1",
            "shop.localhost:7480",
            "shop.logs.example",
            "shop.other.test:80",
        ] {
            assert_eq!(project(host).as_deref(), Some("shop"), "{host}");
        }
        for host in [
            "@127.0.0.1:80",
            "127.0.0.1:7480",
            "localhost",
            "[::ffff:127.0.0.1]:80",
            "logs.example:443",
        ] {
            assert_eq!(project(host), None, "{host}");
        }
    }
}
