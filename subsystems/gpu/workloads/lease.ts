import { randomUUID } from 'node:crypto';
import type { NodeContext } from '../../../agent/checks/check-runner.js';
import type { Cancel } from '../../../shared/time/clock.js';

/** A workload gives up on a lease that has not changed for 30 s. */
const RENEW_MS = 5000;

export interface Lease {
  folder: string;
  file: string;
  /** Removes the file, upon which the workload ends itself. Calling this twice is harmless. */
  revoke(): Promise<void>;
}

/**
 * A file that a workload watches, for where the agent's signals do not reach it: in a container, or under Slurm.
 * It is renewed until it is revoked or `signal` aborts.
 */
export async function takeLease(
  { host, clock, settings }: Pick<NodeContext, 'host' | 'clock' | 'settings'>,
  signal?: AbortSignal,
): Promise<Lease> {
  const folder = `${settings.dataDir ?? '/tmp'}/airworthy-lease-${randomUUID()}`;
  const file = `${folder}/lease`;
  let renewals = 0;
  let cancel: Cancel;
  let writing = host.files.makeFolder(folder).then(() => host.files.write(file, '0'));
  await writing;

  const renew = (): void => {
    // A write that fails lets the lease lapse, which the workload's early end then shows.
    writing = host.files.write(file, String(++renewals)).catch(() => undefined);
    cancel = clock.after(RENEW_MS, renew);
  };
  const revoke = async (): Promise<void> => {
    cancel();
    signal?.removeEventListener('abort', revoke);
    await writing;
    await host.files.remove(folder).catch(() => undefined);
  };
  cancel = clock.after(RENEW_MS, renew);
  signal?.addEventListener('abort', revoke, { once: true });
  if (signal?.aborted) await revoke();
  return { folder, file, revoke };
}
