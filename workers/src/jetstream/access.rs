//! Where an account is, and how weir proves that it may use it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Default)]
pub struct Access {
    /// One URL or several with commas between. They may hold a user and password, or a token.
    pub urls: String,
    /// A `.creds` file, or a file with a user's nkey seed.
    pub credentials: Option<PathBuf>,
    /// Whom to trust for the brokers' certificates, in place of the system's authorities.
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl From<String> for Access {
    fn from(urls: String) -> Access {
        Access { urls, ..Access::default() }
    }
}

impl Access {
    /// The addresses are without their passwords, so that no error can repeat one.
    pub(super) fn options(&self) -> Result<(ConnectOptions, Vec<String>)> {
        let (mut options, mut addresses) = (ConnectOptions::new(), Vec::new());
        for text in self.urls.split(',').map(str::trim) {
            let address: ServerAddr =
                text.parse().ok().context("the NATS URL is not like nats://user:password@host:4222")?;
            let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
            options = match (address.username(), address.password()) {
                (Some(user), Some(password)) => options.user_and_password(decoded(user), decoded(password)),
                (Some(token), None) => options.token(decoded(token)),
                _ => options,
            };
            let host = text.rsplit(['@', '/']).find(|part| !part.is_empty()).unwrap_or_default();
            addresses.push(format!("{}://{host}", address.scheme()));
        }
        if let Some(path) = &self.credentials {
            options = with_credentials(options, path)?;
        }
        // The client reads these files at each connection, so they can be renewed in place.
        if let Some(path) = &self.authority {
            options = options.add_root_certificates(pem_file::<CertificateDer>(path, "certificate")?);
        }
        options = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => options.add_client_certificate(
                pem_file::<CertificateDer>(certificate, "certificate")?,
                pem_file::<PrivateKeyDer>(key, "unencrypted private key")?,
            ),
            (Some(path), None) => bail!("the client certificate {} is given without its key", path.display()),
            (None, Some(path)) => bail!("the key {} is given without its client certificate", path.display()),
            (None, None) => options,
        };
        Ok((options, addresses))
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))
}

fn with_credentials(options: ConnectOptions, path: &Path) -> Result<ConnectOptions> {
    let text = read(path)?;
    let lines = text.trim_start_matches(BYTE_ORDER_MARK).lines().map(str::trim);
    let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    match lines[..] {
        [seed] if seed.starts_with("SU") => Ok(options.nkey(seed.to_owned())),
        _ => options.credentials(&(lines.join("\n") + "\n")).with_context(|| {
            format!("{} is neither a .creds file nor a user's nkey seed, which starts with SU", path.display())
        }),
    }
}

/// The client takes a file with nothing of use in it for an empty list, and then blames the broker.
fn pem_file<T: PemObject>(path: &Path, what: &str) -> Result<PathBuf> {
    let text = read(path)?;
    ensure!(!text.starts_with(BYTE_ORDER_MARK), "{} starts with a byte-order mark; save it without", path.display());
    ensure!(T::from_pem_slice(text.as_bytes()).is_ok(), "{} holds no {what} in PEM", path.display());
    Ok(path.to_owned())
}
