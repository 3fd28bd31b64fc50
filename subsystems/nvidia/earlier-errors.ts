import type { CheckContext } from '../../agent/checks/check-runner.js';
import { groupBy } from '../../shared/collections.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { EventCode } from '../../shared/model/rule.js';
import type { Subject } from '../../shared/model/subject.js';
import { listedCode } from '../../shared/rules/events.js';
import { sxidCatalogue } from './sxid-catalogue.js';
import { xidCatalogue } from './xid-catalogue.js';

export interface EarlierError {
  subject: Subject;
  /** "Xid 79". */
  name: string;
  class: EventCode['class'];
  meaning: string;
  count: number;
}

const KINDS = ['xid', 'sxid', 'gpu-lost', 'gpu-start-failed', 'gpu-reset-required'];
const XID_RECOVERY_CHANGED = 154;

/** The driver has withdrawn its request for a recovery, as it does when the GPU is reset. */
function isLifted({ kind, code, subject }: NodeEvent, at: number, events: NodeEvent[]): boolean {
  // A request that is not an Xid seldom names its GPU, so any GPU's withdrawal lifts it.
  const lifts = (later: NodeEvent): boolean =>
    later.code === XID_RECOVERY_CHANGED &&
    (later.subject.id === subject.id || subject.kind === 'node') &&
    later.details?.severity === 'corrected';
  return (code === XID_RECOVERY_CHANGED || kind === 'gpu-reset-required') && events.slice(at).some(lifts);
}

function classify({ kind, code, message, details }: NodeEvent): Pick<EarlierError, 'name' | 'class' | 'meaning'> {
  if (kind === 'gpu-start-failed')
    return { name: 'failed start', class: 'hardware', meaning: 'the driver could not start the GPU' };
  if (kind === 'gpu-reset-required')
    return { name: 'request for a reset', class: 'firmware', meaning: 'the driver cannot use a GPU until it is reset' };
  if (kind === 'gpu-lost') return { name: 'lost GPU', class: 'hardware', meaning: 'the GPU was lost' };
  const name = `${kind === 'xid' ? 'Xid' : 'SXid'} ${code}`;
  const known = listedCode(kind === 'xid' ? xidCatalogue : sxidCatalogue, { code, details });
  const stated = details?.severity === 'nonfatal' ? 'warning' : 'hardware';
  return { name, class: known?.class ?? stated, meaning: known?.meaning ?? message.slice(0, 200) };
}

/** This boot's GPU errors from before the wave, one for each subject and code. */
export function earlierErrors({ telemetry, wave, clock }: CheckContext<unknown>, withinMs: number): EarlierError[] {
  const inWave = new Set(wave.events().map(({ id }) => id));
  const events = telemetry
    .recentEvents()
    .filter((event, at, all) => KINDS.includes(event.kind) && !isLifted(event, at, all))
    .filter(({ id, atMs }) => !inWave.has(id) && clock.nowMs() - atMs <= withinMs)
    .map((event) => ({ subject: event.subject, ...classify(event) }));
  const alike = groupBy(events, (error) => `${error.subject.id} ${error.name} ${error.class}`);
  return [...alike.values()].flatMap((same) => same.slice(0, 1).map((first) => ({ ...first, count: same.length })));
}
