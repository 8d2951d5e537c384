/**
 * The starter runs in the sandbox's network namespace, but outside the PID, mount and user namespaces of its
 * programs. It opens sockets there for the gateway, and starts programs. No traffic or output passes through it.
 */
import { createSocket, Socket as UdpSocket } from "node:dgram";
import { once } from "node:events";
import {
  chmodSync,
  closeSync,
  existsSync,
  lchownSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { connect, createServer, Server, Socket } from "node:net";
import { dirname, join } from "node:path";
import { Channel, type Message } from "../../../../gateway/protocol/channel.js";
import { type FilesRequest, SANDBOX_ROOT, type StarterCalls } from "../protocol.js";
import { Command } from "./command.js";
import { Freezer } from "./freezer.js";
import { openPipes } from "./pipes.js";

const CLOSE_ON_EXEC = 0o2000000;

function createCalls(): StarterCalls {
  const commands = new Map<number, Command>();
  const started = (command: number): Command => commands.get(command) as Command;
  const freezer = new Freezer();
  let count = 0;
  // Made while the gateway opens its sockets, so that the first program does not wait for them.
  const firstPipes = [openPipes()];
  return {
    writeFiles,
    listenTcp: ({ address, port }) => listening(createServer().listen({ host: address, port, exclusive: true })),
    bindUdp: ({ address, port }) => listening(createSocket("udp4").bind({ address, port, exclusive: true })),
    dial: (port) => dial("127.0.0.1", port).catch((error) => dial("::1", port).catch(() => Promise.reject(error))),
    async start(request) {
      const joinedInit = request.joins && (await commands.get(request.joins)?.init());
      if (request.joins && !joinedInit) throw new Error("the main program has ended");
      const command = await Command.start(request, await (firstPipes.pop() ?? openPipes()), freezer, joinedInit);
      commands.set(++count, command);
      return { command: count, pid: command.pid };
    },
    run: (command) => started(command).run(),
    takePipe: ({ command, descriptor }) => started(command).takePipe(descriptor),
    wait: (command) => started(command).exited.finally(() => commands.delete(command)),
    signal: async ({ command, name }) => commands.get(command)?.signal(name),
    resize: async ({ command, rows, columns }) => commands.get(command)?.resize(rows, columns),
    nextStop: async (command) => commands.get(command)?.job?.nextStop() ?? false,
    resume: (command) => commands.get(command)?.job?.resume(),
    freeze: () => freezer.freeze(),
    thaw: () => freezer.thaw(),
  };
}

function send(message: Message): void {
  const result = "result" in message ? message.result : undefined;
  const isListener = result instanceof Server || result instanceof UdpSocket;
  if (!isListener && !(result instanceof Socket)) return void process.send?.(message);
  const { id } = message;
  // Node closes this side's copy of a stream that it sends, but not of a listener.
  process.send?.({ id }, result, {}, () => isListener && result.close());
  // Node drops the message, and tells neither side, if its handle does not arrive, as when harness has no descriptor
  // left. This second answer is sent after the first, so it counts only if the first was dropped.
  process.send?.({ id, error: { message: "a descriptor could not be passed", code: "EMFILE" } } satisfies Message);
}

async function listening<Listener extends Server | UdpSocket>(listener: Listener): Promise<Listener> {
  await once(listener, "listening");
  return listener;
}

/** Paused from the start: what a server says first must stay in the kernel until harness has the socket. */
async function dial(host: string, port: number): Promise<Socket> {
  const socket = connect({ host, port, noDelay: true }).pause();
  await once(socket, "connect");
  return socket;
}

/** Called only before the first program starts, so it cannot meet a link that a program made. */
function writeFiles({ files, folders, owner }: FilesRequest): void {
  const inside = (path: string): string => join(SANDBOX_ROOT, path);
  // The user's umask is for the programs: it must not close these folders to them.
  const umask = process.umask(0o022);
  for (const { path, content, mode = 0o644 } of files) {
    mkdirSync(dirname(inside(path)), { recursive: true });
    // An existing file can only be one of the machine's, which must not be overwritten.
    writeFileSync(inside(path), content, { flag: "wx" });
    chmodSync(inside(path), mode);
  }
  process.umask(umask);
  if (!owner) return;
  for (const path of [...files.map((file) => file.path), ...folders]) lchownSync(inside(path), owner.uid, owner.gid);
}

/**
 * A descriptor that the user's shell left open, such as a lock or a socket, would pass through Node and bubblewrap to
 * every program. Node's own descriptors are close-on-exec, and those are not.
 */
function closeInheritedDescriptors(): void {
  for (const descriptor of readdirSync("/proc/self/fdinfo").map(Number)) {
    const info = `/proc/self/fdinfo/${descriptor}`;
    // The listing includes the descriptor that it was read through.
    if (descriptor <= 2 || !existsSync(info)) continue;
    const flags = Number.parseInt(readFileSync(info, "latin1").match(/^flags:\s*(\d+)/m)?.[1] ?? "0", 8);
    if (!(flags & CLOSE_ON_EXEC)) closeSync(descriptor);
  }
}

closeInheritedDescriptors();
const channel = new Channel<StarterCalls, object>(send, createCalls());
process.on("message", (message: Message) => channel.receive(message));
// Every process of the sandbox ends with this one's PID namespace.
process.on("disconnect", () => process.exit());
