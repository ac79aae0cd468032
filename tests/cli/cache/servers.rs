//! A real server for each kind of cache, and the ways in which tests damage what it holds.

use std::net::TcpListener;
use std::path::PathBuf;

use reqwest::blocking::RequestBuilder;
use serde_json::json;

use super::proxy::Proxy;
use super::{Team, flip, rewrite};
use crate::harness::ollama::client;
use crate::harness::{Background, Workspace, tools};

const USER: &str = "ci";
pub const PASSWORD: &str = "s3cret-password";
/// The same, as the registry wants it.
const BCRYPT: &str = "$2b$04$3hukBraYX1JqsRwNMA1EdOOC7L9KG2kYxjDNJ2CI2HtvjMAeFF4DO";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Folder,
    Http,
    S3,
    Oci,
}

/// Holds any number of caches, each under a name.
pub struct Server {
    pub kind: Kind,
    /// Every client goes through it. A folder has none.
    pub proxy: Option<Proxy>,
    /// Where the test itself reaches what is stored.
    back_door: u16,
    _process: Option<Background>,
    workspace: Workspace,
}

impl Server {
    pub fn start(kind: Kind) -> Self {
        let workspace = Workspace::new();
        workspace.write("data/.keep", "");
        // All are held at once, so that they differ.
        let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let process = match kind {
            Kind::Folder => None,
            Kind::Http => Some(static_files(&workspace, ports[0])),
            Kind::S3 => Some(seaweedfs(&workspace, ports)),
            Kind::Oci => Some(registry(&workspace, ports[0])),
        };
        let proxy = process.as_ref().map(|_| Proxy::to(ports[0]));
        let back_door = ports[usize::from(kind == Kind::S3)];
        Self { kind, proxy, back_door, _process: process, workspace }
    }

    fn host(&self) -> &str {
        self.proxy.as_ref().map_or("", |proxy| &proxy.host)
    }

    pub fn folder(&self, cache: &str) -> PathBuf {
        self.workspace.path("data").join(cache)
    }

    /// The address to push to.
    pub fn writable(&self, cache: &str) -> String {
        match self.kind {
            Kind::Folder | Kind::Http => {
                url::Url::from_file_path(self.folder(cache)).unwrap().into()
            }
            Kind::S3 => format!("s3://team/{cache}"),
            Kind::Oci => format!("oci://{}/team/{cache}", self.host()),
        }
    }

    pub fn readable(&self, cache: &str) -> String {
        if self.kind == Kind::Http {
            format!("http://{}/{cache}", self.host())
        } else {
            self.writable(cache)
        }
    }

    /// Gives the team a login, where each ecosystem keeps it.
    pub fn log_in(&self, team: &mut Team, password: &str) {
        let login = json!({ "auths": { self.host(): { "username": USER, "password": password } } });
        team.write("home/.docker/config.json", login.to_string());
        team.variables = vec![
            ("AWS_ENDPOINT_URL", format!("http://{}", self.host())),
            ("AWS_ACCESS_KEY_ID", USER.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", password.to_owned()),
        ];
    }

    pub fn flip_a_byte(&self, cache: &str, blob: &str) {
        if self.kind == Kind::Oci {
            let file = format!("docker/registry/v2/blobs/sha256/{}/{blob}/data", &blob[..2]);
            return rewrite(&self.folder(&file), |bytes| flip(bytes));
        }
        let path = format!("{cache}/v1/blobs/{blob}");
        let mut bytes = self.get(&path);
        flip(&mut bytes);
        self.put(&path, bytes);
    }

    /// Puts the signed entry of one key in the place of another's.
    pub fn replay(&self, cache: &str, from: &str, to: &str) {
        let place = |key| match self.kind {
            Kind::Oci => format!("{cache}/manifests/v1-entries-{key}"),
            _ => format!("{cache}/v1/entries/{key}.json"),
        };
        self.put(&place(to), self.get(&place(from)));
    }

    pub fn cut_short(&self, cache: &str, blob: &str) {
        rewrite(&self.folder(cache).join("v1/blobs").join(blob), |bytes| bytes.truncate(1000));
    }

    fn request(&self, method: reqwest::Method, path: &str) -> Option<RequestBuilder> {
        let at = |base| {
            client()
                .request(method, format!("http://127.0.0.1:{}/{base}/team/{path}", self.back_door))
        };
        match self.kind {
            Kind::Folder | Kind::Http => None,
            Kind::S3 => Some(at("buckets")),
            Kind::Oci => Some(
                at("v2")
                    .basic_auth(USER, Some(PASSWORD))
                    .header("accept", MANIFEST)
                    .header("content-type", MANIFEST),
            ),
        }
    }

    fn get(&self, path: &str) -> Vec<u8> {
        match self.request(reqwest::Method::GET, path) {
            Some(request) => {
                request.send().unwrap().error_for_status().unwrap().bytes().unwrap().into()
            }
            None => fs_err::read(self.folder(path)).unwrap(),
        }
    }

    fn put(&self, path: &str, bytes: Vec<u8>) {
        match self.request(reqwest::Method::PUT, path) {
            Some(request) => drop(request.body(bytes).send().unwrap().error_for_status().unwrap()),
            None => fs_err::write(self.folder(path), bytes).unwrap(),
        }
    }
}

fn static_files(workspace: &Workspace, port: u16) -> Background {
    let mut python = workspace.program("python3");
    python.args(["-m", "http.server", "--bind", "127.0.0.1", "--directory", "data"]);
    Background::listening(python.arg(port.to_string()), &workspace.path("server.log"), port)
}

fn registry(workspace: &Workspace, port: u16) -> Background {
    let config = json!({
        "version": "0.1",
        "storage": { "filesystem": { "rootdirectory": workspace.path("data") } },
        "http": { "addr": format!("127.0.0.1:{port}") },
        "auth": { "htpasswd": { "realm": "test", "path": workspace.write("users", format!("{USER}:{BCRYPT}\n")) } },
    });
    let config = workspace.write("registry.yml", config.to_string());
    let mut registry = workspace.program("docker-registry");
    Background::listening(registry.arg("serve").arg(config), &workspace.path("server.log"), port)
}

/// The first port is S3's and the second the filer's. Anyone may read the bucket `public`.
fn seaweedfs(workspace: &Workspace, ports: [u16; 8]) -> Background {
    let identities = json!({ "identities": [
        { "name": USER, "credentials": [{ "accessKey": USER, "secretKey": PASSWORD }], "actions": ["Admin", "Read", "Write", "List"] },
        { "name": "anonymous", "actions": ["Read:public"] },
    ] });
    workspace.write("s3.json", identities.to_string());
    let mut weed =
        workspace.program(tools::source("tests/tools/cache", "seaweedfs").join("bin/weed"));
    weed.args(["-logtostderr", "server", "-dir=data", "-ip=127.0.0.1", "-master.peers=none"]);
    weed.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=512", "-volume.max=32"]);
    weed.args(["-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
    let services = ["port", "port.grpc"].into_iter().flat_map(|port| {
        ["s3", "filer", "master", "volume"].map(|service| format!("-{service}.{port}"))
    });
    weed.args(services.zip(ports).map(|(flag, port)| format!("{flag}={port}")));
    let mut server = Background::listening(&mut weed, &workspace.path("server.log"), ports[0]);
    for bucket in ["team", "public"] {
        let probe = format!("http://127.0.0.1:{}/buckets/{bucket}/probe", ports[1]);
        server.wait_for("writable bucket", || {
            client()
                .put(&probe)
                .body("probe")
                .send()
                .is_ok_and(|answer| answer.status().is_success())
        });
    }
    server
}
