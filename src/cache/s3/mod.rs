//! A cache in S3-compatible storage, laid out as a cache's folder is.

mod process;
mod settings;
mod transport;

use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_executor::{block_on, block_on_stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as ObjectPath;
use object_store::{
    ClientOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
};
use transport::Transport;

use super::Blob;
use super::backend::{Backend, DeniedReads, Record, blob_path, read_record, row_in, rows_path};
use crate::fetch::in_parallel;
use crate::http::root_cause;
use crate::store::{Digest, IfPresent};

/// S3 takes 10,000 parts, which at this size is more than the store's largest file.
const PART_BYTES: u64 = 8 << 20;
const PARALLEL_PARTS: usize = 2;
const LOGINS: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";

pub struct Bucket {
    client: AmazonS3,
    prefix: String,
    denied: DeniedReads,
}

impl Bucket {
    pub fn new(bucket: &str, prefix: &str, denied: DeniedReads) -> io::Result<Self> {
        // Plain HTTP happens only if the user's endpoint says so. The transport does the retries.
        let mut builder = AmazonS3Builder::new()
            .with_client_options(ClientOptions::new().with_allow_http(true))
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let (settings, program) = settings::from_environment();
        if let Some(program) = program {
            builder = builder.with_credentials(Arc::new(process::Credentials::new(program)));
        }
        for (name, value) in settings {
            let Ok(key) = name.parse() else { continue };
            let is_endpoint =
                matches!(key, AmazonS3ConfigKey::Endpoint | AmazonS3ConfigKey::S3Endpoint);
            if is_endpoint && !is_web_address(&value) {
                let name = name.to_ascii_uppercase();
                return Err(io::Error::other(format!(
                    "{name} is not an http:// or https:// address"
                )));
            }
            builder = builder.with_config(key, value);
        }
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
        let region = region.or_else(|| builder.get_config_value(&AmazonS3ConfigKey::DefaultRegion));
        let builder = builder.with_http_connector(Transport { region }).with_bucket_name(bucket);
        let client = builder.build().map_err(|error| io::Error::other(root_cause(&error)))?;
        Ok(Self { client, prefix: prefix.to_owned(), denied })
    }

    fn place(&self, path: &str) -> ObjectPath {
        format!("{}/{path}", self.prefix).into()
    }

    fn get(&self, path: &str) -> io::Result<Option<Box<dyn Read>>> {
        match block_on(self.client.get(&self.place(path))) {
            Ok(object) => {
                let chunks = block_on_stream(object.into_stream());
                Ok(Some(Box::new(Download { chunks, chunk: Cursor::default() })))
            }
            // A wrong or expired login has a code of its own.
            Err(error) if code_of(&error).as_deref() == Some("AccessDenied") => {
                Ok(self.denied.missing(&format!("{LOGINS}; with s3:ListBucket it answers 404")))
            }
            Err(error) => Some(explain(&error))
                .filter(|error| error.kind() != ErrorKind::NotFound)
                .map_or(Ok(None), Err),
        }
    }
}

struct Download<I> {
    chunks: I,
    chunk: Cursor<Bytes>,
}

impl<I: Iterator<Item = object_store::Result<Bytes>>> Read for Download<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let Some(chunk) = self.chunks.next() else { break };
            self.chunk = Cursor::new(chunk.map_err(|error| explain(&error))?);
        }
        self.chunk.read(buffer)
    }
}

fn call<T>(request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    block_on(request).map_err(|error| explain(&error))
}

fn send_parts(upload: &mut dyn MultipartUpload, file: &fs_err::File) -> io::Result<()> {
    loop {
        let mut parts = Vec::new();
        for _ in 0..PARALLEL_PARTS {
            let part = next_part(file)?;
            if part.content_length() > 0 {
                parts.push(upload.put_part(part));
            }
        }
        if parts.is_empty() {
            return call(upload.complete()).map(drop);
        }
        in_parallel(parts, call)?;
    }
}

fn is_web_address(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn next_part(file: &fs_err::File) -> io::Result<PutPayload> {
    let mut part = Vec::new();
    file.take(PART_BYTES).read_to_end(&mut part)?;
    Ok(part.into())
}

fn code_of(error: &object_store::Error) -> Option<String> {
    Some(root_cause(error).split_once("<Code>")?.1.split_once("</Code>")?.0.to_owned())
}

/// A server's error page may quote the request's key and token, so only its code is shown.
fn explain(error: &object_store::Error) -> io::Error {
    use object_store::Error;
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
        return io::Error::new(ours.kind(), ours.to_string());
    }
    let (cause, code) = (root_cause(error), code_of(error));
    let code = code.as_deref();
    let (kind, message) = match (error, code) {
        (_, Some("NoSuchBucket")) => {
            (ErrorKind::InvalidInput, "there is no such bucket".to_owned())
        }
        (Error::NotFound { .. }, _) => (ErrorKind::NotFound, "the server answered 404".to_owned()),
        (Error::AlreadyExists { .. } | Error::Precondition { .. }, _) => {
            (ErrorKind::AlreadyExists, "the object exists".to_owned())
        }
        (Error::NotImplemented { .. }, _) | (_, Some("NotImplemented")) => {
            (ErrorKind::Unsupported, "the server does not implement the request".to_owned())
        }
        (Error::PermissionDenied { .. } | Error::Unauthenticated { .. }, _) => (
            ErrorKind::PermissionDenied,
            format!("the server refused access ({}); {LOGINS}", code.unwrap_or("403")),
        ),
        (_, Some(code)) => (ErrorKind::Other, format!("the server answered {code}")),
        (_, None) => (ErrorKind::Other, cause.lines().next().unwrap_or_default().to_owned()),
    };
    io::Error::new(kind, message)
}

impl Backend for Bucket {
    fn read(&self, record: Record<'_>) -> io::Result<Option<Vec<u8>>> {
        read_record(self.get(&record.path())?)
    }

    fn open(&self, blob: Digest) -> io::Result<Option<Box<dyn Read>>> {
        self.get(&blob_path(blob))
    }

    fn has(&self, blob: Blob) -> io::Result<bool> {
        match call(self.client.head(&self.place(&blob_path(blob.digest)))) {
            // A 403 here has no code. If it is a refusal, the upload that follows will say so.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Ok(false)
            }
            found => Ok(found?.size == blob.size),
        }
    }

    fn upload(&self, blob: Blob, file: &Path) -> io::Result<()> {
        let (place, file) = (self.place(&blob_path(blob.digest)), fs_err::File::open(file)?);
        if blob.size <= PART_BYTES {
            return call(self.client.put(&place, next_part(&file)?)).map(drop);
        }
        let mut upload = call(self.client.put_multipart(&place))?;
        send_parts(upload.as_mut(), &file).inspect_err(|_| {
            // The parts would be billed for. The first error is the one to report.
            let _ = call(upload.abort());
        })
    }

    fn list_rows(&self) -> io::Result<Vec<String>> {
        let listed = call(self.client.list_with_delimiter(Some(&self.place(&rows_path()))));
        let listed = listed.map_err(|error| {
            io::Error::new(error.kind(), format!("listing, which needs s3:ListBucket: {error}"))
        })?;
        Ok(listed.objects.iter().filter_map(|it| row_in(it.location.filename()?)).collect())
    }

    fn write(
        &self,
        record: Record<'_>,
        text: &str,
        _: &[Blob],
        if_present: IfPresent,
    ) -> io::Result<()> {
        let place = self.place(&record.path());
        let put = |mode: PutMode| {
            call(self.client.put_opts(&place, text.to_owned().into(), mode.into())).map(drop)
        };
        if if_present == IfPresent::Replace {
            return put(PutMode::Overwrite);
        }
        put(PutMode::Create).or_else(|error| match error.kind() {
            ErrorKind::AlreadyExists => Ok(()),
            // Not every compatible server has conditional writes.
            ErrorKind::Unsupported => put(PutMode::Overwrite),
            _ => Err(error),
        })
    }
}
