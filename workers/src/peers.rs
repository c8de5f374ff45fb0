//! How followers reach the leader: a request on the private account, to a subject that is new for each term.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_nats::{Message, Request, RequestError, RequestErrorKind};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use weir_schemas::log::{FRAME_BODY_BYTES, decode, encode};
use weir_schemas::{Digest, Refusal};

use crate::jetstream::{Account, Objects};
use crate::leadership::{Door, Reply, Word};
use crate::{Worker, random};

#[derive(Serialize, Deserialize)]
enum Envelope<T> {
    Here(T),
    /// Too large for a message: the name that it has in the object store.
    Stored(String),
}

fn subject(worker: &Worker, leader: Digest) -> String {
    worker.private.subject(&format!("leader.{leader}"))
}

/// Also the name of what it has stored, which its reader removes.
async fn pack(objects: &Objects, value: &impl Serialize) -> (Vec<u8>, Option<String>) {
    let bytes = encode(&Envelope::Here(value));
    if bytes.len() <= FRAME_BODY_BYTES {
        return (bytes, None);
    }
    let name = format!("_transit/{}", Digest(random()));
    Box::pin(objects.put(&name, &bytes)).await;
    (encode(&Envelope::<()>::Stored(name.clone())), Some(name))
}

/// A question that gets no answer, or is given up, leaves nothing in the object store.
pub async fn request(
    (account, objects): (&Account, &Arc<Objects>),
    subject: String,
    question: &impl Serialize,
    patience: Duration,
) -> Result<Message, RequestError> {
    let (payload, stored) = pack(objects, question).await;
    let _stored = stored.map(|name| Stored(objects.clone(), name));
    let request = Request::new().payload(payload.into()).timeout(Some(patience));
    tokio::select! {
        biased;
        reply = account.client.send_request(subject, request) => reply,
        () = account.disconnected() => Err(RequestErrorKind::Other.into()),
    }
}

struct Stored(Arc<Objects>, String);

impl Drop for Stored {
    fn drop(&mut self) {
        let (objects, name) = (self.0.clone(), std::mem::take(&mut self.1));
        tokio::spawn(async move { objects.discard(&name).await });
    }
}

pub async fn reply((account, objects): (&Account, &Objects), request: &Message, answer: &impl Serialize) {
    if let Some(subject) = request.reply.clone() {
        drop(account.client.publish(subject, pack(objects, answer).await.0.into()).await);
    }
}

pub async fn unpack<T: for<'de> Deserialize<'de>>(objects: &Objects, bytes: &[u8]) -> Option<T> {
    let envelope = match decode(bytes).ok()? {
        Envelope::Stored(name) => decode(&Box::pin(objects.take(&name)).await?).ok()?,
        here => here,
    };
    if let Envelope::Here(value) = envelope { Some(value) } else { None }
}

/// Subscribes, and returns the task that answers.
pub async fn serve(worker: &Arc<Worker>, leader: Digest, door: Door) -> Result<impl Future<Output = ()> + use<>> {
    let mut requests = worker.private.client.subscribe(subject(worker, leader)).await?;
    let worker = worker.clone();
    Ok(async move {
        while let Some(request) = requests.next().await {
            let (worker, door) = (worker.clone(), door.clone());
            tokio::spawn(async move {
                if let Some(answer) = answer(&worker, &door, &request.payload).await {
                    reply((&worker.private, &worker.objects), &request, &answer).await;
                }
            });
        }
    })
}

async fn answer(worker: &Worker, door: &Door, payload: &[u8]) -> Option<Reply> {
    match unpack(&worker.objects, payload).await {
        Some(word) => door.hear(worker, word).await,
        None => Some(Reply::Decided {
            answer: Err(Refusal::unavailable("the leader runs another version of weir; try again")),
            sequence: 0,
        }),
    }
}

pub async fn tell(worker: &Worker, leader: Digest, word: Word, patience: Duration) -> Option<Reply> {
    match request((&worker.private, &worker.objects), subject(worker, leader), &word, patience).await {
        Ok(reply) => unpack(&worker.objects, &reply.payload).await,
        Err(error) => (error.kind() == RequestErrorKind::NoResponders).then_some(Reply::NotLeader),
    }
}
