//! What a definition puts where on one platform, whatever the project.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use walkdir::WalkDir;
use weir_schemas::Name;
use weir_schemas::limits::{ASSEMBLY_BYTES, ASSEMBLY_FILES};
use weir_schemas::names::did_you_mean;
use weir_schemas::workstation::{Named, Platform};

use super::catalogue::{HOOKS, SETTINGS, SKILLS, SUBAGENTS};
use super::edits::Piece;
use super::scripts::Scripts;
use super::{Catalogue, File, Loaded, hooks, servers};
use crate::documents::{self, Document, Faults};

pub const INSTRUCTIONS: &str = "AGENTS.md";
pub const CLAUDE_INSTRUCTIONS: &str = "CLAUDE.md";
pub const CLAUDE_SETTINGS: &str = ".claude/settings.json";
const CODEX_SETTINGS: &str = ".codex/config.toml";
/// Programs leave these in a folder, and change them in a copy.
const LITTER: [&str; 3] = [".git", ".DS_Store", "__pycache__"];

#[derive(Default)]
pub struct Assembly {
    /// What goes into the files that the user may have too.
    pub(super) pieces: BTreeMap<PathBuf, Vec<Piece>>,
    /// Each skill, subagent and hook's script, by its folder or file. One is copied whole or not at all.
    pub(super) bundles: BTreeMap<PathBuf, Vec<File>>,
    /// Those of its skills, and of its hooks that have scripts.
    pub(super) folders: BTreeSet<PathBuf>,
    /// Those that its MCP servers cannot do without.
    pub variables: BTreeSet<Name>,
    pub warnings: Vec<String>,
    /// The catalogue's files that it was made from, but for the list of servers.
    pub sources: BTreeSet<PathBuf>,
}

struct Assembler<'a> {
    loaded: &'a Loaded,
    platform: Platform,
    assembly: Assembly,
    settings: Value,
    copied_bytes: usize,
}

type Step<'a> = fn(&mut Assembler<'a>, &Named) -> Result<(), Faults>;

impl Assembly {
    pub fn of(loaded: &Loaded, platform: Platform) -> Result<Assembly, Faults> {
        let definition = &loaded.definition;
        let mut assembler =
            Assembler { loaded, platform, assembly: Assembly::default(), settings: json!({}), copied_bytes: 0 };
        let mut steps: Vec<(&[Named], Step)> =
            vec![(definition.instructions.as_slice(), Assembler::instruct), (&definition.skills, Assembler::add_skill)];
        if platform == Platform::ClaudeCode {
            steps.push((&definition.settings, Assembler::add_settings));
            steps.push((&definition.hooks, Assembler::add_hook));
            steps.push((&definition.agents, Assembler::add_subagent));
        }
        let mut faults = assembler.add_servers().err().unwrap_or_default();
        for (list, step) in steps {
            let mut seen = BTreeSet::new();
            for named in list.iter().filter(|named| seen.insert(&named.name)) {
                faults.extend(step(&mut assembler, named).err().unwrap_or_default());
            }
        }
        if faults.is_empty() { Ok(assembler.finish()) } else { Err(faults) }
    }
}

impl Assembler<'_> {
    fn put(&mut self, file: &str, pieces: impl IntoIterator<Item = Piece>) {
        for piece in pieces {
            self.assembly.pieces.entry(file.into()).or_default().push(piece);
        }
    }

    fn instruct(&mut self, named: &Named) -> Result<(), Faults> {
        let path = self.loaded.locate_instructions(named)?;
        let (text, name) = (documents::read_text(&path)?.replace("\r\n", "\n"), &self.loaded.definition.name);
        let section = format!("<!-- weir: {name} -->\n{}\n<!-- /weir: {name} -->\n", text.trim_end());
        self.put(INSTRUCTIONS, [Piece::Lines(section)]);
        if self.platform == Platform::ClaudeCode {
            self.put(CLAUDE_INSTRUCTIONS, [Piece::Lines(format!("@{INSTRUCTIONS}\n"))]);
        }
        self.assembly.sources.insert(path);
        Ok(())
    }

    fn add_servers(&mut self) -> Result<(), Faults> {
        let Loaded { catalogue, definition, .. } = self.loaded;
        let Some(first) = definition.mcps.first() else { return Ok(()) };
        let path = catalogue.root.join(Catalogue::SERVERS);
        catalogue.confine(&path).map_err(|cause| self.loaded.fault(first, &cause))?;
        let list = Document::read_object(&path)?;
        let Some(known) = list.value["mcpServers"].as_object() else {
            return Err(list.fault("/mcpServers", "must be an object that holds the servers by name").into());
        };
        let mut faults = Faults::default();
        for named @ Named { name, .. } in &definition.mcps {
            let Some(server) = known.get(name.as_str()) else {
                let hint = did_you_mean(name, known.keys().map(String::as_str));
                faults
                    .extend(self.loaded.fault(named, &format!("{} has no server `{name}`{hint}", Catalogue::SERVERS)));
                continue;
            };
            if let Err((key, message)) = servers::check(server) {
                let name = name.replace('~', "~0").replace('/', "~1");
                faults.push(list.fault(&format!("/mcpServers/{name}{key}"), message));
                continue;
            }
            self.assembly.variables.extend(servers::required_variables(server));
            let mut warn = |text: String| self.assembly.warnings.push(format!("the MCP server `{name}` {text}"));
            let entry = |value| Piece::Key { at: vec!["mcpServers".to_owned(), name.to_string()], value };
            let (file, piece) = match self.platform {
                Platform::ClaudeCode => (".mcp.json", Some(entry(servers::for_claude_code(server)))),
                Platform::Cursor => (".cursor/mcp.json", Some(entry(servers::for_cursor(server, &mut warn)))),
                Platform::Codex => {
                    let table = servers::for_codex(server).map_err(|cause| warn(format!("is left out: {cause}")));
                    (CODEX_SETTINGS, table.ok().map(|table| Piece::toml(&["mcp_servers", name], table)))
                }
            };
            self.put(file, piece);
        }
        if faults.is_empty() { Ok(()) } else { Err(faults) }
    }

    fn add_skill(&mut self, named: &Named) -> Result<(), Faults> {
        let source = self.loaded.locate(&SKILLS, named)?;
        let skills = if self.platform == Platform::ClaudeCode { ".claude/skills" } else { ".agents/skills" };
        // A skill is only found directly under that folder.
        let target = Path::new(skills).join(named.name.rsplit('/').next().unwrap_or_default());
        if self.assembly.bundles.contains_key(&target) {
            return Err(self.loaded.fault(named, &format!("another skill already goes to {}", target.display())));
        }
        let files = self.copy(named, source.parent().unwrap_or(&source), &target)?;
        self.assembly.folders.insert(target.clone());
        self.assembly.bundles.insert(target, files);
        Ok(())
    }

    fn add_subagent(&mut self, named: &Named) -> Result<(), Faults> {
        let source = self.loaded.locate(&SUBAGENTS, named)?;
        let target = Path::new(".claude/agents").join(format!("{}.md", named.name));
        let files = self.copy(named, &source, &target)?;
        self.assembly.bundles.insert(target, files);
        Ok(())
    }

    fn add_settings(&mut self, named: &Named) -> Result<(), Faults> {
        let source = self.loaded.locate(&SETTINGS, named)?;
        merge(&mut self.settings, Document::read_object(&source)?.value);
        self.assembly.sources.insert(source);
        Ok(())
    }

    fn add_hook(&mut self, named: &Named) -> Result<(), Faults> {
        let source = self.loaded.locate(&HOOKS, named)?;
        let target = Path::new(".claude/hooks").join(&named.name);
        let mut scripts = self.copy(named, source.parent().unwrap_or(&source), &target)?;
        scripts.retain(|file| file.path != target.join("hook.json"));
        let (file, warnings) = (Document::read(&source)?, &mut self.assembly.warnings);
        let events = hooks::read_events(&file, &Scripts { folder: &target, files: &scripts }, warnings)?;
        merge(&mut self.settings, json!({"hooks": events}));
        self.assembly.folders.extend((!scripts.is_empty()).then_some(target));
        // The hook is registered whatever its folder holds already, so each script that is missing must be written.
        self.assembly.bundles.extend(scripts.into_iter().map(|script| (script.path.clone(), vec![script])));
        Ok(())
    }

    fn copy(&mut self, named: &Named, source: &Path, target: &Path) -> Result<Vec<File>, Faults> {
        self.read_tree(source, target).map_err(|error| self.loaded.fault(named, &error.to_string()))
    }

    fn read_tree(&mut self, source: &Path, target: &Path) -> Result<Vec<File>> {
        let mut files = Vec::new();
        let walk = WalkDir::new(source).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !LITTER.iter().any(|name| entry.file_name() == *name)) {
            let entry = entry?;
            let (path, metadata) = (entry.path(), fs::metadata(entry.path())?);
            if entry.path_is_symlink() {
                self.loaded.catalogue.confine(path).map_err(anyhow::Error::msg)?;
            }
            if metadata.is_dir() {
                continue;
            }
            ensure!(metadata.is_file(), "{} is not a regular file", path.display());
            ensure!(path.to_str().is_some(), "the name {} is not UTF-8", path.display());
            self.copied_bytes = self.copied_bytes.saturating_add(metadata.len() as usize);
            self.assembly.sources.insert(path.to_owned());
            ensure!(
                self.copied_bytes <= ASSEMBLY_BYTES && self.assembly.sources.len() <= ASSEMBLY_FILES,
                "with this, the definition takes more than {} MiB or {ASSEMBLY_FILES} files",
                ASSEMBLY_BYTES >> 20
            );
            let bytes = fs::read(path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
            let bytes = made_readable(path, bytes);
            let path = target.components().chain(path.strip_prefix(source)?.components()).collect();
            // An archive or a checkout on Windows loses the bit that makes a script executable.
            let is_program = metadata.permissions().mode() & 0o100 != 0 || bytes.starts_with(b"#!");
            files.push(File::new(path, bytes, is_program));
        }
        Ok(files)
    }

    fn finish(mut self) -> Assembly {
        match (self.platform, self.loaded.definition.model(self.platform)) {
            (Platform::ClaudeCode, Some(model)) => self.settings["model"] = json!(model),
            (Platform::Codex, Some(model)) => self.put(CODEX_SETTINGS, [Piece::toml(&["model"], json!(model))]),
            _ => {}
        }
        let settings = self.settings.take();
        self.put(CLAUDE_SETTINGS, Piece::leaves(settings));
        self.assembly
    }
}

/// As Windows saves them, a script does not start, and a byte order mark hides the front matter of Markdown.
fn made_readable(path: &Path, bytes: Vec<u8>) -> Vec<u8> {
    let Ok(text) = str::from_utf8(&bytes).map(|text| text.trim_start_matches('\u{feff}')) else { return bytes };
    match text.split('\n').next().unwrap_or_default() {
        first if first.starts_with("#!") && first.ends_with('\r') => text.replace("\r\n", "\n").into(),
        first if first.starts_with("#!") || path.extension().is_some_and(|ending| ending == "md") => text.into(),
        _ => bytes,
    }
}

/// Objects merge deeply, and lists are joined; their repeats go when they become pieces.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(fields), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(fields.entry(key).or_insert(Value::Null), value))
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (into, more) => *into = more,
    }
}
