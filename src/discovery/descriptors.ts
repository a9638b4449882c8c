/** Tells the process's own lack of descriptors or ports from news about others. */
import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';

const OWN_LACK: ReadonlySet<unknown> = new Set(['EMFILE', 'ENFILE', 'EADDRNOTAVAIL', 'ENOBUFS']);

/** A client such as `fetch` gives the system's error as the cause of its own. */
export function isOwnLack(thrown: unknown): boolean {
  const error = thrown as { code?: unknown; cause?: { code?: unknown } | null } | null | undefined;
  return OWN_LACK.has(error?.code) || OWN_LACK.has(error?.cause?.code);
}

/** For work that hides the lack: glibc says that a name does not exist when it cannot open its own config. */
export function lackOfDescriptors(): Error | undefined {
  try {
    closeSync(openSync(devNull, 'r'));
    return undefined;
  } catch (error) {
    return isOwnLack(error) ? (error as Error) : undefined;
  }
}

export function requireDescriptor(): void {
  const lack = lackOfDescriptors();
  if (lack !== undefined) throw lack;
}
