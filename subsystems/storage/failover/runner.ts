import { defineRunner } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import { lastLine } from '../../../shared/parsing/clean-output.js';
import { withTimeout } from '../../../shared/time/clock.js';
import { startWorkload } from '../../gpu/workloads/run-workload.js';
import { workloadLacks } from '../../gpu/workloads/workload-lacks.js';
import { loaderWorkload } from '../loader.js';
import { loaderParameters } from '../rules.js';
import { lacksFio, layOutFiles } from '../run-fio.js';
import { removeLeftovers } from '../scratch.js';
import { onSharedMount, sharedMountLacks, sharedMountsOf, withoutSharedStorage } from '../shared-mount.js';
import { failoverDeadlineSeconds, storageFailover } from './check.js';
import { Redundancy } from './redundancy.js';
import { cycleLink, refuseLinks, restoreLinks } from './storage-link.js';
import { reportRedundancy, type Trial, underVerifiedIo } from './trial.js';

const TRAINING_START_MS = 600_000;
const LIGHT_TRAINING = { ingest: 20e6, sample: 64 * 1024, batch: 16, workers: 1 };

/** Runs the site's hook. Gives what went wrong, or an empty string. */
async function runHook({ context }: Trial, controller: string): Promise<string> {
  const [program = '', ...args] = context.settings.storage.failover.hook ?? [];
  const outcome = await context.run(
    { program, args: [...args, controller] },
    { deadlineMs: context.parameters.hookTimeout * 1000 },
  );
  return outcome.exitCode === 0
    ? ''
    : `The hook failed on ${controller}, which may still be down: ${lastLine(outcome)}`;
}

/** A controller serves every node, so it is cycled only if all allow it and are healthy. */
async function cycleController(trial: Trial, leader: number, controller: string): Promise<boolean> {
  const { context } = trial;
  const { step, report } = context;
  const fault = await trial.redundancy.fault();
  if (fault) reportRedundancy(trial, `before ${controller}`, fault);
  const ready = await context.barrier(`ready-${controller}`, !fault);
  const unready = step.members.find((_, rank) => !ready[rank]);
  if (unready) {
    report.incomplete(
      'skipped',
      `${controller} was not cycled: ${unready.name} does not allow it, has a path down, or left the step.`,
    );
    return false;
  }
  const outcomes = await context.barrier(
    `cycled-${controller}`,
    step.rank === leader ? await runHook(trial, controller) : '',
  );
  const problem = outcomes[leader] ?? `${step.members[leader]?.name} left the step while it cycled ${controller}.`;
  if (problem) report.incomplete('cut-short', problem);
  return !problem;
}

async function runTrials(trial: Trial): Promise<void> {
  const { context } = trial;
  const { links, controllers } = context.settings.storage.failover;
  const stop = (): void =>
    context.report.incomplete('cut-short', 'No further link or controller was tested after that.');
  for (const link of links) {
    const cycle = (): Promise<boolean> => cycleLink(context, link, context.parameters.outage).then(() => true);
    if (!(await underVerifiedIo(trial, link, cycle))) return stop();
  }
  const offered = await context.barrier('controllers', controllers);
  const leader = offered.findIndex((names) => names?.length);
  if (leader < 0 && links.length === 0)
    context.report.incomplete(
      'skipped',
      'There is no link or controller to test: set links, or hook and controllers, in storage.failover.',
    );
  for (const controller of new Set(offered[leader])) {
    if (!(await underVerifiedIo(trial, controller, () => cycleController(trial, leader, controller)))) return stop();
  }
}

async function underTraining(trial: Trial, work: () => Promise<void>): Promise<void> {
  const { context, scratch } = trial;
  const { report, parameters } = context;
  const [lack] = await workloadLacks(context);
  if (lack) return report.incomplete('tool-missing', `No training job can run: ${lack.what}. ${lack.fix}`);
  if (!(await layOutFiles(context, scratch))) return;
  const stopFile = `${scratch.path}/stop`;
  const duration = failoverDeadlineSeconds(parameters);
  const light = loaderParameters.parse({ ...LIGHT_TRAINING, duration });
  let onPhase = (): void => undefined;
  const training = new Promise<boolean>((resolve) => {
    onPhase = () => resolve(true);
  });
  // Here a long stall is a result, so the job's own watchdog must not end it.
  const workload = loaderWorkload(scratch, light, { 'stop-file': stopFile, 'stall-seconds': duration });
  const job = await startWorkload(context, { ...workload, onPhase });
  // The job has no watchdog, and the other members wait for this one.
  const starting = Promise.race([training, job.finished.then(() => false)]);
  if (!(await withTimeout(context.clock, TRAINING_START_MS, 'The training job', starting))) return;

  await work();
  await withTimeout(
    context.clock,
    parameters.recovery * 1000,
    scratch.name,
    context.host.files.write(stopFile, ''),
  ).catch(job.kill);
  const cancel = context.clock.after(parameters.recovery * 1000, job.kill);
  const { complete, workers } = await job.finished.finally(cancel);
  context.signal.throwIfAborted();
  const failure = workers.find((worker) => worker.failure)?.failure;
  // A job that a GPU's fault ended says nothing about the storage, and has left the step incomplete.
  if (failure && /CUDA/.test(failure.message)) return;
  report.measure({
    metric: 'storage_training_survived',
    subject: scratch.subject,
    value: Number(complete),
    note: failure?.message,
  });
}

export const storageFailoverRunner = defineRunner({
  descriptor: storageFailover,
  notApplicable: withoutSharedStorage,
  // A node without permission stays in the step, so that it can veto the cycling of a controller.
  async lacks(node) {
    const { links, hook, health } = node.settings.storage.failover;
    const tools = {
      ...(links.length > 0 && { ip: 'Install iproute2.' }),
      ...(sharedMountsOf(node).some(({ kind }) => kind === 'nvmeof') && !health && { nvme: 'Install nvme-cli.' }),
      ...(hook?.[0] && { [hook[0]]: 'Correct storage.failover.hook.' }),
      ...(health?.[0] && { [health[0]]: 'Correct storage.failover.health.' }),
    };
    return [...sharedMountLacks(node), ...(await lacksFio(node)), ...(await missingTools(node, tools))];
  },
  recover: (node) => restoreLinks(node).finally(() => removeLeftovers(node)),
  async run(context) {
    const { report, parameters } = context;
    const { allow, links } = context.settings.storage.failover;
    if (!allow)
      return report.incomplete(
        'skipped',
        'The node does not allow it. Set storage.failover.allow, or waive the check.',
      );
    await onSharedMount(context, parameters.size, async (scratch, mount) => {
      const trial = { context, scratch, redundancy: new Redundancy(context, scratch, mount) };
      const refusal = await refuseLinks(context, links);
      if (refusal) return report.incomplete('skipped', refusal);
      const fault = await trial.redundancy.fault();
      reportRedundancy(trial, 'at the start', fault);
      if (fault)
        return report.incomplete('skipped', 'Failover is not tested while a path is down. Restore it, then retest.');
      if (parameters.training) return underTraining(trial, () => runTrials(trial));
      report.note('The plan runs it without a training job.');
      await runTrials(trial);
    });
  },
});
