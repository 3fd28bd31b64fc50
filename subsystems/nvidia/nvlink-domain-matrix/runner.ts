import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import { runOnLeader } from '../../../agent/checks/group.js';
import { combinedOutput } from '../../../agent/host/processes.js';
import { launchCommand, launcherLacks } from '../../../agent/launcher.js';
import { median } from '../../../shared/analysis/statistics.js';
import { gpuModelOf } from '../../../shared/catalogue.js';
import { gpuSubject, nodeSubject, partSubject } from '../../../shared/model/subject.js';
import { lastLine } from '../../../shared/parsing/clean-output.js';
import { cachedLacks } from '../../gpu/cached-lacks.js';
import { nvbandwidth } from '../../gpu/loads/nvbandwidth/provider.js';
import { listNvbandwidth } from '../../gpu/loads/nvbandwidth/runner.js';
import { lacksForLoad } from '../../gpu/needs.js';
import { MULTINODE_WRITE, NVBANDWIDTH_MULTINODE, nvbandwidthFormat } from '../../gpu/tools/nvbandwidth.js';
import { matrixPattern, type PairRate } from '../matrix-pattern.js';
import { gatherTrays, isNoTray } from '../trays.js';
import { nvlinkDomainMatrix } from './check.js';

type Context = CheckContext<unknown>;
type Tray = { host: string; gpus: { uuid: string; pciAddress: string }[] };

/** What the leader tells the others. The matrix itself stays in its output. */
type Summary = {
  toolVersion?: string;
  problem?: string;
  corrupted: boolean;
  crashed: boolean;
  pattern?: {
    shares: Record<string, number>;
    slowGpus: string[];
    unexplainedSlowPairs: number;
    /** Each tray's median rate to the other trays' GPUs that are not slow, in rank order. */
    trayRates: number[];
  };
};

const BUILD = 'Build it from github.com/NVIDIA/nvbandwidth with -DMULTINODE=1.';
const START_UP_MS = 300_000;
const PAIR_MS = 800;
/** Lower than for one node, because among thousands of pairs a few are some percent slow by chance. */
const SLOW_PAIR_SHARE = 0.9;

const lacksMultinode = cachedLacks(async (node) => {
  const { version, text } = await listNvbandwidth(node);
  const isWithout = version && !text.includes(MULTINODE_WRITE);
  return isWithout ? [{ what: 'nvbandwidth is built for one node only', fix: BUILD }] : [];
});

function shortName(host: string): string {
  return host.replace(/\..*/, '');
}

function patternOf(trays: Tray[], pairs: PairRate[]): Summary['pattern'] {
  const { shares, slowGpus, unexplainedSlowPairs } = matrixPattern(pairs, SLOW_PAIR_SHARE);
  const trayRates = trays.map(({ gpus }) => {
    const own = new Set(gpus.map(({ uuid }) => uuid));
    const outward = pairs.filter(({ from, to }) => own.has(from) && !own.has(to) && !slowGpus.includes(to));
    return median(outward.map(({ bytesPerSecond }) => bytesPerSecond));
  });
  return { shares: Object.fromEntries(shares), slowGpus, unexplainedSlowPairs, trayRates };
}

async function measure(context: Context, trays: Tray[]): Promise<Summary> {
  const perTray = Math.max(...trays.map(({ gpus }) => gpus.length));
  const ranks = trays.length * perTray;
  const deadlineMs = Math.min(context.step.leaseMs, START_UP_MS + ranks * ranks * PAIR_MS);
  const job = { members: context.step.members, ranksPerNode: perTray, gpusPerNode: perTray, deadlineMs };
  const command = await launchCommand(context, { ...job, command: NVBANDWIDTH_MULTINODE });
  const outcome = await context.run(command, { deadlineMs });
  const output = nvbandwidthFormat.parse(combinedOutput(outcome));
  const { toolVersion, corrupted, crashed } = output;
  const summary = { toolVersion, corrupted, crashed };
  if (output.status !== 'ok' || outcome.exitCode !== 0)
    return { ...summary, problem: `nvbandwidth: ${output.problems[0] ?? 'it failed'} (${lastLine(outcome)}).` };

  // The launcher orders the nodes its own way, so each rank is found by its host and its GPU's address.
  const uuids = new Map(
    [...output.ranks].map(([rank, { host, pciAddress }]) => {
      const tray = trays.find((one) => shortName(one.host) === shortName(host));
      return [String(rank), tray?.gpus.find((gpu) => gpu.pciAddress === pciAddress)?.uuid];
    }),
  );
  const pairs = output.measurements.flatMap(({ labels: { source = '', target = '' }, value }) => {
    const [from, to] = [uuids.get(source), uuids.get(target)];
    return from && to ? { from, to, bytesPerSecond: value } : [];
  });
  if (new Set(uuids.values()).size === ranks && pairs.length === ranks * (ranks - 1))
    return { ...summary, pattern: patternOf(trays, pairs) };
  const fix = "Each rank must see all of its tray's GPUs, and launcher.args must suit its MPI (--mpi=pmix).";
  return { ...summary, problem: `nvbandwidth did not measure every pair of the ${ranks} GPUs. ${fix}` };
}

function reportPattern(context: Context, { pattern, toolVersion }: Summary): void {
  const { report, gpus, nodeId, step } = context;
  if (!pattern) return;
  const { shares, slowGpus, unexplainedSlowPairs, trayRates } = pattern;
  const conditions = { tool: nvbandwidth.name, toolVersion, model: gpus[0] && gpuModelOf(gpus[0]) };
  const value = trayRates[step.rank] ?? Number.NaN;
  report.measure({ metric: 'nvlink_tray_bytes_per_second', subject: nodeSubject(nodeId), value, conditions });
  report.attach({ unexplainedSlowPairs });
  const own = gpus.flatMap((gpu) => {
    const share = shares[gpu.uuid];
    return share === undefined ? [] : { subject: gpuSubject(gpu), value: share };
  });
  if (own.length === 0) return;
  // A tray is as fast as its best GPU, so it is slow only where all of them are.
  const best = Math.max(...own.map((one) => one.value));
  const subject = partSubject('component', nodeId, 'tray');
  report.measure({ metric: 'nvlink_domain_tray_share_ratio', subject, value: best, conditions });
  if (gpus.every(({ uuid }) => slowGpus.includes(uuid))) return;
  for (const share of own) report.measure({ metric: 'nvlink_domain_gpu_share_ratio', ...share, conditions });
}

export const nvlinkDomainMatrixRunner = defineRunner({
  descriptor: nvlinkDomainMatrix,
  notApplicable: isNoTray,
  lacks: (node) =>
    lacksForLoad(node, async () => {
      const absent = await missingTools(node, { nvbandwidth: BUILD });
      return [...(absent.length > 0 ? absent : await lacksMultinode(node)), ...(await launcherLacks(node))];
    }),
  async run(context) {
    const { report, inventory } = context;
    const gpus = context.gpus.map(({ uuid, pciAddress }) => ({ uuid, pciAddress }));
    const trays = await gatherTrays(context, { host: inventory.hostname, gpus });
    if (!trays) return;
    const summary = await runOnLeader(context, () => measure(context, trays));
    if (!summary) return;
    const fault = { subject: nodeSubject(context.nodeId), value: 1 };
    if (summary.corrupted) report.measure({ metric: 'gpu_copy_faulty', ...fault });
    if (summary.crashed) report.measure({ metric: 'gpu_copy_crashed', ...fault });
    if (summary.problem) report.incomplete('cut-short', summary.problem);
    reportPattern(context, summary);
  },
});
