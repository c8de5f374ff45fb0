//! Finds a nats-server that is new enough, or fetches one into the user's cache.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::process::Command;

use super::{debian, release};
use crate::{data_dir, output};

pub const NAME: &str = "nats-server";
const OLDEST_VERSION: (u32, u32) = (2, 12);
const VERSION_TIMEOUT: Duration = Duration::from_secs(20);

/// `None` if one would have to be fetched.
pub async fn find() -> Result<Option<PathBuf>> {
    if let Some(named) = env::var_os("WEIR_NATS_SERVER").filter(|named| !named.is_empty()) {
        let named = std::path::absolute(named)?;
        check(&named).await.context("WEIR_NATS_SERVER does not name a usable nats-server")?;
        return Ok(Some(named));
    }
    // A relative entry would run whatever the current directory holds.
    for directory in env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|entry| entry.is_absolute()) {
        let candidate = directory.join(NAME);
        if candidate.is_file() && check(&candidate).await.is_ok() {
            return Ok(Some(candidate));
        }
    }
    let Ok(cached) = cache().map(|cache| cache.join(NAME)) else { return Ok(None) };
    Ok(check(&cached).await.is_ok().then_some(cached))
}

fn cache() -> Result<PathBuf> {
    Ok(dirs::cache_dir().context("this user has no cache directory to keep a nats-server in")?.join("weir"))
}

pub async fn find_or_fetch() -> Result<PathBuf> {
    if let Some(found) = find().await? {
        return Ok(found);
    }
    fetch_once().await.map_err(|error| {
        let (major, minor) = OLDEST_VERSION;
        anyhow!(
            "{error:#}\nInstall nats-server {major}.{minor} or later from https://nats.io/download/, and put it on \
             PATH or name it in WEIR_NATS_SERVER. Or use a broker of your own, with --nats."
        )
    })
}

async fn fetch_once() -> Result<PathBuf> {
    let cache = cache()?;
    let cached = cache.join(NAME);
    data_dir::create_private_dir(&cache)?;
    let lock = data_dir::open_lock(&cache.join("fetch.lock"))?;
    if !data_dir::try_lock(&lock)? {
        output::say("Waiting for another weir, which is fetching nats-server.");
        while !data_dir::try_lock(&lock)? {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    if check(&cached).await.is_err() {
        // The name is fixed, so that a fetch that was killed leaves nothing for longer than until the next one.
        let scratch = cache.join("fetching");
        let _ = fs::remove_dir_all(&scratch);
        data_dir::create_private_dir(&scratch)?;
        let outcome = fetch(&scratch, &cached).await;
        let _ = fs::remove_dir_all(&scratch);
        outcome?;
    }
    Ok(cached)
}

async fn fetch(scratch: &Path, cached: &Path) -> Result<()> {
    let (major, minor) = OLDEST_VERSION;
    output::say(format!("weir needs nats-server {major}.{minor} or later and found none, so it fetches one, once."));
    if let Some(mirror) = debian::mirror().await {
        output::say("Fetching it from Debian's signed archive, through this machine's mirror.");
        match async { install(&debian::fetch(&mirror, scratch).await?, cached).await }.await {
            Ok(()) => return Ok(()),
            Err(error) => output::say(format!("That did not work: {error:#}")),
        }
    }
    install(&release::fetch(scratch).await.context("cannot fetch nats-server")?, cached).await
}

/// Other processes look at `cached` without the lock, so it appears whole or not at all.
async fn install(fetched: &Path, cached: &Path) -> Result<()> {
    let version = check(fetched).await?;
    File::open(fetched)?.sync_all()?;
    fs::rename(fetched, cached).with_context(|| format!("cannot write {}", cached.display()))?;
    output::say(format!("Saved nats-server {version} as {}.", cached.display()));
    Ok(())
}

/// Returns the version if the program runs and is new enough.
async fn check(binary: &Path) -> Result<String> {
    let shown = binary.display();
    let mut command = Command::new(binary);
    let answer = command.arg("--version").env_clear().stdin(Stdio::null()).kill_on_drop(true).output();
    let answer = tokio::time::timeout(VERSION_TIMEOUT, answer).await;
    let answer = answer.with_context(|| format!("{shown} does not answer --version"))?;
    let answer = answer.with_context(|| format!("cannot run {shown}"))?;
    let text = String::from_utf8_lossy(&answer.stdout);
    let (version, numbers) = parse_version(&text).with_context(|| format!("{shown} gives no nats-server version"))?;
    let (major, minor) = OLDEST_VERSION;
    ensure!(numbers >= OLDEST_VERSION, "{shown} is version {version}, and weir needs {major}.{minor} or later");
    Ok(version.to_owned())
}

fn parse_version(answer: &str) -> Option<(&str, (u32, u32))> {
    let version = answer.trim().strip_prefix("nats-server: v")?;
    let mut numbers = version.split('.').map(str::parse);
    Some((version, (numbers.next()?.ok()?, numbers.next()?.ok()?)))
}
