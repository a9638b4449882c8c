import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { View } from './data/feed.js';
import { keyOf } from './data/parts.js';
import { Mark, type Tone } from './mark.js';
import { capitalised, Text, timeOfDay } from './text.js';

const VERDICTS = { ok: 'Healthy', warn: 'Degraded', error: 'Unhealthy' };
const MAX_FINDINGS = 100;

export function Health({ view }: { view: View }): VNode {
  const [tone, verdict] = verdictOf(view);
  useEffect(() => {
    document.title = `${verdict} - weirgate`;
  }, [verdict]);
  return (
    <section class={`health ${tone}`} aria-label="Health">
      <h2 aria-live="polite">
        <Mark tone={tone} />
        {verdict}
      </h2>
      <Reasons view={view} />
    </section>
  );
}

function verdictOf({ link, seen, fleet }: View): [Tone, string] {
  if (link === 'lost') return ['error', 'Connection lost'];
  if (link === 'locked') return ['paused', 'Locked'];
  const level = (seen?.status.health ?? fleet)?.level;
  return level === undefined ? ['paused', 'Connecting'] : [level, VERDICTS[level]];
}

function Reasons({ view: { link, problem = '', seen, fleet } }: { view: View }): VNode | null {
  if (link === 'lost') {
    const time = (seen?.status ?? fleet)?.time;
    return (
      <p>
        <Text>{problem}</Text>. Trying again by itself.
        {time && ` What you see is from ${timeOfDay(time)}.`}
      </p>
    );
  }
  if (link === 'locked') return <p>This endpoint shows nothing without its token.</p>;
  if (fleet !== undefined) {
    const sentences = fleet.findings.map((finding) => `${capitalised(finding)}.`).join(' ');
    return (
      <p>
        <Text>{sentences || 'Every process answers, and none is in trouble.'}</Text>
      </p>
    );
  }
  if (seen === undefined) return null;
  const { findings } = seen.status.health;
  if (findings.length === 0) return <p>Nothing is out, overloaded or switched off.</p>;
  return (
    <ul>
      {findings.slice(0, MAX_FINDINGS).map((finding, index) => (
        // Their wording changes by the second, so only their place can keep the focus on one.
        <li key={index}>
          <Mark tone={finding.level} isNamed />
          <span>
            <a href={`#${keyOf(finding)}`}>
              <Text>{finding.name}</Text>
            </a>
            {' · '}
            <Text>{finding.message}</Text>
          </span>
        </li>
      ))}
    </ul>
  );
}
