import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Commands } from './controls/commands.js';
import { PROCESS } from './data/endpoint.js';
import type { Feed, Seen } from './data/feed.js';
import { keyOf, partsOf } from './data/parts.js';
import { Demo } from './demo.js';
import { FleetBoard } from './fleet/fleet-board.js';
import { Health } from './health.js';
import { PartList } from './parts/part-list.js';
import { PartView } from './parts/part-view.js';
import { Text, timeOfDay } from './text.js';
import { Timeline } from './timeline.js';
import { TokenForm } from './token-form.js';

export function App({ feed }: { feed: Feed }): VNode {
  const [view, setView] = useState(feed.view);
  useEffect(() => void feed.follow(setView), [feed]);
  const { link, seen, fleet } = view;
  const time = (seen?.status ?? fleet)?.time;
  const refresh = (): void => feed.refresh();
  return (
    <Commands onDone={refresh}>
      <header class="masthead">
        <svg viewBox="0 0 24 24" aria-hidden="true">
          <rect width="24" height="24" rx="6" />
          <path d="M4 8h5c4 0 2 5 6 5h5M4 13h3c4 0 2 5 6 5h7" />
        </svg>
        <h1>weirgate</h1>
        <p class="hint">
          {PROCESS === null ? (
            location.host
          ) : (
            <>
              <a href={location.pathname}>Fleet</a> / <Text>{PROCESS}</Text>
            </>
          )}
        </p>
        {link === 'live' && time && <span class="hint live">Live, {timeOfDay(time)}</span>}
      </header>
      <main class={link}>
        <Health view={view} />
        {link === 'locked' ? (
          <TokenForm view={view} onEntered={refresh} />
        ) : fleet ? (
          <FleetBoard fleet={fleet} />
        ) : (
          seen && <Board seen={seen} />
        )}
      </main>
    </Commands>
  );
}

function Board({ seen }: { seen: Seen }): VNode {
  const fragment = useFragment();
  const parts = partsOf(seen.status);
  const chosen = parts.find((part) => keyOf(part) === fragment) ?? parts[0];
  return (
    <div class="board">
      {seen.demo && <Demo panel={seen.demo} />}
      <div class="column">
        {parts.length !== 1 && <PartList parts={parts} chosen={chosen} findings={seen.status.health.findings} />}
        {chosen && <PartView part={chosen} seen={seen} />}
      </div>
      <aside>
        <Timeline changes={seen.status.changes} />
      </aside>
    </div>
  );
}

function useFragment(): string {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return hash.slice(1);
}
