//! The processes' addresses: timely's defaults, or a host file with one `host:port` a line.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::Path;

use crate::error::ClusterError;
use crate::topology::check_count;

const FIRST_PORT: usize = 2101;
const FILE_BYTES_MAX: u64 = 1 << 20;

/// The address of each process, or none for a single process.
///
/// Blank lines and `#` comments in a host file do not count. As in timely, addresses past the
/// number of processes are unused.
pub fn addresses(processes: usize, hostfile: Option<&Path>) -> Result<Vec<String>, ClusterError> {
    check_count("--processes", processes)?;
    let mut addresses = match hostfile {
        Some(path) => read(path, processes).map_err(|problem| {
            ClusterError::Usage(format!("host file {}: {problem}", path.display()))
        })?,
        None => (0..processes).map(|index| format!("localhost:{}", FIRST_PORT + index)).collect(),
    };
    addresses.truncate(if processes == 1 { 0 } else { processes });
    Ok(addresses)
}

fn read(path: &Path, processes: usize) -> Result<Vec<String>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err("it is larger than 1 MiB; it should hold one host:port a line".into());
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);

    let mut addresses = Vec::new();
    let mut lines = HashMap::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let address = line.split('#').next().unwrap_or_default().trim();
        if address.is_empty() {
            continue;
        }
        if !is_address(address) {
            let shown: String = address.chars().take(80).collect();
            return Err(format!(
                "line {number}: {shown:?} is not a host and a port, \
                 such as node1:2101 or [fd00::1]:2101"
            ));
        }
        if let Some(first) = lines.insert(address.to_ascii_lowercase(), number) {
            return Err(format!(
                "line {number}: {address} is also on line {first}; each process needs its own port"
            ));
        }
        addresses.push(address.to_owned());
    }
    if addresses.len() < processes {
        return Err(format!(
            "--processes {processes} needs an address for each, and it has {}",
            addresses.len()
        ));
    }
    Ok(addresses)
}

fn is_address(text: &str) -> bool {
    let Some((host, port)) = text.rsplit_once(':') else { return false };
    let is_name =
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    port.parse::<NonZeroU16>().is_ok() && (is_name || text.parse::<SocketAddr>().is_ok())
}
