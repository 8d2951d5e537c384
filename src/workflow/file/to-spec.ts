/** From a valid file to the `RunSpec` that it says, with every path of this machine made absolute. */
import { existsSync } from "node:fs";
import type { AgentRequest } from "../../agents/request.js";
import { splitEntries } from "../../egress/entries.js";
import { volumeOf } from "../../plan/input/volumes.js";
import type { RunSpec, Volume } from "../../spec/spec.js";
import type { WorkflowFile } from "./schema.js";

type Locate = (path: string) => string;
type Spec = WorkflowFile["spec"];

export function toRunSpec({ metadata: { name }, spec }: WorkflowFile, locate: Locate): RunSpec {
  const { sandbox: { keep, ...sandbox } = {}, command, setup, output = {} } = spec;
  const at = (path: string | undefined): string | undefined => path && locate(path);
  return {
    name,
    ...sandbox,
    keepAs: keep ? name : undefined,
    workspace: at(sandbox.workspace),
    file: at(sandbox.file),
    volumes: sandbox.volumes?.map((volume) => locateVolume(volume, locate)),
    agent: spec.agent && agentOf(spec.agent),
    command: typeof command === "string" ? ["sh", "-c", command] : command,
    ...(spec.egress && egressOf(spec.egress, locate)),
    env: spec.env,
    envFiles: spec.envFiles?.map(locate),
    secrets: spec.secrets,
    hideKeys: spec.hideKeys,
    setup: setup?.command,
    setupEgress: setup?.egress && locateLists(setup.egress, locate),
    timeoutMs: spec.timeout,
    auditLog: at(output.auditLog),
    resultFile: at(output.resultFile),
    target: spec.target,
  };
}

function agentOf({ type, ...request }: NonNullable<Spec["agent"]>): AgentRequest {
  return { name: type, ...request };
}

/** The section locks the run even if it allows nothing. */
function egressOf({ allow = [], mode, requests, ...rest }: NonNullable<Spec["egress"]>, locate: Locate): RunSpec {
  const gatewayCa = rest.gatewayCa && locate(rest.gatewayCa);
  return { ...rest, gatewayCa, egress: locateLists(allow, locate), egressMode: mode, allowRequests: requests };
}

function locateVolume(given: string | Volume, locate: Locate): Volume {
  const volume = volumeOf(given);
  return { ...volume, source: locate(volume.source) };
}

function locateLists(values: string[], locate: Locate): string[] {
  const isList = (entry: string): boolean => /^@./.test(entry);
  // As after --egress, a path may hold spaces and commas when it is the whole value.
  const entriesOf = (value: string): string[] =>
    isList(value) && existsSync(locate(value.slice(1))) ? [value] : splitEntries(value).map(({ text }) => text);
  return values
    .flatMap((value) => entriesOf(value.trim()))
    .map((entry) => (isList(entry) ? `@${locate(entry.slice(1))}` : entry));
}
