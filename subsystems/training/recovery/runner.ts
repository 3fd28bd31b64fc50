import {
  type CheckContext,
  defineRunner,
  type NodeContext,
  type WaveMemory,
} from '../../../agent/checks/check-runner.js';
import { gather } from '../../../agent/checks/group.js';
import { messageOf } from '../../../shared/errors.js';
import { formatValue } from '../../../shared/format.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import { sleep } from '../../../shared/time/clock.js';
import { MINUTE_MS } from '../../../shared/units.js';
import { declaresNoGpu, devicesOf } from '../../gpu/needs.js';
import { readWorkloadOutput } from '../../gpu/tools/workload.js';
import { meetGroup, type Rendezvous } from '../../gpu/workloads/rendezvous.js';
import { runWorkload, startWorkload, type Workload } from '../../gpu/workloads/run-workload.js';
import { lastPythonError } from '../../gpu/workloads/workload-lacks.js';
import { checkpointBytes, describeSetup, modelShapes } from '../model-shapes.js';
import { modelFlags, mustRecompute, trainingLacks } from '../training-job.js';
import { type RecoveryParameters, trainingRecovery } from './check.js';
import { type RecoveryResult, type RunSummary, recoveryResult, reportComparison, summarizeRun } from './comparison.js';

/** The checkpoint needs a little more room than its tensors, for the archive's own records. */
const ROOM_FACTOR = 1.05;

function prefixOf(leaderId: string): string {
  return `airworthy-recovery-${encodeURIComponent(leaderId)}-`;
}

/** Each step has a new folder, so that no storage client has it cached. The step's leader makes and removes it. */
function checkpointFolder({ settings, step, nodeId }: CheckContext<unknown>): string {
  const leaderId = step.members[0]?.nodeId ?? nodeId;
  return `${settings.workloads.checkpointDir}/${prefixOf(leaderId)}${encodeURIComponent(step.id)}`;
}

/** Removes the folders of every step that this node has led. */
async function removeCheckpoints({ host, settings, nodeId }: NodeContext): Promise<void> {
  const { checkpointDir } = settings.workloads;
  if (!checkpointDir) return;
  for (const name of (await host.files.list(checkpointDir)) ?? [])
    if (name.startsWith(prefixOf(nodeId))) await host.files.remove(`${checkpointDir}/${name}`);
}

/** Returns the reason if the folder cannot be made, or has too little room. */
async function makeCheckpointFolder(context: CheckContext<unknown>, bytes: number): Promise<string | undefined> {
  const folder = checkpointFolder(context);
  const { checkpointDir } = context.settings.workloads;
  try {
    await removeCheckpoints(context);
    await context.host.files.makeFolder(folder);
  } catch (caught) {
    return `${checkpointDir} cannot be written: ${messageOf(caught)}`;
  }
  const free = await context.host.files.freeBytes(folder);
  if (free === undefined || free >= bytes * ROOM_FACTOR) return undefined;
  const sizes = `${formatValue(free, 'bytes')} is free, and the checkpoint needs ${formatValue(bytes * ROOM_FACTOR, 'bytes')}`;
  return `${checkpointDir} is too full: ${sizes}. Free some space, or choose a smaller model in the plan.`;
}

type Context = CheckContext<RecoveryParameters>;

const MEMORY_KEY = 'training-recovery';
const HOOK_DEADLINE_MS = 120_000;
const SHUTDOWN_MS = 600_000;

/** What a node knows of the first run once it is over. One that reboots keeps it in the wave's memory. */
interface Interruption {
  stepId: string;
  bootId: string;
  how: 'kill' | 'reboot';
  victimRank: number;
  /** By the collector's clock. */
  atMs: number;
  rendezvous: Rendezvous;
  before: RunSummary;
}

function rebootInProgress(wave: WaveMemory, stepId: string): Interruption | undefined {
  const kept = wave.get<Interruption | null>(MEMORY_KEY);
  return kept?.stepId === stepId ? kept : undefined;
}

function forgetReboot(wave: WaveMemory): void {
  wave.set(MEMORY_KEY, null);
}

function recoveryJob(context: Context, rendezvous: Rendezvous, mode: 'train' | 'resume'): Workload<RecoveryResult> {
  const { parameters } = context;
  return {
    program: 'recover',
    args: {
      ...modelFlags(parameters, mustRecompute(parameters, rendezvous)),
      mode,
      'checkpoint-step': parameters.steps,
      steps: 2 * parameters.steps,
      folder: checkpointFolder(context),
    },
    // On another port, so that nothing left of the first run can answer a rank of the second.
    rendezvous: { ...rendezvous, port: rendezvous.port + Number(mode === 'resume') },
    scheduled: true,
    result: recoveryResult,
    deadlineMs: context.step.leaseMs,
  };
}

/** The leader never reboots, since it keeps the checkpoint's folder. */
function mayReboot({ parameters, step, settings }: Context): boolean {
  return parameters.reboot && step.disruptive && step.rank > 0 && settings.workloads.rebootHook !== undefined;
}

/** Returns only where the node did not go down. */
async function reboot(context: Context, interruption: Interruption): Promise<void> {
  const [program = '', ...args] = context.settings.workloads.rebootHook ?? [];
  context.wave.set(MEMORY_KEY, interruption);
  const outcome = await context.run({ program, args }, { deadlineMs: HOOK_DEADLINE_MS, tolerant: true });
  const refused = outcome.ending === 'not-started' || (outcome.ending === 'exited' && outcome.exitCode !== 0);
  if (!refused) await sleep(context.clock, SHUTDOWN_MS, context.signal);
  forgetReboot(context.wave);
  const what = refused
    ? `failed: ${lastPythonError(outcome)}`
    : `ran, but the node was still up ${SHUTDOWN_MS / MINUTE_MS} min later`;
  context.report.incomplete('cut-short', `workloads.rebootHook ${what}`);
}

/** Trains past the checkpoint, and then ends one node's ranks while all are still training. */
async function trainAndInterrupt(context: Context, rendezvous: Rendezvous): Promise<Interruption | undefined> {
  const { step, parameters } = context;
  const lines: string[] = [];
  let onPhase = (): void => undefined;
  const trained = new Promise<boolean>((resolve) => {
    onPhase = () => resolve(true);
  });
  const onLine = (line: string): void => void lines.push(line);
  const job = await startWorkload(context, { ...recoveryJob(context, rendezvous, 'train'), onPhase, onLine });
  try {
    if (!(await Promise.race([trained, job.finished.then(() => false)]))) return undefined;
    job.giveUp();
    const offers = await gather(context, 'trained', mayReboot(context));
    if (!offers) return undefined;

    const how = offers.includes(true) ? 'reboot' : 'kill';
    const output = readWorkloadOutput(lines.join('\n'), devicesOf(context).length, recoveryResult);
    const interruption: Interruption = {
      stepId: step.id,
      bootId: context.inventory.bootId,
      how,
      victimRank: how === 'reboot' ? offers.lastIndexOf(true) : offers.length - 1,
      atMs: context.fleetNowMs(),
      rendezvous,
      before: summarizeRun(output, parameters.steps),
    };
    if (step.rank === interruption.victimRank) {
      if (how === 'reboot') return await reboot(context, interruption).then(() => undefined);
      job.kill();
      await job.finished;
    }
    // As a scheduler would, the others end their ranks only once they hear that the node's are gone.
    return (await gather(context, 'interrupted', true)) && interruption;
  } finally {
    job.kill();
    await job.finished;
  }
}

async function begin(context: Context): Promise<Interruption | undefined> {
  const bytes = checkpointBytes(modelShapes[context.parameters.model]);
  const own = context.step.rank === 0 ? await makeCheckpointFolder(context, bytes) : undefined;
  const [problem] = (await gather(context, 'folder', own ?? '')) ?? [];
  if (problem) context.report.incomplete('cut-short', problem);
  const rendezvous = problem === '' ? await meetGroup(context, 'meet') : undefined;
  return rendezvous && trainAndInterrupt(context, rendezvous);
}

async function rejoin(context: Context, interruption: Interruption): Promise<Interruption | undefined> {
  forgetReboot(context.wave);
  if (context.inventory.bootId !== interruption.bootId)
    return (await gather(context, 'interrupted', true)) && interruption;
  context.report.incomplete('cut-short', 'workloads.rebootHook restarted the agent, but the node did not reboot');
  return undefined;
}

async function resume(context: Context, { how, victimRank, atMs, rendezvous, before }: Interruption): Promise<void> {
  const { report, parameters, step } = context;
  const subject = nodeSubject(context.nodeId);
  const victim = step.members[victimRank]?.name;
  const note = how === 'reboot' ? `${victim} was rebooted.` : `The ranks of ${victim} got SIGKILL.`;
  report.fact({ name: 'recovery_interruption', subject, value: how, note });
  if (parameters.reboot && how === 'kill')
    report.note(
      'No node was rebooted: that needs a disruptive wave, and workloads.rebootHook on a node other than the first.',
    );
  if (!(await gather(context, 'stopped', true))) return;

  let resumedAtMs: number | undefined;
  const onPhase = (): void => {
    resumedAtMs = context.fleetNowMs();
  };
  const run = await runWorkload(context, { ...recoveryJob(context, rendezvous, 'resume'), onPhase });
  const conditions = { ...run.conditions, parameters: `${describeSetup(parameters)} ${rendezvous.ranks} ranks` };
  const common = { conditions, labels: { interruption: how } };
  reportComparison(context, before, run, common);
  if (resumedAtMs !== undefined)
    report.measure({ ...common, subject, metric: 'recovery_seconds', value: (resumedAtMs - atMs) / 1000 });
}

export const trainingRecoveryRunner = defineRunner({
  descriptor: trainingRecovery,
  notApplicable: declaresNoGpu,
  async lacks(node) {
    const lacks = await trainingLacks(node);
    const { checkpointDir } = node.settings.workloads;
    if (checkpointDir && (await node.host.files.list(checkpointDir))) return lacks;
    const what = checkpointDir
      ? `${checkpointDir} is not a folder that can be read`
      : 'no folder for checkpoints is set';
    return [
      ...lacks,
      { what, fix: "Set workloads.checkpointDir in the agent's settings to a folder that all nodes share." },
    ];
  },
  recover: removeCheckpoints,
  resumes: (wave, step) => rebootInProgress(wave, step.id) !== undefined,
  async run(context) {
    const { report, step } = context;
    report.expect(devicesOf(context).map(({ subject }) => subject));
    try {
      const rebooted = rebootInProgress(context.wave, step.id);
      const interruption = await (rebooted ? rejoin(context, rebooted) : begin(context));
      if (interruption) await resume(context, interruption);
    } finally {
      if (step.rank === 0)
        await removeCheckpoints(context).catch((caught) =>
          report.note(`The checkpoint was left behind: ${messageOf(caught)}`),
        );
    }
  },
});
