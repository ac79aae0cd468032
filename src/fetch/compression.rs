//! The compressions that archives come in, told by their first bytes or by their names.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::path::Path;

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use crate::store::BUFFER_SIZE;

/// More than any preset of xz needs.
const XZ_MEMORY_LIMIT: u64 = 256 << 20;
const LZIP_TRAILER_BYTES: usize = 20;

#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Lzma,
    Lzip,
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
            (".tar.lzma", Self::Lzma),
            (".tlz", Self::Lzma),
            (".tar.lz", Self::Lzip),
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
            [0x5d, 0, 0, ..] => Self::Lzma,
            [b'L', b'Z', b'I', b'P', ..] => Self::Lzip,
            // pzstd starts with a frame to skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        })
    }

    pub fn decoder<'a>(self, compressed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let buffered = BufReader::with_capacity(BUFFER_SIZE, compressed);
        Ok(match self {
            Self::None => Box::new(buffered),
            Self::Gzip => Box::new(Streams {
                current: Some(GzDecoder::new(buffered)),
                next: |ended| Ok(unless_ended(ended.into_inner())?.map(GzDecoder::new)),
            }),
            Self::Bzip2 => Box::new(Streams {
                current: Some(BzDecoder::new(buffered)),
                next: |ended| Ok(unless_ended(ended.into_inner())?.map(BzDecoder::new)),
            }),
            Self::Xz => {
                let stream = Stream::new_stream_decoder(XZ_MEMORY_LIMIT, CONCATENATED)?;
                Box::new(XzDecoder::new_stream(buffered, stream))
            }
            Self::Lzma => Box::new(XzDecoder::new_stream(
                buffered,
                Stream::new_lzma_decoder(XZ_MEMORY_LIMIT)?,
            )),
            Self::Lzip => Box::new(Streams {
                current: Some(lzip(buffered)?),
                next: |ended| {
                    let (_, mut rest) = ended.into_inner().into_inner();
                    rest.read_exact(&mut [0; LZIP_TRAILER_BYTES])?;
                    unless_ended(rest)?.map(lzip).transpose()
                },
            }),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(buffered)?),
        })
    }
}

/// One block of a tar file, or as much of it as can be read.
pub fn start_of(content: impl Read) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = content.take(512).read_to_end(&mut start);
    start
}

/// Streams that follow each other, up to the zeros with which bsdtar fills its last block.
struct Streams<D> {
    current: Option<D>,
    next: fn(D) -> io::Result<Option<D>>,
}

impl<D: Read> Read for Streams<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(current) = &mut self.current {
            match current.read(buffer)? {
                0 if !buffer.is_empty() => {
                    self.current = self.current.take().map_or(Ok(None), self.next)?;
                }
                count => return Ok(count),
            }
        }
        Ok(0)
    }
}

fn unless_ended<R: BufRead>(mut rest: R) -> io::Result<Option<R>> {
    Ok(rest.fill_buf()?.first().is_some_and(|byte| *byte != 0).then_some(rest))
}

/// lzip holds an lzma stream with fixed settings, under a header of its own.
fn lzip<R: BufRead>(mut compressed: R) -> io::Result<XzDecoder<Chain<Cursor<Vec<u8>>, R>>> {
    let mut header = [0; 6];
    compressed.read_exact(&mut header)?;
    let [b'L', b'Z', b'I', b'P', 1, dictionary] = header else {
        return Err(io::Error::other("it is not in lzip's format"));
    };
    let header = [&[0x5d][..], &(1_u32 << (dictionary & 31)).to_le_bytes(), &[0xff; 8]].concat();
    let stream = Stream::new_lzma_decoder(XZ_MEMORY_LIMIT)?;
    Ok(XzDecoder::new_stream(Cursor::new(header).chain(compressed), stream))
}
