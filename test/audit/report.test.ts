import { readFileSync, writeFileSync } from "node:fs";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { conclusionOf, digestLog, Timeline } from "../../src/audit/digest.js";
import { renderReport } from "../../src/audit/report/page.js";
import { findProgram } from "../../src/host/paths.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { allow, close, deny, learn, ORDINARY, start, writeLog } from "./logs.js";

describeUnless(lacksProgram("chromium"), "the report in Chromium", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findProgram("chromium", process.env) });
  });
  afterAll(() => browser.close());

  async function open({ file }: { file: string }) {
    writeFileSync(`${file}.html`, renderReport(await digestLog({ file })));
    const page = await browser.newPage({ offline: true });
    const events: string[] = [];
    page.on("request", (request) => request.isNavigationRequest() || events.push(request.url()));
    page.on("console", (message) => events.push(message.text()));
    page.on("pageerror", (error) => events.push(error.message));
    await page.goto(`file://${file}.html`);
    return { page, events };
  }

  it("shows verdict, timeline, refusals and policy, sorts, follows the colour scheme and loads nothing", async () => {
    const { page, events } = await open(writeLog([...ORDINARY, allow(5, "z.test"), close(5, 9000, 1)]));
    expect(await page.textContent("h1")).toBe("Locked: 3 attempts refused");
    expect(await page.textContent("#timeline rect.refused")).toContain("3 refused");
    expect(await page.locator("#refusals .entry").allTextContents()).toEqual(["b.test"]);
    expect(await page.locator("#policy code").allTextContents()).toEqual(["a.test"]);

    const hosts = () => page.locator("#traffic td:first-child").allTextContents();
    expect(await hosts()).toEqual(["z.test:443", "a.test:443"]);
    await page.getByRole("button", { name: "Sent" }).click();
    expect(await hosts()).toEqual(["a.test:443", "z.test:443"]);

    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    expect(await background()).toBe("rgb(246, 247, 249)");
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await background()).toBe("rgb(14, 17, 22)");
    expect(events).toEqual([]);
  });

  it("keeps markup from a log as text", async () => {
    const text = `"'></title></script><img src=x onerror=console.log(1)>`;
    const entries = [
      start({ image: text, rules: [text], secrets: [{ name: text, hosts: [text] }] }),
      allow(1, text, { rule: text }),
      deny(2, text, { reason: text, method: text, path: text }),
      { type: "policy", action: "add", rule: text, by: text },
    ];
    const { page, events } = await open(writeLog(entries, { runId: text }));
    expect(await page.textContent("#refusals td code")).toBe(`${text}:443`);
    expect([await page.locator("img").count(), await page.locator("script").count(), events]).toEqual([0, 1, []]);
  });

  it("leads with a broken chain", async () => {
    const { file } = writeLog();
    writeFileSync(file, readFileSync(file, "utf8").replace("b.test", "c.test"));
    const { page } = await open({ file });
    expect(await page.textContent("h1")).toBe("This log was altered");
    expect(await page.textContent(".problems")).toContain("Line 3");
  });
});

describe("the verdict", () => {
  it.each([
    [[start(), allow(1, "a.test")], "Locked: nothing refused"],
    [[start({ mode: "learn" }), learn(1, "a.test")], "Not locked"],
    [[start({ network: "open", mode: undefined })], "Not locked, and not watched"],
    [[start({ network: "machine-only" })], "Locked to the user's machine"],
  ])("calls no run locked that was not: %#", async (entries, headline) => {
    expect(conclusionOf(await digestLog(writeLog(entries))).headline).toBe(headline);
  });

  it("is that of a file's least locked run", async () => {
    const { file } = writeLog([start({ mode: "learn" })]);
    expect(conclusionOf(await digestLog(writeLog(ORDINARY, { file, runId: "run2" }))).headline).toBe("Not locked");
  });
});

it("keeps every verdict on a timeline of bounded size", () => {
  const timeline = new Timeline();
  for (let hour = 0; hour < 1000; hour++) timeline.add(hour * 3_600_000, 2, 1);
  expect(timeline.slots.length).toBeLessThanOrEqual(128);
  expect(timeline.slots.reduce((sum, { allowed, refused }) => sum + allowed + refused, 0)).toBe(3000);
});
