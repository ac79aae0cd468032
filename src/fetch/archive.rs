//! Compressed tar and zip files, told by their first bytes, or else by their names.

use std::io::{self, BufReader, Read};
use std::path::Path;

use crate::progress;
use crate::store::{
    BUFFER_SIZE, Entry, Error, Folder, MAX_ENTRIES, RelativePath, TreeWriter, is_executable,
    read_tar,
};

/// More than any preset of xz needs.
const XZ_MEMORY_LIMIT: u64 = 256 << 20;
const MAX_LINK_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// `None` if the name is not a tar file's.
    pub fn of_tar(name: &str) -> Option<Self> {
        let endings = [
            (".tar", Self::None),
            (".tar.gz", Self::Gzip),
            (".tgz", Self::Gzip),
            (".crate", Self::Gzip),
            (".tar.bz2", Self::Bzip2),
            (".tbz", Self::Bzip2),
            (".tbz2", Self::Bzip2),
            (".tar.xz", Self::Xz),
            (".txz", Self::Xz),
            (".tzst", Self::Zstd),
            (".tar.zst", Self::Zstd),
        ];
        let name = name.to_ascii_lowercase();
        endings
            .into_iter()
            .find(|(ending, _)| name.ends_with(ending))
            .map(|(_, compression)| compression)
    }

    pub fn of_file(file: &Path) -> io::Result<Self> {
        Ok(match start_of(fs_err::File::open(file)?)[..] {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ => Self::None,
        })
    }

    pub fn decoder<'a>(self, compressed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let buffered = BufReader::with_capacity(BUFFER_SIZE, compressed);
        Ok(match self {
            Self::None => Box::new(buffered),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(buffered)),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(
                    XZ_MEMORY_LIMIT,
                    liblzma::stream::CONCATENATED,
                )?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(buffered, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(buffered)?),
        })
    }
}

pub fn malformed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    io::Error::new(io::ErrorKind::InvalidData, cause).into()
}

/// One block of a tar file, or as much of it as can be read.
fn start_of(content: impl Read) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = content.take(512).read_to_end(&mut start);
    start
}

#[derive(Clone, Copy)]
enum Format {
    Tar(Compression),
    Zip,
    /// An archive by its bytes, with the name of a format that is used whole, such as `.jar`.
    Container,
    Other,
}

impl Format {
    fn of(file: &Path, name: &RelativePath) -> io::Result<Self> {
        let ending = Path::new(name.as_str()).extension().unwrap_or_default().to_string_lossy();
        let by_name = (Compression::of_tar(name.as_str()).map(Self::Tar))
            .or(ending.eq_ignore_ascii_case("zip").then_some(Self::Zip));
        let compression = Compression::of_file(file)?;
        let start = start_of(compression.decoder(fs_err::File::open(file)?)?);
        let by_bytes = match compression {
            _ if start.get(257..262) == Some(b"ustar") => Some(Self::Tar(compression)),
            Compression::None if start.starts_with(b"PK\x03\x04") => Some(Self::Zip),
            _ => None,
        };
        // What follows the dot of `v1.2` is no ending.
        let has_ending = ending.starts_with(|first: char| first.is_ascii_alphabetic());
        Ok(match (by_bytes, by_name) {
            (Some(_), None) if has_ending => Self::Container,
            _ => by_bytes.or(by_name).unwrap_or(Self::Other),
        })
    }
}

/// Unpacks an archive. Any other file becomes a tree of that one file.
pub fn unpack_any(
    download: &Path,
    name: &RelativePath,
    writer: &mut TreeWriter,
) -> Result<(), Error> {
    let file = fs_err::File::open(download)?;
    match Format::of(download, name)? {
        Format::Tar(compression) => return writer.unpack_tar(compression.decoder(file)?),
        Format::Zip => return unpack_zip(download, writer, |path| path),
        Format::Container => progress::warn(format_args!(
            "{name} holds an archive, and stays one file because of its ending; a step can unpack it"
        )),
        Format::Other => {}
    }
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
        Format::Container | Format::Other => Ok(false),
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
