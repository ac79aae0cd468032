//! Sends the blobs that a server lacks, and receives blobs that are then checked.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use tonic::Status;

use super::Remote;
use super::failure::fault;
use super::inputs::{Blobs, Content};
use super::protocol::{
    self, BatchUpdateRequest, BatchUpdateResponse, BlobId, BlobQuery, BlobUpdate, Named,
    ReadResponse, ServerCapabilities, WriteRequest,
};
use crate::http::retryable;
use crate::progress;
use crate::store::{Digest, Hashing, MAX_BYTES};
use crate::threads::{Halt, locked};

/// gRPC's usual limit for a message is 4 MiB.
const BATCH_BYTES: u64 = 2 << 20;
/// A blob's hash and framing.
const BLOB_OVERHEAD: u64 = 128;
const BLOBS_PER_QUERY: usize = 10_000;
const CHUNK_BYTES: u64 = 1 << 20;

impl Remote {
    /// One set at a time, so that steps which start together do not each send their toolchain.
    pub(super) fn send_missing(&self, blobs: &Blobs, halt: &Halt) -> io::Result<()> {
        let (mut sent, what) = (locked(&self.sent), &blobs.label);
        if sent.contains(&blobs.root) {
            return Ok(());
        }
        let missing = self.missing(blobs)?;
        let size = missing.iter().map(|(blob, _)| blob.size).sum();
        let bar = progress::transfer(what, Some(size));
        let limit = self.batch_limit()?;
        let (mut batch, mut batched) = (Vec::new(), 0);
        for &(blob, content) in &missing {
            halt.check()?;
            let cost = blob.size + BLOB_OVERHEAD;
            if cost > limit {
                self.send_stream(blob, content)?;
            } else {
                if batched + cost > limit {
                    self.send_batch(std::mem::take(&mut batch))?;
                    batched = 0;
                }
                let mut data = Vec::new();
                content.open()?.read_to_end(&mut data)?;
                batch.push(BlobUpdate { blob: blob.clone(), data });
                batched += cost;
            }
            bar.inc(blob.size);
        }
        self.send_batch(batch)?;
        if size > 0 && !what.is_empty() {
            progress::say("Sent", format_args!("{what} ({})", ByteSize(size).display().si()));
        }
        sent.insert(blobs.root.clone());
        Ok(())
    }

    fn missing<'b>(&self, blobs: &'b Blobs) -> io::Result<Vec<(&'b BlobId, &'b Content)>> {
        let (all, mut missing): (Vec<BlobId>, _) =
            (blobs.contents.keys().cloned().collect(), Vec::new());
        for some in all.chunks(BLOBS_PER_QUERY) {
            let query = BlobQuery { instance: self.address.instance.clone(), blobs: some.to_vec() };
            // The answer lists its blobs under the same tag.
            let answer: BlobQuery =
                self.connection.call(protocol::FIND_MISSING, query).map_err(fault)?;
            missing
                .extend(answer.blobs.iter().filter_map(|blob| blobs.contents.get_key_value(blob)));
        }
        Ok(missing)
    }

    pub(super) fn capabilities(&self, limit: Duration) -> Result<ServerCapabilities, Status> {
        let request = tokio_stream::once(Named { name: self.address.instance.clone() });
        self.connection.exchange(protocol::CAPABILITIES, request, limit)
    }

    fn batch_limit(&self) -> io::Result<u64> {
        if let Some(limit) = self.batch_limit.get() {
            return Ok(*limit);
        }
        let server = self.capabilities(self.connection.stall_limit).map_err(fault)?;
        let own = server.cache.map(|cache| cache.max_batch_bytes).filter(|limit| *limit > 0);
        Ok(*self.batch_limit.get_or_init(|| own.unwrap_or(BATCH_BYTES).min(BATCH_BYTES)))
    }

    fn send_batch(&self, blobs: Vec<BlobUpdate>) -> io::Result<()> {
        if blobs.is_empty() {
            return Ok(());
        }
        let request = BatchUpdateRequest { instance: self.address.instance.clone(), blobs };
        let answer: BatchUpdateResponse =
            self.connection.call(protocol::BATCH_UPDATE, request).map_err(fault)?;
        answer.responses.into_iter().try_for_each(|each| each.status.into_result()).map_err(fault)
    }

    fn send_stream(&self, blob: &BlobId, content: &Content) -> io::Result<()> {
        let unique =
            Digest::of(format!("{:?} {}", std::time::SystemTime::now(), std::process::id())).hex();
        let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &unique[range]).join("-");
        let mut resource = self.resource(&format!("uploads/{uuid}/blobs"), blob);
        let (mut file, size) = (content.open()?, blob.size);
        // A file that cannot be read to its end gives a short write, which the server refuses.
        let chunks = (0..size.div_ceil(CHUNK_BYTES)).map_while(move |index| {
            let (offset, mut data) = (index * CHUNK_BYTES, Vec::new());
            file.by_ref().take(CHUNK_BYTES).read_to_end(&mut data).ok()?;
            let (resource, is_last) = (std::mem::take(&mut resource), offset + CHUNK_BYTES >= size);
            Some(WriteRequest { resource, offset, is_last, data })
        });
        self.connection
            .upload::<()>(protocol::WRITE, tokio_stream::iter(chunks), size)
            .map_err(fault)
    }

    /// Writes the blob to `path`. Other bytes than its name promises are a retryable error.
    pub(super) fn receive(&self, blob: &BlobId, path: &Path, halt: &Halt) -> io::Result<()> {
        if blob.size > MAX_BYTES {
            return Err(io::Error::other(format!(
                "a result is over the limit of {}",
                ByteSize(MAX_BYTES)
            )));
        }
        let mut file = Hashing::new(fs_err::File::create(path)?);
        if blob.size > 0 {
            let (connection, name) = (&self.connection, self.resource("blobs", blob));
            let mut stream =
                connection.open::<ReadResponse>(protocol::READ, Named { name }).map_err(fault)?;
            while file.size() <= blob.size {
                halt.check()?;
                let next = connection.within(connection.stall_limit, stream.message());
                let Some(chunk) =
                    next.unwrap_or_else(|| Err(connection.stalled())).map_err(fault)?
                else {
                    break;
                };
                file.write_all(&chunk.data)?;
            }
        }
        file.flush()?;
        let (digest, size) = file.finish();
        if BlobId::new(digest, size) == *blob {
            return Ok(());
        }
        Err(retryable(format!("it sent a corrupt blob: sha256:{} arrived as {digest}", blob.hash)))
    }

    fn resource(&self, kind: &str, BlobId { hash, size }: &BlobId) -> String {
        format!("{}/{kind}/{hash}/{size}", self.address.instance).trim_start_matches('/').to_owned()
    }
}
