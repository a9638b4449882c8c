import type { VNode } from 'preact';
import { printable } from '../../src/text/printable.js';
import { capitalised } from '../text.js';

interface Props<Option> {
  label: string;
  options: readonly Option[];
  chosen: Option;
  onChoose: (option: Option) => void;
}

/** Buttons, because with radios an arrow key would apply each option that it passes. */
export function Choice<Option extends string>({ label, options, chosen, onChoose }: Props<Option>): VNode {
  return (
    <div class="choice" role="group" aria-label={printable(label)}>
      {options.map((option) => (
        <button key={option} aria-pressed={option === chosen} onClick={() => onChoose(option)}>
          {capitalised(option)}
        </button>
      ))}
    </div>
  );
}
