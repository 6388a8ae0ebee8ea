//! The endpoint that Python handlers call back. It is on loopback, opens at the first call, and
//! knows no keys but those of the calls that are under way.

use std::net::Ipv4Addr;
use std::sync::Mutex;

use axum::Router;
use logferry_home::{Home, Name};
use logferry_invoke::{Call, TemporaryKey};
use logferry_spec::Spec;

use crate::access::{Access, Credentials, Grant, Right, Scope};
use crate::api::{Api, Settings};
use crate::fresh::lock;
use crate::listen::{Listener, Server};

struct Endpoint {
    api: Api,
    url: String,
    _server: Server,
}

/// Lets this process run the Python handlers of `home`'s jobs.
pub fn host_handlers(home: &Home) {
    let (home, endpoint) = (home.clone(), Mutex::new(None));
    logferry_invoke::set_key_issuer(move |call| {
        let grants = grants(&home, call)?;
        let mut endpoint = lock(&endpoint);
        let open = endpoint.take().map_or_else(|| Endpoint::open(&home), Ok)?;
        Ok(endpoint.insert(open).issue_key(grants))
    });
}

/// It may read the job's source, and write to the job's other logstores.
fn grants(home: &Home, call: &Call) -> Result<Vec<Grant>, String> {
    let spec = home.catalog().job(&call.job.parse()?).and_then(|job| Spec::of(job));
    let spec = spec.map_err(|error| error.to_string())?;
    let grant = |right, name: &Name| Grant { right, scope: Scope::Logstore(name.clone()) };
    let reads = spec.source().map(|name| grant(Right::Read, name));
    Ok(reads
        .into_iter()
        .chain(spec.outputs().into_iter().map(|name| grant(Right::Write, name)))
        .collect())
}

impl Endpoint {
    fn open(home: &Home) -> Result<Self, String> {
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None)
            .map_err(|error| format!("cannot listen on loopback for the handler: {error}"))?;
        let api = Api::new(home, Access::closed(home), Settings::default());
        // The SDK puts the project before the `@`, where it needs no DNS.
        let url = listener.url().replace("://", "://@");
        let _server = listener.serve(api.router(Router::new()), &api.settings);
        Ok(Self { api, url, _server })
    }

    fn issue_key(&self, grants: Vec<Grant>) -> TemporaryKey {
        let (api, key) = (self.api.clone(), Credentials::random());
        api.access().add_ephemeral(key.clone(), grants);
        TemporaryKey {
            endpoint: self.url.clone(),
            key_id: key.id.clone(),
            secret: key.secret.reveal().to_owned(),
            revoke: Box::new(move || api.access().remove_ephemeral(&key.id)),
        }
    }
}
