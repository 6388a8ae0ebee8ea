//! PutLogs with `x-log-mode: batch_group`, as LoongCollector sends it: a plain list of groups, each
//! compressed by itself. Together they may unpack to as much as one body.

use bytes::Bytes;
use logferry_record::StoredBatch;

use crate::body::{Codec, over_limit};
use crate::error::ApiError;
use crate::faults::Faults;
use crate::limits::RECORDS_BYTES_MAX;
use crate::wire::{Field, Fields, wrong_form};

/// Each group becomes a batch, which takes far more room than the smallest group does.
const GROUPS_MAX: usize = 65_536;

/// One `SlsLogPackage`.
struct Package<'a> {
    data: &'a [u8],
    raw_bytes: usize,
    codec_name: &'a str,
}

impl<'a> Package<'a> {
    fn read(message: &'a [u8], default_codec: &'a str) -> Result<Self, ApiError> {
        let mut package = Self { data: &[], raw_bytes: 0, codec_name: default_codec };
        for field in Fields(message) {
            match field? {
                (1, Field::Bytes(data)) => package.data = data,
                (2, Field::Varint(bytes)) => {
                    package.raw_bytes = usize::try_from(bytes).unwrap_or(usize::MAX)
                }
                (3, Field::Varint(number)) => {
                    let names = (0..).zip(["none", "deflate", "lz4", "zstd"]);
                    package.codec_name =
                        names.into_iter().find(|it| it.0 == number).map_or("", |it| it.1);
                }
                (number @ 1..=3, _) => return Err(wrong_form(number).into()),
                _ => {}
            }
        }
        Ok(package)
    }

    fn unpack(&self, body: &Bytes) -> Result<Bytes, ApiError> {
        let data = body.slice_ref(self.data);
        match self.codec_name {
            "none" => Ok(data),
            name => Codec::of_log_service(name, self.raw_bytes)?.unpack(&data, self.raw_bytes),
        }
    }
}

/// The batches of every group in `body`. A group that does not name its codec has `default_codec`.
/// One that cannot be read is rejected alone, unless none can be.
pub(super) fn decode_packages(
    body: &Bytes,
    default_codec: &str,
    faults: &mut Faults,
    mut decode: impl FnMut(&[u8], &mut Faults) -> Result<Vec<StoredBatch>, ApiError>,
) -> Result<Vec<StoredBatch>, ApiError> {
    let (mut batches, mut raw_bytes, mut first_error) = (Vec::new(), 0usize, None);
    for (count, message) in Fields(body).numbered(1).enumerate() {
        let package = Package::read(message?, default_codec)?;
        raw_bytes = raw_bytes.saturating_add(package.raw_bytes.max(package.data.len()));
        if raw_bytes > RECORDS_BYTES_MAX {
            return Err(over_limit("the unpacked body", RECORDS_BYTES_MAX));
        }
        if count == GROUPS_MAX {
            return Err(ApiError::too_large(format!("the body has over {GROUPS_MAX} groups")));
        }
        match package.unpack(body).and_then(|group| decode(&group, faults)) {
            Ok(more) => batches.extend(more),
            Err(error) => {
                faults.reject(1, "a group in a batch_group request cannot be read");
                first_error.get_or_insert(error);
            }
        }
    }
    first_error.filter(|_| batches.is_empty()).map_or(Ok(batches), Err)
}
