// Where a wave's nodes stand after its retests. The reports, the dashboard and the terminal all count from here.

import { z } from 'zod';
import { listNames } from './analysis/sentences.js';
import { checksByCause } from './causes.js';
import { type CertificateSummary, certificateSummarySchema } from './certificates/certificate.js';
import { compareNames, groupBy } from './collections.js';
import { reasonsOf } from './gate/judge-node.js';
import type { Cause, Verdict } from './model/finding.js';
import { stringsSchema, verdictSchema } from './model/schemas.js';
import { type JudgedVerdict, type WaveRecord, waveRecordSchema } from './waves/wave-record.js';

const countsSchema = z.record(verdictSchema, z.number());

const attemptSchema = z.object({
  waveId: z.string(),
  waveNumber: z.number(),
  nodeId: z.string().describe('A node with a new board has a new id'),
  verdict: verdictSchema,
  because: stringsSchema.describe('The checks that failed or, for `incomplete`, that lack evidence'),
  cancelled: z.boolean(),
});

const finalVerdictSchema = attemptSchema.extend({
  name: z.string(),
  attempts: z.array(attemptSchema).describe('Oldest first. The fields above are those of the one that decides'),
  certificate: certificateSummarySchema.optional().describe('The newest from the wave that decides'),
});

export const handOverSummarySchema = z.object({
  waves: z.array(waveRecordSchema.extend({ verdicts: countsSchema })).describe('The first wave, then its retests'),
  verdicts: countsSchema.describe('Each node once, by its final verdict'),
  passedOnRetest: z.number().describe("Nodes whose final verdict is a retest's pass"),
  certified: z.number().describe('Nodes whose certificate is current'),
  cleared: z.number().describe('Those of them that it clears for production'),
});

export const handOverSchema = handOverSummarySchema.extend({ nodes: z.array(finalVerdictSchema) });

export type Attempt = z.output<typeof attemptSchema>;
export type FinalVerdict = z.output<typeof finalVerdictSchema>;
export type HandOverSummary = z.output<typeof handOverSummarySchema>;
export type HandOver = z.output<typeof handOverSchema>;

/** What is stored of one wave. Its verdicts bear their nodes' present names. */
export interface StoredWave {
  wave: WaveRecord;
  verdicts: JudgedVerdict[];
  /** Oldest first. */
  certificates: CertificateSummary[];
}

export function countVerdicts(nodes: readonly { verdict: Verdict }[]): Record<Verdict, number> {
  const counts = { pass: 0, fail: 0, incomplete: 0 };
  for (const { verdict } of nodes) counts[verdict]++;
  return counts;
}

/**
 * Picks the deciding attempt from a list that is oldest first. One that was cancelled before it had a result is
 * ignored.
 */
export function finalOf<One extends Pick<Attempt, 'cancelled' | 'verdict'>>(attempts: readonly One[]): One {
  return (
    attempts.findLast(({ cancelled, verdict }) => !cancelled || verdict !== 'incomplete') ?? (attempts.at(-1) as One)
  );
}

/** Takes a wave and then its retests, oldest first. Nodes are matched by name. */
export function handOverOf(all: readonly StoredWave[]): HandOver {
  const issued = new Map(all.flatMap(({ certificates }) => certificates.map((one) => [one.waveId + one.nodeId, one])));
  // A large wave's verdicts are stored a few at a time, and count only once all are.
  const ended = all.map((one) => (one.wave.endedAtMs === undefined ? { ...one, verdicts: [] } : one));
  const tried = ended.flatMap(({ wave, verdicts }) =>
    verdicts.map((judged) => {
      const { name, waveId, nodeId, verdict } = judged;
      const because = checksByCause(reasonsOf(judged));
      const cancelled = wave.state === 'cancelled';
      return { name, attempt: { waveId, waveNumber: wave.number, nodeId, verdict, because, cancelled } };
    }),
  );
  const nodes = [...groupBy(tried, ({ name }) => name)].map(([name, own]): FinalVerdict => {
    const attempts = own.map(({ attempt }) => attempt);
    const final = finalOf(attempts);
    return { name, ...final, attempts, certificate: issued.get(final.waveId + final.nodeId) };
  });
  const current = nodes.flatMap(({ certificate }) => (certificate && !certificate.superseded ? [certificate] : []));
  return {
    waves: ended.map(({ wave, verdicts }) => ({ ...wave, verdicts: countVerdicts(verdicts) })),
    verdicts: countVerdicts(nodes),
    passedOnRetest: nodes.filter(({ verdict, waveId }) => verdict === 'pass' && waveId !== all[0]?.wave.id).length,
    certified: current.length,
    cleared: current.filter(({ clearsForProduction }) => clearsForProduction).length,
    nodes: nodes.sort((left, right) => compareNames(left.name, right.name)),
  };
}

/** Of one wave's findings, those that concern a node whose final verdict is from that wave, or no node at all. */
export function standingFindings({ nodes }: HandOver, waveId: string, findings: readonly Cause[]): Cause[] {
  const decided = new Set(nodes.flatMap((node) => (node.waveId === waveId ? node.nodeId : [])));
  const keep = (cause: Cause): Cause[] => {
    const nodeIds = cause.nodeIds.filter((id) => decided.has(id));
    const members = cause.members.flatMap(keep);
    return nodeIds.length > 0 || cause.nodeIds.length === 0 ? [{ ...cause, nodeIds, members }] : members;
  };
  return findings.flatMap(keep);
}

/** "retests in waves 2, 5", as it reads after "its". */
export function describeRetests({ waves }: HandOverSummary): string {
  const numbers = waves.slice(1).map(({ number }) => String(number));
  return numbers.length === 1 ? `retest in wave ${numbers[0]}` : `retests in waves ${listNames(numbers)}`;
}
