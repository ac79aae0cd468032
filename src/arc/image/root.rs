//! The image's base and driver as a folder, for running checks on the real driver.

use super::driver::{self, DriverPackage};
use crate::arc::Error;
use crate::fetch::Fetcher;
use crate::image::{Parts, system};
use crate::store::{Digest, Folder};

pub struct DriverRoot {
    /// A read-only root, with empty `/dev`, `/proc`, `/sys` and `/tmp` to mount on.
    pub folder: Folder,
    /// The version of the driver's package, such as `26.27.39122.14-1`.
    pub release: String,
}

/// With the `given` packages, or else the pinned driver.
pub fn driver_root(fetcher: &Fetcher<'_>, given: &[DriverPackage]) -> Result<DriverRoot, Error> {
    let (store, parts) = (fetcher.store, Parts::open()?);
    let mut files = system::base(fetcher, &parts)?;
    let layer = driver::layer(fetcher, &parts, given, &files)?;
    files.stack(&layer.files);
    let tree = store.memoize(Digest::of_work("driver root", &files.tree), || {
        driver::check(&files, false)?;
        let mut writer = store.writer()?;
        files.write(&mut writer)?;
        Ok::<_, Error>(writer)
    })?;
    Ok(DriverRoot { folder: store.folder(tree)?, release: layer.release })
}
