import type { Socket } from "node:net";

type Done = (error?: Error | null) => void;

/**
 * All that the engine sends on a program's connection. It hangs up on a program that ends with input unread, and at
 * the failed write or the reset that follows, Node would throw away the output that has not been read yet.
 */
export function receiveAll(socket: Socket): AsyncGenerator<Buffer> {
  const { _write: write, _writev: writev } = socket;
  // A failed write stays pending, which also holds back the rest of the input.
  const unlessFailed =
    (done: Done): Done =>
    (error) =>
      error || done();
  socket._write = (chunk, encoding, done) => write.call(socket, chunk, encoding, unlessFailed(done));
  socket._writev = (chunks, done) => writev?.call(socket, chunks, unlessFailed(done));
  return readPastReset(socket);
}

async function* readPastReset(socket: Socket): AsyncGenerator<Buffer> {
  try {
    yield* socket;
  } catch {
    for (let bytes = socket.read(); bytes !== null; bytes = socket.read()) yield bytes;
  }
}
