//! From an artifact to a running server.

mod bench;
mod compose;
mod current_doctor;
mod current_simulated;
mod current_tarball;
mod current_values;
mod doctor_hardware;
mod doctor_runner;
mod gpus;
pub mod image;
mod image_driver;
mod install;
mod install_layouts;
mod install_ollama;
mod install_sources;
pub mod machine;
mod safety;
mod service;
mod setup;
mod setup_service;

use crate::harness::Workspace;

/// Every name, mode, link target and byte below a folder.
fn snapshot(workspace: &Workspace, folder: &str) -> String {
    let list = r"find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort";
    workspace.shell(&format!("cd '{folder}'; {list}")).stdout
}
