//! A NATS client, as a user's own program would be.

use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::{HeaderMap, Message, Subscriber, jetstream};
use futures_util::StreamExt;
use serde_json::Value;

use super::block_on;

pub struct Nats {
    pub client: async_nats::Client,
}

impl Nats {
    pub fn connect(url: &str) -> Nats {
        let parts = url::Url::parse(url.split(',').next().unwrap()).unwrap();
        let (user, password) = (parts.username().to_owned(), parts.password().unwrap_or_default().to_owned());
        let options = async_nats::ConnectOptions::with_user_and_password(user, password).request_timeout(None);
        Nats { client: block_on(options.connect(url.split(',').collect::<Vec<_>>())).unwrap() }
    }

    pub fn jetstream(&self) -> jetstream::Context {
        let _runtime = super::RUNTIME.enter();
        jetstream::ContextBuilder::new()
            .timeout(super::PATIENCE)
            .ack_timeout(super::PATIENCE)
            .build(self.client.clone())
    }

    /// Publishes to a stream and waits until it is stored. An empty `message_id` sends none.
    #[track_caller]
    pub fn publish(&self, subject: &str, message_id: &str, body: impl ToString) {
        let mut headers = HeaderMap::new();
        if !message_id.is_empty() {
            headers.insert("Nats-Msg-Id", message_id);
        }
        let body = body.to_string().into();
        block_on(async { self.jetstream().publish_with_headers(subject.to_owned(), headers, body).await?.await })
            .expect(subject);
    }

    /// Returns once the broker knows of the subscription.
    pub fn subscribe(&self, subject: &str) -> Subscription {
        block_on(async {
            let subscriber = self.client.subscribe(subject.to_owned()).await.unwrap();
            // The broker handles a connection's commands in order, so any answer proves it.
            self.jetstream().query_account().await.unwrap();
            Subscription(Some(subscriber))
        })
    }

    /// Answers a tool call.
    pub fn respond(&self, request: &Message, headers: &[(&str, &str)], body: impl ToString) {
        let mut map = HeaderMap::new();
        headers.iter().for_each(|(name, value)| map.insert(*name, *value));
        block_on(self.client.publish_with_headers(request.reply.clone().unwrap(), map, body.to_string().into()))
            .unwrap();
    }

    /// `None` if this account has no such stream.
    pub fn stream(&self, name: &str) -> Option<jetstream::stream::Stream> {
        block_on(async { self.jetstream().get_stream(name).await.ok() })
    }

    /// The subject and body of each message that a stream now holds.
    pub fn stored(&self, name: &str) -> Vec<(String, Vec<u8>)> {
        let stream = self.stream(name).expect(name);
        block_on(async {
            let count = stream.cached_info().state.messages as usize;
            let messages = stream.create_consumer(OrderedConfig::default()).await.unwrap().messages().await.unwrap();
            let messages = messages.take(count).map(Result::unwrap);
            messages.map(|message| (message.subject.to_string(), message.payload.to_vec())).collect().await
        })
    }

    /// The events that the default namespace's feed now holds.
    pub fn feed(&self) -> Value {
        self.stored("WEIR_DEFAULT_EVENTS")
            .iter()
            .map(|(_, body)| serde_json::from_slice::<Value>(body).unwrap())
            .collect()
    }
}

pub struct Subscription(Option<Subscriber>);

impl Subscription {
    /// The next message, and its body as JSON.
    #[track_caller]
    pub fn receive(&mut self) -> (Message, Value) {
        let message = block_on(self.0.as_mut().unwrap().next()).expect("an open subscription");
        let body = serde_json::from_slice(&message.payload).unwrap();
        (message, body)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // A subscriber unsubscribes from a task that it spawns as it is dropped.
        let _runtime = super::RUNTIME.enter();
        self.0 = None;
    }
}
