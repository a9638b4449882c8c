import type { VNode } from 'preact';
import type { DemoPanel } from '../src/demo/panel.js';
import { printable } from '../src/text/printable.js';
import { useSend } from './controls/commands.js';
import { Text } from './text.js';

export function Demo({ panel }: { panel: DemoPanel }): VNode {
  const send = useSend();
  return (
    <section class="card demo" aria-label="Demo">
      <p>
        <strong>Demo</strong> <Text>{panel.intro}</Text>
      </p>
      <div class="groups">
        {panel.groups.map(({ label, actions }, groupIndex) => (
          // A button keeps its place, and so the focus, when Kill turns into Start.
          <div key={groupIndex} role="group" aria-label={printable(label)}>
            <span class="hint">
              <Text>{label}</Text>
            </span>
            <div class="actions">
              {actions.map(({ id, label, active, disabled }, index) => (
                <button
                  key={index}
                  aria-pressed={active}
                  aria-disabled={disabled}
                  onClick={() => !disabled && send('demo', { id })}
                >
                  <Text>{label}</Text>
                </button>
              ))}
            </div>
          </div>
        ))}
      </div>
      <p class="note" title={printable(panel.note)}>
        <Text>{panel.note}</Text>
      </p>
    </section>
  );
}
