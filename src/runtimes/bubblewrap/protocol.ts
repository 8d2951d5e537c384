/** The calls that harness makes to the starter, over Node's IPC channel. */
import type { Socket as UdpSocket } from "node:dgram";
import type { Server, Socket } from "node:net";
import type { Plan, SandboxFile } from "../plan.js";

/** Where the starter finds the sandbox's file system. Each program gets it as its root. */
export const SANDBOX_ROOT = "/sandbox";

/** The user to switch to. Defined only when the starter is the machine's root. */
export type Owner = Plan["user"] | undefined;

export interface FilesRequest {
  files: SandboxFile[];
  /** Folders that bubblewrap made and that the sandbox's user is to own. */
  folders: string[];
  owner: Owner;
}

export interface StartRequest {
  bwrap: string;
  /** They hold the program's variables, so they travel on a descriptor and never on a command line. */
  options: string[];
  argv: string[];
  filter: Uint8Array;
  owner: Owner;
  /** Whether `argv` is `script`, which runs the program on a new terminal. */
  terminal: boolean;
  /** Whether the processes that the program started live on after it. */
  leavesProcesses: boolean;
}

/** A result that is a socket, a server or a pipe travels as a handle beside the message. */
export interface StarterCalls {
  writeFiles(request: FilesRequest): void;
  listenTcp(request: { address: string; port: number }): Promise<Server>;
  bindUdp(request: { address: string; port: number }): Promise<UdpSocket>;
  dial(port: number): Promise<Socket>;
  /** Resolves to the number by which the calls below name the command. */
  start(request: StartRequest): Promise<number>;
  /** harness's end of the command's standard input (0), output (1) or error (2). */
  takePipe(request: { command: number; descriptor: number }): Socket;
  /** The exit code, or null if bubblewrap could not start the program. */
  wait(command: number): Promise<number | null>;
  signal(request: { command: number; name: NodeJS.Signals }): Promise<void>;
  resize(request: { command: number; rows: number; columns: number }): Promise<void>;
}
