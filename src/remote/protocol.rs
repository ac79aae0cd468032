//! The messages of the Remote Execution API that we use, with the fields that we use. The tags are
//! those of `build.bazel.remote.execution.v2`, `google.bytestream` and `google.longrunning`.

use std::time::Duration;

use prost::Message;

use crate::store::Digest;

pub const FIND_MISSING: &str =
    "/build.bazel.remote.execution.v2.ContentAddressableStorage/FindMissingBlobs";
pub const BATCH_UPDATE: &str =
    "/build.bazel.remote.execution.v2.ContentAddressableStorage/BatchUpdateBlobs";
pub const CAPABILITIES: &str = "/build.bazel.remote.execution.v2.Capabilities/GetCapabilities";
pub const CACHED_RESULT: &str = "/build.bazel.remote.execution.v2.ActionCache/GetActionResult";
pub const EXECUTE: &str = "/build.bazel.remote.execution.v2.Execution/Execute";
pub const WAIT: &str = "/build.bazel.remote.execution.v2.Execution/WaitExecution";
pub const CANCEL: &str = "/google.longrunning.Operations/CancelOperation";
pub const READ: &str = "/google.bytestream.ByteStream/Read";
pub const WRITE: &str = "/google.bytestream.ByteStream/Write";

/// `ExecutionStage.Value.QUEUED`
pub const QUEUED: i32 = 2;

/// A SHA-256 and a size, which the protocol calls a `Digest`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct BlobId {
    #[prost(string, tag = 1)]
    pub hash: String,
    #[prost(uint64, tag = 2)]
    pub size: u64,
}

impl BlobId {
    pub fn new(digest: Digest, size: u64) -> Self {
        Self { hash: digest.hex(), size }
    }
}

/// Any request whose one field is a name: of an instance, an operation or a resource.
#[derive(Clone, Message)]
pub struct Named {
    #[prost(string, tag = 1)]
    pub name: String,
}

#[derive(Message)]
pub struct ServerCapabilities {
    #[prost(message, tag = 1)]
    pub cache: Option<CacheCapabilities>,
}

#[derive(Message)]
pub struct CacheCapabilities {
    #[prost(uint64, tag = 4)]
    pub max_batch_bytes: u64,
}

#[derive(Clone, Message)]
pub struct Directory {
    #[prost(message, repeated, tag = 1)]
    pub files: Vec<FileNode>,
    #[prost(message, repeated, tag = 2)]
    pub directories: Vec<DirectoryNode>,
    #[prost(message, repeated, tag = 3)]
    pub symlinks: Vec<SymlinkNode>,
}

#[derive(Clone, Message)]
pub struct FileNode {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub blob: BlobId,
    #[prost(bool, tag = 4)]
    pub is_executable: bool,
}

#[derive(Clone, Message)]
pub struct DirectoryNode {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub blob: BlobId,
}

#[derive(Clone, Message)]
pub struct SymlinkNode {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub target: String,
}

/// `google.protobuf.Duration`
#[derive(Clone, Copy, Message)]
pub struct TimeSpan {
    #[prost(uint64, tag = 1)]
    pub seconds: u64,
    #[prost(uint32, tag = 2)]
    pub nanoseconds: u32,
}

impl From<TimeSpan> for Duration {
    fn from(span: TimeSpan) -> Self {
        Self::from_secs(span.seconds).saturating_add(Self::from_nanos(span.nanoseconds.into()))
    }
}

#[derive(Message)]
pub struct RetryInfo {
    #[prost(message, required, tag = 1)]
    pub delay: TimeSpan,
}

#[derive(Message)]
pub struct Action {
    #[prost(message, required, tag = 1)]
    pub command: BlobId,
    #[prost(message, required, tag = 2)]
    pub input_root: BlobId,
    #[prost(message, tag = 6)]
    pub timeout: Option<TimeSpan>,
    #[prost(message, tag = 10)]
    pub platform: Option<Platform>,
}

#[derive(Message)]
pub struct Command {
    #[prost(string, repeated, tag = 1)]
    pub arguments: Vec<String>,
    /// Servers before version 2.1 read this in place of `output_paths`.
    #[prost(string, repeated, tag = 3)]
    pub output_files: Vec<String>,
    /// Servers before version 2.2 read this in place of the action's.
    #[prost(message, tag = 5)]
    pub platform: Option<Platform>,
    #[prost(string, repeated, tag = 7)]
    pub output_paths: Vec<String>,
}

#[derive(Clone, Message)]
pub struct Platform {
    #[prost(message, repeated, tag = 1)]
    pub properties: Vec<Property>,
}

#[derive(Clone, Message)]
pub struct Property {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Message)]
pub struct ActionResult {
    #[prost(message, repeated, tag = 2)]
    pub output_files: Vec<OutputFile>,
    #[prost(int32, tag = 4)]
    pub exit_code: i32,
    #[prost(bytes = "vec", tag = 7)]
    pub stderr: Vec<u8>,
    #[prost(message, tag = 8)]
    pub stderr_blob: Option<BlobId>,
}

#[derive(Message)]
pub struct OutputFile {
    #[prost(string, tag = 1)]
    pub path: String,
    #[prost(message, required, tag = 2)]
    pub blob: BlobId,
}

/// A request about some blobs: those that may be missing, or the one action whose result is sought.
#[derive(Message)]
pub struct BlobQuery {
    #[prost(string, tag = 1)]
    pub instance: String,
    #[prost(message, repeated, tag = 2)]
    pub blobs: Vec<BlobId>,
}

#[derive(Message)]
pub struct BatchUpdateRequest {
    #[prost(string, tag = 1)]
    pub instance: String,
    #[prost(message, repeated, tag = 2)]
    pub blobs: Vec<BlobUpdate>,
}

#[derive(Message)]
pub struct BlobUpdate {
    #[prost(message, required, tag = 1)]
    pub blob: BlobId,
    #[prost(bytes = "vec", tag = 2)]
    pub data: Vec<u8>,
}

#[derive(Message)]
pub struct BatchUpdateResponse {
    #[prost(message, repeated, tag = 1)]
    pub responses: Vec<UpdateOutcome>,
}

#[derive(Message)]
pub struct UpdateOutcome {
    #[prost(message, required, tag = 2)]
    pub status: Status,
}

#[derive(Message)]
pub struct WriteRequest {
    #[prost(string, tag = 1)]
    pub resource: String,
    #[prost(uint64, tag = 2)]
    pub offset: u64,
    #[prost(bool, tag = 3)]
    pub is_last: bool,
    #[prost(bytes = "vec", tag = 10)]
    pub data: Vec<u8>,
}

#[derive(Message)]
pub struct ReadResponse {
    #[prost(bytes = "vec", tag = 10)]
    pub data: Vec<u8>,
}

#[derive(Message)]
pub struct ExecuteRequest {
    #[prost(string, tag = 1)]
    pub instance: String,
    #[prost(bool, tag = 3)]
    pub skip_cache_lookup: bool,
    #[prost(message, required, tag = 6)]
    pub action: BlobId,
}

#[derive(Message)]
pub struct Operation {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub metadata: Any,
    #[prost(bool, tag = 3)]
    pub is_done: bool,
    #[prost(message, required, tag = 4)]
    pub error: Status,
    #[prost(message, required, tag = 5)]
    pub response: Any,
}

#[derive(Message)]
pub struct Any {
    #[prost(string, tag = 1)]
    pub type_url: String,
    #[prost(bytes = "vec", tag = 2)]
    pub value: Vec<u8>,
}

#[derive(Message)]
pub struct ExecuteMetadata {
    #[prost(int32, tag = 1)]
    pub stage: i32,
}

#[derive(Message)]
pub struct ExecuteResponse {
    #[prost(message, tag = 1)]
    pub result: Option<ActionResult>,
    #[prost(message, required, tag = 3)]
    pub status: Status,
}

#[derive(Message)]
pub struct Status {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(string, tag = 2)]
    pub message: String,
    #[prost(message, repeated, tag = 3)]
    pub details: Vec<Any>,
}

impl Status {
    pub fn into_result(self) -> Result<(), tonic::Status> {
        if self.code == 0 {
            Ok(())
        } else {
            Err(tonic::Status::with_details(
                self.code.into(),
                &self.message,
                self.encode_to_vec().into(),
            ))
        }
    }
}
