$id: https://events.jupyter.org/nbgate/call/v1
version: "1"
title: A finished tool call
description: How one call through nbgate ended. It holds neither arguments nor output.
type: object
required: [call_id, run_id, trace_id, tool, status]
properties:
  call_id: { type: string }
  run_id: { type: string }
  trace_id: { type: string }
  tool: { type: string }
  agent: { type: [string, "null"] }
  workspace: { type: string }
  route: { enum: [card, prompt, http, nobody] }
  status: { enum: [ok, error, denied, expired, cancelled, unknown] }
  decider: { type: [string, "null"] }
  rule: { type: [string, "null"] }
  risk_level: { type: [string, "null"] }
  duration_ms: { type: [number, "null"] }
