//! A backup's file: a first line, then parts. Each part is its length, that length inverted, its postcard bytes, and a
//! hash that also covers all before it. So damage is told from truncation, and is found where it is.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_schemas::log::{ChainReader, Entry, Note, Record, decode, encode};
use weir_schemas::object::inner_objects;
use weir_schemas::{Digest, Time};

const FIRST_WORDS: &str = "weir backup ";
const FORMAT: &str = "1\n";

#[derive(Serialize, Deserialize)]
pub enum Part {
    Begin {
        namespace: String,
        secret: [u8; 32],
        made_at: Time,
    },
    Frame(Bytes),
    Object {
        name: String,
        bytes: Bytes,
    },
    End {
        lacks: Vec<String>,
    },
    /// In place of the end, with the reason.
    Abandoned(String),
}

pub struct Writer {
    /// Not yet taken.
    pub bytes: Vec<u8>,
    hash: Digest,
}

impl Writer {
    pub fn new() -> Writer {
        Writer { bytes: [FIRST_WORDS, FORMAT].concat().into(), hash: Digest::default() }
    }

    pub fn add(&mut self, part: &Part) {
        let body = encode(part);
        let length = body.len() as u32;
        self.hash = Digest::of(&[&self.hash.0, &body]);
        for piece in [&length.to_le_bytes()[..], &(!length).to_le_bytes(), &body, &self.hash.0] {
            self.bytes.extend_from_slice(piece);
        }
    }
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub namespace: String,
    pub made_at: Time,
    pub frames: u64,
    pub events: u64,
    pub objects: u64,
    pub bytes: u64,
    /// What the server had already lost.
    pub lacks: Vec<String>,
}

/// Yields only what it has checked.
pub struct Reader {
    pub summary: Summary,
    pub secret: [u8; 32],
    pub chain: ChainReader,
    pub log_time: Time,
    file: BufReader<File>,
    hash: Digest,
}

pub fn check_file(path: &Path) -> Result<Summary> {
    let mut reader = Reader::open(path)?;
    while reader.next()?.is_some() {}
    Ok(reader.summary)
}

impl Reader {
    pub fn open(path: &Path) -> Result<Reader> {
        let (file, (summary, secret, chain, log_time, hash)) = (BufReader::new(File::open(path)?), Default::default());
        let mut reader = Reader { summary, secret, chain, log_time, file, hash };
        ensure!(FIRST_WORDS.as_bytes().starts_with(&reader.some(FIRST_WORDS.len())?), "it is not a backup of weir");
        ensure!(reader.exactly(FORMAT.len())? == FORMAT.as_bytes(), "it is damaged, or a newer weir made it");
        match reader.part()? {
            Part::Begin { namespace, secret, made_at } => {
                (reader.summary.namespace, reader.summary.made_at, reader.secret) = (namespace, made_at, secret)
            }
            _ => bail!("it does not begin as a backup does"),
        }
        Ok(reader)
    }

    /// A frame or an object, until the end.
    pub fn next(&mut self) -> Result<Option<Part>> {
        let (part, summary) = (self.part()?, &mut self.summary);
        match &part {
            Part::Frame(frame) => {
                summary.frames += 1;
                let entries = self.chain.read(summary.frames, frame);
                let entries = entries.with_context(|| format!("its frame {} is unusable", summary.frames))?;
                for (entry, _) in entries.iter().flatten() {
                    summary.events += u64::from(matches!(entry, Entry::Record(_)));
                    if let Entry::Record(Record { time, .. }) | Entry::Note(Note::Elected { time, .. }) = entry {
                        self.log_time = self.log_time.max(*time);
                    }
                }
            }
            Part::Object { name, bytes } => {
                ensure!(inner_objects(name, bytes).is_some(), "its object {name} is not what its name says");
                summary.objects += 1;
            }
            Part::End { lacks } => {
                summary.lacks = lacks.clone();
                ensure!(self.file.fill_buf()?.is_empty(), "it goes on past its end, at byte {}", summary.bytes);
                return Ok(None);
            }
            _ => bail!("it begins twice"),
        }
        Ok(Some(part))
    }

    fn part(&mut self) -> Result<Part> {
        let start = self.summary.bytes;
        let [length, inverse] = [self.number()?, self.number()?];
        ensure!(length == !inverse, "it is damaged at byte {start}");
        let body = self.exactly(length as usize)?;
        self.hash = Digest::of(&[&self.hash.0, &body]);
        let is_intact = self.exactly(self.hash.0.len())? == self.hash.0;
        ensure!(is_intact, "it is damaged between bytes {start} and {}", self.summary.bytes);
        match decode(&body).with_context(|| format!("its part at byte {start} cannot be decoded"))? {
            Part::Abandoned(reason) => bail!("the server could not finish it: {reason}"),
            part => Ok(part),
        }
    }

    fn number(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.exactly(size_of::<u32>())?[..].try_into()?))
    }

    fn exactly(&mut self, count: usize) -> Result<Vec<u8>> {
        let bytes = self.some(count)?;
        ensure!(bytes.len() == count, "it is cut short, after {} bytes", self.summary.bytes);
        Ok(bytes)
    }

    /// Takes memory only for the bytes that are there.
    fn some(&mut self, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.summary.bytes += self.file.by_ref().take(most as u64).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }
}
