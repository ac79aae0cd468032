//! A TCP relay on loopback that counts a real server's answers, and cuts or stalls them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// What happens to a connection once it has carried this many bytes to the client.
#[derive(Clone, Copy, Default)]
pub enum Fault {
    #[default]
    None,
    Cut(u64),
    Stall(u64),
}

#[derive(Default)]
struct Shared {
    fault: Mutex<Fault>,
    transferred: AtomicU64,
    clients: Mutex<Vec<TcpStream>>,
}

pub struct Proxy {
    /// `127.0.0.1:PORT`
    pub host: String,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { host: listener.local_addr().unwrap().to_string(), shared: Arc::default() };
        let shared = Arc::clone(&proxy.shared);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                shared.clients.lock().unwrap().push(client.try_clone().unwrap());
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || relay(&client, port, &shared));
            }
        });
        proxy
    }

    pub fn set(&self, fault: Fault) {
        *self.shared.fault.lock().unwrap() = fault;
    }

    pub fn cut_open_connections(&self) {
        for client in self.shared.clients.lock().unwrap().drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// The bytes in both directions since the last call.
    pub fn take_count(&self) -> u64 {
        self.shared.transferred.swap(0, Ordering::SeqCst)
    }
}

fn relay(client: &TcpStream, port: u16, shared: &Shared) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let fault = *shared.fault.lock().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = pump(client, &server, shared);
            server.shutdown(Shutdown::Both)
        });
        let limit =
            if let Fault::Cut(limit) | Fault::Stall(limit) = fault { limit } else { u64::MAX };
        let mut answers = (&server).take(limit);
        let _ = pump(&mut answers, client, shared);
        // A stalled connection stays open until the client gives up.
        if matches!(fault, Fault::Stall(_)) && answers.limit() == 0 {
            Ok(())
        } else {
            client.shutdown(Shutdown::Both)
        }
    })
}

fn pump(mut from: impl Read, mut to: &TcpStream, shared: &Shared) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        shared.transferred.fetch_add(count as u64, Ordering::SeqCst);
        to.write_all(&buffer[..count])?;
    }
}
