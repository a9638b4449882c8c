/** The demo's buttons: how each looks now, and what it does. */
import { Problem } from '../admin/problem.js';
import { readJson, type Routes } from '../admin/routes.js';
import { section, text } from '../config/options.js';
import { shown } from '../text/shown.js';
import type { OperatedFleet } from './operated-fleet.js';
import type { OperatedNode } from './operated-node.js';
import type { DemoAction, DemoPanel } from './panel.js';
import type { Shop } from './shop.js';
import type { Visitors } from './visitors.js';

export interface Scene {
  readonly fleet: OperatedFleet;
  readonly visitors: Visitors;
  readonly shop: Shop;
}

interface Group {
  readonly label: string;
  readonly actions: readonly (DemoAction & { readonly press: () => unknown })[];
}

/** The fleet takes 100 calls a second. A rush fits only without recommendations, and a flood does not fit at all. */
export const VISITORS_PER_SECOND = { Light: 10, Normal: 25, Rush: 80, Flood: 300 } as const;

const INTRO =
  'Visitors come to "shop", a guarded server. Each visit makes one call to "orders", a cluster of four real ' +
  'processes, and a second while recommendations are on. Break a node, deploy, or raise the load, and watch what ' +
  'weirgate does and why.';

const PRESS = section<{ id: string }>({ id: text() }, ['id']);

export function demoRoutes(scene: Scene): Routes {
  // JSON leaves each button's function out.
  const panel = (): DemoPanel => ({ intro: INTRO, note: noteOn(scene), groups: groupsOf(scene) });
  return {
    'GET /demo': panel,
    async 'POST /demo'({ request }) {
      const { id } = PRESS.read(await readJson(request), []);
      const button = groupsOf(scene)
        .flatMap(({ actions }) => actions)
        .find((each) => each.id === id);
      if (button === undefined) throw new Problem(400, `There is no action ${shown(id)}`);
      // The page may be a moment behind, so a press that comes too late is no mistake.
      if (!button.disabled) button.press();
      return panel();
    },
  };
}

function noteOn({ fleet: { nodes }, visitors, shop }: Scene): string {
  const capacity = Math.round(nodes.reduce((sum, node) => sum + node.capacityPerSecond, 0));
  const needed = visitors.perSecond * shop.callsPerVisit;
  const summary = `${visitors.perSecond} visitors a second need ${needed} calls, and the nodes can serve ${capacity}.`;
  return [summary, ...[shop, ...nodes].flatMap(({ failure }) => failure ?? [])].join(' ');
}

function groupsOf({ fleet, visitors }: Scene): Group[] {
  return [loadGroup(visitors), fleetGroup(fleet), ...fleet.nodes.map(nodeGroup)];
}

function loadGroup(visitors: Visitors): Group {
  return {
    label: 'Visitors',
    actions: Object.entries(VISITORS_PER_SECOND).map(([name, perSecond]) => ({
      id: `load-${name.toLowerCase()}`,
      label: `${name} ${perSecond}/s`,
      active: visitors.perSecond === perSecond,
      press: () => visitors.arriveAt(perSecond),
    })),
  };
}

function fleetGroup(fleet: OperatedFleet): Group {
  const states = fleet.nodes.map(({ state }) => state);
  return {
    label: 'All nodes',
    actions: [
      {
        id: 'kill-all',
        label: 'Kill all',
        disabled: states.every((state) => state === 'down'),
        press: () => fleet.killAll(),
      },
      { id: 'start-all', label: 'Start all', disabled: !states.includes('down'), press: () => fleet.startAll() },
      {
        id: 'deploy-all',
        label: 'Rolling deploy',
        active: fleet.isDeploying,
        disabled: fleet.isDeploying || !states.includes('up'),
        press: () => fleet.deploy(),
      },
    ],
  };
}

function nodeGroup(node: OperatedNode, index: number): Group {
  const { state } = node;
  const number = index + 1;
  const disabled = state !== 'up';
  return {
    label: new URL(node.address).host,
    actions: [
      { id: `kill-${number}`, label: 'Kill', disabled: state === 'down', press: () => node.kill() },
      { id: `start-${number}`, label: 'Start', disabled: state !== 'down', press: () => node.start() },
      { id: `slow-${number}`, label: 'Slow', active: node.has('slow'), disabled, press: () => node.toggle('slow') },
      {
        id: `break-${number}`,
        label: 'Break',
        active: node.has('broken'),
        disabled,
        press: () => node.toggle('broken'),
      },
      {
        id: `redeploy-${number}`,
        label: 'Redeploy',
        active: state === 'draining',
        disabled,
        press: () => node.redeploy(),
      },
    ],
  };
}
