//! `weir spawn --dry` of a template's file or a curated agent, when no server runs.

use anyhow::Result;
use serde_json::{Value, json};
use weir_schemas::curated::Curated;
use weir_schemas::ir::EveryTool;
use weir_schemas::registry::Registration;
use weir_schemas::{Raw, reader};

use super::Options;
use crate::commands::list::what_it_runs;
use crate::commands::show::print_program;
use crate::display::{print_fields, text};
use crate::documents::{Document, Fault, Faults};
use crate::output;

pub fn preview_file(options: &Options, file: &Document) -> Result<()> {
    let read = reader::read(&Raw::of(&file.value), |node| Registration::read(&node, &EveryTool));
    let at_lines = |faults: Vec<weir_schemas::Fault>| -> Faults {
        faults.iter().map(|fault| file.fault(&fault.path, &fault.message)).collect()
    };
    let registration = read.map_err(|faults| at_lines(faults).report(options.common.json))?;
    present(options, &file.value, registration.warnings());
    Ok(())
}

pub fn preview_curated(options: &Options, curated: &Curated) -> Result<()> {
    let params = options.params.as_ref().map(Raw::of);
    let (definition, _) = curated.install(params.as_ref(), &EveryTool).map_err(|faults| {
        let faults = faults.iter().map(|fault| Fault::general(format!("{}: {}", fault.path, fault.message)));
        faults.collect::<Faults>().report(options.common.json)
    })?;
    present(options, &json!({"agentType": curated.id, "ir": definition.source}), Vec::new());
    Ok(())
}

fn present(options: &Options, template: &Value, mut warnings: Vec<String>) {
    warnings.push("no server is running, so its tools, and what it would be allowed to do, were not checked".into());
    options.common.present(&json!({"template": template, "warnings": warnings}), |_| {
        print_fields([("template", text(&template["agentType"])), ("runs", what_it_runs(template))]);
        print_program(&template["ir"], &template["ir"]["triggers"]);
        warnings.iter().for_each(output::warn);
    });
    output::say("Dry run: nothing was spawned.");
}
