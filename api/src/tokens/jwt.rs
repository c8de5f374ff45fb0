//! JWTs signed with EdDSA (RFC 8037), and the keys that check them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use weir_schemas::Time;
use weir_workers::Worker;
use weir_workers::views::Views;

struct Key(Ed25519KeyPair);

impl Key {
    fn derive(worker: &Worker, number: u64) -> Key {
        let secret = worker.derive_secret("token signing key", &number.to_be_bytes());
        let seed = blake3::derive_key("weir token signing key v1", secret.as_bytes());
        Key(Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed"))
    }

    /// The members that RFC 7638 takes a thumbprint of, in its order.
    fn public(&self) -> Value {
        json!({"crv": "Ed25519", "kty": "OKP", "x": BASE64.encode(self.0.public_key())})
    }

    fn id(&self) -> String {
        BASE64.encode(ring::digest::digest(&ring::digest::SHA256, self.public().to_string().as_bytes()))
    }

    fn encoded_header(&self) -> String {
        BASE64.encode(json!({"alg": "EdDSA", "typ": "JWT", "kid": self.id()}).to_string())
    }
}

#[derive(Serialize, JsonSchema)]
pub struct KeySet {
    /// Ed25519 keys, as RFC 8037 writes them.
    keys: Vec<Value>,
}

/// The keys that are trusted now. The first one signs.
pub struct KeyRing(Vec<Key>);

impl KeyRing {
    pub fn new(worker: &Worker, views: &Views, now: Time) -> KeyRing {
        KeyRing(views.signing_keys().trusted(now).map(|number| Key::derive(worker, number)).collect())
    }

    pub fn jwks(&self) -> KeySet {
        let jwk = |key: &Key| {
            let mut jwk = key.public();
            (jwk["kid"], jwk["alg"], jwk["use"]) = (key.id().into(), "EdDSA".into(), "sig".into());
            jwk
        };
        KeySet { keys: self.0.iter().map(jwk).collect() }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let key = &self.0[0];
        let signed = format!("{}.{}", key.encoded_header(), BASE64.encode(claims.to_string()));
        format!("{signed}.{}", BASE64.encode(key.0.sign(signed.as_bytes())))
    }

    /// The claims, if one of these keys signed them. The header must be that key's own, so it chooses no algorithm.
    pub fn verify(&self, token: &str) -> Option<Value> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let key = self.0.iter().find(|key| key.encoded_header() == header)?;
        let public = UnparsedPublicKey::new(&ED25519, key.0.public_key());
        public.verify(signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()
    }
}
