import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { EXPORT_LIMITS, LogExporter } from "../../src/audit/exporter.js";
import { headersIn, parseCollectorUrl } from "../../src/audit/otlp.js";
import { readJsonLines } from "../support/json-lines.js";
import { writeLog } from "./logs.js";

const { file } = writeLog();
const RECORDS = readJsonLines(file);

/** `answer` gets the number of the request, from 0. */
async function exportTo(answer, limits = {}) {
  const [requests, notices] = [[], []];
  const server = createServer(async (request, response) => {
    const { logRecords } = (await json(request)).resourceLogs[0].scopeLogs[0];
    answer(response, requests.push({ request, lines: logRecords.map(({ body }) => body.stringValue) }) - 1);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = parseCollectorUrl(`http://me:secret@127.0.0.1:${server.address().port}`, "--otlp");
  const exporter = new LogExporter({ url, headers: { "X-Team": "a" } }, (notice) => notices.push(notice), {
    ...EXPORT_LIMITS,
    delayMs: 1,
    ...limits,
  });
  for (const record of RECORDS) exporter.add(record);
  return { exporter, requests, notices };
}

it("sends each line as it is in the log, in batches, and again after a 503 or a broken connection", async () => {
  const answer = (response, at) => (at === 1 ? response.destroy() : response.writeHead(at ? 200 : 503).end("{}"));
  const { exporter, requests, notices } = await exportTo(answer, { batchCharacters: 1500 });
  await expect.poll(() => requests.length).toBeGreaterThan(3);
  await exporter.close();
  expect(
    `${requests
      .slice(2)
      .flatMap(({ lines }) => lines)
      .join("\n")}\n`,
  ).toBe(readFileSync(file, "utf8"));
  expect(requests[0].request).toMatchObject({
    url: "/v1/logs",
    headers: { "x-team": "a", "content-type": "application/json", authorization: `Basic ${btoa("me:secret")}` },
  });
  expect(notices).toEqual([]);
});

it.each([
  ["7 records: it was too slow", () => {}, { closeMs: 20 }],
  ["7 records: it answered 401", (response) => response.writeHead(401).end(), {}],
  ["7 records: it answered 503", (response) => response.writeHead(503).end(), {}],
  ["2 records: it rejected them", (response) => response.end('{"partialSuccess":{"rejectedLogRecords":"2"}}'), {}],
  ["5 records: it was too slow", (response) => response.end(), { queuedCharacters: 1 }],
])("ends, and says that the collector did not take %s", async (text, answer, limits) => {
  const { exporter, notices } = await exportTo(answer, limits);
  await exporter.close();
  expect(notices).toEqual([expect.stringMatching(`^The collector at http://127.0.0.1:\\d+ did not take ${text}\\.`)]);
});

it("reads an address and OpenTelemetry's headers, and repeats neither in an error", () => {
  expect(parseCollectorUrl(" HTTPS://otel.test/a/logs ", "--otlp")).toBe("https://otel.test/a/logs");
  expect(headersIn({ OTEL_EXPORTER_OTLP_HEADERS: " a = b%20c , d=e=," })).toEqual({ a: "b c", d: "e=" });
  expect(headersIn({ OTEL_EXPORTER_OTLP_HEADERS: "a=b", OTEL_EXPORTER_OTLP_LOGS_HEADERS: "c=d" })).toEqual({ c: "d" });
  for (const url of ["otel.test:4318", "grpc://me:secret@otel.test", "http://"]) {
    expect(() => parseCollectorUrl(url, "--otlp")).toThrow(/^--otlp is not an http or https URL\.$/);
  }
  for (const text of ["secret", "a=%", "a=b%0d%0aHost: c", "a b=c"]) {
    expect(() => headersIn({ OTEL_EXPORTER_OTLP_HEADERS: text })).toThrow(/^OTEL_\w+ does not hold headers as \S+$/);
  }
});
