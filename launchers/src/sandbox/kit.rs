//! How weir itself runs inside any image: its program is mounted there, with the loader and libraries that it uses here.

use std::io;
use std::path::{Path, PathBuf};

const FOLDER: &str = "/.weir/kit";

pub struct Kit {
    /// Each file here, and its path in the sandbox.
    pub files: Vec<(PathBuf, String)>,
    pub entry_point: Vec<String>,
}

impl Kit {
    pub async fn find() -> io::Result<Kit> {
        // After an upgrade, Linux reports the program's path with this ending.
        let program = PathBuf::from(std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)"));
        // With this variable the loader lists what it would load. A static program has none, and lists nothing.
        let mut listing = tokio::process::Command::new(&program);
        let listing = listing.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output().await?;
        Ok(Kit::of(program, &String::from_utf8_lossy(&listing.stdout)))
    }

    fn of(program: PathBuf, listing: &str) -> Kit {
        let inside = |name: &str| format!("{FOLDER}/{name}");
        let mut kit = Kit { files: vec![(program, inside("weir"))], entry_point: Vec::new() };
        for (object, _address) in listing.lines().filter_map(|line| line.trim().rsplit_once(" (0x")) {
            let (name, path) = object.split_once(" => ").unwrap_or((object, object));
            if name.starts_with('/') && name.contains("/ld") {
                kit.files.push((path.into(), inside("loader")));
                kit.entry_point = vec![inside("loader"), "--library-path".to_owned(), FOLDER.to_owned()];
            } else if Path::new(path).is_absolute() && !name.contains('/') {
                kit.files.push((path.into(), inside(name)));
            }
        }
        kit.entry_point.extend([inside("weir"), "sandbox-init".to_owned()]);
        kit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_static_program_needs_no_loader() {
        let kit = Kit::of("/bin/weir".into(), "weir 0.1.0\n");
        assert_eq!((kit.files.len(), kit.entry_point.join(" ").as_str()), (1, "/.weir/kit/weir sandbox-init"));
    }
}
