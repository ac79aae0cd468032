//! A registry's large index, kept among the downloads and revalidated at each use.

use url::Url;

use super::{Error, Fetcher};
use crate::store::{Area, Digest};

impl Fetcher<'_> {
    pub fn index(&self, what: &str, url: &Url, limit: u64) -> Result<Vec<u8>, Error> {
        let name = Digest::of_value("index", url);
        let file = self.store.path(Area::Downloads, name).with_extension("index");
        let record = fs_err::read(&file).unwrap_or_default();
        let kept = parse(&record);
        let page = self.http.get_unless(what, url, limit, kept.map(|(stamp, _)| stamp))?;
        let Some(page) = page else { return Ok(kept.unwrap_or_default().1.to_vec()) };
        if let Some(stamp) = page.stamp {
            let head = format!("{} {stamp}\n", Digest::of(&page.bytes));
            self.store.write_record(&file, &[head.as_bytes(), &page.bytes].concat())?;
        }
        Ok(page.bytes)
    }
}

/// The server's stamp and the index, unless the record is damaged.
fn parse(record: &[u8]) -> Option<(&str, &[u8])> {
    let (head, bytes) = record.split_at(memchr::memchr(b'\n', record)? + 1);
    let (digest, stamp) = str::from_utf8(head).ok()?.trim_end().split_once(' ')?;
    (digest.parse().ok() == Some(Digest::of(bytes))).then_some((stamp, bytes))
}
