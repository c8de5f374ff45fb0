//! `weir verify`, `backup` and `restore`, each from the start of the process to its end.

use std::ffi::OsStr;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Figure, Setup};
use crate::http::excerpt;
use crate::weir::{Stopped, WeirWithTool};

pub async fn measure(Setup { binary, size, .. }: Setup<'_>) -> Result<Vec<Figure>> {
    let (weir, copy) = (WeirWithTool::filled(binary, size).await?, Stopped::new(binary)?);
    let (file, newest) = (weir.data().join("backup"), weir.get("/v1/runs").await?.json()?);
    let time = |name: &str, arguments: &[&OsStr]| {
        let began = Instant::now();
        let output = weir.cli().arg(name).args(arguments).output()?;
        ensure!(output.status.success(), "weir {name}: {}", excerpt(&output.stderr));
        Ok(Figure::new(format!("weir {name} (s)"), began.elapsed().as_secs_f64()))
    };
    let figures = vec![
        time("verify", &[])?,
        time("backup", &[file.as_ref()])?,
        time("restore", &[file.as_ref(), "--data".as_ref(), copy.data.path().as_ref()])?,
        Figure::new("the backup (MB)", file.metadata()?.len() as f64 / 1e6),
        Figure::new("weir's peak memory (MB)", weir.usage()?.peak_resident_mb),
    ];
    ensure!(copy.start().await?.get("/v1/runs").await?.json()? == newest, "the restored log lists other runs");
    Ok(figures)
}
