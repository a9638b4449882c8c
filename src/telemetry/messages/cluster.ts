/** The sentences for a cluster's events. */
import { type ControlEvents, NODE_STATES, type NodeEvent } from '../../cluster/events.js';
import { ORDERLY } from '../../cluster/nodes/node-set.js';
import type { FailureEvidence } from '../../policy/breaker/failure-detector.js';
import { counted, percent, timeSpan } from '../../text/numbers.js';
import { printable } from '../../text/printable.js';
import type { RegistryEvents } from '../../discovery/reconnect.js';
import type { Level, Messages } from '../event-log.js';
import { COMMON_MESSAGES, onAndOff, THROTTLE_MESSAGE } from './common.js';

export type ClusterChanges = ControlEvents & RegistryEvents;

const CAUSES: Record<NodeEvent['cause'], string> = {
  failing: 'its calls fail',
  'no-success': 'none of its calls succeeds',
  tripped: 'its own breaker has tripped',
  draining: 'it is draining',
  starting: 'it is starting',
  unreachable: 'it takes no connection',
  silent: 'it does not answer',
  unready: 'it failed 2 heartbeats in a row',
  'other-service': 'another service answers there',
  unverified: 'it has yet to pass a heartbeat',
  unlisted: 'it is no longer listed',
  held: 'an operator holds it out',
  released: 'an operator put it back',
  heartbeat: 'it passed a heartbeat',
  'open-time-over': 'its time out is over',
  successes: 'its calls succeed',
  listed: 'it has been listed',
  'other-route': 'a route that has not failed there needs it',
};

export const CLUSTER_MESSAGES: Messages<ClusterChanges> = {
  ...COMMON_MESSAGES,
  node: { states: NODE_STATES, tell: (event) => [event.to, levelOf(event), `${event.address} ${nodeChange(event)}`] },
  list: {
    states: ['believed', 'doubted'],
    tell: ({ listed, kept }) =>
      kept === 0
        ? ['believed', 'info', `the list has ${counted(listed, 'node')}`]
        : ['doubted', 'warn', `the list has ${counted(listed, 'node')}, and ${kept} more are kept while they answer`],
  },
  unavailable: {
    states: ['unavailable'],
    tell: ({ nodes }) => ['unavailable', 'error', `no node can take calls: 0 of ${nodes} are usable`],
  },
  available: {
    states: ['available'],
    tell: ({ address }) => ['available', 'info', `${address} takes calls, so the cluster is available`],
  },
  window: {
    states: ['limited', 'lifted'],
    tell({ route, window, evidence: { latencyMs, queueingMs, running } }) {
      const latency = `it answers in ${timeSpan(latencyMs)}`;
      if (window === null) return ['lifted', 'info', `${nameOf(route)} has no limit again: ${latency}`];
      const why =
        running === 0
          ? 'it starts small'
          : latencyMs === 0
            ? `it has refused calls or left them unanswered, with ${running} under way`
            : `${latency} with ${running} under way, and ${timeSpan(queueingMs)} means a queue`;
      return [
        'limited',
        'info',
        `${nameOf(route)} is limited to ${Number(window.toFixed(1))} at once for each node: ${why}`,
      ];
    },
  },
  route: {
    states: ['avoiding'],
    tell({ route, address, openMs, evidence }) {
      const why = `${evidence.failures} of its last ${counted(evidence.calls, 'call')} there failed${peers(evidence)}`;
      return ['avoiding', 'warn', `${nameOf(route)} avoids ${address} for ${timeSpan(openMs)}: ${why}`];
    },
  },
  throttle: {
    states: THROTTLE_MESSAGE.states,
    tell(event) {
      const [state, level, message] = THROTTLE_MESSAGE.tell(event);
      return [state, level, `for ${event.route === undefined ? 'one tenant' : nameOf(event.route)}, ${message}`];
    },
  },
  recovery: onAndOff(
    ({ evidence: { enough } }) => `metered recovery began: no node is usable, and the load needs ${enough}`,
    ({ evidence: { usable, enough } }) => `metered recovery ended: ${usable} of ${counted(enough, 'node')} are back`,
  ),
};

const nameOf = (route: string): string => `the route ${printable(route)}`;

function levelOf({ from, to, cause }: NodeEvent): Level {
  if (to === 'out') return ORDERLY.has(cause) || cause === 'released' ? 'info' : 'warn';
  return from === to ? 'debug' : 'info';
}

function nodeChange(event: NodeEvent): string {
  const { to, cause, share = 1, openMs = 0 } = event;
  if (cause === 'released') return 'was put back by an operator';
  if (to === 'ramping') return `is ramping, at ${percent(share)} of its share: ${CAUSES[cause]}`;
  if (to !== 'out') return `is ${to === 'trial' ? 'on trial' : 'in service'}: ${CAUSES[cause]}`;
  return `is out${openMs > 0 ? ` for ${timeSpan(openMs)}` : ''}: ${whyOut(event)}`;
}

function whyOut({ from, cause, evidence, silentMs }: NodeEvent): string {
  if (silentMs !== undefined) return `it has not answered for ${timeSpan(silentMs)}`;
  if (evidence === undefined) return CAUSES[cause];
  const { calls, failures, slow = 0, withoutSuccessMs } = evidence;
  if (from === 'trial' && calls === 1) return `its trial failed${peers(evidence)}`;
  const span = cause === 'no-success' && withoutSuccessMs !== undefined ? ` in ${timeSpan(withoutSuccessMs)}` : '';
  return `${failures} of its last ${counted(calls, 'call')} failed${span}${slow > 0 ? `, ${slow} took too long` : ''}${peers(evidence)}`;
}

function peers({ peerFailureRate }: FailureEvidence): string {
  return peerFailureRate === null ? '' : `, peers ${percent(peerFailureRate)}`;
}
