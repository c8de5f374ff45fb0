//! Every limit that a user can meet. docs/limits.md explains them.

pub const BODY_BYTES: usize = 32 << 20;
pub const NESTING_LEVELS: usize = 128;
/// A larger value goes to the object store, and the log holds its name.
pub const INLINE_BYTES: usize = 64 << 10;
/// A template, an IR or a tool.
pub const DOCUMENT_BYTES: usize = 8 << 20;
/// One agent's durable state for one concurrency key, not counting values in the object store.
pub const STATE_BYTES: usize = 1 << 20;

pub const NAME_BYTES: usize = 64;
/// Leaves room for an agent's suffix and `-svc` in a 63-byte DNS label.
pub const TYPE_NAME_BYTES: usize = 48;
/// A user, thread, sender or message id; a signal's name; a concurrency key.
pub const LABEL_BYTES: usize = 1024;
pub const FAULTS_REPORTED: usize = 200;

/// Of a schema in an IR, with each `$ref` written out.
pub const SCHEMA_NODES: usize = 20_000;
pub const TRIGGERS_PER_AGENT: usize = 100;
pub const BLOCK_DEPTH: usize = 16;
/// One string that holds Jinja.
pub const JINJA_BYTES: usize = 64 << 10;
pub const JINJA_OPERATORS: usize = 1_000;
pub const EXPRESSIONS_PER_STEP: usize = 1_000;
/// Those that were given up on and still run.
pub const RUNAWAY_EXPRESSIONS_PER_TENANT: usize = 4;
/// Of a thread: room to drop the most deeply nested value that an expression can give.
pub const STACK_BYTES: usize = 16 << 20;
pub const ITEMS_PER_LOOP: u64 = 100_000;
pub const LOOP_CONCURRENCY: u64 = 1_000;
pub const OPEN_STEPS_PER_RUN: usize = 10_000;
pub const KEPT_SIGNALS_PER_RUN: usize = 1_000;
pub const TURNS_PER_MODEL_STEP: u64 = 1_000;
pub const CALLS_PER_TURN: usize = 128;
/// How often a model is told what is wrong with its answer, and asked again.
pub const MODEL_CORRECTIONS: usize = 3;

pub const QUEUED_RUNS_PER_AGENT: usize = 1_000;
pub const UNFINISHED_RUNS: usize = 250_000;
/// The inputs and triggers of those runs together, not counting values in the object store.
pub const UNFINISHED_INPUT_BYTES: usize = 256 << 20;
pub const CALLS_IN_FLIGHT_PER_TOOL: usize = 512;
pub const TOOLS_PER_MCP_SERVER: usize = 1_000;
pub const MAIL_RECIPIENTS: usize = 100;
pub const TRIGGER_HOPS: u8 = 8;
/// Triggers fired at once by runs that were themselves just triggered.
pub const KNOCK_ON_FIRINGS: usize = 1_000;
pub const DELEGATION_DEPTH: usize = 1_000;

pub const CALENDAR_RANGE_DAYS: u64 = 400;
/// The length of each occurrence of a rule.
pub const CALENDAR_REPEATING_DAYS: u64 = 366;
/// In one answer; also a rule's largest COUNT.
pub const CALENDAR_OCCURRENCES: usize = 10_000;
pub const CALENDAR_IMPORT_ENTRIES: usize = 50_000;
/// A series with all its changed occurrences.
pub const CALENDAR_ENTRY_BYTES: usize = 256 << 10;

pub const LAUNCHES_PER_HOST: usize = 1_000;
/// A launched agent's log keeps its newest bytes: at least half of this.
pub const LOG_BYTES: u64 = 1 << 20;
pub const ENDED_LOGS_PER_HOST: usize = 1_000;
/// Linux takes 128 KiB for one variable, with its name.
pub const VARIABLE_BYTES: usize = 127 << 10;
/// A chat message, and its answer.
pub const CHAT_BYTES: usize = 1 << 20;

/// A workstation's definition, as JSON.
pub const DEFINITION_BYTES: usize = 64 << 10;
/// All that one definition takes from its catalogue.
pub const ASSEMBLY_BYTES: usize = 64 << 20;
pub const ASSEMBLY_FILES: usize = 10_000;
pub const PATH_BYTES: usize = 4 << 10;

/// All of a sandbox's secrets fit in one NATS message, so they never pass through the object store.
pub const SECRETS_PER_SANDBOX: usize = 24;
pub const SECRET_BYTES: usize = 16 << 10;
pub const CONNECTIONS_PER_SANDBOX: usize = 256;
pub const SANDBOX_MEMORY_BYTES: u64 = 8 << 30;
/// Its workstation and a copy of its project, compressed.
pub const SANDBOX_UPLOAD_BYTES: u64 = 1 << 30;
/// Of files or keys, on their way to or from a host.
pub const SANDBOX_PIECE_BYTES: usize = 384 << 10;
pub const KEPT_PROJECT_DAYS: u64 = 14;

/// Of a task, a reminder or a promise.
pub const TITLE_BYTES: usize = 2 << 10;
pub const NOTES_BYTES: usize = 16 << 10;
pub const ALIASES: usize = 32;
pub const PENDING_REMINDERS: usize = 1_000_000;
pub const QUERY_WORDS: usize = 32;
/// How much of its text can be searched, for a message that is in the object store.
pub const OPENING_BYTES: usize = 32 << 10;

pub const TOKEN_SECONDS: u64 = 300;
/// Each is a level of nesting in the token, which other services must parse and carry in a header.
pub const AGENTS_PER_TOKEN: usize = 32;
pub const AUDIENCES_PER_TOKEN: usize = 16;
pub const RETIRED_SIGNING_KEYS: usize = 8;
pub const RELATIONS_PER_TEMPLATE: usize = 100;
/// A relation's resource, name or subject, before its tokens are expanded.
pub const RELATION_PART_BYTES: usize = 256;

pub const PAGE_DEFAULT: usize = 100;
pub const PAGE_MOST: usize = 1_000;
