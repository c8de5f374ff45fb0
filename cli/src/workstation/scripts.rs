//! Finds a hook's scripts in its command. A hook runs in whichever folder the agent is in, so `./guard.sh` becomes the
//! whole path of that script.

use std::path::Path;

use super::File;
use super::servers::escape_for_shell;

/// What ends a path in a shell's command.
pub const BREAKS: [char; 14] = [' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>', '=', '`', '"', '\''];

pub struct Scripts<'a> {
    pub folder: &'a Path,
    pub files: &'a [File],
}

impl Scripts<'_> {
    /// For a program or an argument that no shell reads. Claude Code fills in this spelling itself.
    pub fn anchor_word(&self, word: &str) -> Result<String, String> {
        Ok(self.find(word)?.map_or(word.to_owned(), |path| format!("${{CLAUDE_PROJECT_DIR}}/{path}")))
    }

    pub fn anchor_line(&self, mut rest: &str) -> Result<String, String> {
        // `is_nested` says that a second shell reads what is in the quotes.
        let (mut line, mut quote, mut is_nested) = (String::new(), None, false);
        loop {
            let quoted = quote.and_then(|quote: char| Some(rest.split_once(quote)?.0));
            let quoted = quoted.filter(|quoted| matches!(self.find(quoted), Ok(Some(_))));
            let word = quoted.or(rest.split(BREAKS).next()).unwrap_or_default();
            let mark = match (quote, is_nested) {
                (Some('"'), _) if line.ends_with("$(") => ["\""; 2],
                (Some('"'), false) => [""; 2],
                (Some('"'), true) => ["\\\""; 2],
                (Some(_), false) => ["'\"", "\"'"],
                _ => ["\""; 2],
            };
            let whole = |path| format!("{}$CLAUDE_PROJECT_DIR/{}{}", mark[0], escape_for_shell(path), mark[1]);
            line += &self.find(word)?.map_or(word.to_owned(), whole);
            let mut after = rest[word.len()..].chars();
            let Some(end) = after.next() else { return Ok(line) };
            let is_escaped = word.ends_with('\\') && quote != Some('\'');
            match quote {
                _ if is_escaped => {}
                None if matches!(end, '"' | '\'') => (quote, is_nested) = (Some(end), line.ends_with("sh -c ")),
                _ => quote = quote.filter(|quote| *quote != end),
            }
            line.push(end);
            rest = after.as_str();
        }
    }

    /// The script that `word` names from the hook's folder or from the project's, by its path in the project.
    fn find(&self, word: &str) -> Result<Option<&str>, String> {
        if !word.contains(['.', '/']) {
            return Ok(None);
        }
        let (word, folder) = (word.trim_start_matches("./"), format!("{}/", self.folder.display()));
        let (before, name) = word.split_once(&folder).unwrap_or(("", word));
        let paths = || self.files.iter().filter_map(|file| file.path.to_str());
        if let Some(path) = paths().find(|path| Path::new(path) == self.folder.join(name)) {
            return Ok(before.is_empty().then_some(path));
        }
        let names = paths().filter_map(|path| path.get(folder.len()..));
        misspelt(name, names.filter(|_| !name.starts_with(['/', '$']))).map_or(Ok(None), |near| {
            let otherwise = "A file of the project's starts with $CLAUDE_PROJECT_DIR/";
            Err(format!("the hook has no script `{name}`; did you mean `{near}`? {otherwise}"))
        })
    }
}

/// Stricter than a hint, since this alone makes a fault of a name that may be right.
pub fn misspelt<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |name: &str| strsim::osa_distance(&given.to_lowercase(), &name.to_lowercase());
    let (distance, name) = known.map(|name| (distance(name), name)).min()?;
    (distance <= (given.len() / 4).min(2)).then_some(name)
}
