// Scripts for the lab's model: a list of steps, taken in order.
import { startModel } from "../lab/model.mjs";

export const call = (tool: string, input: unknown) => ({
  tool,
  json: typeof input === "string" ? input : JSON.stringify(input),
});

export function scripted(steps: object[], options: object = {}) {
  const left = [...steps];
  return startModel({ ...options, script: () => left.shift() ?? { text: "Done." } });
}

export const KEY = "sk-test-0123456789abcdef";

/** The env file that points the built-in agent at a server on loopback, and the flags that it needs, for each format. */
export const FORMATS = {
  messages: (port: number) => ({
    env: `ANTHROPIC_API_KEY=${KEY}\nANTHROPIC_BASE_URL=http://localhost:${port}\n`,
    flags: [],
  }),
  responses: (port: number) => ({
    env: `OPENAI_API_KEY=${KEY}\nOPENAI_BASE_URL=http://localhost:${port}/v1\n`,
    flags: [],
  }),
  chat: (port: number) => ({ env: `HARNESS_MODEL_KEY=${KEY}\n`, flags: ["--model-url", `localhost:${port}`] }),
};
