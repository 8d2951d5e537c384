/**
 * An editor renders the agent's text as Markdown, and fetches its images from the user's machine. An address can carry
 * data, so that would be a way past the gateway. A space breaks each image, and each HTML tag that could load something.
 * Code blocks get no exception, because an editor may disagree with us about where one ends.
 */

/**
 * The first character of an image, of a tag whose content can load something, or of a tag with an attribute's value.
 * A tag that is still open after 64 characters is taken to have one.
 */
const LOADS = /!(?=\[)|<(?=style|script|[a-z](?:[^>=]{0,62}=|[^>=]{63}))/gi;

/** An ending that the next piece of text could complete to one of those. */
const OPEN_ENDING = /(?:!|<(?:[a-z][^>=]{0,62})?)$/i;

/** For a whole text. Its ending is broken too, since an editor may join it to the next. */
export function inert(text: string): string {
  const { ready, held } = inertSoFar(text);
  return ready + closed(held);
}

/** Splits streamed text into what is safe whatever follows it, and an ending that must wait for the next piece. */
export function inertSoFar(text: string): { ready: string; held: string } {
  const held = OPEN_ENDING.exec(text)?.[0] ?? "";
  const broken = text.replace(LOADS, (start, at: number) => (at < text.length - held.length ? `${start} ` : start));
  return { ready: broken.slice(0, broken.length - held.length), held };
}

/** Breaks a held ending, so that no later text can complete it. */
export function closed(held: string): string {
  return held.replace(/<(?=[a-z]|$)|!(?=\[|$)/gi, "$& ");
}
