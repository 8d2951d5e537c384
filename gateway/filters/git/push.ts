/**
 * A push starts with pkt-lines of `OLD NEW REF` up to a flush packet, and the pack follows. The commands are checked
 * before any of it leaves, and the pack streams. Nothing in them marks a force push.
 */
import { type GitRefusal, notAllowed } from "../../policy/git-request.js";
import { isRefName, type Repository } from "../../policy/git-rule.js";
import { refusalMessage } from "../../policy/index.js";
import type { RefUpdate } from "../../protocol/records.js";
import { asRefusal } from "../body.js";
import type { FilterRefusal, FilterRequest, FilterResult } from "../filter.js";

/** Room for about two thousand refs. */
const MAX_COMMAND_BYTES = 256 * 1024;
/** git never compresses a push. JGit compresses one that fits its 1 MiB buffer. */
const MAX_COMPRESSED_PUSH_BYTES = 2 ** 21;
const MAX_REFUSED_IN_RECORD = 20;
const LENGTH_BYTES = 4;
const MAX_PACKET_BYTES = 65_520;
/** This much data fits a packet of either kind of side band. */
const BAND_BYTES = 995;
const FLUSH = "0000";
const BRANCHES = "refs/heads/";

const OBJECT_ID = "([0-9a-f]{40}|[0-9a-f]{64})";
const COMMAND = new RegExp(`^${OBJECT_ID} ${OBJECT_ID} ([^\\0\\n]+)(?:\\0([ -~]*))?\\n?$`);
const SHALLOW = new RegExp(`^shallow ${OBJECT_ID}\\n?$`);

export interface Push {
  updates: RefUpdate[];
  capabilities: string[];
  /** The bytes up to the end of the flush packet. */
  length: number;
}

/** Returns a parser for ever longer starts of one body. It gives nothing until it has seen enough. */
export function pushParser(): (start: Buffer) => Push | GitRefusal | undefined {
  const push: Push = { updates: [], capabilities: [], length: 0 };
  return (start) => {
    while (push.length + LENGTH_BYTES <= start.length) {
      const head = start.toString("latin1", push.length, push.length + LENGTH_BYTES);
      if (head === FLUSH) return { ...push, length: push.length + LENGTH_BYTES };
      const size = /^[0-9a-f]{4}$/.test(head) ? Number.parseInt(head, 16) : 0;
      if (size <= LENGTH_BYTES || size > MAX_PACKET_BYTES) return unreadable();
      if (push.length + size > start.length) break;
      const refusal = addLine(push, start.toString("utf8", push.length + LENGTH_BYTES, push.length + size));
      if (refusal) return refusal;
      push.length += size;
    }
    return undefined;
  };
}

function addLine({ updates, capabilities }: Push, line: string): GitRefusal | undefined {
  if (SHALLOW.test(line)) return undefined;
  if (line.startsWith("push-cert")) return notAllowed("a signed push is not read; push with --no-signed");
  const [, from = "", to = "", ref = "", asked] = COMMAND.exec(line) ?? [];
  if (!isRefName(ref) || from.length !== to.length || (asked !== undefined && updates.length > 0)) return unreadable();
  updates.push({ ref, from, to });
  capabilities.push(...(asked?.split(" ") ?? []));
  return undefined;
}

function unreadable(): GitRefusal {
  return { reason: "unreadable-body", why: "the commands of the push could not be read" };
}

export async function checkPush({ body, headers, note }: FilterRequest, repository: Repository): Promise<FilterResult> {
  if (headers.get("content-encoding")) body.replace(await body.read(MAX_COMPRESSED_PUSH_BYTES));
  const push = await body.peek(pushParser(), MAX_COMMAND_BYTES).catch(asRefusal);
  // git reads no answer until it has sent the whole pack.
  if ("reason" in push) {
    await body.discard();
    return { ...push, answer: resultOf(onBand(3, `${refusalMessage(push)}\n`)) };
  }
  const refusals = push.updates.map((update) => refusalOf(update, push, repository));
  const refusal = refusals.find(Boolean);
  if (refusal) {
    note({ refs: push.updates.slice(0, MAX_REFUSED_IN_RECORD) });
    await body.discard();
    return { ...refusal, answer: resultOf(report(push, refusals)) };
  }
  // Before a large push, git tries its credentials with no commands. Nothing may follow those.
  if (push.updates.length === 0) await body.read(push.length);
  else note({ refs: push.updates });
  return undefined;
}

function refusalOf({ ref, to }: RefUpdate, { capabilities }: Push, repository: Repository): GitRefusal | undefined {
  if (!ref.startsWith(BRANCHES) || !repository.mayPush(ref.slice(BRANCHES.length))) {
    return { reason: "ref-not-listed", why: `only branches that match ${repository.globs.join(" or ")} may be pushed` };
  }
  if (/^0+$/.test(to)) return notAllowed("no branch may be deleted");
  // With these, GitLab merges a branch and Gitea makes a repository public.
  if (capabilities.some((name) => name.startsWith("push-options"))) return notAllowed("push options are not allowed");
  return undefined;
}

/** The server's own way to reject refs, which git prints beside each. */
function report({ updates, capabilities }: Push, refusals: (GitRefusal | undefined)[]): Buffer {
  const lines = updates.map(({ ref }, index) => {
    const refusal = refusals[index];
    return `ng ${ref} ${refusal ? refusalMessage(refusal) : "not sent, because harness refused another ref of this push"}\n`;
  });
  const status = Buffer.concat([...["unpack ok\n", ...lines].map(packet), Buffer.from(FLUSH)]);
  return capabilities.some((name) => name.startsWith("side-band")) ? onBand(1, status) : status;
}

/** Band 1 carries data, and band 3 a fatal error. */
function onBand(band: 1 | 3, content: Buffer | string): Buffer {
  const bytes = Buffer.from(content);
  const packets: Buffer[] = [];
  for (let start = 0; start < bytes.length; start += BAND_BYTES) {
    packets.push(packet(Buffer.concat([Buffer.of(band), bytes.subarray(start, start + BAND_BYTES)])));
  }
  return Buffer.concat([...packets, Buffer.from(FLUSH)]);
}

function packet(content: Buffer | string): Buffer {
  const length = (Buffer.byteLength(content) + LENGTH_BYTES).toString(16).padStart(LENGTH_BYTES, "0");
  return Buffer.concat([Buffer.from(length), Buffer.from(content)]);
}

/** The status is 200, because git shows the body of no other. */
function resultOf(body: Buffer): FilterRefusal["answer"] {
  return { status: 200, type: "application/x-git-receive-pack-result", body };
}
