//! Sends a body, for as long as it keeps moving.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use reqwest::blocking::{Body, RequestBuilder};
use url::Url;

use super::{Payload, Response, retry, stall_limit};

/// Of the server's answer.
const MAX_RECEIPT_BYTES: u64 = 1 << 20;

/// The library would time the whole upload. Here it has stalled only once nothing moves.
pub fn send(builder: RequestBuilder, url: &Url, payload: Payload<'_>) -> io::Result<Response> {
    let (limit, moved) =
        (stall_limit().map_err(io::Error::other)?, Arc::new(AtomicBool::new(false)));
    let content = Watched { content: (payload.open)()?, moved: Arc::clone(&moved) };
    let builder =
        builder.body(Body::sized(content, payload.size)).timeout(Duration::from_hours(48));
    let ((sender, outcome), url) = (mpsc::channel(), url.clone());
    std::thread::spawn(move || {
        sender
            .send(Response::to(builder, url).and_then(|answer| answer.buffered(MAX_RECEIPT_BYTES)))
    });
    loop {
        match outcome.recv_timeout(limit) {
            Ok(response) => return response,
            Err(RecvTimeoutError::Timeout) if moved.swap(false, Ordering::Relaxed) => {}
            Err(_) => return Err(retry::stalled()),
        }
    }
}

struct Watched {
    content: Box<dyn Read + Send>,
    moved: Arc<AtomicBool>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.moved.store(true, Ordering::Relaxed);
        self.content.read(buffer)
    }
}
