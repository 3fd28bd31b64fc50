import type { Lacks, NodeContext } from '../../agent/checks/check-runner.js';
import { HOUR_MS, MINUTE_MS } from '../../shared/units.js';

export type ProbeContext = Pick<NodeContext, 'host' | 'settings' | 'clock'>;

/** Takes the files and folders that would change if someone installed what the probe has found lacking. */
export type WatchPaths = (paths: string[]) => void;

const FOUND_FOR_MS = HOUR_MS;
const LACKING_FOR_MS = 20_000;
/** An install may go on for this long after it last changed a watched path. */
const INSTALL_MS = 10 * MINUTE_MS;

interface Answer {
  lacks: Promise<Lacks>;
  staleAtMs: number;
  probedAtMs: number;
  watchedPaths: string[];
}

async function isUntouched({ host, clock }: ProbeContext, { probedAtMs, watchedPaths }: Answer): Promise<boolean> {
  if (Math.abs(clock.nowMs() - probedAtMs) >= FOUND_FOR_MS) return false;
  const times = await Promise.all(watchedPaths.map((path) => host.files.changedAtMs(path)));
  return times.some(Boolean) && times.every((atMs = 0) => atMs < probedAtMs - INSTALL_MS);
}

/**
 * Keeps the answer of a probe that starts a process, since every scan of the node asks for each check.
 * An answer that `isSettled` is kept for longer, and so is a lack while nothing touches the paths that its probe watches.
 */
export function cachedLacks(
  probe: (node: ProbeContext, watch: WatchPaths) => Promise<Lacks>,
  isSettled = (lacks: Lacks): boolean => lacks.length === 0,
): (node: ProbeContext) => Promise<Lacks> {
  const answers = new WeakMap<object, Answer>();
  return async (node) => {
    const { settings, clock } = node;
    const known = answers.get(settings);
    if (known && clock.monotonicMs() < known.staleAtMs) return known.lacks;
    const renew = async (): Promise<Lacks> => {
      if (!known || !(await isUntouched(node, known)))
        return probe(node, (paths) => answer.watchedPaths.push(...paths));
      Object.assign(answer, { probedAtMs: known.probedAtMs, watchedPaths: known.watchedPaths });
      return known.lacks;
    };
    const staleAtMs = clock.monotonicMs() + LACKING_FOR_MS;
    const answer: Answer = {
      lacks: Promise.resolve().then(renew),
      staleAtMs,
      probedAtMs: clock.nowMs(),
      watchedPaths: [],
    };
    answers.set(settings, answer);
    const lacks = await answer.lacks;
    answer.staleAtMs = clock.monotonicMs() + (isSettled(lacks) ? FOUND_FOR_MS : LACKING_FOR_MS);
    return lacks;
  };
}

/** What changes when a shared library, such as the driver's, is installed. */
export function libraryPaths({ host, settings }: ProbeContext): string[] {
  const { LD_LIBRARY_PATH = '' } = { ...host.processes.environment, ...settings.workloads.env };
  return ['/etc/ld.so.cache', ...LD_LIBRARY_PATH.split(':').filter((folder) => folder.startsWith('/'))];
}
