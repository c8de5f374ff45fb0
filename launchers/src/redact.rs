//! Takes secrets out of a stream of bytes, also where one is split between two pieces.

const REDACTED: &[u8] = b"[redacted]";
/// An agent can renew its credential at any time, so credentials are found by their shape:
/// `weir_agent_<id>.<generation>.<secret>`.
pub const CREDENTIAL_PREFIX: &str = "weir_agent_";
const CREDENTIAL_SECRET_DIGITS: usize = 40;
const LONGEST_CREDENTIAL_BYTES: usize = 200;

pub struct Redactor {
    /// Longest first.
    hidden: Vec<Vec<u8>>,
    is_first_byte: [bool; 256],
    /// May be the start of a secret.
    held: Vec<u8>,
}

enum Found {
    Whole { bytes: usize },
    Beginning,
}

impl Redactor {
    pub fn new(hidden: &[String]) -> Redactor {
        let mut hidden: Vec<Vec<u8>> =
            hidden.iter().filter(|text| !text.is_empty()).map(|text| text.clone().into_bytes()).collect();
        hidden.sort_by_key(|text| std::cmp::Reverse(text.len()));
        let mut is_first_byte = [false; 256];
        for text in hidden.iter().map(Vec::as_slice).chain([CREDENTIAL_PREFIX.as_bytes()]) {
            is_first_byte[usize::from(text[0])] = true;
        }
        Redactor { hidden, is_first_byte, held: Vec::new() }
    }

    /// What can be passed on so far.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        self.release(false)
    }

    /// All the rest, with this last piece.
    pub fn finish(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        self.release(true)
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    fn release(&mut self, is_last: bool) -> Vec<u8> {
        let (mut clean, mut rest) = (Vec::with_capacity(self.held.len()), &self.held[..]);
        while let Some(&first) = rest.first() {
            match self.is_first_byte[usize::from(first)].then(|| self.find(rest, is_last)).flatten() {
                Some(Found::Beginning) => break,
                Some(Found::Whole { bytes }) => {
                    clean.extend_from_slice(REDACTED);
                    rest = &rest[bytes..];
                }
                None => {
                    clean.push(first);
                    rest = &rest[1..];
                }
            }
        }
        self.held = rest.to_vec();
        clean
    }

    fn find(&self, text: &[u8], is_last: bool) -> Option<Found> {
        let mut found = self.hidden.iter().filter_map(|secret| starts(text, secret)).chain(credential(text));
        found.find(|found| !is_last || matches!(found, Found::Whole { .. }))
    }
}

fn starts(text: &[u8], secret: &[u8]) -> Option<Found> {
    match text.starts_with(secret) {
        true => Some(Found::Whole { bytes: secret.len() }),
        false => secret.starts_with(text).then_some(Found::Beginning),
    }
}

fn credential(text: &[u8]) -> Option<Found> {
    if let Found::Beginning = starts(text, CREDENTIAL_PREFIX.as_bytes())? {
        return Some(Found::Beginning);
    }
    let may_belong = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let word = &text[..text.iter().take(LONGEST_CREDENTIAL_BYTES).take_while(may_belong).count()];
    let after_dots = word.splitn(3, |byte| *byte == b'.').nth(2).unwrap_or_default();
    match after_dots.get(..CREDENTIAL_SECRET_DIGITS).is_some_and(|secret| secret.iter().all(u8::is_ascii_hexdigit)) {
        true => Some(Found::Whole { bytes: word.len() - after_dots.len() + CREDENTIAL_SECRET_DIGITS }),
        false => (word.len() == text.len()).then_some(Found::Beginning),
    }
}

/// For text that is all there. JSON stays JSON, since a credential can only be inside a string.
pub fn redact_credentials(text: &str) -> String {
    String::from_utf8_lossy(&Redactor::new(&[]).finish(text.as_bytes())).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_wherever_the_stream_is_cut() {
        let credential = format!("weir_agent_worker-1.12.{}", "a1".repeat(20));
        let text = format!("é hunter22 hunter hunter2, {credential}. weir_agent_x.1.short w hunt");
        for size in 1..=text.len() {
            let mut redactor = Redactor::new(&["hunter2".to_owned(), "hunter22".to_owned()]);
            let mut clean: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| redactor.push(piece)).collect();
            clean.extend(redactor.finish(&[]));
            let wanted = "é [redacted] hunter [redacted], [redacted]. weir_agent_x.1.short w hunt";
            assert_eq!(String::from_utf8(clean).unwrap(), wanted, "in pieces of {size}");
        }
    }
}
