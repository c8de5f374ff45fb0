//! The way in for every command: the caller's role, idempotency, and the inbox's bookkeeping.

use weir_schemas::log::{Event, Note, Receipt, Resource, Role};
use weir_schemas::time::DAY_MS;
use weir_schemas::{Name, Refusal};

use super::{Leader, credentials};
use crate::command::{Answer, Caller, Command, Idempotency, Request};
use crate::rows::Row;

const RECEIPT_LIFE_MS: u64 = DAY_MS;

impl Leader {
    pub(super) fn answer(&mut self, Request { caller, command, idempotency, inbox }: Request) -> Answer {
        self.cause.provenance.trace = caller.trace;
        let Some(ticket) = inbox else { return self.answer_once(&caller, command, idempotency) };
        let read = self.state.live.clock.inbox;
        if read.stream_created_ns == ticket.cursor.stream_created_ns && ticket.cursor.sequence <= read.sequence {
            return Ok(Resource::Nothing);
        }
        self.note(Note::InboxRead(ticket.cursor));
        self.request_id = ticket.request_id.clone();
        let answer = self.answer_once(&caller, command, idempotency);
        if let Err(refusal) = &answer {
            self.request_id = ticket.request_id;
            let tenant = Some(caller.tenant).filter(|tenant: &Name| !tenant.is_empty());
            self.emit(
                tenant,
                None,
                Event::CommandRejected { command: ticket.command, refusal: Box::new(refusal.clone()) },
            );
        }
        answer
    }

    fn answer_once(&mut self, caller: &Caller, command: Command, idempotency: Option<Idempotency>) -> Answer {
        match &caller.agent {
            Some(own) => credentials::check_agent_may(own, &command)?,
            None => caller.require(role_needed(&command))?,
        }
        let Some(Idempotency { key, request }) = idempotency else { return self.carry_out(caller, command) };
        match self.look_up::<Receipt>(Row::Receipt(key)).filter(|kept| self.now.ms_since(kept.time) < RECEIPT_LIFE_MS) {
            Some(kept) if kept.request == request => Ok(kept.resource),
            Some(_) => {
                Err(Refusal::new(409, "idempotency_conflict", "that key was used for another request; use a new one"))
            }
            None => {
                let resource = self.carry_out(caller, command)?;
                self.note(Note::Receipt {
                    key,
                    receipt: Box::new(Receipt { request, time: self.now, resource: resource.clone() }),
                });
                Ok(resource)
            }
        }
    }

    fn carry_out(&mut self, caller: &Caller, command: Command) -> Answer {
        match command {
            Command::RegisterTemplate(registration) => Ok(self.register_template(registration)),
            Command::SetTemplateStatus { agent_type, status } => self.set_template_status(agent_type, status),
            Command::DeleteTemplate { agent_type } => self.delete_template(agent_type),
            Command::RegisterTool(tool) => Ok(self.register_tool(tool)),
            Command::DeleteTool { name } => self.delete_tool(&caller.tenant, name),
            Command::RegisterMcpServer(listing) => self.register_mcp_server(*listing),
            Command::DeleteMcpServer { name } => self.delete_mcp_server(&caller.tenant, name),
            Command::CreateKey(key) => Ok(self.create_key(*key)),
            Command::DeleteKey(id) => self.delete_key(id),
            Command::Apply(batch) => self.apply_batch(caller, *batch),
            Command::Spawn(spawn) => self.spawn_for(caller, *spawn),
            Command::PutAgent { key, source } => self.put_agent(caller, key, &source),
            Command::Revoke { agent } => self.revoke(caller, &agent),
            Command::Pause { agent } => self.pause(caller, &agent),
            Command::Resume { agent } => self.resume(caller, &agent),
            Command::StartRun { agent, input } => self.start_by_hand(caller, &agent, input, None),
            Command::TestRun { agent, input, trigger, thread } => {
                self.start_by_hand(caller, &agent, input, Some((trigger, thread)))
            }
            Command::Fork(fork) => self.fork(caller, *fork),
            Command::Cancel(run) => self.cancel(caller, run),
            Command::Signal { run, name, body } => self.signal(caller, run, name, body),
            Command::Resolve { run, step, attempt, resolution, output } => {
                self.resolve(caller, run, step, attempt, resolution, output)
            }
            Command::DecideApproval { approval, approve, comment } => {
                self.decide_approval(caller, approval, approve, comment)
            }
            Command::SendDraft { draft, args } => self.send_draft(caller, draft, args),
            Command::DiscardDraft(draft) => self.discard_draft(caller, draft),
            Command::PostMessage(message) => self.post_for_caller(caller, *message),
            Command::AddCalendarEntry(entry) => Ok(self.add_calendar_entry(&caller.tenant, entry)),
            Command::DeleteCalendarEntry(id) => self.delete_calendar_entry(&caller.tenant, id),
            Command::ImportCalendar(import) => Ok(self.import_calendar(&caller.tenant, import)),
            Command::Webhook { agent, definition, place, trigger } => {
                self.receive_webhook(agent, definition, place, trigger)
            }
            Command::CreateItem(new) => self.create_item_for(caller, *new),
            Command::ChangeItem { kind, id, edit } => self.change_item(caller, kind, id, *edit),
            Command::SavePerson { id, edit } => self.save_person(&caller.tenant, id, *edit),
            Command::DeletePerson { id } => self.delete_person(&caller.tenant, &id),
            Command::Register { agent } => self.register(caller, &agent),
            Command::AddEvent { agent, kind, payload } => self.add_event(caller, &agent, kind, payload),
            Command::UseCredential { agent, generation } => Ok(self.use_credential(&agent, generation)),
            Command::DecideConsent { consent, grant } => self.decide_consent(caller, consent, grant),
            Command::RotateSigningKey { keeps_previous } => Ok(self.rotate_signing_key(keeps_previous)),
            Command::ResumeEffects { sends_writes } => Ok(self.resume_effects(caller.signature(), sends_writes)),
            Command::LeaveReceipt => Ok(Resource::Nothing),
            Command::Unreadable(refusal) => Err(refusal),
        }
    }
}

fn role_needed(command: &Command) -> Role {
    match command {
        Command::RegisterTemplate(_)
        | Command::SetTemplateStatus { .. }
        | Command::DeleteTemplate { .. }
        | Command::RegisterTool(_)
        | Command::DeleteTool { .. }
        | Command::RegisterMcpServer(_)
        | Command::DeleteMcpServer { .. }
        | Command::RotateSigningKey { .. }
        | Command::ResumeEffects { .. }
        | Command::CreateKey(_)
        | Command::DeleteKey(_) => Role::Admin,
        _ => Role::Member,
    }
}
