//! The stored format's version, and the file at the top of a home that states it.
//!
//! From version 2 on the file states it twice, so one wrong byte cannot pass for another version.

use std::fmt::Display;

use bytes::Bytes;

use crate::contract::{Format, StoreError, Version};

pub(crate) const FORMAT_FILE: &str = "format";
/// Stands in the file until a backup is whole. No release opens such a home.
pub(crate) const UNFINISHED_BACKUP: &str = "logferry backup, unfinished\n";
const PREFIX: &str = "logferry home ";

pub(crate) fn encode(version: Version) -> Bytes {
    format!("{PREFIX}{0}\n", version as u32).repeat(version as usize).into()
}

pub(crate) fn decode(content: &[u8], home: &dyn Display) -> Result<Format, StoreError> {
    let wrong_bytes = |version| {
        let intact = encode(version);
        let differences = intact.iter().zip(content).filter(|(a, b)| a != b).count();
        (intact.len() == content.len()).then_some(differences)
    };
    if let Some(wrong @ 0..=1) = wrong_bytes(Version::V2) {
        return Ok(Format { version: Version::V2, is_damaged: wrong > 0 });
    }
    let text = String::from_utf8_lossy(content);
    let stated =
        text.lines().next().and_then(|line| line.strip_prefix(PREFIX)?.parse::<u32>().ok());
    let problem = match (stated, wrong_bytes(Version::V1)) {
        (Some(later @ 3..), _) => return Err(later_version(later, &format!("the home {home}"))),
        // Version 1 is the safe guess, because migrating again does no harm.
        (Some(1 | 2), wrong) | (_, wrong @ Some(1)) => {
            return Ok(Format { version: Version::V1, is_damaged: wrong != Some(0) });
        }
        _ if text == UNFINISHED_BACKUP => "a backup that was never finished; remove it",
        _ => "not a logferry home: the file `format` in it holds something else",
    };
    Err(StoreError::Unusable(format!("{home} is {problem}")))
}

pub(crate) fn later_version(version: u32, what: &str) -> StoreError {
    StoreError::Unusable(format!(
        "{what} has format version {version}, and this release reads only versions 1 and 2; \
         upgrade logferry"
    ))
}

#[test]
fn one_wrong_byte_never_changes_version_2() {
    let intact = encode(Version::V2);
    for (offset, mask) in (0..intact.len()).flat_map(|at| (0..=255).map(move |mask| (at, mask))) {
        let mut content = intact.to_vec();
        content[offset] ^= mask;
        let format = decode(&content, &"home").unwrap();
        assert_eq!((format.version, format.is_damaged), (Version::V2, mask != 0));
    }
    for other in ["logferry home 3\n", "logferry home 3\nlogferry home 3\n", "", UNFINISHED_BACKUP]
    {
        assert!(decode(other.as_bytes(), &"home").is_err(), "{other}");
    }
}
