//! Sends the S3 library's requests through our own client. Its futures block, so each needs a
//! thread to itself.

use std::io::{self, Cursor, Read};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use reqwest::Method;

use crate::http::{Payload, Request, Response, retry};
use crate::store::BUFFER_SIZE;
use crate::threads::locked;

/// The library's, where none is set.
const DEFAULT_REGION: &str = "us-east-1";

#[derive(Clone, Debug)]
pub struct Transport {
    pub region: Option<String>,
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let content = HttpResponseBody::new(body).bytes().await?;
        let url = head.uri.to_string().parse().map_err(|error| failure(io::Error::other(error)))?;
        let mut request = Request::new(head.method, url);
        request.headers = head.headers;
        let answer = self.send(request, &content).map_err(failure)?;
        let (status, headers) = (answer.status, answer.headers.clone());
        let mut response = HttpResponse::new(HttpResponseBody::new(Body(Mutex::new(answer))));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl Transport {
    fn send(&self, request: Request<'_>, content: &Bytes) -> io::Result<Response> {
        let open = || Ok(Box::new(Cursor::new(content.clone())) as _);
        let mut request = request;
        if matches!(request.method, Method::PUT | Method::POST) {
            request.payload = Some(Payload { size: content.len() as u64, open: &open });
        }
        let response = retry(request.url.host_str().unwrap_or_default(), || request.send())?;
        let ours = self.region.as_deref().unwrap_or(DEFAULT_REGION);
        match (response.status.as_u16(), response.header("x-amz-bucket-region")) {
            (301 | 400, Some(region)) if region != ours => Err(io::Error::other(format!(
                "the bucket is in {region}, not {ours}; set AWS_REGION={region}"
            ))),
            _ => Ok(response),
        }
    }
}

fn failure(error: io::Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

/// The lock only makes it `Sync`, as the library demands.
struct Body(Mutex<Response>);

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let mut chunk = Vec::with_capacity(BUFFER_SIZE);
        Poll::Ready(
            match locked(&self.0).by_ref().take(BUFFER_SIZE as u64).read_to_end(&mut chunk) {
                Ok(0) => None,
                Ok(_) => Some(Ok(Frame::data(chunk.into()))),
                Err(error) => Some(Err(failure(error))),
            },
        )
    }
}
