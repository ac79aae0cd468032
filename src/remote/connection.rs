//! gRPC calls that block.

use std::io;
use std::time::Duration;

use prost::Message;
use tokio::runtime::Runtime;
use tokio_stream::Stream;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::{Address, Error};
use crate::http::{root_cause, stall_limit};

/// An upload that is slower than this has stalled.
const LEAST_BYTES_A_SECOND: u64 = 50_000;

pub struct Connection {
    // Dropped before the runtime that serves it.
    channel: Channel,
    runtime: Runtime,
    login: MetadataMap,
    pub stall_limit: Duration,
}

impl Connection {
    /// Connects at the first call, and again after each break.
    pub fn new(address: &Address) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (login, endpoint) = (address.login()?, address.endpoint()?);
        let channel = runtime.block_on(async { endpoint.connect_lazy() });
        Ok(Self { channel, runtime, login, stall_limit: stall_limit().map_err(io::Error::other)? })
    }

    pub fn call<R: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<R, Status> {
        let size = request.encoded_len() as u64;
        self.upload(method, tokio_stream::once(request), size)
    }

    /// Sends messages of `size` bytes in all, and reads the one answer.
    pub fn upload<R: Message + Default + 'static>(
        &self,
        method: &'static str,
        requests: impl Stream<Item: Message + 'static> + Send + 'static,
        size: u64,
    ) -> Result<R, Status> {
        let limit = self.stall_limit + Duration::from_secs(size / LEAST_BYTES_A_SECOND);
        self.exchange(method, requests, limit)
    }

    pub fn exchange<R: Message + Default + 'static>(
        &self,
        method: &'static str,
        requests: impl Stream<Item: Message + 'static> + Send + 'static,
        limit: Duration,
    ) -> Result<R, Status> {
        let answer = self.within(limit, async {
            let (request, path) = (self.signed(requests), PathAndQuery::from_static(method));
            self.client().await?.client_streaming(request, path, ProstCodec::default()).await
        });
        Ok(answer.ok_or_else(|| self.stalled())??.into_inner())
    }

    pub fn open<R: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<Streaming<R>, Status> {
        let answer = self.within(self.stall_limit, async {
            let (request, path) = (self.signed(request), PathAndQuery::from_static(method));
            self.client().await?.server_streaming(request, path, ProstCodec::default()).await
        });
        Ok(answer.ok_or_else(|| self.stalled())??.into_inner())
    }

    /// `None` if it takes longer than `limit`.
    pub fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(async { tokio::time::timeout(limit, work).await.ok() })
    }

    pub fn stalled(&self) -> Status {
        let limit = humantime::format_duration(self.stall_limit);
        Status::deadline_exceeded(format!("the server stalled for {limit}"))
    }

    async fn client(&self) -> Result<Grpc<Channel>, Status> {
        let mut client = Grpc::new(self.channel.clone());
        client.ready().await.map_err(|error| Status::unavailable(root_cause(&error)))?;
        Ok(client)
    }

    fn signed<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().clone_from(&self.login);
        request
    }
}
