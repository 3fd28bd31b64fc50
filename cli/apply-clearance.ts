import type { Host } from '../agent/host/host.js';
import type { Clearance } from '../agent/uplink/clearance-file.js';
import { groupBy } from '../shared/collections.js';
import { formatTime } from '../shared/format.js';
import type { Evidence } from '../shared/gate/evidence.js';
import { isErrorFinding } from '../shared/gate/judge-entry.js';
import type { Finding } from '../shared/model/finding.js';
import { stateKey } from '../shared/model/repair.js';
import type { Waiver } from '../shared/model/schemas.js';

/** Hides the part of the kernel log that came before the last GPU reset or release, which the agent has recorded. */
export async function withoutClearedLog(host: Host, { log }: Clearance): Promise<{ host: Host; notes: string[] }> {
  const bootId = (await host.files.read('/proc/sys/kernel/random/boot_id'))?.trim();
  if (!log || log.bootId !== bootId) return { host, notes: [] };
  const what = log.how === 'reset' ? 'the GPU reset' : "the node's release";
  return {
    host: { ...host, kernelLog: { read: (after) => host.kernelLog.read(Math.max(after, log.sequence)) } },
    notes: [`The kernel log was read from ${what} at ${formatTime(log.atMs)}.`],
  };
}

/**
 * Waives a rule if all its failures were waived before. That never covers another part, a worse value or a new error.
 */
export function standingWaivers({ waived }: Clearance, evidence: Evidence, findings: readonly Finding[]): Waiver[] {
  const failures = findings.filter(({ effect }) => effect !== 'advise');
  return [...groupBy(failures, ({ check, rule }) => `${check}/${rule}`).values()].flatMap((own) => {
    const states = own.map((one) => !isErrorFinding(evidence, one) && waived.find(({ key }) => key === stateKey(one)));
    const [[finding], [state]] = [own, states];
    if (!finding || !state || !states.every(Boolean)) return [];
    return [{ check: finding.check, rule: finding.rule, by: state.by, reason: state.reason, atMs: state.atMs }];
  });
}
