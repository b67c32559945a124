//! Whom a call is for. Names and addresses pass from one process to another, so a caller says whom
//! it means, and anybody else turns it away. The caller then resolves the name and dials again.

use tonic::codegen::http;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};
use tower::ServiceExt;

use super::guard::Bearer;
use super::serve::Routes;

const HEADER: &str = "slotwise-addressee";

/// What every call on a connection carries.
#[derive(Clone)]
pub struct Envelope {
    pub(super) bearer: Bearer,
    pub(super) addressee: Option<AsciiMetadataValue>,
}

impl Interceptor for Envelope {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(addressee) = &self.addressee {
            request.metadata_mut().insert(HEADER, addressee.clone());
        }
        self.bearer.call(request)
    }
}

pub fn refusing_misdirected_calls(
    routes: Routes,
    is_for_another: impl Fn(&str) -> bool + Clone + Send + 'static,
) -> Routes {
    Routes::new(tower::service_fn(move |request: http::Request<_>| {
        let addressee = request.headers().get(HEADER).and_then(|it| it.to_str().ok());
        let (is_misdirected, routes) = (addressee.is_some_and(&is_for_another), routes.clone());
        async move {
            match is_misdirected {
                true => Ok(Status::not_found("another member answers there").into_http()),
                false => routes.oneshot(request).await,
            }
        }
    }))
}
