import { PassThrough, Writable } from "node:stream";
import type { Channel } from "../../../gateway/protocol/channel.js";
import type { ProgramIo, TerminalSize } from "../../runtimes/runtime.js";
import type { ClientCalls, RunCalls } from "./protocol.js";

/** How much output may be on its way to a client before the writer has to wait. */
const WINDOW_BYTES = 1 << 20;

/** A client's streams, as the run sees them. */
export class RemoteIo implements ProgramIo {
  readonly stdin = new PassThrough();
  readonly stdout: Writable;
  readonly stderr: Writable;
  readonly #client: Channel<RunCalls, ClientCalls>;

  constructor(client: Channel<RunCalls, ClientCalls>) {
    this.#client = client;
    this.stdout = this.#output("stdout");
    this.stderr = this.#output("stderr");
  }

  readonly onSuspend = (): Promise<void> => this.#client.call("suspend", null).catch(() => {});

  /** Resolves once there is room for more. */
  input(base64: string | null): Promise<void> {
    return new Promise((resolve) => {
      if (base64 === null) this.stdin.end(resolve);
      else this.stdin.write(Buffer.from(base64, "base64"), () => resolve());
    });
  }

  resize(size: TerminalSize | undefined): void {
    if (size) Object.assign(this.stdout, { rows: size.rows, columns: size.columns }).emit("resize");
  }

  /** Resolves once all that was written has been sent. */
  async flush(): Promise<void> {
    await Promise.all([this.stdout, this.stderr].map((stream) => new Promise((resolve) => stream.write("", resolve))));
  }

  /** Once the client has gone its output is dropped, so that the program can end in its own way. */
  #output(stream: "stdout" | "stderr"): Writable {
    let unconfirmed = 0;
    return new Writable({
      write: (bytes: Buffer, _encoding, done) => {
        if (bytes.length === 0) return done();
        unconfirmed += bytes.length;
        const taken = this.#client.call("output", { stream, base64: bytes.toString("base64") }).catch(() => {});
        void taken.then(() => (unconfirmed -= bytes.length));
        if (unconfirmed < WINDOW_BYTES) done();
        else void taken.then(() => done());
      },
    });
  }
}
