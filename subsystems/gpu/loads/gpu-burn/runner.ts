import { posix } from 'node:path';
import { findTool, missingTools, type ToolContext } from '../../../../agent/checks/find-tool.js';
import { gpuSubject } from '../../../../shared/model/subject.js';
import type { Cancel } from '../../../../shared/time/clock.js';
import { cudaEnvironment } from '../../needs.js';
import { GpuBurnReader, gpuBurnCommand } from '../../tools/gpu-burn.js';
import type { Loads, ProviderRunner } from '../provider.js';
import { gpuBurn } from './provider.js';

const INSTALL = 'Build it from github.com/wilicc/gpu-burn, and put it on PATH or under `tools` in the settings.';
const OVERRUN_MS = 300_000;
const WATCH_MS = 30_000;
const KEPT_OUTPUT_BYTES = 256 * 1024;
/** With a dead worker, gpu-burn spins on its closed pipe and floods its output. */
const AFTER_DEATH_MS = 5000;
/** The burn goes on this long after a wrong result, to catch a second bad GPU without delaying the report for days. */
const AFTER_WRONG_RESULT_MS = 600_000;

/** Distributions package it as gpu-burn. */
async function findGpuBurn(node: ToolContext): Promise<string | undefined> {
  return (await findTool(node, gpuBurn.name)) ?? findTool(node, 'gpu-burn');
}

export async function isAbsent(node: ToolContext): Promise<boolean> {
  return !(await findGpuBurn(node));
}

export const lacks: ProviderRunner['lacks'] = async (node) =>
  (await isAbsent(node)) ? missingTools(node, { [gpuBurn.name]: INSTALL }) : [];

export const burn: Loads['burn'] = async (context, { gpus, seconds }) => {
  const { report, clock, signal, host } = context;
  const path = (await findGpuBurn(context)) ?? gpuBurn.name;
  const reader = new GpuBurnReader();
  const stops = new Map<number, Cancel>();
  let stoppedEarly = false;
  const stopIn = (delayMs: number): void => {
    const stop = (): void => {
      stoppedEarly = true;
      running.kill('SIGKILL');
    };
    if (!stops.has(delayMs)) stops.set(delayMs, clock.after(delayMs, stop));
  };
  const startMs = clock.monotonicMs();
  const elapsedSeconds = (): number => (clock.monotonicMs() - startMs) / 1000;
  // A worker must be silent at two looks in a row, because an agent that was held up may have unread lines.
  let wasSilent = false;
  const watchSilence = (): void => {
    if (stoppedEarly) return;
    const isSilent = reader.secondsUntilStall(elapsedSeconds()) < 0;
    if (isSilent && wasSilent) stopIn(0);
    wasSilent = isSilent;
    cancelWatch = clock.after(WATCH_MS, watchSilence);
  };
  const onLine = (line: string): void => {
    // Workers that are being ended have not died.
    if (signal.aborted || stoppedEarly) return;
    reader.read(line, elapsedSeconds());
    if (reader.workers.some(({ died }) => died)) stopIn(AFTER_DEATH_MS);
    if (reader.workers.some(({ wrongResults }) => wrongResults)) stopIn(AFTER_WRONG_RESULT_MS);
  };
  const folder = posix.dirname((await host.files.realPath(path)) ?? path);
  const command = { ...gpuBurnCommand(seconds, folder, cudaEnvironment(gpus)), program: path };
  const running = context.start(command, {
    deadlineMs: seconds * 1000 + OVERRUN_MS,
    onLine,
    maxOutputBytes: KEPT_OUTPUT_BYTES,
  });
  let cancelWatch = clock.after(WATCH_MS, watchSilence);
  const { ending, exitCode } = await running.outcome;
  for (const cancel of [cancelWatch, ...stops.values()]) cancel();

  const { status, problems } = reader.finish();
  const complete =
    ending === 'exited' && exitCode === 0 && status !== 'incomplete' && reader.workers.length === gpus.length;
  if (!complete && ending !== 'timed-out') {
    const why = problems.slice(0, 2).join('; ') || `it ran on ${reader.workers.length} of ${gpus.length} GPUs`;
    report.incomplete('cut-short', `gpu-burn ${stoppedEarly ? 'was stopped early' : 'did not finish'}: ${why}.`);
  }
  const devices = reader.workers.flatMap((worker, index) => {
    const gpu = gpus[index];
    if (!gpu) return [];
    const died = (worker.died && worker.processed > 0) || reader.hasStalled(worker);
    return { subject: gpuSubject(gpu), flops: worker.flops.values, wrongResults: Number(worker.wrongResults), died };
  });
  return { conditions: { tool: gpuBurn.name, parameters: '-tc' }, complete, devices };
};
