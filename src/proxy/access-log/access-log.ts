/** The proxy's access log: a line of JSON for each request. */
import { OptionError } from '../../config/options.js';
import type { ObservedRequest } from '../../guard/observer.js';
import type { RequestRecord } from '../../telemetry/records/record.js';
import type { RecordSink } from '../../telemetry/records/recording.js';
import { counted } from '../../text/numbers.js';
import { messageOf } from '../../text/printable.js';
import type { Log } from '../log.js';
import { field, lineOf } from './line.js';
import { LineFile } from './line-file.js';
import type { AccessLogSettings } from './settings.js';

const MAX_TARGET = 2000;

export class AccessLog implements RecordSink {
  include: NonNullable<AccessLogSettings['include']> = [];
  readonly file: LineFile;

  static async open(path: string, log: Log): Promise<AccessLog> {
    const warn = (message: string, detail: object = {}): void =>
      log.write('warn', 'access-log', {}, message, { detail });
    try {
      return new AccessLog(
        await LineFile.open(path, {
          onFault: (error) => warn(`the access log cannot be written: ${messageOf(error)}`),
          onDropped: (dropped) => warn(`the access log has lost ${counted(dropped, 'line')}`, { dropped }),
        }),
      );
    } catch (error) {
      const isUnread = (error as NodeJS.ErrnoException).code === 'ENXIO';
      const advice = isUnread ? '. A pipe must have its reader first, and the standard output is named -' : '';
      throw new OptionError(['accessLog'], `cannot be opened: ${messageOf(error)}${advice}`);
    }
  }

  private constructor(file: LineFile) {
    this.file = file;
  }

  write(record: RequestRecord, request: ObservedRequest): void {
    this.file.append(lineOf(record, this.include.length === 0 ? '' : this.#extrasOf(request)));
  }

  #extrasOf({ path, target, client }: ObservedRequest): string {
    const all = { path, client, query: /\?(.*)/s.exec(target)?.[1] };
    return this.include.map((name) => field(`,"${name}":"`, all[name]?.slice(0, MAX_TARGET))).join('');
  }
}
