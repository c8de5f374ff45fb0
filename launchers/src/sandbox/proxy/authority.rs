//! A sandbox's own certificate authority, by which the proxy answers for the hosts that its secrets are bound to.
//!
//! The authority's key signs one certificate and is dropped, so nobody can make that sandbox trust anything else.

use std::sync::Arc;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

#[derive(Serialize, Deserialize)]
pub struct Certificates {
    pub authority_pem: String,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Certificates {
    pub fn issue(agent: &str, hosts: Vec<String>) -> Result<Certificates> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, agent);
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let (mut proxy, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
        proxy.distinguished_name.push(DnType::CommonName, "weir proxy");
        proxy.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        proxy.use_authority_key_identifier_extension = true;
        let certificate = proxy.signed_by(&key, &authority)?.der().to_vec();
        Ok(Certificates { authority_pem: authority.pem(), certificate, key: key.serialize_der() })
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let (chain, key) = (vec![self.certificate.clone().into()], PrivatePkcs8KeyDer::from(self.key.clone()));
        let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key.into())?).into())
    }
}
