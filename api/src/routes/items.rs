//! Tasks, reminders and promises.

use weir_engine::command::Command;
use weir_schemas::log::Resource;
use weir_schemas::reader::Node;
use weir_schemas::workspace::{Item, ItemEdit, ItemKind, ItemStatus, ItemView, NewItem, handle};
use weir_schemas::{Id, Name, Refusal};
use weir_workers::now;

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{self, Route, delete, get, post};

pub fn routes() -> Vec<Route> {
    [ItemKind::Task, ItemKind::Reminder, ItemKind::Promise].into_iter().flat_map(routes_of).collect()
}

fn routes_of(kind: ItemKind) -> [Route; 6] {
    let all = format!("/v1/{}s", kind.name());
    let one = format!("{all}/{{id}}");
    [
        get(&all, move |call| list(call, kind), "List them")
            .choice("status", kind.statuses())
            .query(kind.person_field(), "Only this person's.")
            .query("thread_id", "Only this thread's.")
            .lists::<ItemView>(),
        post(&all, move |call| create(call, kind), "Create one, unless its `dedupe_key` is known")
            .reads(move |node| read_new(kind, node))
            .answers::<ItemView>(200)
            .answers::<ItemView>(201),
        get(&one, move |call| show(call, kind), "Read one").answers::<ItemView>(200),
        route::patch(&one, move |call| patch(call, kind), "Edit one")
            .reads(move |node| read_edit(kind, node))
            .answers::<ItemView>(200),
        delete(&one, move |call| cancel(call, kind), "Cancel one").answers_nothing(),
        post(format!("{one}/complete"), move |call| complete(call, kind), "Mark one as done").answers::<ItemView>(200),
    ]
}

fn read_new(kind: ItemKind, node: Node) -> Option<NewItem> {
    Some(NewItem::read(kind, &mut node.fields()?, now()))
}

fn read_edit(kind: ItemKind, node: Node) -> Option<ItemEdit> {
    Some(ItemEdit::read(kind, &mut node.fields()?, now()))
}

async fn list(call: Call, kind: ItemKind) -> Reply {
    let (status, views) = (call.choice("status", kind.statuses())?, call.views().await?);
    let called = call.query(kind.person_field()).map(Name::from);
    let thread = call.query("thread_id").map(|thread| handle(&thread));
    let person = called.map(|called| views.person(Some(&call.caller.tenant), &called));
    let is_wanted = |item: &Item| item.is_in(thread.as_ref()) && person.as_ref().is_none_or(|it| item.is_for(it));
    let items = views.items(kind, &call.owner(), status, call.position_cursor()?);
    call.page(items.filter(is_wanted).map(|item| (item.id, item.view())))
}

async fn create(call: Call, kind: ItemKind) -> Reply {
    let new = call.read(|node| read_new(kind, node))?;
    let Resource::Item { id, created } = call.submit(Command::CreateItem(Box::new(new))).await? else {
        return Err(reply::unexpected());
    };
    answer(&call, kind, id, if created { 201 } else { 200 }).await
}

async fn answer(call: &Call, kind: ItemKind, id: Id, status: u16) -> Reply {
    let found = call.views().await?.item(id).filter(|item| item.kind == kind && call.caller.sees(item.tenant.as_ref()));
    reply::json(status, &found.ok_or_else(|| Refusal::not_found(kind.name(), id))?.view())
}

async fn show(call: Call, kind: ItemKind) -> Reply {
    answer(&call, kind, call.id(kind.name())?, 200).await
}

async fn change(call: &Call, kind: ItemKind, edit: ItemEdit) -> Result<Resource, Refusal> {
    call.submit(Command::ChangeItem { kind, id: call.id(kind.name())?, edit: Box::new(edit) }).await
}

async fn patch(call: Call, kind: ItemKind) -> Reply {
    change(&call, kind, call.read(|node| read_edit(kind, node))?).await?;
    show(call, kind).await
}

async fn complete(call: Call, kind: ItemKind) -> Reply {
    change(&call, kind, ItemEdit { status: Some(ItemStatus::Done), ..ItemEdit::default() }).await?;
    show(call, kind).await
}

async fn cancel(call: Call, kind: ItemKind) -> Reply {
    change(&call, kind, ItemEdit { status: Some(ItemStatus::Cancelled), ..ItemEdit::default() }).await?;
    reply::no_content()
}
