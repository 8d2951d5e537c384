/**
 * Loads the parts of the CLI with the bytecode that the build made for them, since compiling them takes a fifth of a
 * short run. The bytecode lies in the package, beside the code: a sandbox may be able to write to a cache folder.
 */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

const PARTS = import.meta.dirname;
/** Bytecode fits only the Node that made it. Any other compiles the source as usual. */
const COMPILED = join(PARTS, "compiled", `${process.version}-${process.platform}-${process.arch}`);

/** Returns a `require` for which `./NAME` is a part. */
export function partLoader(): (name: string) => unknown {
  const modules = new Map<string, { exports: unknown }>();
  return function load(name: string): unknown {
    if (!name.startsWith("./")) return require(name);
    let module = modules.get(name);
    if (!module) {
      module = { exports: {} };
      modules.set(name, module);
      scriptOf(name).runInThisContext()(module.exports, load, module, join(PARTS, name), PARTS);
    }
    return module.exports;
  };
}

export function scriptOf(name: string): Script {
  const source = readFileSync(join(PARTS, name));
  const wrapped = `(function(exports,require,module,__filename,__dirname){${source}\n})`;
  // The bytecode holds the name, so it must not tell where the package was built.
  return new Script(wrapped, { filename: `harness/dist/${name}`, cachedData: bytecodeOf(name, source) });
}

/** V8 checks only the length of the source, so the file begins with a copy of it. */
export function saveBytecode(name: string, script: Script): void {
  mkdirSync(COMPILED, { recursive: true });
  const content = Buffer.concat([readFileSync(join(PARTS, name)), script.createCachedData()]);
  writeFileSync(join(COMPILED, `${name}.bin`), content);
}

function bytecodeOf(name: string, source: Buffer): Buffer | undefined {
  try {
    const saved = readFileSync(join(COMPILED, `${name}.bin`));
    return source.equals(saved.subarray(0, source.length)) ? saved.subarray(source.length) : undefined;
  } catch {
    return undefined;
  }
}
