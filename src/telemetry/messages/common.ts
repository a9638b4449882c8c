/** The sentences for the events that several kinds of part have. */
import { BREAKER_STATES, type BreakerEvent } from '../../policy/breaker/circuit.js';
import { counted, percent, timeSpan } from '../../text/numbers.js';
import { messageOf } from '../../text/printable.js';
import type { ThrottleEvent } from '../../policy/throttle.js';
import type { RegistryEvents } from '../../discovery/reconnect.js';
import type { Message, Messages } from '../event-log.js';

/** For something that begins, which is worth a warning, and ends. */
export function onAndOff<Event extends { readonly active: boolean }>(
  began: (event: Event) => string,
  ended: (event: Event) => string,
): Message<Event> {
  return {
    states: ['on', 'off'],
    tell: (event) => (event.active ? ['on', 'warn', began(event)] : ['off', 'info', ended(event)]),
  };
}

export const COMMON_MESSAGES: Messages<RegistryEvents & { observing: { readonly active: boolean } }> = {
  registry: {
    states: ['reachable', 'unreachable'],
    tell: ({ registry, reachable, error }) =>
      reachable
        ? ['reachable', 'info', `${registry} is followed again`]
        : ['unreachable', 'warn', `${registry} cannot be followed: ${messageOf(error)}`],
  },
  unreadable: {
    states: ['ignored'],
    tell: ({ registry, problem }) => ['ignored', 'warn', `${registry} holds something that is ignored. ${problem}`],
  },
  observing: onAndOff(
    () => 'observe-only mode is on',
    () => 'observe-only mode is off',
  ),
};

const acceptance = ({ evidence: { accepted, calls } }: ThrottleEvent): string =>
  `${accepted} of the last ${calls} were accepted`;

export const THROTTLE_MESSAGE = onAndOff<ThrottleEvent>(
  (event) =>
    `the throttle holds back ${percent(event.evidence.refusalRate)} of ${event.criticality} calls: ${acceptance(event)}`,
  (event) => `${event.criticality} calls pass again: ${acceptance(event)}`,
);

export const BREAKER_MESSAGE: Message<BreakerEvent> = {
  states: BREAKER_STATES,
  tell(event) {
    const { to, openMs } = event;
    const state = openMs === undefined ? to : `${to} for ${timeSpan(openMs)}`;
    return [to, to === 'open' ? 'warn' : 'info', `the breaker is ${state}: ${breakerCause(event)}`];
  },
};

function breakerCause({ cause, evidence }: BreakerEvent): string {
  if (cause === 'held') return 'an operator holds it so';
  if (cause === 'released') return 'an operator released it';
  if (evidence === undefined) return 'its open time is over';
  const { calls, failures, slow } = evidence;
  const judged = counted(calls, cause.startsWith('trials') ? 'trial' : 'call');
  return `${failures} of its last ${judged} failed${slow > 0 ? `, and ${slow} took too long` : ''}`;
}
