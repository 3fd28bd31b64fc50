import { z } from 'zod';
import { checkById } from '../catalogue.js';
import { groupBy, sum, unique } from '../collections.js';
import type { Lack } from '../model/inventory.js';
import { stringsSchema } from '../model/schemas.js';
import type { Plan, PlanEntry } from '../plans/plan.js';
import { expectedSeconds } from './phases.js';
import { rampTurns, type WaveOptions } from './step-orders.js';
import { lacksOf, type Participant, runsEntry } from './wave-state.js';

/** An eight-GPU server's rated input over its GPUs' limits: 10.2 kW over 5.6 kW for a DGX H100. */
const NODE_WATTS_PER_GPU_WATT = 1.8;

export const previewEntrySchema = z.object({
  id: z.string(),
  check: z.string(),
  stage: z.number(),
  shape: z.enum(['node', 'pair', 'group', 'sweep']),
  seconds: z.number(),
});

/** What a wave would do, and what stands in its way. */
export const wavePreviewSchema = z.object({
  plan: z.string(),
  nodes: stringsSchema,
  partners: stringsSchema,
  entries: z.array(previewEntrySchema),
  expectedSeconds: z.number(),
  /** The GPUs' power limits together, and an estimate for the whole nodes. Zero where no check loads them fully. */
  peakWatts: z.object({ gpus: z.number(), nodes: z.number() }),
  missing: z.array(z.object({ what: z.string(), fix: z.string(), checks: stringsSchema, nodes: stringsSchema })),
});

export type PreviewEntry = z.output<typeof previewEntrySchema>;
export type WavePreview = z.output<typeof wavePreviewSchema>;
export type Missing = WavePreview['missing'][number];

export function groupLacks(lacks: readonly (Lack & { node: string })[]): Missing[] {
  return [...groupBy(lacks, ({ what, fix }) => `${what}|${fix}`).values()].flatMap(([first, ...rest]) => {
    if (!first) return [];
    const all = [first, ...rest];
    const checks = unique(all.map(({ check }) => check)).filter(Boolean);
    return [{ what: first.what, fix: first.fix, checks, nodes: unique(all.map(({ node }) => node)) }];
  });
}

export function takesPart(node: Participant, { id, check }: Pick<PlanEntry, 'id' | 'check'>): boolean {
  return runsEntry(node, id) && !node.inventory?.notApplicable.includes(check);
}

function entriesThatRun({ checks }: Plan, participants: readonly Participant[]): PlanEntry[] {
  return checks.filter((entry) => participants.some((node) => takesPart(node, entry)));
}

export function previewEntries(plan: Plan, participants: readonly Participant[], options: WaveOptions): PreviewEntry[] {
  const turns = rampTurns(participants.filter(({ partner }) => !partner));
  const rampSeconds = options.rampSeconds * Math.max(0, unique(turns.values()).length - 1);
  return entriesThatRun(plan, participants).map((entry) => {
    const { stage, shape, load } = checkById(entry.check);
    const seconds = expectedSeconds(entry, participants.length) + (load === 'full' ? 2 * rampSeconds : 0);
    return { id: entry.id, check: entry.check, stage, shape, seconds };
  });
}

export function previewWave(plan: Plan, participants: readonly Participant[], options: WaveOptions): WavePreview {
  const nodes = participants.filter(({ partner }) => !partner);
  const running = entriesThatRun(plan, nodes);
  const entries = previewEntries(plan, participants, options);
  const lacks = running.flatMap((entry) =>
    nodes
      .filter((node) => takesPart(node, entry))
      .flatMap((node) => {
        const own = lacksOf(node, entry);
        const isBarred = checkById(entry.check).disruptive && !options.disruptive;
        const barred = {
          check: entry.check,
          what: 'the wave may not interrupt service',
          fix: 'Add --disruptive, or leave the check out with --skip.',
        };
        return [...own, ...(isBarred ? [barred] : [])].map((lack) => ({ ...lack, node: node.name }));
      }),
  );
  const isLoaded = running.some(({ check }) => checkById(check).load === 'full');
  const gpus = isLoaded
    ? sum(nodes.flatMap(({ inventory }) => inventory?.gpus.map((gpu) => gpu.powerLimitWatts ?? 0) ?? []))
    : 0;
  return {
    plan: plan.name,
    nodes: nodes.map(({ name }) => name),
    partners: participants.filter(({ partner }) => partner).map(({ name }) => name),
    entries,
    expectedSeconds: sum(entries.map(({ seconds }) => seconds)),
    peakWatts: { gpus, nodes: Math.round(gpus * NODE_WATTS_PER_GPU_WATT) },
    missing: groupLacks(lacks),
  };
}
