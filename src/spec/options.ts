/** The table of options. The flags, the keys of `harness.yaml` and the library's checks are all made from it. */

import { EFFORTS } from "../agents/agent.js";
import { type AgentRequest, isBuiltin, LEVELS } from "../agents/request.js";
import { can, RUNTIME_NAMES } from "../runtimes/catalog.js";
import type { ClusterTarget } from "../runtimes/plan.js";
import { option, type Row, rowsOf, shapesOf, type Table, type Taker } from "./row.js";
import { arrayOf, listOf, mappingOf } from "./shapes.js";
import type { RunSpec } from "./spec.js";
import * as is from "./values.js";

function runtimeHelp(forWorkflow: boolean): string {
  const names = RUNTIME_NAMES.filter((name) => forWorkflow || !can(name, "cluster"));
  return `auto, ${names.slice(0, -1).join(", ")} or ${names.at(-1)} (default: $HARNESS_CONTAINER_RUNTIME, or auto)`;
}

export const AGENT_OPTIONS: Table<AgentRequest> = {
  prompt: option(is.text, { job: true, heading: "Agent:" })
    .flag("-p, --prompt <text>", "run once with this prompt, and exit")
    .key("spec.agent.prompt", "Run once with this prompt."),
  name: option(is.word)
    .flag("-a, --agent <name>", "pi (default), claude, codex, or another that `harness agents` lists")
    .key("spec.agent.type"),
  model: option(is.word)
    .flag("-m, --model <name>", "the model, as in qwen/qwen3.5-9b or anthropic/claude-sonnet-4-6")
    .key("spec.agent.model"),
  effort: option(is.oneOf(EFFORTS, "effort"))
    .flag("--effort <level>", `how hard the model thinks: ${EFFORTS.join(", ")}`)
    .key("spec.agent.effort", "How hard the model thinks."),
  attachments: option(listOf(is.hostPath), { job: true })
    .flag("--attachment <file>", "copy this file into the sandbox, and name it in the prompt; repeatable")
    .key("spec.agent.attachments", "Files that are copied into the sandbox, and named in the prompt."),
  local: option(is.toggle)
    .flag("--local", "use the local model even with -e")
    .key("spec.agent.local", "Use the local model even though keys are given."),
  modelUrl: option(is.word)
    .flag("--model-url <url>", "the local model server (default: LM Studio, on port 1234)")
    .key("spec.agent.modelUrl", "A local server that speaks the OpenAI API. The default is LM Studio's."),
  args: option(arrayOf(is.anyText))
    .noFlag("They follow --.")
    .key("spec.agent.args", "Passed on to the agent's own command line."),
  json: option(is.toggle, { job: true })
    .flag("--json", "print a one-shot run's events as JSON Lines")
    .key("spec.agent.json", "Print events as JSON Lines in place of the answer."),
  resume: option(is.word, { job: true, needs: "resume" })
    .flag("--resume <id>", "continue the conversation of an earlier --json run")
    .key("spec.agent.resume", "The id of a conversation to continue."),
  fork: option(is.toggle, { job: true, needs: "resume" })
    .flag("--fork", "with --resume, continue a copy and leave the conversation as it is")
    .key("spec.agent.fork", "With resume, continue a copy and leave the conversation as it is."),
  tools: option(is.oneOf(LEVELS, "level of tools"))
    .flag("--tools <level>", "what -a builtin may do: read (default), write or run")
    .key("spec.agent.tools", "What the built-in agent may do. The default is read."),
  askAbove: option(is.oneOf(LEVELS, "level of tools"))
    .flag("--ask-above <level>", "its calls above this level need approval (default: read, or run with -p)")
    .key("spec.agent.askAbove", "The built-in agent's calls above this level need approval."),
  maxTurns: option(is.turnCount)
    .flag("--max-turns <count>", "the most answers of its model to one prompt (default: 200)")
    .key("spec.agent.maxTurns", "The most answers of the built-in agent's model to one prompt."),
  maxTokens: option(is.amount)
    .noFlag("--max-tokens sets the run's own limit.")
    .key("spec.agent.maxTokens", "End the run after this many tokens."),
  budgetUsd: option(is.amount)
    .noFlag("--budget sets the run's own limit.")
    .key("spec.agent.budgetUsd", "End the run at this cost."),
  ephemeral: option(is.toggle)
    .flag("--ephemeral", "keep no state between runs")
    .key("spec.agent.ephemeral", "Keep no state between runs."),
  skills: option(is.toggle, { needs: "mounts" })
    .flag("--no-skills", "do not mount ~/.agents/skills and ~/.claude/skills")
    .key("spec.agent.skills", "Mount the user's skills. The default is true."),
  contextFiles: option(is.toggle, { needs: "mounts" })
    .flag("--no-context-files", "do not mount ~/.agents/AGENTS.md and ~/.claude/CLAUDE.md (also -nc)")
    .key("spec.agent.contextFiles", "Mount the user's AGENTS.md and CLAUDE.md. The default is true."),
};

export const OPTIONS = {
  egress: option(is.allowlist, { heading: "Network:", locks: true, takenBy: ["sessions", "gateway"] })
    .flag("--egress <list>", "allow only these: hosts, @file, preset:NAME, auto, none; repeatable")
    .key("spec.egress.allow", "Allowlist entries, @files, preset:NAME, auto or none."),
  allow: option(is.allowlist, { locks: true, takenBy: ["sessions", "gateway"], addsToFile: true })
    .flag("--allow <entry>", "add to the list of the project or of --egress; repeatable")
    .key("spec.egress.alsoAllow", "Entries that are added to the list, where allow replaces that of config.yaml."),
  egressMode: option(is.oneOf(["enforce", "learn", "ask"], "egress mode"), {
    locks: true,
    takenBy: ["sessions", "gateway"],
    needs: (mode) => (mode === "ask" ? "ask" : undefined),
  })
    .flag("--egress-mode <mode>", "for unlisted hosts: enforce (refuse), learn (allow and mark) or ask")
    .key("spec.egress.mode", "What happens to unlisted hosts."),
  maxUpload: option(listOf(is.word), { takenBy: ["sessions", "gateway"] })
    .flag("--max-upload <[host=]size>", "cap the bytes sent in all, or to one host; repeatable")
    .key("spec.egress.maxUpload", "SIZE for the whole run, or HOST=SIZE."),
  upstreamProxy: option(is.word, { takenBy: ["sessions", "gateway"], outrankedBy: ["HTTPS_PROXY", "https_proxy"] })
    .flag("--upstream-proxy <url>", "send allowed traffic through this proxy, none or env (default: $HTTPS_PROXY)")
    .key("spec.egress.upstreamProxy", "A parent proxy's URL, none, or env for HTTPS_PROXY."),
  gatewayCa: option(is.hostPath, {
    trustsContent: true,
    once: "Put all the certificates in one file.",
    takenBy: ["sessions", "gateway"],
  })
    .flag("--gateway-ca <file>", "also trust the certificate authorities in this PEM file")
    .key("spec.egress.gatewayCa", "A PEM file of certificate authorities to trust as well."),
  gatewayNetwork: option(is.word, { takenBy: ["sessions"], needs: "networks" })
    .flag("--gateway-network <name>", "put the gateway's outer side on this existing network")
    .key("spec.egress.gatewayNetwork", "An existing network for the gateway's outer side."),
  allowRequests: option(listOf(is.word), { locks: true, takenBy: ["sessions"] })
    .flag("--allow-request <rule>", "allow a host for these requests only: 'GET host/path/**'; repeatable")
    .key("spec.egress.requests", "Hosts allowed for some requests only, as in GET api.github.com/repos/acme/**."),
  git: option(listOf(is.word), { locks: true, takenBy: ["sessions"] })
    .flag("--git <repo[:branches]>", "allow one repository, and pushes to these branches only; repeatable")
    .key("spec.egress.git", "Repositories to fetch, and the branches to push to, as in github.com/acme/app:agent/*."),
  cooldown: option(is.age, { locks: true, takenBy: ["sessions"] })
    .flag("--cooldown <duration>", "refuse npm, PyPI and crates releases younger than this, as in 7d")
    .key("spec.egress.cooldown", "Refuse npm, PyPI and crates releases younger than this, as in 7d."),
  cooldownExcept: option(listOf(is.word), { takenBy: ["sessions"] })
    .flag("--cooldown-except <package>", "let this package in at any age: NAME, NAME@VERSION, @scope/*; repeatable")
    .key("spec.egress.cooldownExcept", "Packages that may be of any age, as [npm:|pypi:|crates:]NAME[@VERSION]."),
  network: option(is.word, { takenBy: ["sessions"], needs: (name) => (name === "host" ? "hostNetwork" : "networks") })
    .flag("--network <name>", "attach to an existing network, with no gateway")
    .key("spec.sandbox.network", "An existing network to attach to, with no gateway."),
  ports: option(listOf(is.word), { takenBy: ["sessions"], needs: "ports" })
    .flag("--port <[ip:]host:sandbox>", "publish a port; N alone is 127.0.0.1:N:N; repeatable")
    .key("spec.sandbox.ports", "Ports to publish, as [IP:]HOST:SANDBOX[/PROTOCOL]. N alone is 127.0.0.1:N:N."),
  forward: option(listOf(is.port), { takenBy: ["sessions"], needs: "forward" })
    .flag("--forward <port>", "make this port of your machine the sandbox's localhost:PORT; repeatable")
    .key("spec.sandbox.forward", "Ports of this machine that the sandbox reaches as its own localhost:PORT."),
  envFiles: option(listOf(is.hostPath), { heading: "Variables and keys:", takenBy: ["sessions"], addsToFile: true })
    .flag("-e, --env-file <file>", "variables for the sandbox; repeatable, later wins")
    .key("spec.envFiles", "Files of variables. A later one wins."),
  env: option(is.variables, { takenBy: ["sessions"] })
    .flag("--env <name[=value]>", "set one variable; a bare name takes your own value; repeatable")
    .key("spec.env", "Variables. They win over the env files."),
  secrets: option(listOf(is.word), { locks: "unless empty", takenBy: ["sessions"], addsToFile: true })
    .flag("--secret <name@hosts>", "keep a variable's value outside, and send it to these hosts only; repeatable")
    .key("spec.secrets", "NAME@HOST[,HOST]: the sandbox gets a placeholder, and only those hosts get the value."),
  hideKeys: option(is.toggle, { locks: true, takenBy: ["sessions"] })
    .flag("--hide-keys", "make a secret of each provider key and GitHub token in -e and --env")
    .key("spec.hideKeys", "Treat every known provider key and GitHub token among the variables as a secret."),
  image: option(is.word, { heading: "Sandbox:", takenBy: ["sessions"], needs: "images" })
    .flag("--image <image>", "run in this image; an agent that it lacks is added")
    .key("spec.sandbox.image", "The image to run in. The default is the agent's own."),
  dockerfile: option(is.hostPath, { takenBy: ["sessions"], needs: "dockerfile", trustsContent: true })
    .flag("--dockerfile <file>", "run in the image that this Dockerfile builds")
    .key("spec.sandbox.dockerfile", "Run in the image that this Dockerfile builds. The build is outside the lock."),
  devcontainer: option(is.toggle, { takenBy: ["sessions"], needs: "devcontainer" })
    .flag("--devcontainer", "run in the image of the project's dev container")
    .key(
      "spec.sandbox.devcontainer",
      "Run in the image of the project's dev container. The build is outside the lock.",
    ),
  tools: option(listOf(is.hostPath), { takenBy: ["sessions"], needs: "hostTools", addsToFile: true })
    .flag("--tool <dir>", "on bubblewrap, put the programs installed here on PATH, read-only; repeatable")
    .key("spec.sandbox.tools", "On bubblewrap: folders of installed programs, which go on PATH, read-only."),
  runtime: option(is.oneOf(["auto", ...RUNTIME_NAMES]), {
    takenBy: ["sessions"],
    outrankedBy: ["HARNESS_CONTAINER_RUNTIME"],
  })
    .flag("--runtime <name>", runtimeHelp)
    .key("spec.sandbox.runtime"),
  isolation: option(is.isolation, { takenBy: ["sessions"], needs: "isolation" })
    .flag("--isolation <name>", "run the sandbox under this runtime of the engine, as in gvisor")
    .key("spec.sandbox.isolation", "A runtime of the engine, or a runtime class of the cluster, as in gvisor."),
  agent: option(mappingOf<AgentRequest>("An agent", shapesOf(AGENT_OPTIONS)))
    .noFlag("Each of its options has one.")
    .key("spec.agent"),
  command: option(is.commandLine, { job: true })
    .noFlag("It follows --.")
    .key("spec.command", "In place of an agent: a program and its arguments, or a script."),
  entrypoint: option(is.word, { job: true, forWorkflow: true })
    .flag("--entrypoint <program>", "run this program in the same sandbox, in place of the file's")
    .key("spec.sandbox.entrypoint", "Replaces the image's entry point, or the agent's program."),
  workspace: option(is.hostPath, { needs: "mounts" })
    .noFlag("It is the current folder.")
    .key(
      "spec.sandbox.workspace",
      "The folder mounted at /workspace. The default is this file's, or with a source a new one.",
    ),
  draft: option(is.toggle, { takenBy: ["sessions"] })
    .flag("--draft", "work on a private copy of the folder; read it with `diff`, take it with `accept`")
    .key("spec.sandbox.draft", "Work on a private copy of the workspace, which `harness accept` takes back."),
  from: option(is.word, { job: true })
    .flag("--from <run>", "go on in the draft that this run has left")
    .key("spec.sandbox.from", "Go on in the draft that this run has left."),
  file: option(is.hostPath, { forWorkflow: false, needs: "mounts" })
    .flag("-f, --file <file>", "mount only this file, not the current folder")
    .key("spec.sandbox.file", "Mount only this file, at /workspace/NAME."),
  workdir: option(is.sandboxFolder, { takenBy: ["sessions"] })
    .flag("--workdir <path>", "start the program in this folder of the sandbox (default: /workspace)")
    .key("spec.sandbox.workdir", "Where the program starts. The default is the source's clone, or else /workspace."),
  volumes: option(listOf(is.volume), { takenBy: ["sessions"], needs: "mounts", addsToFile: true })
    .flag("-v, --volumes <host:sandbox>", "mount one more file or folder, read-only with :ro; repeatable")
    .key("spec.sandbox.volumes", "More mounts, as HOST:SANDBOX[:OPTIONS] or as mappings."),
  hide: option(listOf(is.word), { takenBy: ["sessions"], addsToFile: true })
    .flag("--hide <glob>", "keep these files of the workspace from the sandbox, as in '*.pem'; repeatable")
    .key("spec.sandbox.hide", "Globs for files of the workspace that the sandbox must not read."),
  payloads: option(arrayOf(is.payload), { takenBy: ["sessions"], addsToFile: true })
    .noFlag("-v puts a file into the sandbox.")
    .key("spec.payloads", "Files to put into the sandbox."),
  mountEntireHome: option(is.toggle, { takenBy: ["sessions"], needs: "mounts" })
    .flag("--mount-entire-home", "allow the home folder as the workspace")
    .key("spec.sandbox.mountEntireHome", "Allow a workspace that is, or holds, the home folder."),
  verify: option(is.toggle, { takenBy: ["sessions"] })
    .flag("--no-verify", "skip the signature and provenance checks of a published image")
    .key("spec.sandbox.verify", "Check the signature and provenance of a published image. The default is true."),
  setup: option(is.text, { once: "Join the commands with &&.", takenBy: ["sessions"], needs: "setup" })
    .flag("--setup <command>", "run this shell command first, without the variables of -e and --env")
    .key("spec.setup.command", "A shell command that runs first, without the sandbox's variables."),
  setupEgress: option(is.allowlist, { locks: true, takenBy: ["sessions"] })
    .flag("--setup-egress <list>", "hosts that only the set-up command may reach; repeatable")
    .key("spec.setup.egress", "Allowlist entries that hold only while it runs."),
  keepAs: option(is.word, { job: true, needs: "keep" })
    .noFlag("A kept sandbox is taken up again by the same description, which a file holds.")
    .key("spec.sandbox.keep", "Keep the stopped sandbox under metadata.name, and take it up again next time."),
  restart: option(is.oneOf(["never", "always"], "restart policy"), {
    job: true,
    needs: (policy) => (policy === "always" ? "cluster" : undefined),
  })
    .noFlag("Only a workflow file runs in a cluster.")
    .key("spec.sandbox.restart", "On Kubernetes, always makes a Deployment in place of a Job."),
  target: option(mappingOf<ClusterTarget>("A target", { context: is.word, namespace: is.word }), {
    job: true,
    needs: "cluster",
  })
    .noFlag("Only a workflow file runs in a cluster.")
    .key("spec.target", "Where a Kubernetes run goes."),
  detach: option(is.toggle, { job: true })
    .flag("-d, --detach", "run in the background, and print the run's id once the program has started")
    .key("spec.detach", "Run in a background process, which outlives the terminal."),
  timeoutMs: option(is.timeLimit, { heading: "Limits:" })
    .flag("--timeout <duration>", "end the run after this long, as in 90s or 2h")
    .key("spec.timeout", "End the run after this long, as in 90s or 2h."),
  maxTokens: option(is.amount)
    .flag("--max-tokens <count>", "end the run after this many model tokens")
    .key("spec.budget.maxTokens", "End the run after this many model tokens."),
  budgetUsd: option(is.amount)
    .flag("--budget <usd>", "end the run once its model calls have cost this much")
    .key("spec.budget.usd", "End the run once its model calls have cost this many US dollars."),
  prices: option(listOf(is.word), { addsToFile: true })
    .flag("--price <model=in,out>", "a model's price, in USD for a million tokens; repeatable")
    .key("spec.budget.prices", "MODEL=INPUT,OUTPUT[,CACHE-READ[,CACHE-WRITE]], in US dollars for a million tokens."),
  meter: option(listOf(is.word), { addsToFile: true })
    .flag("--meter <host[:port]>", "also count the model calls to this server; repeatable")
    .key("spec.budget.meter", "More model servers whose calls count, as HOST[:PORT]."),
  memory: option(is.memorySize, { takenBy: ["sessions"], needs: "memory" })
    .flag("--memory <size>", "limit the sandbox's memory, as in 512m or 2g")
    .key("spec.sandbox.memory", "The most memory for all programs together, as in 512m or 2g. Units count in 1,024s."),
  cpus: option(is.cpuCount, { takenBy: ["sessions"], needs: "cpus" })
    .flag("--cpus <count>", "limit the sandbox's CPU time to this many cores, as in 2 or 0.5")
    .key("spec.sandbox.cpus", "The most CPU time for all programs together, in cores."),
  maxProcesses: option(is.processCount, { takenBy: ["sessions"], needs: "maxProcesses" })
    .flag("--max-processes <count>", "limit the sandbox's processes and threads")
    .key("spec.sandbox.maxProcesses", "The most processes and threads at once."),
  name: option(is.word, { heading: "Output:" })
    .flag("--name <name>", "a name by which other commands find the run")
    .key("metadata.name", "The run's name."),
  auditLog: option(is.outputPath, { takenBy: ["gateway"] })
    .flag("--audit-log <file>", "write the audit log here; /dev/stdout works")
    .key("spec.output.auditLog", "Write the audit log here."),
  otlp: option(is.word, { takenBy: ["sessions", "gateway"] })
    .flag("--otlp <url>", "also send the log's records to this OpenTelemetry collector")
    .key("spec.output.otlp", "The OTLP/HTTP address of a collector that also gets the log's records."),
  signKey: option(is.hostPath, { takenBy: ["sessions", "gateway"] })
    .flag("--sign-key <file>", "sign the log's end with this private key in PEM")
    .key("spec.output.signKey", "A private key in PEM, which signs the log's end."),
  resultFile: option(is.outputPath, { job: true })
    .flag("--result-file <file>", "write the outcome as JSON to this new file")
    .key("spec.output.resultFile", "Write the outcome as JSON to this new file."),
} satisfies Table<RunSpec>;

/** The keys of a `RunSpec` that sessions, or the standalone gateway, take too. */
export type KeyTakenBy<Who extends Taker> = {
  [Key in keyof RunSpec]-?: Who extends NonNullable<(typeof OPTIONS)[Key]["takenBy"]>[number] ? Key : never;
}[keyof RunSpec];

export function keysTakenBy<Who extends Taker>(who: Who): KeyTakenBy<Who>[] {
  return rowsOf(OPTIONS).flatMap(([key, { takenBy }]) => (takenBy?.includes(who) ? [key as KeyTakenBy<Who>] : []));
}

/** The first option of the spec that locks the run. */
export function lockedBy(spec: RunSpec): Row | undefined {
  const isGiven = (value: unknown, { locks }: Row): boolean =>
    locks === "unless empty" ? Array.isArray(value) && value.length > 0 : value !== undefined && value !== false;
  const byDefault = isBuiltin(spec.agent) && spec.network === undefined ? AGENT_OPTIONS.name : undefined;
  return rowsOf(OPTIONS).find(([key, row]) => row.locks && isGiven(spec[key], row))?.[1] ?? byDefault;
}

export function isLocked(spec: RunSpec): boolean {
  return lockedBy(spec) !== undefined;
}

/** The options of the spec that choose an image of the user's own. At most one may. */
export function imageOptionsOf(spec: RunSpec): ("image" | "dockerfile" | "devcontainer")[] {
  return (["image", "dockerfile", "devcontainer"] as const).filter((key) => spec[key]);
}
