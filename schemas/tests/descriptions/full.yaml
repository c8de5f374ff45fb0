# Valid documents that between them use every form. The test spoils each in every place.
ir:
  - schema_version: 1
    name: Full
    description: Has every part.
    persona: Terse.
    params: {type: object}
    concurrency: {limit: 2, key: input.user}
    delegation:
      allowedChildTypes: [child]
      grantableScopes: ["ledger:read"]
      maxDepth: 2
      childPolicies: {child: {requireUserConsent: true, consentTTL: 1h}}
    guards:
      budget: {max_calls: 5, max_tokens: 100}
      capabilities:
        email:
          level: auto_act_limited
          limits: {max_per_run: 1, max_per_day: 2, max_duration_min: 3, approved_domains: [example.com]}
    steps: [{id: a, type: reply, text: hi, thread: null}]
  - triggers:
      - {kind: manual, when: true, dedupe: input.id}
      - {kind: schedule, cron: "@daily", timezone: Asia/Taipei, overlap: skip, catch_up: all}
      - kind: message_arrival
        filter: {senders: [ann], threads: ops, contains: down, content_type: text, mention_required: true}
      - {kind: inbound_webhook, verify: {header: X-Signature, secret: "${SECRET}"}}
      - {kind: event, type: run.failed}
    steps: [{id: a, type: set, value: 1, state: {seen: true}}]
  - steps:
      - {id: a, type: tool, tool: t, args: {n: 1}, timeout: 1s, on_error: continue, retry: {max_attempts: 2, backoff: 1s}}
      - {id: b, type: model, prompt: hi, tools: [t], max_turns: 2, output_schema: {}, model: small, fallback: none}
      - {id: c, type: model, messages: [{role: user, content: hi}]}
      - {id: d, type: sleep, for: 1s}
      - {id: e, type: sleep, until: "2030-01-01T00:00:00Z"}
      - {id: f, type: wait, signal: go}
      - {id: g, type: spawn, template: child, input: {}, wait: false}
  - steps:
      - {id: a, type: wait, event: run.failed, match: event.data}
      - {id: b, type: for_each, items: [1], concurrency: 2, steps: [{id: c, type: set}]}
      - {id: d, type: loop, max: 2, until: true, steps: [{id: e, type: parallel, steps: [{id: f, type: set}]}]}
template:
  - agentType: report.v2
    version: "2"
    status: deprecated
    requiresTenant: true
    oauthScopes: ["ledger:read"]
    meta: {displayName: Report, description: ""}
    runtimeSpec:
      image: report:2
      lifecycle: long-lived
      supportsChat: true
      resources: {cpuLimits: 500m, memoryLimits: 1Gi}
      envDefaults: {MODE: quick, UNSET: null}
    authzTemplate: {spiceDbRelations: [{resource: "tenant:{{tenant_id}}", relation: agent, subject: "agent:a"}]}
    delegation: {allowedChildTypes: null, maxDepth: 1}
  - {agentType: counter, runtimeSpec: {command: [wc, -w], image: ""}}
  - {agentType: hello, ir: {steps: [{id: a, type: reply, text: hi}]}}
tool:
  - name: pay
    description: Pays.
    effect: write
    capability: payments
    idempotent: true
    tenants: ["*", acme]
    input_schema: {type: object}
    output_schema: true
    transport: {kind: nats}
  - {name: a, transport: {kind: http, url: "http://127.0.0.1/a", headers: {X-Key: "${KEY}"}}}
  - name: b
    transport: {kind: rest, method: PUT, url: "${URL}/b", query: {a: 1}, body: {b: 2}, output: 3, fail_when: false}
workstation:
  - harness: {name: fix, description: Fixes., platform: codex, instructions: fix.md, model: large}
    shared: {skills: [triage], mcps: [tracker]}
    claude-code: {model: small, settings: [base], hooks: [guard], agents: [reader]}
    cursor: {model: small}
    env:
      workspace: sandbox
      runtimes: {go: "1.22", node: 22}
      tools: [jq]
      required_vars: [TOKEN]
      image: base:1
      host: shed
      timeout: 4h
      command: [sh]
      egress: ["example.com:443"]
      secrets: {keys: [TOKEN]}
  - worker: {name: fix, platform: cursor}
    workstation: {instructions: fix.md, model: large, skills: [triage], claude-code: {hooks: [guard]}, codex: {model: a}}
    compute: {workspace: worktree}
