//! A stand-in for a Python index, which serves ranges as well or as badly as a test asks.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::harness::server::{Answer, Request, Server};

#[derive(Clone, Copy, Debug)]
pub enum Ranges {
    Honoured,
    /// Each answer ends after this many bytes.
    Cut(usize),
    Ignored,
    Refused,
    /// The right header, and the file's start.
    FromTheStart,
    /// It says so, at least.
    AnotherRange,
    Flipped,
    /// In the whole file too.
    OtherWheel,
}

pub struct WheelIndex {
    pub address: String,
    ranges: Arc<Mutex<Ranges>>,
    sent: Arc<AtomicUsize>,
}

impl WheelIndex {
    /// Each project's page lists every wheel in `folder`.
    pub fn of(folder: PathBuf) -> Self {
        let (ranges, sent) =
            (Arc::new(Mutex::new(Ranges::Honoured)), Arc::<AtomicUsize>::default());
        let (mode, count) = (Arc::clone(&ranges), Arc::clone(&sent));
        let server = Server::start(move |request, _| {
            let Some(name) = request.path.strip_prefix("/files/") else {
                let names = fs_err::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name());
                let link = |name| format!("<a href='/files/{name}'>{name}</a>");
                let page: String = names.map(|name| link(name.into_string().unwrap())).collect();
                return Answer::File(page.into());
            };
            let wheel = fs_err::read(folder.join(name)).unwrap();
            let (status, body) = answer(request, wheel, *mode.lock().unwrap());
            count.fetch_add(body.len(), Ordering::SeqCst);
            Answer::Unmeasured(status, body)
        });
        Self { address: server.address, ranges, sent }
    }

    pub fn set(&self, ranges: Ranges) {
        *self.ranges.lock().unwrap() = ranges;
    }

    /// The bytes of wheels that it has sent since the last call.
    pub fn take_count(&self) -> usize {
        self.sent.swap(0, Ordering::SeqCst)
    }
}

fn answer(request: &Request, mut wheel: Vec<u8>, ranges: Ranges) -> (String, Vec<u8>) {
    let size = wheel.len();
    if let Ranges::OtherWheel = ranges {
        wheel.iter_mut().step_by(1000).for_each(|byte| *byte ^= 1);
    }
    let asked = request.header("range").strip_prefix("bytes=").and_then(|it| it.split_once('-'));
    let Some((first, last)) = asked.filter(|_| !matches!(ranges, Ranges::Ignored)) else {
        return (format!("200 OK\r\ncontent-length: {size}"), wheel);
    };
    let (mut first, last): (usize, usize) = (first.parse().unwrap(), last.parse().unwrap());
    let mut body = wheel[first..=last].to_vec();
    match ranges {
        Ranges::Refused => return ("416 Range Not Satisfiable".to_owned(), Vec::new()),
        Ranges::FromTheStart => body = wheel[..body.len()].to_vec(),
        Ranges::AnotherRange => (first, body) = (0, wheel[..=last].to_vec()),
        Ranges::Flipped => super::super::flip(&mut body),
        _ => {}
    }
    let length = body.len();
    if let Ranges::Cut(most) = ranges {
        body.truncate(most);
    }
    let headers = format!("content-range: bytes {first}-{last}/{size}\r\ncontent-length: {length}");
    (format!("206 Partial Content\r\n{headers}"), body)
}
