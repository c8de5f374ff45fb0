use weir_engine::command::Command;
use weir_schemas::log::{Resource, Role};
use weir_schemas::reader::Node;
use weir_schemas::workspace::PersonEdit;
use weir_schemas::{Name, Refusal};
use weir_workers::views::Known;

use crate::call::{Call, FLAG};
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, patch, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/people", list, "List or search people")
            .query("q", "A part of a name.")
            .choice("vip", FLAG)
            .lists::<Known>(),
        post("/v1/people", create, "Record a person").reads(read_person).answers::<Known>(200).answers::<Known>(201),
        get("/v1/people/{id}", show, "Read a person").answers::<Known>(200),
        patch("/v1/people/{id}", edit, "Edit a person").reads(read_edit).answers::<Known>(200),
        delete("/v1/people/{id}", remove, "Delete a person's record").answers_nothing(),
    ]
}

async fn list(call: Call) -> Reply {
    let (vip, views) = (call.choice("vip", FLAG)?, call.views().await?);
    let people = tokio::task::block_in_place(|| {
        let people = views.people(Some(&call.caller.tenant), call.query("q").as_deref(), vip);
        people.into_iter().map(|known| (known.person.id.to_string(), known)).collect()
    });
    call.page_by_name(people)
}

async fn find(call: &Call, called: &Name) -> Result<Known, Refusal> {
    let found = call.views().await?.known_person(Some(&call.caller.tenant), called);
    found.ok_or_else(|| Refusal::not_found("person", called))
}

async fn show(call: Call) -> Reply {
    reply::json(200, &find(&call, &call.param(0)).await?)
}

/// Without an `id`, the address or else the name is the id.
fn read_person(node: Node) -> Option<(Name, PersonEdit)> {
    let mut fields = node.fields()?;
    let (id, edit) = (fields.optional("id").and_then(PersonEdit::read_name), PersonEdit::read(&mut fields));
    let id = id.or(edit.email.clone().flatten()).or(edit.name.clone().flatten());
    Some((id.or_else(|| node.fault("needs an `id`, an `email` or a `name`"))?, edit))
}

async fn create(call: Call) -> Reply {
    let (id, edit) = call.read(read_person)?;
    save(&call, id, edit, 201).await
}

fn read_edit(node: Node) -> Option<PersonEdit> {
    Some(PersonEdit::read(&mut node.fields()?))
}

async fn edit(call: Call) -> Reply {
    call.caller.require(Role::Member)?;
    let edit = call.read(read_edit)?;
    save(&call, find(&call, &call.param(0)).await?.person.id, edit, 200).await
}

async fn save(call: &Call, id: Name, edit: PersonEdit, status_if_new: u16) -> Reply {
    let saved = call.submit(Command::SavePerson { id: id.clone(), edit: Box::new(edit) }).await?;
    let status = if saved == (Resource::Person { created: true }) { status_if_new } else { 200 };
    reply::json(status, &find(call, &id).await?)
}

async fn remove(call: Call) -> Reply {
    let id = call.views().await?.person(Some(&call.caller.tenant), &call.param(0)).id;
    call.submit(Command::DeletePerson { id }).await?;
    reply::no_content()
}
