// What the API sends, as far as the console reads it, and the few types that its modules share.

interface View {
  tag: string;
  props: Record<string, any>;
  children: (View | string)[];
}
type Child = View | string | number | false | null | undefined | Child[];

/** `load` runs on arrival, when the query changes and when the log grows. `view` draws what it last gave. */
interface Page<Data = any> {
  load(): Promise<Data>;
  view(data: Data): Child;
  title(data: Data): string;
  /** For a page that changes as time passes. */
  reloadsEverySeconds?: number;
}
/** `left` is aborted when the user goes to another page. */
type PageMaker = (segments: string[], left: AbortSignal) => Page;

interface Listing<Item> {
  items: Item[];
  next: string | null;
}

interface Identity {
  role: "viewer" | "member" | "admin";
  tenant_id: string;
  user_id: string | null;
}

interface Failure {
  code: string;
  message: string;
}

interface Tokens {
  input: number;
  output: number;
}

interface LogEvent {
  id: string;
  type: string;
  time: string;
  subject?: string;
  data: Record<string, any>;
}

interface Trigger {
  kind: string;
  cron?: string;
  timezone?: string;
  type?: string;
  url?: string;
  filter?: object;
}

interface Agent {
  id: string;
  key: string | null;
  name: string;
  status: string;
  tenant_id: string | null;
  user_id: string | null;
  parent_id: string | null;
  template: string | null;
  template_revision: number | null;
  ir: { description?: string } | null;
  triggers: Trigger[];
  permissions: Record<string, { level: string }>;
  scopes: string[];
  spiffe_id: string;
  host: string | null;
  workstation: { workspace: string; platform: string; path: string; definition: unknown } | null;
  supports_chat: boolean;
  created_at: string;
}

type AgentTree = Pick<Agent, "id" | "name" | "status" | "template" | "tenant_id" | "user_id" | "created_at"> & {
  children?: AgentTree[];
  has_more_children?: boolean;
};

interface Step {
  id: string;
  type: string | null;
  tool: string | null;
  args: unknown;
  status: string;
  decision: string | null;
  attempts: number;
  output: unknown;
  error: Failure | null;
  kept?: boolean;
  fallback?: boolean;
  tokens?: Tokens;
  started_at: string;
  ended_at: string | null;
}

interface Wait {
  kind: string;
  step: string | null;
  until?: string;
  attempt?: number;
  approval_id?: string;
  run_id?: string;
  tool?: string | null;
  host?: string | null;
  name?: string;
  reason?: string;
  error?: Failure;
}

interface Run {
  id: string;
  agent_id: string;
  tenant_id: string | null;
  status: string;
  mode: string;
  trigger: { kind?: string };
  input: unknown;
  output: unknown;
  answer: unknown;
  error: Failure | null;
  waiting_for: Wait[];
  parent_run_id: string | null;
  forked_from: string | null;
  created_at: string;
  ended_at: string | null;
  tokens?: Tokens;
  steps: Step[];
}

interface Timeline {
  event_count: number;
  at: number;
  event: LogEvent;
  run: Run;
}

interface StepHistory {
  step: Step;
  events: LogEvent[];
}

interface Stats {
  live_agents: number;
  queued_runs: number;
  running_runs: number;
  waiting_runs: number;
  pending: number;
  intervals: Interval[];
}

interface Interval {
  start: string;
  completed: number;
  failed: number;
  cancelled: number;
}

interface Call {
  run_id: string;
  step: string;
  tool: string;
  args: unknown;
}
type Approval = Call & { id: string; reason: string; expires_at: string };
type Draft = Call & { id: string };
type UnknownOutcome = Call & { error: Failure };

interface Consent {
  id: string;
  user_id: string | null;
  parent_type: string;
  child_type: string;
  ttl_ms: number | null;
}

type PendingItem = {
  id: string;
  since: string;
  agent_id: string | null;
  agent_name: string | null;
  may_decide: boolean;
} & (
  | { kind: "approval"; approval: Approval }
  | { kind: "draft"; draft: Draft }
  | { kind: "consent"; consent: Consent }
  | { kind: "resolution"; resolution: UnknownOutcome }
);

interface Schedule {
  cron: string;
  timezone: string;
  next: string[];
  missed_count: number;
  missed: { count: number; first: string; last: string; detail: string }[];
}

interface ScheduledAgent {
  agent_id: string;
  name: string;
  status: string;
  schedules: Schedule[];
}

interface Template {
  agentType: string;
  status: string;
  version?: string | null;
  meta?: { displayName?: string; description?: string } | null;
  ir?: { description?: string } | null;
  runtimeSpec?: { image?: string; command?: string[] } | null;
  delegation?: { allowedChildTypes?: string[] } | null;
}

interface Parameter {
  type?: string | string[];
  default?: unknown;
  description?: string;
}

interface Curated {
  id: string;
  title: string;
  description: string;
  category: string;
  params: { properties: Record<string, Parameter> };
  ir?: object;
}

interface Prediction {
  effects: { step: string; tool: string; capability: string | null; decision: string }[];
  would_auto_reply: boolean;
  warnings: string[];
}
