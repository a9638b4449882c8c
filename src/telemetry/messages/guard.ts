/** The sentences for a guard's events. */
import { counted, percent, timeSpan } from '../../text/numbers.js';
import { messageOf } from '../../text/printable.js';
import { withoutAddressSecrets } from '../../text/secrets.js';
import type { RegistryEvents } from '../../discovery/reconnect.js';
import { DRAIN_PHASES, type PhaseEvent } from '../../guard/drain.js';
import type { FeatureEvent, SignalEvidence } from '../../guard/features/feature-switch.js';
import type { Load } from '../../guard/gate.js';
import type { OwnBreakerEvents } from '../../guard/breaker/gate.js';
import { OWN_BREAKER_STATES, type OwnBreakerEvent } from '../../guard/breaker/server-breaker.js';
import type { Messages } from '../event-log.js';
import { COMMON_MESSAGES, onAndOff } from './common.js';

export interface GuardChanges extends OwnBreakerEvents, RegistryEvents {
  /** A switch or an operator turned observe-only mode on or off. */
  observing: { readonly active: boolean };
  /** Admission began or ceased to refuse what the server cannot take. */
  shedding: { readonly active: boolean; readonly evidence: Load };
  /** The drain reached its next phase. */
  phase: PhaseEvent;
  /** A feature's causes or its hold changed. */
  feature: FeatureEvent;
}

export const GUARD_MESSAGES: Messages<GuardChanges> = {
  ...COMMON_MESSAGES,
  phase: {
    states: DRAIN_PHASES.filter((phase) => phase !== 'serving'),
    tell: (event) => [event.phase, 'info', phaseChange(event)],
  },
  shedding: onAndOff(
    ({ evidence }) => `overloaded, and shedding requests: ${queue(evidence)}`,
    ({ evidence }) => `no longer shedding: ${queue(evidence)}`,
  ),
  breaker: {
    states: OWN_BREAKER_STATES,
    tell: (event) => [event.state, event.state === 'tripped' ? 'warn' : 'info', `the breaker ${breakerChange(event)}`],
  },
  dependency: {
    states: ['up', 'down'],
    tell: ({ name, up, failures = 1, error }) =>
      up
        ? ['up', 'info', `dependency ${withoutAddressSecrets(name)} is up: its probe passed`]
        : [
            'down',
            'warn',
            `dependency ${withoutAddressSecrets(name)} is down after ${counted(failures, 'failed probe')}: ${messageOf(error)}`,
          ],
  },
  feature: {
    states: ['on', 'off'],
    tell(event) {
      const state = event.enabled ? 'on' : 'off';
      return [
        state,
        event.enabled ? 'info' : 'warn',
        `feature ${withoutAddressSecrets(event.name)} is ${state}: ${featureCause(event)}`,
      ];
    },
  },
};

function queue({ waiting, longestWaitMs, running }: Load): string {
  return `${waiting} waiting${waiting > 0 ? ` for up to ${timeSpan(longestWaitMs)}` : ''}, ${running} running`;
}

function phaseChange({ phase, afterMs, cut }: PhaseEvent): string {
  if (phase === 'notice') return 'the drain began: callers are told to go elsewhere, and are still served';
  if (cut === undefined) return `the drain's notice ended after ${timeSpan(afterMs)}: running requests finish`;
  const losses = `${counted(cut.requests, 'request')} and ${counted(cut.upgrades, 'tunnel')}`;
  return `the drain ended after ${timeSpan(afterMs)}, and cut ${cut.requests + cut.upgrades > 0 ? losses : 'nothing'}`;
}

function breakerChange({ state, cause, share, hold, openMs = 0, evidence }: OwnBreakerEvent): string {
  if (hold !== 'auto') return `is ${state}: an operator holds it ${hold}`;
  if (state !== 'tripped') return `is ${state}, and lets ${percent(share)} of requests through`;
  if (evidence === undefined) return 'is tripped: a dependency is down';
  const { bad, requests, allowed } = evidence;
  const fault = cause === 'latency' ? 'took too long' : 'failed';
  return `is tripped for ${timeSpan(openMs)}: ${bad} of the last ${counted(requests, 'request')} ${fault}, and ${percent(allowed)} may`;
}

function featureCause({ enabled, hold, evidence }: FeatureEvent): string {
  if (hold !== 'auto') return 'an operator holds it so';
  if (evidence.length === 0) return 'nothing speaks against it';
  return `${enabled ? 'only observed: ' : ''}${evidence.map(signalText).join('; ')}`;
}

function signalText(evidence: SignalEvidence): string {
  switch (evidence.kind) {
    case 'pressure':
      return `the server is pressed, with ${queue(evidence)}`;
    case 'latency':
      return `${evidence.slow} of ${counted(evidence.requests, 'request')} took over ${timeSpan(evidence.latencyMs)}`;
    case 'dependency':
      return `dependency ${withoutAddressSecrets(evidence.dependency)} is down`;
    case 'cluster':
      return 'a cluster that it follows is pressed';
    case 'predicate':
      return 'its own test says so';
  }
}
