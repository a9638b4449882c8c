/** The life of a proxy process: its start, its reloads, and the order in which it ends. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Timer } from '../policy/clock.js';
import { messageOf } from '../text/printable.js';
import { realClock } from '../runtime/clock.js';
import { isOwnShortage } from '../runtime/descriptors.js';
import { joinShutdown } from '../runtime/shutdown.js';
import { Application } from './application.js';
import type { Loaded } from './config-file.js';
import { Log } from './log.js';
import { Proxy } from './proxy.js';
import { untilChanged, WatchedFiles } from '../config/files/watched-files.js';
import { standardError } from './standard-error.js';
import { traceIfAsked } from './tracing.js';

/** Reads the settings anew. Every file that it needs, it reads through `files`. */
export type Load = (files: WatchedFiles) => Loaded | Promise<Loaded>;

/** What an application gets even if the drain took all the time. With its 25 s, that fits the 30 s of Kubernetes. */
const MIN_STOP_MS = 4000;
/** What the outbound listeners get after that, which is enough to close idle connections. */
const MIN_FINISH_MS = 500;

/** For a config that could not be read, or its port not opened, for lack of descriptors. */
const RELOAD_RETRY_MS = 1000;

/** Resolves once it serves. `command` is the application to wrap, or empty. */
export async function runProxy(load: Load, command: readonly string[]): Promise<void> {
  const log = new Log(standardError(), realClock);
  const proxy = new Proxy(log);
  let files = new WatchedFiles();
  const follow = async (): Promise<void> => {
    const { plan, rethrow } = await load((files = new WatchedFiles()));
    await proxy.follow(plan).catch(rethrow);
  };

  let ending: Promise<void> | undefined;
  // The ports come first, so that no application is started for a proxy that cannot run, or has been told to end.
  const tracing = traceIfAsked(log);
  const starting = tracing
    .then(follow)
    .then(() => (command.length > 0 && ending === undefined ? startApplication(command, proxy) : undefined));
  const end = (skipNotice: boolean): Promise<void> =>
    (ending ??= starting.then(
      // A proxy that never started its application has nothing to serve during a notice.
      async (application) => {
        await endInOrder(proxy, application, skipNotice || (command.length > 0 && !application), log);
        await Promise.all([proxy.closeAccessLog(), tracing.then((flush) => flush())]);
      },
      () => {},
    ));
  // From the first moment, or an early signal would leave the application running without its proxy.
  joinShutdown({ drain: end, cleanUp: async () => {} }, ['SIGTERM', 'SIGINT', 'SIGQUIT']);

  let retry: Timer | undefined;
  let reloading: Promise<unknown> = starting.catch(() => {});
  const reload = (): Promise<unknown> =>
    (reloading = reloading
      .then(() => (retry?.cancel(), follow()))
      .then(
        () => log.write('info', 'reload', {}, 'the config was reloaded'),
        (error: unknown) => {
          log.write('error', 'reload', {}, `the running config stays. ${messageOf(error)}`);
          if (isOwnShortage(error)) retry = realClock.setBackgroundTimer(RELOAD_RETRY_MS, () => void reload());
        },
      ));
  process.on('SIGHUP', () => void reload());

  const application = await starting;
  const watch = (): void =>
    void untilChanged(() => files)
      .then(reload)
      .then(watch);
  watch();
  // After the admin's drain nothing else may hold the process, and a supervisor would put a new one into service.
  setInterval(() => {}, 2 ** 30);
  if (application === undefined) return;
  const { pid } = application;
  log.write('info', 'started', {}, `the application runs as process ${pid}`, { detail: { pid } });
  void application.exited.then(async () => {
    const code = application.exitCode;
    log.write(code === 0 ? 'info' : 'error', 'exited', {}, `the application exited with code ${code}`, {
      detail: { code },
    });
    // A notice is for serving while callers learn, and there is nothing left to serve them with.
    void proxy.drain('inbound', true);
    await end(true);
    process.exit();
  });
}

async function startApplication(command: readonly string[], proxy: Proxy): Promise<Application> {
  try {
    return await Application.start(command);
  } catch (error) {
    proxy.abandon();
    throw error;
  }
}

/** Nothing is stopped while something that is still running may need it. */
async function endInOrder(
  proxy: Proxy,
  application: Application | undefined,
  skipNotice: boolean,
  log: Log,
): Promise<void> {
  const deadline = realClock.now() + proxy.deadlineMs;
  const leftMs = (leastMs: number): number => Math.max(leastMs, deadline - realClock.now());
  await proxy.drain('inbound', skipNotice);
  if (application === undefined) {
    await proxy.drain('outbound', skipNotice);
    return;
  }

  const wasKilled = await application.stop(leftMs(MIN_STOP_MS));
  if (wasKilled) log.write('error', 'killed', {}, 'the application had not stopped by the deadline, and was killed');
  process.exitCode = application.exitCode;
  // Their own deadlines count from now, which would take the proxy past the time that its supervisor grants.
  const reports = await Promise.race([proxy.drain('outbound', true), sleep(leftMs(MIN_FINISH_MS))]);
  if (reports === undefined) log.write('warn', 'cut', {}, 'the deadline cut what was left on the outbound listeners');
}
