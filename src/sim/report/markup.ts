/** HTML and SVG in which every value is escaped, unless it is markup itself. */
import { printable } from '../../text/printable.js';

export class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type Content = string | number | Markup | false | readonly Content[];

export function markup(parts: TemplateStringsArray, ...values: readonly Content[]): Markup {
  return new Markup(parts.reduce((text, part, i) => text + written(values[i - 1]!) + part));
}

function written(content: Content): string {
  if (content === false) return '';
  if (content instanceof Markup) return content.text;
  // A hundredth of a pixel or of a percent is finer than any screen.
  if (typeof content === 'number') return String(Number(content.toFixed(2)));
  if (typeof content !== 'string') return content.map(written).join('');
  return printable(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
