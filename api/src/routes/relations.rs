use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::reader::Node;
use weir_schemas::registry::Relation;

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, post};

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/check", check, "Say whether a relation holds")
            .keeps_no_receipt()
            .reads(read_relation)
            .answers::<Check>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Check {
    allowed: bool,
}

fn read_relation(node: Node) -> Option<Relation> {
    Relation::read(&node, |part| part.string())
}

async fn check(call: Call) -> Reply {
    let relation = call.read(read_relation)?;
    let is_confined = !call.caller.is_admin() || call.parts.headers.contains_key("x-tenant-id");
    let allowed = call.views().await?.is_held(is_confined.then_some(&call.caller.tenant), &relation);
    reply::json(200, &Check { allowed })
}
