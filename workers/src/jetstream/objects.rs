//! The object store, which holds values too large for a frame.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind, ObjectMetadata, ObjectStore};
use async_nats::jetstream::stream::{Config, DiscardPolicy, LastRawMessageErrorKind, Stream};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use tokio::io::AsyncReadExt;
use tokio::runtime::Handle;
use weir_engine::evaluate::{self, Loader};
use weir_schemas::expression::Value;
use weir_schemas::json::Link;
use weir_schemas::log::{FRAME_BODY_BYTES, decode};
use weir_schemas::object::{Keeper, Object, Piece};
use weir_schemas::{Failure, Json, Name, Raw, limits};

use super::{Account, RETRY_PAUSE};

#[derive(Clone)]
struct ByTextSize;

impl Weighter<String, (Value, usize)> for ByTextSize {
    fn weight(&self, _: &String, (_, text_bytes): &(Value, usize)) -> u64 {
        *text_bytes as u64
    }
}

/// Its methods wait for the broker if it is away: nothing else could be committed meanwhile.
pub struct Objects {
    store: ObjectStore,
    stream: Stream,
    parsed: Cache<String, (Value, usize), ByTextSize>,
    runtime: Handle,
}

impl Objects {
    pub async fn open(account: &Account) -> Result<Arc<Objects>> {
        let bucket = account.stream_name("OBJECTS");
        // As the client would create it, but without direct reads, which a replica that is behind may answer.
        let config = Config {
            name: format!("OBJ_{bucket}"),
            subjects: vec![format!("$O.{bucket}.C.>"), format!("$O.{bucket}.M.>")],
            discard: DiscardPolicy::New,
            allow_rollup: true,
            ..Config::default()
        };
        let stream = account.sound_stream(config).await?;
        let store = account.once_available(|| async { Ok(account.jetstream.get_object_store(&bucket).await?) }).await;
        let store = store.with_context(|| format!("cannot open the object store {bucket}"))?;
        // Room for one value of the largest size, with some to spare.
        let capacity_bytes = 3 * limits::BODY_BYTES as u64 / 2;
        let options =
            OptionsBuilder::new().shards(1).estimated_items_capacity(64).weight_capacity(capacity_bytes).build()?;
        let parsed = Cache::with_options(options, ByTextSize, Default::default(), DefaultLifecycle::default());
        Ok(Arc::new(Objects { store, stream, parsed, runtime: Handle::current() }))
    }

    pub async fn keep(&self, tenant: Option<&Name>, raw: Raw) -> Json {
        let mut unwritten = Vec::new();
        let json = Keeper { tenant, unwritten: &mut unwritten }.keep(raw);
        self.write(&unwritten).await;
        json
    }

    pub async fn write(&self, objects: &[Object]) {
        for Object { name, bytes } in objects {
            // Boxed: the client's futures are large, and most callers have nothing to write.
            Box::pin(self.put(name, bytes)).await;
        }
    }

    pub async fn put(&self, name: &str, bytes: &[u8]) {
        let metadata =
            ObjectMetadata { name: name.to_owned(), chunk_size: Some(FRAME_BODY_BYTES), ..ObjectMetadata::default() };
        // The name is the content's hash, so one that is there is the same.
        while !self.store.info(name).await.is_ok_and(|info| !info.deleted) {
            let Err(error) = self.store.put(metadata.clone(), &mut &bytes[..]).await else { return };
            tracing::warn!("cannot store a large value, and will try again: {error}");
            tokio::time::sleep(10 * RETRY_PAUSE).await;
        }
    }

    /// Takes an object that was only on its way from one worker to another.
    pub async fn take(&self, name: &str) -> Option<Vec<u8>> {
        let bytes = self.get(name).await;
        self.discard(name).await;
        bytes
    }

    pub async fn discard(&self, name: &str) {
        drop(self.store.delete(name).await);
    }

    async fn get(&self, name: &str) -> Option<Vec<u8>> {
        loop {
            match self.try_get(name).await {
                Ok(bytes) => return bytes,
                Err(error) => tracing::warn!("cannot read a large value, and will try again: {error}"),
            }
            tokio::time::sleep(10 * RETRY_PAUSE).await;
        }
    }

    /// The object, or what the stream's leader shows to be wrong with it. `None` if it did not say.
    pub async fn examine(&self, name: &str) -> Option<Result<Vec<u8>, &'static str>> {
        let info = match self.store.info(name).await {
            Ok(info) if !info.deleted => info,
            Err(error) if error.kind() != InfoErrorKind::NotFound => return None,
            _ => return Some(Err("is missing")),
        };
        // With no chunk at all, a read would wait for ever.
        if let Err(error) =
            self.stream.get_last_raw_message_by_subject(&format!("$O.{}.C.{}", info.bucket, info.nuid)).await
        {
            return (error.kind() == LastRawMessageErrorKind::NoMessageFound).then_some(Err("has lost its content"));
        }
        match self.try_get(name).await {
            Ok(bytes) => Some(bytes.ok_or("is missing")),
            Err(error) => {
                let is_wrong =
                    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::InvalidData);
                is_wrong.then_some(Err("does not match its checksum"))
            }
        }
    }

    async fn try_get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let mut object = match self.store.get(name).await {
            Err(error) if matches!(error.kind(), GetErrorKind::NotFound | GetErrorKind::InvalidName) => {
                return Ok(None);
            }
            found => found?,
        };
        let mut bytes = Vec::with_capacity(object.info.size.min(limits::BODY_BYTES) + 1);
        // On a wrong checksum the client gives bytes along with its error, at which `read_to_end` panics.
        let reading = async {
            while object.read_buf(&mut bytes).await? > 0 {}
            io::Result::Ok(())
        };
        // A second writer of the same name replaces the chunks, and a read across that never ends.
        tokio::time::timeout(4 * super::ACK_TIMEOUT, reading).await??;
        Ok(Some(bytes))
    }

    pub async fn load(&self, json: &Json) -> Result<Raw, Failure> {
        match json {
            Json::Inline(raw) => Ok(raw.clone()),
            Json::Stored(link) => Box::pin(self.read(&link.name)).await,
        }
    }

    pub async fn read(&self, name: &str) -> Result<Raw, Failure> {
        let lost = || Failure::new("object_missing", format!("the object store has lost {name}"));
        let mut text = String::new();
        let mut pending = vec![Piece::Object(Arc::new(Link { name: name.to_owned(), bytes: 0 }))];
        while let Some(piece) = pending.pop() {
            match piece {
                Piece::Text(part) => text.push_str(&part),
                Piece::Object(link) => {
                    let bytes = self.get(&link.name).await.ok_or_else(lost)?;
                    pending.extend(decode::<Vec<Piece>>(&bytes).map_err(|_| lost())?.into_iter().rev());
                }
            }
        }
        Ok(Raw::trusted(text))
    }
}

/// For blocking threads only.
impl Loader for Objects {
    fn raw(&self, link: &Link) -> Result<Raw, Failure> {
        self.runtime.block_on(self.read(&link.name))
    }

    fn value(&self, link: &Link) -> Result<Value, Failure> {
        let parse = || Ok((evaluate::parse(&self.raw(link)?)?, link.bytes));
        self.parsed.get_or_insert_with(&link.name, parse).map(|(value, _)| value)
    }
}
