//! The ways in which a request proves its key: the secret itself, as Bearer or Basic, and Log
//! Service's signatures v1 and v4.
//!
//! A signature covers a digest of the body and not the body, so a caller is known before any of
//! its body is read. [`Digest::check`] then ties the two together.

use std::time::Duration;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use chrono::{DateTime, NaiveDateTime};
use hmac::digest::KeyInit;
use hmac::{Hmac, Mac};
use logferry_record::Timestamp;
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use super::keys::Secret;
use crate::error::ApiError;
use crate::request::{Query, header};

const SKEW_MAX: Duration = Duration::from_secs(15 * 60);
const V4: &str = "SLS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The key that a request names, and its proof of the secret.
pub(crate) struct Claim {
    pub key_id: String,
    proof: Proof,
    pub digest: Digest,
}

/// Clients disagree about which headers they sign, so a signature has a text for each reading.
enum Proof {
    Secret(String),
    V1 { texts: [String; 2], is_sha256: bool, signature: String },
    V4 { texts: [String; 2], scope: String, signature: String },
}

/// What the body must hash to, in hex.
#[derive(Clone)]
pub(crate) enum Digest {
    None,
    Md5(String),
    Sha256(String),
}

impl Digest {
    pub fn check(&self, body: &[u8]) -> Result<(), ApiError> {
        let (signed, actual) = match self {
            Self::None => return Ok(()),
            Self::Md5(signed) => (signed, format!("{:x}", Md5::digest(body))),
            Self::Sha256(signed) => (signed, format!("{:x}", Sha256::digest(body))),
        };
        if signed.eq_ignore_ascii_case(&actual) {
            return Ok(());
        }
        Err(ApiError::unauthorized("SignatureNotMatch", "the body is not the one that was signed"))
    }
}

/// The parts of a request that a signature covers.
pub(crate) struct Signed<'a> {
    pub method: &'a Method,
    pub uri: &'a Uri,
    pub query: &'a Query,
    pub headers: &'a HeaderMap,
}

impl Signed<'_> {
    pub fn claim(&self, now: Timestamp) -> Result<Claim, ApiError> {
        let (scheme, rest) = self.header("authorization").split_once(' ').unwrap_or_default();
        let with_secret = |(id, secret): (&str, &str)| Claim {
            key_id: id.into(),
            proof: Proof::Secret(secret.into()),
            digest: Digest::None,
        };
        match (scheme.to_ascii_uppercase().as_str(), rest.trim().split_once(':')) {
            ("BEARER", Some(pair)) => Ok(with_secret(pair)),
            // Elasticsearch's API keys have the same form.
            ("BASIC" | "APIKEY", _) => {
                let bytes = BASE64_STANDARD_NO_PAD.decode(rest.trim().trim_end_matches('='));
                let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
                text.unwrap_or_default().split_once(':').map(with_secret).ok_or_else(no_key)
            }
            ("LOG", Some((id, signature))) => self.v1(id, signature, now),
            (V4, _) => self.v4(rest, now),
            _ => Err(no_key()),
        }
    }

    fn header(&self, name: &str) -> &str {
        header(self.headers, name).unwrap_or_default()
    }

    fn path(&self) -> String {
        percent_decode_str(self.uri.path()).decode_utf8_lossy().into_owned()
    }

    /// The service's own headers and those in `also`, sorted. The Python SDK never signs
    /// `x-log-meta-*`, and in v1 adds `x-log-date` afterwards; other clients sign them all.
    fn signed_headers(&self, also: &[&str], but: &[&str]) -> (Vec<&str>, String) {
        let is_signed = |name: &&str| {
            (name.starts_with("x-log-") || name.starts_with("x-acs-") || also.contains(name))
                && !but.iter().any(|unsigned| name.starts_with(unsigned))
        };
        let mut names: Vec<_> =
            self.headers.keys().map(|it| it.as_str()).filter(is_signed).collect();
        names.sort_unstable();
        let lines = names.iter().map(|name| format!("{name}:{}\n", self.header(name))).collect();
        (names, lines)
    }

    fn sorted_query(&self, spell: impl Fn(&str, &str) -> String) -> String {
        let mut pairs: Vec<_> = self.query.pairs().collect();
        pairs.sort_by_key(|&(key, _)| key);
        pairs.into_iter().map(|(key, value)| spell(key, value)).collect::<Vec<_>>().join("&")
    }

    fn v1(&self, id: &str, signature: &str, now: Timestamp) -> Result<Claim, ApiError> {
        let date = header(self.headers, "x-log-date").unwrap_or(self.header("date"));
        let time = DateTime::parse_from_rfc2822(date).ok().and_then(Timestamp::from_datetime);
        check_date(date, time, now)?;
        let is_sha256 = match self.header("x-log-signaturemethod") {
            "" | "hmac-sha1" => false,
            "hmac-sha256" => true,
            _ => {
                return Err(ApiError::bad(
                    "InvalidSignatureMethod",
                    "sign with hmac-sha1 or hmac-sha256",
                ));
            }
        };
        let (md5, kind) = (self.header("content-md5"), self.header("content-type"));
        let query = self.sorted_query(|key, value| format!("{key}={value}"));
        let resource =
            if query.is_empty() { self.path() } else { format!("{}?{query}", self.path()) };
        let texts = [&["x-log-meta-", "x-log-date"][..], &[]].map(|unsigned| {
            let (_, lines) = self.signed_headers(&[], unsigned);
            format!("{}\n{md5}\n{kind}\n{date}\n{lines}{resource}", self.method)
        });
        Ok(Claim {
            key_id: id.into(),
            proof: Proof::V1 { texts, is_sha256, signature: signature.into() },
            digest: if md5.is_empty() { Digest::None } else { Digest::Md5(md5.into()) },
        })
    }

    fn v4(&self, parameters: &str, now: Timestamp) -> Result<Claim, ApiError> {
        let find = |name| parameters.split(',').find_map(|part| part.trim().strip_prefix(name));
        let (id, scope) =
            find("Credential=").and_then(|it| it.split_once('/')).ok_or_else(no_key)?;
        let signature = find("Signature=").ok_or_else(no_key)?;
        let (date, digest) = (self.header("x-log-date"), self.header("x-log-content-sha256"));
        let time = NaiveDateTime::parse_from_str(date, "%Y%m%dT%H%M%SZ").ok();
        check_date(date, time.and_then(|time| Timestamp::from_datetime(time.and_utc())), now)?;
        // Otherwise a key that was derived for one day or one service would do for any.
        if !matches!(scope.split('/').collect::<Vec<_>>()[..], [day, _, "sls", "aliyun_v4_request"] if Some(day) == date.get(..8))
        {
            let message =
                "the scope must be DAY/REGION/sls/aliyun_v4_request, with the day of x-log-date";
            return Err(ApiError::unauthorized("SignatureNotMatch", message));
        }
        let query = self.sorted_query(|key, value| match value {
            "" => key.to_owned(),
            _ => format!("{key}={}", utf8_percent_encode(value, RESERVED)),
        });
        let texts = [&["x-log-meta-"][..], &[]].map(|unsigned| {
            let (names, lines) = self.signed_headers(&["host", "content-type"], unsigned);
            let (method, path, names) = (self.method, self.path(), names.join(";"));
            let request = format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{digest}");
            format!("{V4}\n{date}\n{scope}\n{:x}", Sha256::digest(request))
        });
        Ok(Claim {
            key_id: id.into(),
            proof: Proof::V4 { texts, scope: scope.into(), signature: signature.into() },
            digest: Digest::Sha256(digest.into()),
        })
    }
}

impl Claim {
    pub fn is_signed(&self) -> bool {
        !matches!(self.proof, Proof::Secret(_))
    }

    pub fn is_verified_by(&self, secret: &Secret) -> bool {
        let key = secret.reveal().as_bytes();
        let is_same =
            |ours: String, theirs: &str| bool::from(ours.as_bytes().ct_eq(theirs.as_bytes()));
        match &self.proof {
            Proof::Secret(guess) => secret.is(guess),
            Proof::V1 { texts, is_sha256, signature } => texts.iter().any(|text| {
                let sign = if *is_sha256 { mac::<Hmac<Sha256>> } else { mac::<Hmac<Sha1>> };
                is_same(BASE64_STANDARD.encode(sign(key, text)), signature)
            }),
            Proof::V4 { texts, scope, signature } => texts.iter().any(|text| {
                let steps = scope.split('/').chain([text.as_str()]);
                let ours = steps.fold([b"aliyun_v4", key].concat(), |key, step| {
                    mac::<Hmac<Sha256>>(&key, step)
                });
                is_same(ours.iter().map(|byte| format!("{byte:02x}")).collect(), signature)
            }),
        }
    }
}

fn mac<M: Mac + KeyInit>(key: &[u8], text: &str) -> Vec<u8> {
    let mac = <M as Mac>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

fn no_key() -> ApiError {
    let message =
        "sign the request, or send `Authorization: Bearer ID:SECRET` or the same as Basic";
    ApiError::new(StatusCode::UNAUTHORIZED, "MissAccessKeyId", message)
}

fn check_date(text: &str, time: Option<Timestamp>, now: Timestamp) -> Result<(), ApiError> {
    match time {
        None if text.is_empty() => {
            Err(ApiError::bad("MissingDate", "a signed request needs Date or x-log-date"))
        }
        None => Err(ApiError::bad(
            "InvalidDateFormat",
            format!("{text:?} is not a date of this signature version"),
        )),
        // The C producer and LoongCollector keep their records only after this code.
        Some(time) if time.since(now).max(now.since(time)) > SKEW_MAX => Err(ApiError::bad(
            "RequestTimeExpired",
            format!(
                "it was signed at {time}, over 15 minutes from the server's {now}; check both clocks"
            ),
        )),
        Some(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use logferry_record::parse_time;

    use super::*;

    /// Requests as the official SDKs signed them, with the secret `dummy-secret`.
    const RECORDED: [(&str, &str); 3] = [
        (
            "GET /logstores/ls/shards",
            "date: Fri, 25 Dec 2026 16:15:21 GMT
             x-log-date: Fri, 25 Dec 2026 16:15:21 GMT
             x-log-apiversion: 0.6.0
             x-log-bodyrawsize: 0
             x-log-signaturemethod: hmac-sha1
             authorization: LOG id:ecPfb+pX7XAdCKUq+0W8pBLdRc8=",
        ),
        (
            "GET /logstores/ls/shards/0?type=cursor&from=begin",
            "date: Fri, 25 Dec 2026 16:15:25 GMT
             content-type: application/json
             x-log-apiversion: 0.6.0
             x-log-bodyrawsize: 0
             x-log-signaturemethod: hmac-sha256
             authorization: LOG id:z43ByJkge5ZOIhzgCFTr2Evy32xJLi1qnKwoQHix3uY=",
        ),
        (
            "POST /logstores/ls/shards/lb",
            "content-type: application/x-protobuf
             host: proj.127.0.0.1
             x-acs-security-token: tok
             x-log-apiversion: 0.6.0
             x-log-bodyrawsize: 27
             x-log-compresstype: lz4
             x-log-date: 20261225T161523Z
             x-log-content-sha256: f96556bc49031d259180770a3249183a73cd6039e0f7e48bdcd90ddd7f543c56
             authorization: SLS4-HMAC-SHA256 Credential=id/20261225/local/sls/aliyun_v4_request,\
             Signature=a3bed5fff55209f77ac35dc4eb131a145f11664df9c84c941c981628bbc89d48",
        ),
    ];

    fn claim(line: &str, lines: &str, now: &str) -> Result<Claim, ApiError> {
        let (method, uri) = line.split_once(' ').unwrap();
        let (method, uri): (Method, Uri) = (method.parse().unwrap(), uri.parse().unwrap());
        let pairs = lines.lines().map(|line| line.trim().split_once(": ").unwrap());
        let headers =
            pairs.map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())).collect();
        let signed =
            Signed { method: &method, uri: &uri, query: &Query::of(&uri)?, headers: &headers };
        signed.claim(parse_time(now.as_bytes()).unwrap())
    }

    fn holds(line: &str, headers: &str, secret: &str) -> bool {
        claim(line, headers, "2026-12-25T16:20:00Z")
            .unwrap()
            .is_verified_by(&secret.to_owned().into())
    }

    #[test]
    fn recorded_signatures_hold_until_anything_changes() {
        for (line, headers) in RECORDED {
            assert!(holds(line, headers, "dummy-secret"), "{line}");
            assert!(holds(line, &format!("{headers}\nx-log-meta-a: b"), "dummy-secret"));
            assert!(!holds(line, headers, "dummy-secreT"));
            assert!(!holds(&line.replace("/ls/", "/other/"), headers, "dummy-secret"));
            assert!(!holds(
                &line.replace("GET", "PUT").replace("POST", "PUT"),
                headers,
                "dummy-secret"
            ));
            assert!(!holds(line, &format!("{headers}\nx-log-hashkey: 8"), "dummy-secret"));
        }
        let (line, headers) = RECORDED[0];
        assert!(holds(&format!("{line}?"), headers, "dummy-secret"));
        assert!(!holds(&format!("{line}?a="), headers, "dummy-secret"));
    }

    #[test]
    fn a_signature_lasts_a_quarter_of_an_hour_each_way() {
        for (line, headers) in RECORDED {
            for now in ["2026-12-25T16:31:00Z", "2026-12-25T16:00:00Z"] {
                assert_eq!(claim(line, headers, now).err().unwrap().code, "RequestTimeExpired");
            }
        }
    }

    #[test]
    fn a_body_must_have_its_digest() {
        let digest = Digest::Md5("0CC175B9C0F1B6A831C399E269772661".into());
        assert!(digest.check(b"a").is_ok());
        assert_eq!(digest.check(b"b").unwrap_err().code, "SignatureNotMatch");
        assert!(Digest::Sha256(String::new()).check(b"").is_err());
    }
}
