import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { View } from './data/feed.js';
import { keyOf } from './data/parts.js';
import { Mark, type Tone } from './mark.js';
import { Text, timeOfDay } from './text.js';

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

function verdictOf({ link, seen }: View): [Tone, string] {
  if (link === 'lost') return ['error', 'Connection lost'];
  if (link === 'locked') return ['paused', 'Locked'];
  if (seen === undefined) return ['paused', 'Connecting'];
  return [seen.status.health.level, VERDICTS[seen.status.health.level]];
}

function Reasons({ view: { link, problem = '', seen } }: { view: View }): VNode | null {
  if (link === 'lost') {
    return (
      <p>
        <Text>{problem}</Text>. Trying again by itself.
        {seen && ` What you see is from ${timeOfDay(seen.status.time)}.`}
      </p>
    );
  }
  if (link === 'locked') return <p>This endpoint shows nothing without its token.</p>;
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
