//! Makes up stored values, by standing in for the decoder, until every variant and option has been taken.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::Hash;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer, U32Deserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, VariantAccess, Visitor,
};

/// What a made-up string holds. The first is also JSON, so it comes out as a number where any JSON may stand.
pub const TEXTS: [&str; 2] = ["424242", "2030-01-01"];

/// The option to take at each fork that does not take its first.
type Plan = Vec<(String, usize)>;

/// For each kind of `T` that `kind_of` tells apart, values that between them take every option at every fork.
pub fn samples<T: DeserializeOwned, K: Hash + Eq + Clone>(kind_of: impl Fn(&T) -> K) -> Vec<T> {
    let (mut untried, mut explored, mut made) = (vec![(Plan::new(), None)], HashSet::new(), Vec::new());
    while let Some((plan, varied_kind)) = untried.pop() {
        let forks = RefCell::default();
        let sample = T::deserialize(Sampler { path: String::new(), plan: &plan, forks: &forks }).ok();
        // A value that its type refuses still shows the forks on the way to one that it takes.
        let kind = sample.as_ref().map(&kind_of).or(varied_kind);
        for (fork, count) in forks.take().into_iter().filter(|(fork, _)| explored.insert((kind.clone(), fork.clone())))
        {
            untried
                .extend((0..count).map(|option| ([&[(fork.clone(), option)], plan.as_slice()].concat(), kind.clone())));
        }
        made.extend(sample);
    }
    made
}

struct Sampler<'a> {
    path: String,
    plan: &'a Plan,
    /// Those that this value has passed, each with its number of options.
    forks: &'a RefCell<Plan>,
}

impl<'a> Sampler<'a> {
    fn at(&self, place: usize) -> Sampler<'a> {
        Sampler { path: format!("{}/{place}", self.path), ..*self }
    }

    fn pick(&self, count: usize) -> usize {
        self.forks.borrow_mut().push((self.path.clone(), count));
        self.plan.iter().find(|(fork, _)| *fork == self.path).map_or(0, |(_, option)| *option)
    }
}

impl IntoDeserializer<'_> for Sampler<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Made<'de, V> = Result<<V as Visitor<'de>>::Value, Error>;
type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Sampler<'_> {
    type Error = Error;

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char unit unit_struct tuple_struct identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        visitor.visit_u64(7)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        visitor.visit_bool(self.pick(2) == 1)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        visitor.visit_str(TEXTS[self.pick(TEXTS.len())])
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        visitor.visit_str(TEXTS[0])
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        visitor.visit_bytes(&[7; 16])
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        if self.pick(2) == 0 { visitor.visit_none() } else { visitor.visit_some(self.at(0)) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Made<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        let length = self.pick(2);
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Made<'de, V> {
        visitor.visit_seq(SeqDeserializer::new((0..length).map(|place| self.at(place))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Made<'de, V> {
        visitor.visit_map(MapDeserializer::new((0..self.pick(2)).map(|_| (self.at(0), self.at(1)))))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Made<'de, V> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: Names, visitor: V) -> Made<'de, V> {
        let variant = self.pick(variants.len());
        visitor.visit_enum(Variant(variant as u32, self.at(variant)))
    }
}

struct Variant<'a>(u32, Sampler<'a>);

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Sampler<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Sampler<'a>), Error> {
        Ok((seed.deserialize(U32Deserializer::<Error>::new(self.0))?, self.1))
    }
}

impl<'de> VariantAccess<'de> for Sampler<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Made<'de, V> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Made<'de, V> {
        self.deserialize_tuple(fields.len(), visitor)
    }
}
