//! An HTTP server on loopback that misbehaves as a test tells it to.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// Where its `Range` starts.
    pub from: Option<usize>,
}

impl Request {
    /// Empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

pub enum Answer {
    /// Honours a range.
    File(Vec<u8>),
    IgnoringRanges(Vec<u8>),
    /// Honours a range, and hangs up after this many bytes.
    Cut(Vec<u8>, usize),
    /// Honours a range, and falls silent after this many bytes.
    Stall(Vec<u8>, usize),
    /// A status line's end, with any headers after it.
    Status(String),
    /// The same, with a body.
    Page(String, Vec<u8>),
    /// The same, with no length added: the body ends where the connection does.
    Unmeasured(String, Vec<u8>),
}

pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` is also given the number of earlier requests.
    pub fn start(answer: impl Fn(&Request, usize) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                let mut seen = seen.lock().unwrap();
                let reply = answer(&request, seen.len());
                seen.push(request.clone());
                std::thread::spawn(move || send(stream, request.from, reply));
            }
        });
        Self { address, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let from = (headers.get("range"))
        .and_then(|range| range.strip_prefix("bytes=")?.trim_end_matches('-').parse().ok());
    let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let mut words = head.first()?.split(' ').map(str::to_owned);
    Some(Request { method: words.next()?, path: words.next()?, headers, body, from })
}

fn send(mut stream: TcpStream, from: Option<usize>, answer: Answer) -> std::io::Result<()> {
    let (bytes, from, most) = match &answer {
        Answer::Status(status) => {
            let end = "connection: close\r\ncontent-length: 0\r\n\r\n";
            return write!(stream, "HTTP/1.1 {status}\r\n{end}");
        }
        Answer::Page(status, body) => {
            let measured = format!("{status}\r\ncontent-length: {}", body.len());
            return send(stream, None, Answer::Unmeasured(measured, body.clone()));
        }
        Answer::Unmeasured(status, body) => {
            write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n")?;
            return stream.write_all(body);
        }
        Answer::File(bytes) => (bytes, from, usize::MAX),
        Answer::IgnoringRanges(bytes) => (bytes, None, usize::MAX),
        Answer::Cut(bytes, most) | Answer::Stall(bytes, most) => (bytes, from, *most),
    };
    let (size, rest) = (bytes.len(), &bytes[from.unwrap_or(0)..]);
    let status = from.map_or("200 OK".to_owned(), |from| {
        format!("206 Partial Content\r\ncontent-range: bytes {from}-{}/{size}", size - 1)
    });
    let length = rest.len();
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")?;
    stream.write_all(&rest[..length.min(most)])?;
    if let Answer::Stall(..) = answer {
        stream.read_to_end(&mut Vec::new())?;
    }
    drop(answer);
    Ok(())
}
