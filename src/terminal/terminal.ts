/** Lines that stay, and on a terminal a status below them that is drawn over. */
import { stripVTControlCharacters } from 'node:util';

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;
const USUAL_ROWS = 24;
/** Most of these take two columns. Counting one too many only clips a line early. */
const WIDE = /[\u1100-\u115f\u2e80-\u{10ffff}\p{Emoji_Presentation}]/u;

export type Paint = (style: keyof typeof STYLES, text: string) => string;

export class Terminal {
  readonly canRedraw: boolean;
  readonly paint: Paint;
  readonly #stream: NodeJS.WriteStream;
  #status: readonly string[] = [];

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    this.canRedraw = stream.isTTY && process.env['TERM'] !== 'dumb';
    const hasColour = this.canRedraw && !process.env['NO_COLOR'] && stream.hasColors();
    this.paint = (style, text) => (hasColour && text !== '' ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text);
  }

  /** The most lines that a status can have, with the cursor below them. What scrolls away cannot be erased. */
  get height(): number {
    return (this.#stream.rows || USUAL_ROWS) - 1;
  }

  print(...lines: readonly string[]): void {
    this.#draw(lines, this.#status);
  }

  showStatus(status: readonly string[]): void {
    if (this.canRedraw) this.#draw([], status);
  }

  #draw(lines: readonly string[], status: readonly string[]): void {
    const erase = this.#status.length === 0 ? '' : `\r\x1b[${this.#status.length}A\x1b[J`;
    this.#status = status;
    const all = [...lines, ...status.map((line) => this.#clip(line))];
    this.#stream.write(erase + all.map((line) => `${line.trimEnd()}\n`).join(''));
  }

  /** A status line that wrapped would take more rows than are erased. */
  #clip(line: string): string {
    const width = this.#stream.columns || Infinity;
    const bare = stripVTControlCharacters(line);
    let columns = 0;
    let kept = '';
    for (const character of bare) {
      if ((columns += WIDE.test(character) ? 2 : 1) >= width) return kept;
      kept += character;
    }
    return line;
  }
}
