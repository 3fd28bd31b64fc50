import { closeSync, constants, openSync } from 'node:fs';
import { isatty } from 'node:tty';

function hasControllingTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', constants.O_RDONLY | constants.O_NONBLOCK));
    return true;
  } catch {
    return false;
  }
}

/** Aborts on the first SIGINT, SIGTERM or SIGHUP, so that the command can end in order. A second SIGINT or SIGTERM ends it at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM'] as const) process.once(name, () => controller.abort());
  // Node resets the SIGHUP that nohup ignores, so nohup is recognised by a terminal that no standard stream is
  // connected to.
  const outlivesTerminal = hasControllingTerminal() && ![0, 1, 2].some((descriptor) => isatty(descriptor));
  // A terminal that closes sends SIGHUP twice, by the shell and by the kernel, so the second must not cut the stop short.
  process.on('SIGHUP', () => {
    if (!outlivesTerminal || hasControllingTerminal()) controller.abort();
  });
  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) =>
    signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve(), { once: true }),
  );
}
