//! A file server on loopback that honours ranges, and counts what it sends. Each connection has a
//! thread of its own, so that none waits for another.

use std::io::{self, BufRead, BufReader, Read, Result, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Server {
    pub address: String,
    sent: Arc<AtomicU64>,
}

impl Server {
    pub fn start(folder: PathBuf) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, sent) = (format!("http://{}", listener.local_addr()?), Arc::default());
        let count = Arc::clone(&sent);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (folder, count) = (folder.clone(), Arc::clone(&count));
                std::thread::spawn(move || answer(&stream, &folder, &count));
            }
        });
        Ok(Self { address, sent })
    }

    /// The bytes of content since the last call.
    pub fn take_count(&self) -> u64 {
        self.sent.swap(0, Ordering::SeqCst)
    }
}

fn answer(mut stream: &TcpStream, folder: &Path, sent: &AtomicU64) -> Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)?.strip_prefix('/'));
    let path = folder.join(path.unwrap_or_default());
    let mut reply = |status: &str, length: u64| {
        let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}");
        stream.write_all(format!("{head}\r\n\r\n").as_bytes())
    };
    let Ok(file) = fs_err::File::open(if path.is_dir() { path.join("index.html") } else { path })
    else {
        return reply("404 Not Found", 0);
    };
    let (size, mut file) = (file.metadata()?.len(), file.into_file());
    let range = head.iter().find_map(|line| {
        let (first, last) = line.strip_prefix("range: bytes=")?.split_once('-')?;
        first.parse::<u64>().ok().zip(last.parse::<u64>().ok())
    });
    let (first, length) = range.map_or((0, size), |(first, last)| (first, last + 1 - first));
    let part = range.map(|(first, last)| {
        format!("206 Partial Content\r\ncontent-range: bytes {first}-{last}/{size}")
    });
    sent.fetch_add(length, Ordering::SeqCst);
    reply(part.as_deref().unwrap_or("200 OK"), length)?;
    file.seek(SeekFrom::Start(first))?;
    io::copy(&mut file.take(length), &mut stream).map(drop)
}
