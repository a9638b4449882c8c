/** Reads a YAML or JSON file as people save it. A mistake is reported with the file's name and its line. */
import { numeralAdvice } from '../numerals.js';
import { OptionError } from '../options.js';
import { shown } from '../../text/shown.js';
import { type DataKind, DataText, TextError } from './data-text.js';
import { FileError, readText } from './read.js';

/** Where the problem of an `OptionError` shows the option's value. */
const SHOWN_VALUE = /(?<=but is |but names |is not an address: |cannot be used: )(?:"(?:[^"\\]|\\.)*"|\S+$)/;

export class DataFile {
  readonly #path: string;
  readonly #text: DataText;

  constructor(path: string, kind: DataKind, text: string = readText(path)) {
    this.#path = path;
    try {
      this.#text = new DataText(text, kind);
    } catch (error) {
      throw error instanceof TextError ? new FileError(`${path}:${error.line}: ${error.message}`) : error;
    }
  }

  read<T>(check: (data: unknown) => T): T {
    try {
      return check(this.#text.data);
    } catch (error) {
      throw this.located(error);
    }
  }

  /** Gives an error about an option the line of that option. */
  located(error: unknown): unknown {
    if (!(error instanceof OptionError)) return error;
    const { line, value, unexpanded } = this.#text.placeOf(error.path);
    // What the file takes from elsewhere is likely a secret.
    const message =
      unexpanded === undefined
        ? error.message
        : error.message.replace(SHOWN_VALUE, () => `the value of ${shown(unexpanded)}`);
    const isRefused = typeof value === 'string' && error.problem.endsWith(`but is ${shown(value)}`);
    const advice = isRefused ? numeralAdvice(value) : undefined;
    return new FileError(`${this.#path}:${line}: ${message}${advice ? `. ${advice}` : ''}`);
  }
}
