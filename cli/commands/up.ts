import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { AgentOptions } from '../../agent/agent.js';
import { Collector } from '../../collector/collector.js';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { waveRequestSchema } from '../../shared/api/requests.js';
import type { NodeReport, WaveDetail } from '../../shared/api/views.js';
import { formatCount, formatDuration } from '../../shared/format.js';
import type { Plan } from '../../shared/plans/plan.js';
import { systemClock } from '../../shared/time/clock.js';
import { previewWave } from '../../shared/waves/preview.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { createLogger } from '../create-logger.js';
import { defaultDataDir, warnOfNetworkStore } from '../data-folder.js';
import { withDemo } from '../demo/run-demo.js';
import { followWave } from '../follow-wave.js';
import { interruption, whenAborted } from '../interruption.js';
import { loadPlan, loadPolicyChanges, PLAN_HELP } from '../load-plan.js';
import { loadSettings } from '../load-settings.js';
import { loadNodeSettings } from '../node-flags.js';
import { printNodeReport } from '../print-node-report.js';
import { printLimits, printWave } from '../print-wave.js';
import { withAgent } from '../run-agent.js';
import { type NodeScan, scanNode } from '../scan-node.js';
import { serveHttpNearby, signInUrl } from '../serve-http.js';
import { confirm, print, printJson, printNotice, styled } from '../terminal.js';

interface ThisNode {
  url: string;
  /** Runs a wave on this machine, and follows it to its end. */
  runWave(plan: Plan): Promise<{ wave: WaveDetail; report: NodeReport }>;
}

interface Options {
  agentSettings: AgentOptions['settings'];
  collectorDir?: string;
  signal: AbortSignal;
}

/** Runs `work` with a collector and this machine's agent, joined over loopback. */
async function withThisNode<T>(
  { agentSettings, collectorDir, signal }: Options,
  work: (node: ThisNode) => Promise<T>,
): Promise<T> {
  const logger = createLogger('error');
  const loaded = await loadSettings('collector', collectorSettingsSchema, { dataDir: collectorDir });
  const settings = { ...loaded, grpc: { ...loaded.grpc, listen: '127.0.0.1:0' } };
  const { changes: policyChanges } = await loadPolicyChanges(settings.policy);
  warnOfNetworkStore(settings.dataDir, createLogger('warn'));
  const collector = await Collector.start({ settings, policyChanges, clock: systemClock, logger });
  let server: Awaited<ReturnType<typeof serveHttpNearby>> | undefined;
  try {
    // A wave that the last run left unfinished would start its load unasked.
    for (const wave of collector.store.waves.unfinished().toReversed()) collector.queue.cancel(wave);
    server = await serveHttpNearby(collector);
    const url = signInUrl(server);
    const { token } = collector.ingest.makeJoinToken();
    return await withAgent(
      { settings: { ...agentSettings, collector: undefined }, logger, token, signal },
      async ({ nodeId, runtime }) => {
        while (!collector.fleet.statusOf(nodeId) && !signal.aborted) await delay(20);
        const runWave: ThisNode['runWave'] = async (plan) => {
          const { wave: started } = collector.requests.start(
            waveRequestSchema.parse({ nodes: runtime.inventory.name, plan }),
            'up',
          );
          const read = (): WaveDetail => collector.waves.detail(started?.id ?? 'latest');
          const followed = await followWave(read, { periodMs: 250, signal });
          if (followed.endedAtMs === undefined) collector.queue.cancel(followed);
          return { wave: read(), report: collector.waves.nodeReport(followed.id, nodeId) };
        };
        return work({ url, runWave });
      },
    );
  } finally {
    await server?.close();
    await collector.close();
  }
}

const DEMO = { nodes: 16, seed: 1 };

interface Flags {
  plan: string;
  config?: string;
  dataDir?: string;
  yes?: boolean;
  once?: boolean;
  json?: boolean;
}

async function mayLoad({ inventory }: NodeScan, plan: Plan, { yes }: Flags): Promise<boolean> {
  const node = { id: 'this-node', name: inventory.name, inventory };
  const { expectedSeconds, missing } = previewWave(plan, [node], { force: false, disruptive: false, rampSeconds: 0 });
  printNotice(`This machine has ${formatCount(inventory.gpus.length, 'GPU')} (${inventory.gpus[0]?.name}).`);
  for (const { what, fix } of missing) printNotice(`  Missing: ${what}. ${fix}`);
  if (yes) return true;
  if (process.stdin.isTTY)
    return confirm(`Load them fully for about ${formatDuration(expectedSeconds)}, with the ${plan.name} plan?`);
  printNotice('They are not loaded without --yes.');
  return false;
}

async function up(flags: Flags): Promise<void> {
  const plan = await loadPlan(flags.plan);
  // Folders of its own, so that it never takes over the identity of this machine's real agent.
  const { dataDir = await defaultDataDir('up') } = flags;
  const agentSettings = await loadNodeSettings({ config: flags.config, dataDir: join(dataDir, 'agent') });
  const scan = await scanNode(agentSettings, plan);
  const hasGpus = scan.inventory.gpus.length > 0;
  const loadsGpus = hasGpus && (await mayLoad(scan, plan, flags));
  if (!hasGpus)
    printNotice(`This machine has no NVIDIA GPU that answers (${scan.driverProblem ?? 'the driver lists none'}).`);
  if (!loadsGpus) printNotice(`Running the host plan here, and then the ${plan.name} plan on a simulated fleet.\n`);

  const signal = interruption();
  const stay = async (...addresses: string[]): Promise<void> => {
    if (flags.once || signal.aborted) return;
    for (const line of ['', ...addresses, 'Press Ctrl-C to stop.']) printNotice(line);
    await whenAborted(signal);
  };
  await withThisNode({ agentSettings, collectorDir: join(dataDir, 'collector'), signal }, async ({ url, runWave }) => {
    if (!flags.once) printNotice(styled('bold', `This machine: ${url}`));
    const { wave, report } = await runWave(loadsGpus ? plan : await loadPlan('host'));
    if (wave.state !== 'done') process.exitCode = exitStatus.incomplete;
    if (!flags.json) printNodeReport(report);
    if (loadsGpus || signal.aborted) {
      if (flags.json) printJson({ local: wave });
      else printLimits(wave);
      return stay(`This machine: ${url}`);
    }
    if (!flags.json) print();
    await withDemo({ ...DEMO, plan: flags.plan, signal, serves: !flags.once }, async (demo) => {
      const simulated = await demo.runWave();
      if (simulated.state !== 'done') process.exitCode = exitStatus.incomplete;
      if (flags.json) printJson({ local: wave, demo: simulated });
      else printWave(simulated);
      await stay(`This machine:        ${url}`, `The simulated fleet: ${demo.url}`);
    });
  });
}

export const define: DefineCommand = (command) => {
  command
    .option('--plan <plan>', PLAN_HELP, 'quick')
    .option('--config <file>', "the node's settings as YAML")
    .option(
      '--data-dir <folder>',
      "where its collector and agent keep their folders (default: `up`, beside the agent's)",
    )
    .option('-y, --yes', "load this machine's GPUs without asking")
    .option('--once', 'exit when the wave ends')
    .option('--json', 'print one JSON document')
    .action(up);
  addExamples(command, 'airworthy up --once');
};
