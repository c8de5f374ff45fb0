//! Makes cases out of good inputs. Most changes keep a document's syntax, so that they reach what lies behind it.

use std::ops::Range;

use serde_json::{Value, json};

const LARGEST_BYTES: usize = 256 << 10;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", " ", "\0", "\n", "\r\n", "\"", "'", "\\", "é", "İ", "😀", "\u{feff}", "\u{a0}", "-", ".", "..", "/", "~", "*", ":", "@", "#", ",",
    "0", "-1", "1e999", "NaN", "9223372036854775807", "18446744073709551616", "99999999999d", "*/0", "L", "#5", "@daily",
    "{{", "}}", "{%", "%}", "${", "}", "(", "[", "{", "a.", "not ", " if a else ", "|e", "+1", "**9", "[0]", "{% if a %}",
    "{{ 'a' * 999999999 }}", "{{ [0] * 999999999 }}", "{{ 9 ** 9 ** 9 }}", "{{ 1 // 0 }}", " * 9999", "#/$defs/a", "(a*)*", "{9999}",
];

pub struct Mutator(u64);

impl Mutator {
    pub fn new(seed: u64) -> Mutator {
        Mutator(seed)
    }

    /// SplitMix64, so that a seed gives the same cases on every version of every library.
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) % bound.max(1) as u64) as usize
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Mostly 1, and now and then enough to show a cost that grows too fast.
    fn times(&mut self, size_bytes: usize) -> usize {
        (*self.pick(&[1, 1, 1, 1, 1, 1, 2, 3, 20, 150, 3_000, 30_000])).min(LARGEST_BYTES / size_bytes.max(1)).max(1)
    }

    fn stretch(&mut self, length: usize) -> Range<usize> {
        let (start, most) = (self.below(length + 1), *self.pick(&[1, 2, 8, 64]));
        start..length.min(start + self.below(most + 1))
    }

    pub fn bytes(&mut self, mut bytes: Vec<u8>, other: &[u8]) -> Vec<u8> {
        for _ in 0..=self.below(2) {
            let place = self.stretch(bytes.len());
            let new = match self.below(6) {
                0 => bytes[place.clone()].iter().map(|byte| byte ^ (1 << self.below(8))).collect(),
                1 => place.clone().map(|_| *self.pick(&[0, 1, 0x7f, 0x80, 0xff])).collect(),
                // The largest lengths and numbers that a varint can hold.
                2 => [vec![0xff; *self.pick(&[2, 4, 8, 9])], vec![1]].concat(),
                3 => other[self.stretch(other.len())].to_vec(),
                4 => bytes[place.clone()].to_vec(),
                _ => self.pick(WORDS).as_bytes().to_vec(),
            };
            let times = self.times(new.len());
            bytes.splice(place, new.repeat(times));
        }
        bytes
    }

    pub fn document(&mut self, seeds: &[Value], write: impl Fn(&Value) -> String) -> Vec<u8> {
        let (mut document, other) = (self.pick(seeds).clone(), self.pick(seeds));
        if self.below(5) == 0 {
            return self.bytes(write(&document).into(), write(other).as_bytes());
        }
        for _ in 0..=self.below(2) {
            let (place, donor) = (self.place_in(&document), self.place_in(other));
            self.change(document.pointer_mut(&place).unwrap(), other.pointer(&donor).unwrap());
        }
        write(&document).into()
    }

    fn place_in(&mut self, mut value: &Value) -> String {
        let mut pointer = String::new();
        while self.below(8) > 0 {
            let inner = match value {
                Value::Array(items) => {
                    items.iter().enumerate().nth(self.below(items.len())).map(|(at, it)| (at.to_string(), it))
                }
                Value::Object(fields) => fields.iter().nth(self.below(fields.len())).map(|(key, it)| (key.clone(), it)),
                _ => None,
            };
            let Some((key, inner)) = inner else { break };
            pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
            value = inner;
        }
        pointer
    }

    fn text(&mut self, text: &str, donor: &Value) -> String {
        String::from_utf8_lossy(&self.bytes(text.into(), donor.to_string().as_bytes())).into()
    }

    fn change(&mut self, value: &mut Value, donor: &Value) {
        let times = self.times(value.to_string().len());
        match (self.below(8), &mut *value) {
            (0, _) => *value = donor.clone(),
            (1, _) => *value = self.pick(&[json!(null), json!(true), json!([]), json!({}), json!("")]).clone(),
            (2, _) => (0..times.min(150)).for_each(|_| {
                let inner = Value::Array(vec![value.take()]);
                *value = json!({"id": "block", "type": "loop"});
                value["steps"] = inner;
            }),
            (_, Value::String(text)) => *text = self.text(text, donor),
            (_, Value::Array(items)) => *items = items.iter().cycle().take(items.len() * times + 1).cloned().collect(),
            (3, Value::Object(fields)) => fields.extend(donor.as_object().cloned().unwrap_or_default()),
            (choice, Value::Object(fields)) => {
                let key = fields.keys().nth(self.below(fields.len())).cloned().unwrap_or_default();
                let old = fields.remove(&key).unwrap_or_default();
                match choice {
                    4 => drop(fields.insert(self.text(&key, donor), old)),
                    5 => fields.extend((0..times).map(|number| (format!("{key}{number}"), old.clone()))),
                    _ => {}
                }
            }
            _ => {
                *value = self
                    .pick(&[json!(0), json!(-1), json!(0.5), json!(1e300), json!(u32::MAX), json!(i64::MAX)])
                    .clone()
            }
        }
    }
}
