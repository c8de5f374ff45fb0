//! Users' files: templates, tools and agents in JSON, YAML or TOML, read so that any fault can be shown in place.

mod faults;
mod json;
#[cfg(test)]
mod tests;
mod toml;
mod tree;
mod yaml;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;
use weir_schemas::limits::DOCUMENT_BYTES;
use weir_schemas::workstation::Definition;

pub use self::faults::{Fault, Faults};
use self::tree::Flaw;
pub use self::tree::{Content, Node};

type Parser = fn(&str) -> Result<Node, Vec<Flaw>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Template,
    Tool,
    Agent,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Template => "template",
            Self::Tool => "tool",
            Self::Agent => "agent",
        }
    }
}

pub struct Document {
    pub path: PathBuf,
    pub value: Value,
    text: String,
    tree: Node,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, Faults> {
        Self::parse(path, &read_text(path)?)
    }

    /// For settings, which may be empty.
    pub fn read_object(path: &Path) -> Result<Self, Faults> {
        Self::parse_as(path, &read_text(path)?, Node::to_object)
    }

    /// `path` gives the format and an agent's key, and is not opened.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Faults> {
        Self::parse_as(path, text, Node::to_document)
    }

    fn parse_as(path: &Path, text: &str, to_value: fn(&Node) -> Result<Value, Vec<Flaw>>) -> Result<Self, Faults> {
        let parse = parser_for(path);
        let parse = parse.ok_or_else(|| Fault::of_file(path, "the name must end in .json, .yaml, .yml or .toml"))?;
        // TOML would keep the carriage returns inside a multi-line string.
        let text = text.replace("\r\n", "\n");
        let tree = parse(&text).map_err(|flaws| name_invisible_cause(&text, flaws));
        match tree.and_then(|tree| Ok((to_value(&tree)?, tree))) {
            Ok((value, tree)) => Ok(Self { path: path.to_owned(), value, text, tree }),
            Err(flaws) => Err(Faults::in_text(path, &text, flaws)),
        }
    }

    pub fn kind(&self) -> Kind {
        match (self.value.get("agentType"), self.value.get("transport")) {
            (Some(_), _) => Kind::Template,
            (None, Some(_)) => Kind::Tool,
            (None, None) => Kind::Agent,
        }
    }

    /// Whether it is meant as a workstation's definition.
    pub fn is_definition(&self) -> bool {
        self.kind() == Kind::Agent && Definition::is_meant_by(|key| self.value.get(key).is_some())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What identifies it among its kind.
    pub fn name(&self) -> Option<&str> {
        match self.kind() {
            Kind::Template => self.value["agentType"].as_str(),
            Kind::Tool => self.value["name"].as_str(),
            Kind::Agent => self.path.file_stem().and_then(OsStr::to_str),
        }
    }

    /// A fault at a JSON Pointer, shown at the nearest place that the file has.
    pub fn fault(&self, pointer: &str, message: &str) -> Fault {
        Fault::in_text(&self.path, &self.text, Flaw::new(self.tree.locate(pointer), message)).at_pointer(pointer)
    }
}

pub fn read_text(path: &Path) -> Result<String, Faults> {
    let bytes = read_bytes(path).map_err(|error| Fault::of_file(path, error))?;
    // This follows a byte order mark, so it also reads the UTF-16 that Windows tools write.
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let start = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        let flaw = Flaw::new(start..start, "this is not UTF-8; save the file with that encoding");
        return Err(Fault::in_text(path, &text, flaw).into());
    }
    Ok(text.into_owned())
}

/// For editing a file in place: the spans are into `text` as it is.
pub fn parse_json_object(text: &str) -> Result<(Node, Value), Vec<Flaw>> {
    let tree = json::parse(text)?;
    tree.to_object().map(|value| (tree, value))
}

pub fn has_known_format(path: &Path) -> bool {
    parser_for(path).is_some()
}

fn parser_for(path: &Path) -> Option<Parser> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "json" => Some(json::parse),
        "yaml" | "yml" => Some(yaml::parse),
        "toml" => Some(toml::parse),
        _ => None,
    }
}

/// Text pasted from a web page has spaces that look like any other, and the syntax error may only show a line later.
fn name_invisible_cause(text: &str, mut flaws: Vec<Flaw>) -> Vec<Flaw> {
    if let Some(first) = flaws.first_mut() {
        let (before, after) = text.split_at(text.floor_char_boundary(first.span.start));
        if before.rsplit('\n').take(2).chain(after.lines().take(1)).any(|line| line.contains('\u{a0}')) {
            first.message += "; this line or the one above has a non-breaking space, which does not count as a space";
        }
    }
    flaws
}

fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    anyhow::ensure!(fs::metadata(path)?.is_file(), "this is not a regular file");
    let mut bytes = Vec::new();
    File::open(path)?.take(DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= DOCUMENT_BYTES, "the file is larger than {} MiB", DOCUMENT_BYTES >> 20);
    Ok(bytes)
}

/// Reads files, and all that lies under folders but hidden names and other formats. One bad file hides no other.
pub fn read_all(paths: &[PathBuf], allow_empty_folders: bool) -> (Vec<Document>, Faults) {
    let (mut documents, mut faults, mut seen) = (Vec::new(), Faults::default(), HashSet::new());
    for root in paths {
        let files = files_under(root, &mut faults);
        if files.is_empty() && root.is_dir() && !allow_empty_folders {
            faults.push(Fault::of_file(root, "this folder holds no .json, .yaml, .yml or .toml file"));
        }
        for file in files {
            // A file that is named twice, as when its folder is named too, counts once.
            if seen.insert((fs::canonicalize(&file).unwrap_or(file.clone()), file.file_name().map(OsStr::to_owned))) {
                match Document::read(&file) {
                    Ok(document) => documents.push(document),
                    Err(more) => faults.extend(more),
                }
            }
        }
    }
    (documents, faults)
}

fn files_under(root: &Path, faults: &mut Faults) -> Vec<PathBuf> {
    if !root.is_dir() {
        return vec![root.to_owned()];
    }
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if !entry.file_type().is_dir() && has_known_format(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // Editors leave hidden links to nowhere beside the files that they have open.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            // What could not be read must not pass for absent, or pruning would remove it.
            Err(error) => {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                faults.push(Fault::of_file(error.path().unwrap_or(root), cause));
            }
        }
    }
    files
}
