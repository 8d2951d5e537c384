/** The calls that harness makes to the starter, over Node's IPC channel. */
import type { Socket as UdpSocket } from "node:dgram";
import type { Server, Socket } from "node:net";
import type { Plan, SandboxFile } from "../plan.js";

/** Where the starter finds the sandbox's file system. Each program gets it as its root. */
export const SANDBOX_ROOT = "/sandbox";

/** The descriptor on which the shell of a program with a terminal reports a stop, and waits to be told to go on. */
export const JOB_FD = 6;
/** The descriptors on which bubblewrap gets the namespaces that a command joins. */
export const [JOINED_USER_FD, JOINED_PID_FD] = [7, 8];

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
  /** The running command whose user and PID namespaces this one shares. */
  joins?: number;
}

/** A result that is a socket, a server or a pipe travels as a handle beside the message. */
export interface StarterCalls {
  writeFiles(request: FilesRequest): void;
  listenTcp(request: { address: string; port: number }): Promise<Server>;
  bindUdp(request: { address: string; port: number }): Promise<UdpSocket>;
  dial(port: number): Promise<Socket>;
  /** `command` names it in the calls below. `pid` is its bubblewrap's, which forks nothing before `run`. */
  start(request: StartRequest): Promise<{ command: number; pid: number }>;
  run(command: number): void;
  /** harness's end of the command's standard input (0), output (1) or error (2). */
  takePipe(request: { command: number; descriptor: number }): Socket;
  /** The exit code, or null if bubblewrap could not start the program. */
  wait(command: number): Promise<number | null>;
  signal(request: { command: number; name: NodeJS.Signals }): Promise<void>;
  resize(request: { command: number; rows: number; columns: number }): Promise<void>;
  /** Resolves to true once a program with a terminal has stopped, or to false once it has ended. */
  nextStop(command: number): Promise<boolean>;
  resume(command: number): void;
  freeze(_: undefined): Promise<void>;
  thaw(_: undefined): void;
}
