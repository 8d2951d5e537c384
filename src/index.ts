/** The library. Everything here is public, and keeps working in later releases. docs/library.md is its manual. */
/// <reference types="node" preserve="true" />
export type { Reason } from "../gateway/policy/spec.js";
export type { Via } from "../gateway/protocol/records.js";
export type { Usage } from "../gateway/protocol/usage.js";
export type { AgentEvent } from "./agents/events.js";
export type { AgentRequest, Level } from "./agents/request.js";
export type { AuditRecord, Decision, Totals } from "./audit/records.js";
export type { ModelUsage } from "./audit/usage.js";
export {
  type ApprovalRequest,
  type Approver,
  type LoopEvent,
  type LoopOptions,
  type LoopResult,
  runLoop,
  type Tool,
} from "./builtin/loop.js";
export { connectModel } from "./builtin/model.js";
export { sandboxTools } from "./builtin/tools.js";
export type { Message, Model, ModelReply, ModelRequest, ModelSettings, ToolCall } from "./builtin/types.js";
export { type ErrorCode, HarnessError } from "./errors.js";
export type { ExecOptions, ExecResult } from "./run/command.js";
export {
  findRun,
  type JoinOptions,
  type LogsOptions,
  ps,
  type RunExecOptions,
  type RunHandle,
  type RunListing,
} from "./run/handle.js";
export type { RunOptions } from "./run/options.js";
export type { Answer, Answerer, Question } from "./run/questions.js";
export type { RunPhase, RunResult, RunStatus } from "./run/result-file.js";
export { type Run, run, startRun } from "./run/run.js";
export type { ClusterTarget, SandboxFile } from "./runtimes/plan.js";
export type { ExtraWorkspace } from "./sessions/extra-workspaces.js";
export { Sandboxes, type SandboxesOptions, type SandboxesSpec, type SessionContext } from "./sessions/sandboxes.js";
export type { Session } from "./sessions/session.js";
export type { RunSpec, Volume } from "./spec/spec.js";
export { applyWorkflow, startWorkflow, type WorkflowOptions } from "./workflow/apply.js";
export type { DraftOutcome } from "./workspace/draft/use.js";
export type { Draft } from "./workspace/handle.js";
export { type DraftOptions, listDrafts, openDraft } from "./workspace/library.js";
export type { AcceptOptions, AcceptResult } from "./workspace/review/accept.js";
export type { DraftChanges, FileChange } from "./workspace/review/diff.js";
