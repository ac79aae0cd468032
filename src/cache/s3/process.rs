//! Credentials that a program prints: a profile's `credential_process`, or AWS's own for SSO.

use std::io;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;

use super::settings::Program;
use crate::threads::locked;

/// A request's retries keep its signature, so that must last a while.
const MARGIN: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    version: u32,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

#[derive(Debug)]
struct Lease {
    keys: Arc<AwsCredential>,
    end: Option<SystemTime>,
}

#[derive(Debug)]
pub struct Credentials {
    program: Program,
    lease: Mutex<Option<Lease>>,
}

impl Credentials {
    pub fn new(program: Program) -> Self {
        Self { program, lease: Mutex::default() }
    }

    /// What it prints is secret, so no error quotes it. Its stderr is for the user.
    fn run(&self) -> io::Result<Lease> {
        let failed = |cause: &dyn std::fmt::Display| {
            io::Error::other(if self.program[0] == "aws" {
                format!(
                    "the AWS profile's login needs `aws configure export-credentials`, which failed ({cause}); install the AWS CLI 2, and log in with it"
                )
            } else {
                format!("the AWS profile's credential_process failed ({cause})")
            })
        };
        let mut command = Command::new(&self.program[0]);
        // Its arguments may be secret.
        crate::process::announce(&mut command).args(&self.program[1..]).stderr(Stdio::inherit());
        let output = command.output().map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&output.status));
        }
        let printed = serde_json::from_slice::<Printed>(&output.stdout).ok();
        let printed = (printed.filter(|printed| printed.version == 1))
            .ok_or_else(|| failed(&"it printed no credentials of version 1"))?;
        let keys = AwsCredential {
            key_id: printed.access_key_id,
            secret_key: printed.secret_access_key,
            token: printed.session_token,
        };
        // A time that is not in UTC counts as past, so the program is asked again.
        let end = |text: String| humantime::parse_rfc3339(&text).unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Lease { keys: keys.into(), end: printed.expiration.map(end) })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut kept = locked(&self.lease);
        let lasts = |lease: &Lease| lease.end.is_none_or(|end| SystemTime::now() + MARGIN < end);
        let lease = kept.take().filter(lasts).map_or_else(|| self.run(), Ok);
        let lease = lease
            .map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        Ok(Arc::clone(&kept.insert(lease).keys))
    }
}
