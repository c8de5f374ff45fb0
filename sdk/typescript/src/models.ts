/**
 * What weir answers, with its own keys in camelCase. Documents and users' values (`ir`, `input`, `output`, `args`,
 * `triggers`, `permissions`, an event's `data`) keep theirs. Times are RFC 3339.
 */

export type JsonObject = Record<string, unknown>;

export type AgentStatus = "pending" | "awaiting_consent" | "active" | "paused" | "completed" | "failed" | "revoked";
export type RunStatus = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled";
export type ApprovalStatus = "pending" | "approved" | "denied" | "expired" | "cancelled";
export type Decision = "read" | "auto" | "ask" | "draft" | "refuse" | "propose";

export interface Fault {
  /** A JSON Pointer into what was sent. */
  path: string;
  message: string;
}

export interface Failure {
  code: string;
  message: string;
}

export interface Tokens {
  input: number;
  output: number;
}

export interface CuratedTemplate {
  id: string;
  title: string;
  description: string;
  category: string;
  /** The JSON Schema of what `installTemplate` takes. */
  params: JsonObject;
}

export interface Agent {
  id: string;
  key: string | null;
  name: string;
  status: AgentStatus;
  tenantId: string | null;
  userId: string | null;
  parentId: string | null;
  template: string | null;
  templateRevision: number | null;
  revision: number;
  persona: string | null;
  /** `null` for a launched agent. */
  ir: JsonObject | null;
  params: JsonObject | null;
  triggers: JsonObject[];
  permissions: Record<string, { level: string; limits: JsonObject }>;
  scopes: string[];
  consent: JsonObject | null;
  spiffeId: string;
  identityFingerprint: string;
  identityPublicKey: string;
  relations: { resource: string; relation: string; subject: string }[];
  host: string | null;
  address: string | null;
  supportsChat: boolean;
  workstation: JsonObject | null;
  acting: JsonObject | null;
  createdAt: string;
}

export interface Spawned {
  agentId: string;
  runId: string | null;
}

export interface DryRun {
  effects: { step: string; tool: string; capability: string | null; decision: Decision }[];
  wouldAutoReply: boolean;
  warnings: string[];
}

export interface Step {
  id: string;
  type: string | null;
  tool: string | null;
  args: unknown;
  status: "running" | "waiting" | "completed" | "failed" | "skipped" | "cancelled";
  decision: Decision | null;
  attempts: number;
  output: unknown;
  error: Failure | null;
  startedAt: string;
  endedAt: string | null;
  kept?: boolean;
  fallback?: boolean;
  tokens?: Tokens;
}

/** Why a run is not moving. `kind` says which of the optional fields it has. */
export interface Wait {
  kind: string;
  step: string | null;
  until?: string;
  approvalId?: string;
  consentId?: string;
  runId?: string;
  tool?: string | null;
  name?: string;
  key?: string | null;
  host?: string | null;
  attempt?: number;
  reason?: string;
  error?: Failure;
}

export interface Run {
  id: string;
  agentId: string;
  tenantId: string | null;
  status: RunStatus;
  mode: string;
  trigger: unknown;
  input: unknown;
  output: unknown;
  answer: unknown;
  error: Failure | null;
  waitingFor: Wait[];
  needsPerson: boolean;
  parentRunId: string | null;
  forkedFrom: string | null;
  createdAt: string;
  endedAt: string | null;
  tokens?: Tokens;
  steps: Step[];
}

export interface Replay {
  matches: boolean;
  divergence: { step: string | null; reason: string; recorded: unknown; replayed: unknown } | null;
}

export interface Approval {
  id: string;
  tenantId: string | null;
  agentId: string;
  runId: string;
  step: string;
  tool: string;
  args: unknown;
  reason: string;
  status: ApprovalStatus;
  requestedAt: string;
  expiresAt: string;
  decidedBy: string | null;
  comment: string | null;
}

export interface WeirEvent {
  specversion: string;
  id: string;
  source: string;
  type: string;
  time: string;
  /** The agent's id. */
  subject?: string;
  data: JsonObject;
}
