// Draws a terminal's screen as SVG, for the README.
import { writeFileSync } from "node:fs";
import headless from "@xterm/headless";

export const COLUMNS = 120;
const [CELL_WIDTH, LINE_HEIGHT, MARGIN] = [7.85, 17, 16];
const PALETTE = ["#484f58", "#ff7b72", "#3fb950", "#d29922", "#58a6ff", "#bc8cff", "#39c5cf", "#b1bac4", "#6e7681"];

function styleOf(cell): string {
  const colour = cell.isFgPalette() && PALETTE[cell.getFgColor()];
  return [colour && ` fill="${colour}"`, cell.isBold() && ' font-weight="bold"', cell.isDim() && ' fill-opacity=".6"']
    .filter(Boolean)
    .join("");
}

function spansOf(line): string {
  const spans: { style: string; text: string }[] = [];
  for (let column = 0; column < line.translateToString(true).length; column++) {
    const cell = line.getCell(column);
    if (spans.at(-1)?.style !== styleOf(cell)) spans.push({ style: styleOf(cell), text: "" });
    spans.at(-1).text += cell.getChars() || " ";
  }
  const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(" ", "\u00a0");
  return spans.map(({ style, text }) => `<tspan${style}>${escaped(text)}</tspan>`).join("");
}

/** `screen` is text with escape codes for its colours. */
export async function pictureOf(screen: string, file: string): Promise<void> {
  const rows = screen.split("\n").length;
  const terminal = new headless.Terminal({ cols: COLUMNS, rows, convertEol: true, allowProposedApi: true });
  await new Promise((resolve) => terminal.write(screen, resolve));
  const lines = Array.from({ length: rows }, (_, row) => spansOf(terminal.buffer.active.getLine(row)));
  const [width, height] = [COLUMNS * CELL_WIDTH + 2 * MARGIN, rows * LINE_HEIGHT + 2 * MARGIN];
  const size = `width="${width}" height="${height}"`;
  const svg = [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${width} ${height}" font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13" fill="#e6edf3">`,
    "<title>A terminal with harness init, an agent's run, harness diff and harness accept</title>",
    `<rect ${size} rx="8" fill="#0d1117"/>`,
    ...lines.map((spans, row) => `<text x="${MARGIN}" y="${MARGIN + 12 + row * LINE_HEIGHT}">${spans}</text>`),
    "</svg>\n",
  ];
  writeFileSync(file, svg.join("\n"));
}
