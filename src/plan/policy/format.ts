/** The format of policy.yaml. It means the same for every user, so it takes no variable and reads no other file. */
import { isAbsolute } from "node:path";
import { parseException } from "../../../gateway/policy/cooldown-rule.js";
import { EntryError, parseRule, type Rule } from "../../../gateway/policy/index.js";
import { parseCollectorUrl, parseHeaders } from "../../audit/otlp.js";
import { parsePrice, readBudget } from "../../egress/budget.js";
import { refuseFileName, shown, splitEntries } from "../../egress/entries.js";
import { findPreset, presetNames } from "../../egress/presets.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { decodeText } from "../../host/text-file.js";
import { YamlDocument } from "../../spec/file/document.js";
import { API_VERSION, FileFormat, valueAt } from "../../spec/file/format.js";
import { described, type JsonSchema, type KeyPath, listOf, type Reader, type Shape } from "../../spec/shapes.js";
import * as is from "../../spec/values.js";
import { parseUploadLimits, readUpstreamProxy } from "../input/egress.js";
import type { CompanyPolicy, PolicySettings } from "./policy.js";

type Key<Value> = [path: string, shape: Shape<Value>, description: string];

/** One item of a list of hosts, with its place for errors. */
interface ListItem {
  text: string;
  path: KeyPath;
}

const url = checked(is.word, (text) => parseCollectorUrl(text, "the value"));
const absolutePath = checked(is.word, requireAbsolute);
const pathOrHome = checked(is.word, (path) => requireAbsolute(path.replace(/^~(\/|$)/, "/")));
const uploadCap = checked(is.word, (cap) => parseUploadLimits([cap]));
const proxy = checked(is.word, (text) => readUpstreamProxy(text, {}));
const server = checked(is.word, (text) => readBudget({ maxTokens: 1, meter: [text] }, {}, []));
const header = checked(is.word, (pair) => parseHeaders([pair], "the value"));
const listItems = listOf<ListItem>({
  noun: is.anyText.noun,
  fits: is.anyText.fits,
  schema: is.anyText.schema,
  read: (written, path, reader) => ({ text: is.anyText.read(written, path, reader), path }),
});

const KEYS: { [Name in keyof PolicySettings]-?: Key<NonNullable<PolicySettings[Name]>> } = {
  cooldown: ["spec.egress.cooldown", is.age, "The least cooldown of any run."],
  cooldownExcept: [
    "spec.egress.cooldownExcept",
    listOf(checked(is.word, parseException)),
    "The most that is excepted.",
  ],
  npmRegistries: ["spec.egress.registries.npm", listOf(url), "Mirrors that a cooldown covers."],
  pypiRegistries: ["spec.egress.registries.pypi", listOf(url), "Mirrors that a cooldown covers."],
  cratesRegistries: ["spec.egress.registries.crates", listOf(url), "Sparse indexes that a cooldown covers."],
  maxUpload: ["spec.egress.maxUpload", listOf(uploadCap), "SIZE for a whole run, or HOST=SIZE."],
  upstreamProxy: ["spec.egress.upstreamProxy", proxy, "The parent proxy of every run. Without it there is none."],
  noProxy: ["spec.egress.noProxy", listOf(is.word), "Hosts that are dialled without that proxy, as in NO_PROXY."],
  allowGatewayNetwork: ["spec.egress.allowGatewayNetwork", is.toggle, "Let runs use --gateway-network."],
  draft: ["spec.sandbox.draft", is.toggle, "Every run works on a copy, and writes to no other folder."],
  forbiddenMounts: ["spec.sandbox.forbiddenMounts", listOf(pathOrHome), "Paths that no sandbox may see."],
  allowBuilds: ["spec.sandbox.allowBuilds", is.toggle, "Let runs build a project's image, on an open network."],
  memory: ["spec.sandbox.memory", is.memorySize, "The most memory of any run."],
  cpus: ["spec.sandbox.cpus", is.cpuCount, "The most CPU time of any run, in cores."],
  maxProcesses: ["spec.sandbox.maxProcesses", is.processCount, "The most processes and threads of any run."],
  timeoutMs: ["spec.timeout", checked(is.timeLimit, is.checkTimeout), "The longest that a run or session lasts."],
  maxTokens: ["spec.budget.maxTokens", is.amount, "The most model tokens of any run."],
  budgetUsd: ["spec.budget.usd", is.amount, "The most that any run's model calls cost, in US dollars."],
  prices: ["spec.budget.prices", listOf(checked(is.word, parsePrice)), "Prices, as in --price."],
  meter: ["spec.budget.meter", listOf(server), "More model servers whose calls count."],
  imageRegistry: ["spec.images.registry", is.word, "The one value that HARNESS_REGISTRY may have."],
  imageTag: ["spec.images.tag", is.word, "The one value that HARNESS_IMAGE_TAG may have."],
  baseImage: ["spec.images.base", is.word, "The one value that HARNESS_BASE_IMAGE may have."],
  podImage: ["spec.images.pod", is.word, "The one value that HARNESS_POD_IMAGE may have."],
  logFolder: ["spec.output.logFolder", absolutePath, "The folder for every run's log, as RUN.jsonl."],
  otlp: ["spec.output.otlp", url, "The OTLP/HTTP address of the collector that gets every record."],
  otlpHeaders: ["spec.output.otlpHeaders", listOf(header), "NAME=VALUE for the collector, percent-encoded."],
  signKey: ["spec.output.signKey", absolutePath, "A private key in PEM, which signs every log."],
};

/** Each of these would do nothing without one of the others. */
const NEEDS: Partial<Record<keyof PolicySettings, (keyof PolicySettings)[]>> = {
  cooldownExcept: ["cooldown"],
  noProxy: ["upstreamProxy"],
  prices: ["maxTokens", "budgetUsd"],
  meter: ["maxTokens", "budgetUsd"],
  otlpHeaders: ["otlp"],
};

const FORMAT = new FileFormat({
  kind: "Policy",
  header: `A policy starts with "apiVersion: ${API_VERSION}" and "kind: Policy". Its rules go under "spec:".`,
  required: ["apiVersion", "kind", "spec"],
  keys: {
    "metadata.name": is.word,
    "spec.egress.allow": described(listItems, "The most that any run may reach: entries and preset:NAME."),
    "spec.egress.deny": described(listItems, "What no run may reach, written like ! entries without the !."),
    ...Object.fromEntries(
      Object.values<Key<unknown>>(KEYS).map(([path, shape, about]) => [path, described(shape, about)]),
    ),
  },
});

export function policySchema(): JsonSchema {
  return { $schema: "http://json-schema.org/draft-07/schema#", title: "harness policy", ...FORMAT.schema };
}

export function parsePolicy(path: string, bytes: Uint8Array): Omit<CompanyPolicy, "sha256"> {
  // No parse cache: it lies in the user's own folder, where it could be edited.
  const document = new YamlDocument(path, "policy", decodeText(bytes));
  const reader = FORMAT.readerOf(document, (written) => written);
  const file = FORMAT.read(document.values(refuseUnreadable), reader);
  const settings: PolicySettings = Object.fromEntries(
    Object.entries(KEYS).map(([name, [key]]) => [name, valueAt(file, key)]),
  );
  for (const [name, others] of Object.entries(NEEDS) as [keyof PolicySettings, (keyof PolicySettings)[]][]) {
    if (settings[name] === undefined || others.some((other) => settings[other] !== undefined)) continue;
    throw reader.error(KEYS[name][0].split("."), `needs ${others.map((other) => KEYS[other][0]).join(" or ")}`);
  }
  const allowed = valueAt<ListItem[]>(file, "spec.egress.allow");
  const rules = [
    ...rulesOf(allowed ?? [], parseRule, reader),
    ...rulesOf(valueAt(file, "spec.egress.deny") ?? [], parseDenial, reader),
  ];
  const texts = (wanted: Rule["effect"]): string[] => [
    ...new Set(rules.filter(({ effect }) => effect === wanted).map(({ text }) => text)),
  ];
  return { ...settings, ceiling: { allow: allowed && texts("allow"), deny: texts("deny") } };
}

function refuseUnreadable(text: string): string {
  if (text.includes("${")) throw invalidInput("a policy takes no variables.", "Write the value out.");
  if (/[\0\uFFFD]/.test(text)) throw invalidInput("a character here is not valid UTF-8.", "Save the file as UTF-8.");
  return text;
}

function parseDenial(text: string): Rule {
  return parseRule(text.replace(/^!?/, "!"));
}

function rulesOf(items: ListItem[], parse: (entry: string) => Rule, reader: Reader): Rule[] {
  const rules: Rule[] = [];
  for (const { text: item, path } of items) {
    for (const { text } of splitEntries(item)) {
      try {
        rules.push(...expand(text).map(parse));
      } catch (error) {
        if (!(error instanceof EntryError)) throw error;
        throw reader.error(path, `has the entry "${shown(text)}", which is not valid: ${error.message}`, error.fix);
      }
    }
  }
  return rules;
}

/** A preset is only its shipped hosts. In a run, `preset:npm` adds the user's own registry, and `auto` follows keys. */
function expand(entry: string): string[] {
  const [, name] = /^preset:(.*)/i.exec(entry) ?? [];
  if (name === undefined) {
    refuseFileName(entry);
    return [entry];
  }
  const preset = findPreset(name);
  if (preset) return preset.rules;
  throw new EntryError("there is no such preset", `Choose from: ${presetNames().join(", ")}.`);
}

function requireAbsolute(path: string): void {
  if (!isAbsolute(path)) throw invalidInput("the path is not absolute.", "Start it with /.");
  if (/[*?]/.test(path)) throw invalidInput("a path takes no wildcard.", "Name the folder that holds them all.");
}

/** Has the parser that a run would use check a value now, so that a fault names its line. */
function checked<Value>(shape: Shape<Value>, parse: (value: Value) => unknown): Shape<Value> {
  return {
    ...shape,
    read(written, path, reader) {
      const value = shape.read(written, path, reader);
      try {
        parse(value);
      } catch (error) {
        if (!(error instanceof HarnessError || error instanceof EntryError)) throw error;
        throw reader.error(path, `is not valid: ${error.message.replace(/\.$/, "")}`, error.fix);
      }
      return value;
    },
  };
}
