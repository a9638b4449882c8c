import { shown } from '../text/shown.js';

/** Whether `WEIRGATE_OBSERVE_ONLY` is on. A value that is neither on nor off throws, or a typo would go unseen. */
export function observeOnlyByEnvironment(): boolean {
  const value = process.env['WEIRGATE_OBSERVE_ONLY']?.trim() ?? '';
  if (/^(1|true|yes|on)$/i.test(value)) return true;
  if (/^(0|false|no|off|)$/i.test(value)) return false;
  throw new TypeError(
    `WEIRGATE_OBSERVE_ONLY must be 1, true, yes or on, or 0, false, no or off, but is ${shown(value)}`,
  );
}

export function isInKubernetes(): boolean {
  return Boolean(process.env['KUBERNETES_SERVICE_HOST']);
}
