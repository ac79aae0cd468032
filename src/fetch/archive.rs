//! Compressed tar and zip files, told by their first bytes, or else by their names.

use std::io::{self, BufReader, Read};
use std::path::Path;

use super::compression::{Compression, start_of};
use crate::store::{
    BUFFER_SIZE, Entry, Error, Folder, MAX_ENTRIES, RelativePath, TreeWriter, is_executable,
    read_tar,
};

const MAX_LINK_BYTES: u64 = 4096;
/// How archives start that bsdtar reads, and we do not: 7z, rar, cpio, xar and cab.
const UNREADABLE: [&[u8]; 6] =
    [b"7z\xbc\xaf", b"Rar!\x1a", b"07070", b"\xc7\x71", b"xar!", b"MSCF"];
/// What a tar file may be wrapped in that has no mark.
const UNREADABLE_ENDINGS: [&str; 4] = ["b64", "br", "grz", "uu"];
/// Packages, which are used whole: ar and rpm.
const PACKAGES: [&[u8]; 2] = [b"!<arch>\n", b"\xed\xab\xee\xdb"];
/// They say how a file is compressed or served, and not that it is used whole.
const NEUTRAL_ENDINGS: [&str; 12] =
    ["asp", "aspx", "bz2", "cgi", "gz", "jsp", "lz", "lzma", "php", "xz", "zst", "zstd"];

pub fn malformed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    io::Error::new(io::ErrorKind::InvalidData, cause).into()
}

#[derive(Clone, Copy)]
pub enum Format {
    Tar(Compression),
    Zip,
    /// An archive by its bytes, in a format that is used whole, such as `.jar`.
    Container,
    /// An archive that is meant to be unpacked, in a format that we cannot read.
    Unreadable,
    Other,
}

impl Format {
    pub fn of(file: &Path, name: &RelativePath) -> io::Result<Self> {
        let name = name.file_name().to_ascii_lowercase();
        let (stem, ending) = name.rsplit_once('.').unwrap_or_default();
        let is_tar_named =
            matches!(stem.rsplit_once('.'), Some((_, "tar"))) || name.contains(".tar.gz.");
        let by_name =
            Compression::of_tar(&name).map(Self::Tar).or((ending == "zip").then_some(Self::Zip));
        let compression = Compression::of_file(file)?;
        let start =
            compression.decoder(fs_err::File::open(file)?).map(start_of).unwrap_or_default();
        let starts_as = |marks: &[&[u8]]| marks.iter().any(|mark| start.starts_with(mark));
        let by_bytes = match compression {
            _ if is_tar_header(&start) => Some(Self::Tar(compression)),
            Compression::None if start.starts_with(b"PK\x03\x04") => Some(Self::Zip),
            _ if starts_as(&UNREADABLE) => Some(Self::Unreadable),
            _ if starts_as(&PACKAGES) || ending == "iso" => Some(Self::Container),
            _ => None,
        };
        // What follows the dot of `v1.2` is no ending.
        let is_used_whole = ending.starts_with(|first: char| first.is_ascii_alphabetic())
            && !(is_tar_named || NEUTRAL_ENDINGS.contains(&ending));
        // As compress, lz4 and lzop start, or a second layer of gzip.
        let is_compressed = starts_as(&[
            b"\x1f\x9d",
            b"\x04\x22\x4d\x18",
            b"\x02\x21\x4c\x18",
            b"\x89LZO",
            b"LRZI",
            b"\x1f\x8b",
        ]);
        let may_be_tar =
            is_tar_named || !is_used_whole || ["taz", "tz", "tzo", "tlz4"].contains(&ending);
        Ok(match (by_bytes, by_name) {
            // A forge's address ends in a tag, such as `1.x`. Alpine's packages are used whole.
            (Some(Self::Tar(it)), None) if !matches!(it, Compression::None) && ending != "apk" => {
                Self::Tar(it)
            }
            (Some(Self::Tar(_) | Self::Zip), None) if is_used_whole => Self::Container,
            (None, None)
                if is_compressed && may_be_tar
                    || is_tar_named && UNREADABLE_ENDINGS.contains(&ending) =>
            {
                Self::Unreadable
            }
            _ => by_bytes.or(by_name).unwrap_or(Self::Other),
        })
    }
}

/// By its checksum, since the oldest format has no mark.
fn is_tar_header(block: &[u8]) -> bool {
    block.len() == 512 && {
        let mut header = tar::Header::from_byte_slice(block).clone();
        let stated = header.cksum().ok();
        header.set_cksum();
        stated == header.cksum().ok()
    }
}

/// Unpacks an archive. Any other file becomes a tree of that one file.
pub fn unpack_any(
    download: &Path,
    name: &RelativePath,
    writer: &mut TreeWriter,
) -> Result<(), Error> {
    match Format::of(download, name)? {
        Format::Tar(compression) => {
            writer.unpack_tar(compression.decoder(fs_err::File::open(download)?)?)
        }
        Format::Zip => unpack_zip(download, writer, |path| path),
        Format::Container | Format::Unreadable | Format::Other => add_whole(download, name, writer),
    }
}

pub fn add_whole(file: &Path, name: &RelativePath, writer: &mut TreeWriter) -> Result<(), Error> {
    let file = fs_err::File::open(file)?;
    writer.add_file(name, &file, file.metadata()?.len(), false)
}

/// Whether it is an archive whose own format shows it to be whole. A faulty one is an error.
pub fn read_through(download: &Path, name: &RelativePath) -> Result<bool, Error> {
    match Format::of(download, name)? {
        Format::Tar(compression) => {
            let tar = compression.decoder(fs_err::File::open(download)?)?;
            read_tar(tar, |_, _| Ok::<_, Error>(()))?;
            Ok(!matches!(compression, Compression::None))
        }
        Format::Zip => open_zip(download).map(|_| true),
        Format::Container | Format::Unreadable | Format::Other => Ok(false),
    }
}

pub fn open_zip(download: &Path) -> Result<zip::ZipArchive<BufReader<fs_err::File>>, Error> {
    let file = BufReader::with_capacity(BUFFER_SIZE, fs_err::File::open(download)?);
    let zip = zip::ZipArchive::new(file).map_err(malformed)?;
    if zip.len() > MAX_ENTRIES { Err(Error::TooManyEntries) } else { Ok(zip) }
}

/// `place` says where each member goes.
pub fn unpack_zip(
    download: &Path,
    writer: &mut TreeWriter,
    place: impl Fn(RelativePath) -> RelativePath,
) -> Result<(), Error> {
    let mut zip = open_zip(download)?;
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(malformed)?;
        let mut name = member.name().map_err(malformed)?.into_owned();
        // Some of Windows's tools write its separator, which unzip takes for one.
        if member.system() == zip::System::Dos && !name.contains('/') {
            name = name.replace('\\', "/");
        }
        let path = place(name.parse()?);
        if name.ends_with('/') {
            writer.add_directory(&path)?;
        } else if member.is_symlink() {
            writer.add_link(&path, &io::read_to_string(member.take(MAX_LINK_BYTES))?)?;
        } else {
            let (size, executable) = (member.size(), member.unix_mode().is_some_and(is_executable));
            writer.add_file(&path, member, size, executable)?;
        }
    }
    Ok(())
}

/// The one folder that a source archive wraps everything in, or else the root. What a Mac puts
/// beside it does not count.
pub fn top_folder(package: &Folder) -> RelativePath {
    let is_finders =
        |name: &str| ["__MACOSX", ".DS_Store"].contains(&name) || name.starts_with("._");
    let entries = package.tree.entries.iter();
    let mut top = entries.filter(|(path, _)| path.parent().is_root() && !is_finders(path.as_str()));
    match (top.next(), top.next()) {
        (Some((path, Entry::Directory)), None) => path.clone(),
        _ => RelativePath::root(),
    }
}
