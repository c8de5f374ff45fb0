//! Works out what adding or removing a workstation changes. It reads the project, and writes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::assembly::{CLAUDE_INSTRUCTIONS, INSTRUCTIONS};
use super::edits::{self, Added, Layer, Piece, digest};
use super::{Assembly, File, Ledger, files};

const SHARED_FILE_MODE: u32 = 0o644;

#[derive(Default)]
pub struct Plan {
    pub changes: BTreeMap<PathBuf, Change>,
    pub warnings: Vec<String>,
}

/// `None` stands for no file.
pub struct Change {
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// Of a new file.
    pub mode: u32,
}

impl Assembly {
    /// The files that differ from the project's once this is added to it.
    pub fn files_over(&self, project: &Path) -> Result<Vec<File>> {
        let changes = Plan::preview(project, self)?.changes.into_iter();
        Ok(changes.filter_map(|(path, Change { after, mode, .. })| Some(File { path, bytes: after?, mode })).collect())
    }
}

impl Plan {
    pub fn preview(project: &Path, assembly: &Assembly) -> Result<Plan> {
        Plan::to_add(&mut Ledger::read(&project.canonicalize()?)?, "", assembly)
    }

    /// Leaves `ledger` as it will be afterwards.
    pub(super) fn to_add(ledger: &mut Ledger, agent: &str, assembly: &Assembly) -> Result<Plan> {
        let (mut plan, root) = (Plan::default(), ledger.project.clone());
        ledger.holders.entry(agent.to_owned()).or_default();
        let mut by_file: BTreeMap<PathBuf, Vec<Piece>> = BTreeMap::new();
        for (path, pieces) in &assembly.pieces {
            let real = files::resolve(&root, path)?;
            // Where one of the two is a link to the other, the file would import itself.
            if path != Path::new(CLAUDE_INSTRUCTIONS) || real != files::resolve(&root, Path::new(INSTRUCTIONS))? {
                by_file.entry(real).or_default().extend(pieces.iter().cloned());
            }
        }
        for (path, pieces) in by_file {
            let cannot = || format!("cannot add to {}", path.display());
            let before = files::read(&root.join(&path)).with_context(cannot)?;
            let Added { bytes, layer, clashes } = edits::add(before.as_deref(), agent, pieces).with_context(cannot)?;
            plan.warn_of(&clashes, |labels| format!("{} already has another {labels}, which is kept", path.display()));
            ledger.layers.entry(path.clone()).or_default().push(layer);
            plan.change(path, before, bytes, SHARED_FILE_MODE);
        }
        for (place, bundle) in &assembly.bundles {
            plan.add_bundle(ledger, agent, place, bundle)?;
        }
        Ok(plan.noting_folders(ledger))
    }

    /// Writes those of an agent's waiting bundles whose place has come free. It was warned of the rest at its spawn.
    pub(super) fn to_take_over(ledger: &mut Ledger, agent: &str) -> Plan {
        let mut plan = Plan::default();
        let waiting = ledger.holders.get_mut(agent).map(|holder| std::mem::take(&mut holder.waiting));
        for (place, bundle) in waiting.unwrap_or_default() {
            // One whose folder has become a link out of the project is left out, and must not fail another's stop.
            drop(plan.add_bundle(ledger, agent, &place, &bundle));
        }
        plan.warnings.clear();
        plan.noting_folders(ledger)
    }

    fn noting_folders(self, Ledger { project, folders, .. }: &mut Ledger) -> Plan {
        let parents: BTreeSet<&Path> = self.changes.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        folders.extend(parents.into_iter().filter(|folder| !project.join(folder).exists()).map(Path::to_owned));
        self
    }

    fn add_bundle(&mut self, ledger: &mut Ledger, agent: &str, place: &Path, bundle: &[File]) -> Result<()> {
        let root = &ledger.project;
        let parent = place.parent().unwrap_or(place);
        let real_parent = files::resolve(root, parent)?;
        let within = |path: &Path| real_parent.join(path.strip_prefix(parent).unwrap_or(path));
        let real = within(place);
        let digests: BTreeMap<_, _> = bundle.iter().map(|file| (within(&file.path), digest(&file.bytes))).collect();
        // A folder that holds only other files, such as a log or a cache, is free.
        if digests.keys().any(|path| root.join(path).symlink_metadata().is_ok())
            || root.join(&real).symlink_metadata().is_ok_and(|found| !found.is_dir())
        {
            let is_same = |file: &File| {
                files::read(&root.join(within(&file.path))).is_ok_and(|found| found.as_ref() == Some(&file.bytes))
            };
            if !bundle.iter().all(is_same) {
                self.warnings.push(format!("{} differs from the catalogue's, and is kept as it is", real.display()));
            }
        } else {
            for path in digests.keys() {
                ensure!(files::resolve(root, path)? == *path, "cannot write {} through a link", path.display());
            }
            ledger.bundles.insert(real.clone(), digests.clone());
            bundle.iter().for_each(|file| self.change(within(&file.path), None, Some(file.bytes.clone()), file.mode));
        }
        let holder = ledger.holders.entry(agent.to_owned()).or_default();
        match ledger.bundles.get(&real) {
            Some(written) if *written == digests => _ = holder.bundles.insert(real),
            Some(_) => _ = holder.waiting.insert(place.to_owned(), bundle.to_vec()),
            None => {}
        }
        Ok(())
    }

    /// Notes in `ledger.rewritten` what becomes of the layers.
    pub(super) fn to_remove(ledger: &mut Ledger, agent: &str) -> Result<Plan> {
        let (mut plan, root) = (Plan::default(), &ledger.project);
        for (path, layers) in &ledger.layers {
            let Some(place) = layers.iter().position(|layer| layer.agent == agent) else { continue };
            if !files::is_direct(root, path) {
                plan.warnings.push(format!("{} has become a link, and is left as it is", path.display()));
                let others = layers.iter().filter(|layer| layer.agent != agent).cloned().collect();
                ledger.rewritten.insert(path.clone(), (None, others));
                continue;
            }
            let cannot = || format!("cannot take `{agent}` out of {}", root.join(path).display());
            let before = files::read(&root.join(path)).with_context(cannot)?;
            let (after, layers) = plan.without_layer(path, before.clone(), layers, place).with_context(cannot)?;
            ledger.rewritten.insert(path.clone(), (after.as_deref().map(digest), layers));
            plan.change(path.clone(), before, after, SHARED_FILE_MODE);
        }
        let is_held = |place: &PathBuf| ledger.holders.iter().any(|(id, it)| id != agent && it.bundles.contains(place));
        for (path, written) in ledger.bundles.iter().filter(|(place, _)| !is_held(place)).flat_map(|(_, files)| files) {
            match files::is_direct(root, path).then(|| files::read(&root.join(path))) {
                Some(Ok(None)) => {}
                Some(Ok(Some(bytes))) if digest(&bytes) == *written => plan.change(path.clone(), Some(bytes), None, 0),
                _ => plan.warnings.push(format!("{} was changed since the spawn, and is kept", path.display())),
            }
        }
        Ok(plan)
    }

    /// Peels the file down to below that layer, and lays the later ones on again: they may need what it had added.
    fn without_layer(
        &mut self,
        path: &Path,
        mut bytes: Option<Vec<u8>>,
        layers: &[Layer],
        place: usize,
    ) -> Result<(Option<Vec<u8>>, Vec<Layer>)> {
        let mut missing = Vec::new();
        for layer in layers[place..].iter().rev() {
            let (below, not_found) = layer.peel(bytes.as_deref())?;
            bytes = below;
            missing.insert(0, not_found);
        }
        // What is no longer there at all is not worth a word.
        let left = edits::add(bytes.as_deref(), "", missing[0].clone()).map(|added| added.clashes).unwrap_or_default();
        self.warn_of(&left, |labels| {
            format!("{labels} in {} was changed since the spawn, and is kept", path.display())
        });

        let mut kept = layers[..place].to_vec();
        for (index, layer) in layers[place..].iter().enumerate().skip(1) {
            // What the user took out stays out, unless this layer had put it back.
            let own: HashSet<&Piece> = layer.inserted.iter().collect();
            let earlier = missing[..index].iter().flatten().filter(|piece| !own.contains(piece));
            let declined: HashSet<&Piece> = earlier.chain(&missing[index]).collect();
            let wanted = layer.wanted.iter().filter(|piece| !declined.contains(piece)).cloned().collect();
            let added = edits::add(bytes.as_deref(), &layer.agent, wanted)?;
            bytes = added.bytes;
            kept.push(added.layer);
        }
        Ok((bytes, kept))
    }

    fn change(&mut self, path: PathBuf, before: Option<Vec<u8>>, after: Option<Vec<u8>>, mode: u32) {
        if before != after {
            self.changes.insert(path, Change { before, after, mode });
        }
    }

    fn warn_of(&mut self, pieces: &[Piece], word: impl Fn(String) -> String) {
        let labels: BTreeSet<String> = pieces.iter().map(|piece| format!("`{}`", piece.label())).collect();
        self.warnings.extend(labels.into_iter().map(word));
    }
}
