/** The repository of an image reference, in the one spelling that engines print: no tag, digest or Docker Hub prefix. */
export function repositoryOf(reference: string): string {
  return reference
    .replace(/@.*$/, "")
    .replace(/:[^:/]*$/, "")
    .replace(/^(index\.)?docker\.io\//, "")
    .replace(/^library\/(?=[^/]+$)/, "");
}
