//! Gets nats-server from the NATS project's releases, checked against the release's `SHA256SUMS`.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use ring::digest::{SHA256, digest};
use url::Url;
use weir_launchers::client_for;

use super::binary::NAME;
use crate::output;

const RELEASES: &str = "https://github.com/nats-io/nats-server/releases/download";
const VERSION: &str = "v2.12.8";
const MAX_DOWNLOAD_BYTES: usize = 128 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn fetch(scratch: &Path) -> Result<PathBuf> {
    let releases = env::var("WEIR_NATS_RELEASES").unwrap_or_else(|_| RELEASES.to_owned());
    let release = Url::parse(&format!("{}/{VERSION}/", releases.trim_end_matches('/')));
    let release = release.context("WEIR_NATS_RELEASES is not a URL")?;
    let stem = format!("{NAME}-{VERSION}-{}", platform()?);
    let file_name = format!("{stem}.tar.gz");
    output::say(format!("Fetching {file_name} from {}.", release.host_str().unwrap_or_default()));

    // GitHub keeps a release's files on another host.
    let client =
        client_for(&release).redirect(reqwest::redirect::Policy::default()).read_timeout(READ_TIMEOUT).build()?;
    let sums = download(&client, release.join("SHA256SUMS")?).await?;
    let sums = String::from_utf8_lossy(&sums);
    let expected = sums.lines().filter_map(|line| line.split_once(' ')).find(|(_, name)| name.trim() == file_name);
    let (expected, _) = expected.with_context(|| format!("the release's SHA256SUMS does not list {file_name}"))?;
    let archive = download(&client, release.join(&file_name)?).await?;
    let actual = hex::encode(digest(&SHA256, &archive));
    ensure!(actual == expected, "{file_name} has the checksum {actual}, but SHA256SUMS says {expected}");

    let member = Path::new(&stem).join(NAME);
    for entry in tar::Archive::new(GzDecoder::new(archive.as_slice())).entries()? {
        let mut entry = entry?;
        if entry.path()? == member && entry.header().entry_type().is_file() {
            let binary = scratch.join(NAME);
            entry.unpack(&binary)?;
            return Ok(binary);
        }
    }
    bail!("{file_name} does not hold {}", member.display())
}

/// This machine, as Go names it.
fn platform() -> Result<String> {
    let system = if consts::OS == "macos" { "darwin" } else { consts::OS };
    let processor = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => bail!("weir knows of no release for {other} processors"),
    };
    Ok(format!("{system}-{processor}"))
}

async fn download(client: &reqwest::Client, url: Url) -> Result<Vec<u8>> {
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut content = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        content.extend_from_slice(&chunk);
        ensure!(content.len() <= MAX_DOWNLOAD_BYTES, "the download is larger than any nats-server release");
    }
    Ok(content)
}
