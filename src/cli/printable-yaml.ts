import { stringify } from "yaml";
import { printable, printableJson } from "../host/quoting.js";

/** Text with invisible characters is written as a JSON string, which YAML reads too and a terminal only shows. */
export function printableYaml(value: unknown, { forKubectl = false } = {}): string {
  const escaped = {
    tag: "tag:yaml.org,2002:str",
    default: true,
    identify: (item: unknown) =>
      typeof item === "string" && (forKubectl ? item.split("\n") : [item]).some((line) => printable(line) !== line),
    resolve: (text: string) => text,
    stringify: (node: { value: unknown }) => printableJson(node.value),
  };
  // kubectl reads YAML 1.1, in which `no` and `1:30` are not strings.
  const dialect = forKubectl ? { compat: "yaml-1.1", aliasDuplicateObjects: false } : {};
  return stringify(value, { customTags: (tags) => [escaped, ...tags], lineWidth: 0, ...dialect }).trimEnd();
}
