import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';

/** Libraries often keep only the text of such an error. */
const OUT_OF_RESOURCES = /\b(EMFILE|ENFILE|ENOBUFS|ENOMEM)\b/;

function says(error: unknown, depth: number = 0): boolean {
  const { code, message, cause } = (error ?? {}) as NodeJS.ErrnoException;
  return OUT_OF_RESOURCES.test(`${code} ${message}`) || (cause != null && depth < 3 && says(cause, depth + 1));
}

/**
 * Whether a connection failed because this process has run out of descriptors or buffers, which says nothing of the
 * other end. A look-up of a name then fails as if the name were unknown, so we also try for a descriptor ourselves.
 */
export function isOwnShortage(error: unknown): boolean {
  if (says(error)) return true;
  try {
    closeSync(openSync(devNull, 'r'));
    return false;
  } catch (ourOwn) {
    return says(ourOwn);
  }
}

/** How many files and sockets this process may have open. Windows sets no such limit. */
export function maxDescriptors(): number {
  const report = process.report as typeof process.report & { excludeNetwork?: boolean };
  const { excludeNetwork } = report;
  // Otherwise it looks up the name of every peer.
  report.excludeNetwork = true;
  const { userLimits } = report.getReport() as { userLimits?: { open_files: { soft: number | 'unlimited' } } };
  report.excludeNetwork = excludeNetwork ?? false;
  return Number(userLimits?.open_files.soft) || Infinity;
}
