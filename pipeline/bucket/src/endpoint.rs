//! Tells stores apart. A bucket's URL does not, since the endpoint can come from the environment.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::provider::process_environment;
use crate::s3::address::Address;
use crate::spec::{BucketSpec, Location, Remote};

/// A hash of a store's address, which is the same for all its buckets. It is stored in journals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EndpointId(u64);

impl BucketSpec {
    /// The store that this process would send the bucket's requests to, if the settings give one.
    pub fn endpoint_id(&self) -> Option<EndpointId> {
        let Location::Remote(remote) = self.locate().ok()? else { return Some(EndpointId(0)) };
        let any_bucket = Remote { name: "bucket".to_owned(), ..remote };
        let address = Address::resolve(&any_bucket, self, &process_environment).ok()?;
        // JSON readers keep 53 bits of a number.
        Some(EndpointId(xxh3_64(address.base().as_bytes()) >> 11))
    }
}
