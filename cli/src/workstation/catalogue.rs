//! The catalogue: definitions, and all that they name.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use walkdir::WalkDir;
use weir_schemas::Raw;
use weir_schemas::names::did_you_mean;
use weir_schemas::workstation::{Definition, Named};

use super::Assembly;
use crate::documents::{Document, Fault, Faults};

/// A kind of thing in the catalogue. The one called `name` has the file `folder/{name}{ending}`.
pub struct Shelf {
    noun: &'static str,
    folder: &'static str,
    ending: &'static str,
}

const DEFINITIONS: Shelf = Shelf { noun: "definition", folder: "definitions", ending: ".toml" };
pub const SKILLS: Shelf = Shelf { noun: "skill", folder: "registries/skills", ending: "/SKILL.md" };
pub const SETTINGS: Shelf = Shelf { noun: "settings file", folder: "harnesses/claude-code/settings", ending: ".json" };
pub const HOOKS: Shelf = Shelf { noun: "hook", folder: "harnesses/claude-code/hooks", ending: "/hook.json" };
pub const SUBAGENTS: Shelf = Shelf { noun: "subagent", folder: "harnesses/claude-code/agents", ending: ".md" };

#[derive(Clone)]
pub struct Catalogue {
    /// With no link in it.
    pub root: PathBuf,
}

/// A definition that has been read, though what it names has not been looked for.
pub struct Loaded {
    pub catalogue: Catalogue,
    pub document: Document,
    pub definition: Definition,
}

impl Catalogue {
    pub const FOLDER: &str = ".weir";
    pub const SERVERS: &str = "registries/mcp.json";

    pub fn find(project: &Path) -> Result<Option<Catalogue>> {
        if let Some(named) = env::var_os("WEIR_CATALOG").filter(|named| !named.is_empty()).map(PathBuf::from) {
            ensure!(named.is_dir(), "WEIR_CATALOG names {}, which is not a folder", named.display());
            return Catalogue::at(&named).map(Some);
        }
        // Above the repository, the folders may be anybody's.
        let depth = project.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let own = project.ancestors().take(depth + 1).map(|folder| folder.join(Self::FOLDER));
        let mut places = own.chain(dirs::config_dir().map(|config| config.join("weir")));
        places.find(|place| place.join(DEFINITIONS.folder).is_dir()).map(|place| Catalogue::at(&place)).transpose()
    }

    fn at(root: &Path) -> Result<Catalogue> {
        Ok(Catalogue { root: fs::canonicalize(root)? })
    }

    /// For a definition that is given as a file: the catalogue that holds it, else the project's, else its folder.
    pub fn for_file(file: &Path, project: &Path) -> Result<Catalogue> {
        let folder = folder_of(file);
        match folder.parent().filter(|_| folder.ends_with(DEFINITIONS.folder)) {
            Some(root) => Catalogue::at(root),
            None => Ok(Catalogue::find(project)?.unwrap_or(Catalogue { root: folder })),
        }
    }

    pub fn definitions(&self) -> Vec<String> {
        let mut names = self.names(&DEFINITIONS);
        names.retain(|name| !name.contains('/'));
        names
    }

    /// The words "; did you mean …?" if a definition has a name close to this one.
    pub fn hint(&self, name: &str) -> String {
        did_you_mean(name, self.definitions().iter().map(String::as_str))
    }

    /// `None` if it has no definition of that name.
    pub fn load(&self, name: &str) -> Option<Result<Loaded, Faults>> {
        let path = self.path(&DEFINITIONS, name);
        (!name.contains('/') && path.exists()).then(|| {
            self.confine(&path).map_err(|cause| Fault::of_file(&path, cause))?;
            self.load_document(Document::read(&path)?)
        })
    }

    pub fn load_document(&self, document: Document) -> Result<Loaded, Faults> {
        match Definition::of(&Raw::of(&document.value)) {
            Ok(definition) => Ok(Loaded { catalogue: self.clone(), document, definition }),
            Err(faults) => Err(faults.iter().map(|fault| document.fault(&fault.path, &fault.message)).collect()),
        }
    }

    /// How many definitions it has, and all that keeps any of them from being spawned.
    pub fn check(&self) -> (usize, Faults) {
        let (names, mut faults) = (self.definitions(), Faults::default());
        for loaded in names.iter().filter_map(|name| self.load(name)) {
            let assembled = loaded.and_then(|loaded| {
                let misplaced = loaded.definition.check_workspace(None).err();
                faults.extend(misplaced.map(|fault| loaded.place(&fault).into()).unwrap_or_default());
                Assembly::of(&loaded, loaded.definition.platform)
            });
            faults.extend(assembled.err().unwrap_or_default());
        }
        (names.len(), faults)
    }

    fn path(&self, shelf: &Shelf, name: &str) -> PathBuf {
        self.root.join(shelf.folder).join(format!("{name}{}", shelf.ending))
    }

    fn names(&self, shelf: &Shelf) -> Vec<String> {
        const MOST_LEVELS: usize = 4;
        let folder = self.root.join(shelf.folder);
        let walk = WalkDir::new(&folder).max_depth(MOST_LEVELS).sort_by_file_name().into_iter().flatten();
        let name =
            |path: &Path| Some(path.strip_prefix(&folder).ok()?.to_str()?.strip_suffix(shelf.ending)?.to_owned());
        walk.filter_map(|entry| name(entry.path())).filter(|name| !name.starts_with('.')).collect()
    }

    /// A catalogue may have come with a clone, and a link in it must not copy the user's own files into a project.
    pub fn confine(&self, path: &Path) -> Result<(), String> {
        match fs::canonicalize(path) {
            Ok(real) if real.starts_with(&self.root) => Ok(()),
            Ok(_) => Err(format!("{} is a link that leads out of the catalogue", path.display())),
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        }
    }
}

impl Loaded {
    pub fn fault(&self, named: &Named, message: &str) -> Faults {
        self.document.fault(&named.pointer, message).into()
    }

    pub fn place(&self, fault: &weir_schemas::Fault) -> Fault {
        self.document.fault(&fault.path, &fault.message)
    }

    pub fn locate(&self, shelf: &Shelf, named: &Named) -> Result<PathBuf, Faults> {
        let (catalogue, name) = (&self.catalogue, &named.name);
        let path = catalogue.path(shelf, name);
        if !path.exists() {
            let mut hint = did_you_mean(name, catalogue.names(shelf).iter().map(String::as_str));
            if hint.is_empty() {
                hint = format!(": {} is missing", path.display());
            }
            return Err(self.fault(named, &format!("the catalogue has no {} `{name}`{hint}", shelf.noun)));
        }
        catalogue.confine(&path).map_err(|cause| self.fault(named, &cause))?;
        Ok(path)
    }

    pub fn locate_instructions(&self, named: &Named) -> Result<PathBuf, Faults> {
        let beside = Catalogue { root: folder_of(&self.document.path) };
        let path = beside.root.join(&named.name);
        if !path.exists() {
            let names = beside.names(&Shelf { noun: "file", folder: "", ending: "" });
            let hint = did_you_mean(&named.name, names.iter().map(String::as_str));
            return Err(self.fault(named, &format!("there is no file `{}` beside the definition{hint}", named.name)));
        }
        beside.confine(&path).or_else(|_| self.catalogue.confine(&path)).map_err(|cause| self.fault(named, &cause))?;
        Ok(path)
    }
}

fn folder_of(file: &Path) -> PathBuf {
    let folder = Path::new(".").join(file.parent().unwrap_or(file));
    fs::canonicalize(&folder).unwrap_or(folder)
}
