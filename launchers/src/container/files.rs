//! A container's input and output. They travel as archives through the API, so it shares no folder with its host.

use std::io;

use tar::{Archive, Builder, EntryType, Header};

use crate::launch::read_output;

pub const INPUT_PATH: &str = "/.weir/input.json";
pub const OUTPUT_PATH: &str = "/.weir/output.json";

/// To be unpacked at `/`. The image may run as any user.
pub fn pack(input: &str) -> io::Result<Vec<u8>> {
    pack_entries([("/.weir", EntryType::Directory, 0o777, ""), (INPUT_PATH, EntryType::Regular, 0o444, input)])
}

/// Empty ones, that any user may write in.
pub fn pack_folders(paths: &[&str]) -> io::Result<Vec<u8>> {
    pack_entries(paths.iter().map(|path| (*path, EntryType::Directory, 0o777, "")))
}

fn pack_entries<'a>(entries: impl IntoIterator<Item = (&'a str, EntryType, u32, &'a str)>) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for (path, kind, mode, content) in entries {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, &path[1..], content.as_bytes())?;
    }
    archive.into_inner()
}

/// A link or a folder in the output's place has no content, and so counts as no output.
pub fn unpack(archive: &[u8]) -> io::Result<Vec<u8>> {
    Archive::new(archive).entries()?.next().map_or(Ok(Vec::new()), |entry| read_output(entry?))
}
