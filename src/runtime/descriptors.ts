/** Tells this process's own lack of descriptors or buffers from news about others. */
import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';

const SHORTAGE = /^(EMFILE|ENFILE|ENOBUFS)$/;
/** grpc-js and our own file errors keep only the text. A node's own error text must not be taken for ours. */
const SHORTAGE_IN_TEXT = /\b(connect|read:|listen) (EMFILE|ENFILE|ENOBUFS)\b/;

/** A client such as `fetch` gives the system's error as the cause of its own. */
export function saysShortage(thrown: unknown): boolean {
  const error = thrown as { code?: unknown; cause?: { code?: unknown } | null } | null | undefined;
  return [error?.code, error?.cause?.code].some((code) => typeof code === 'string' && SHORTAGE.test(code));
}

/** For work that hides the lack: glibc says that a name does not exist when it cannot open its own config. */
export function requireDescriptor(): void {
  try {
    closeSync(openSync(devNull, 'r'));
  } catch (error) {
    if (saysShortage(error)) throw error;
  }
}

/** Whether an attempt to connect or to read a file failed for such a lack, whether its error says so or not. */
export function isOwnShortage(error: unknown): boolean {
  try {
    requireDescriptor();
  } catch {
    return true;
  }
  return saysShortage(error) || (error instanceof Error && SHORTAGE_IN_TEXT.test(error.message));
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
