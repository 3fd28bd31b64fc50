import { z } from 'zod';
import type { ProcessOptions, ProcessOutcome } from '../../../agent/host/processes.js';
import { MAX_SITE_VALUES, type SiteCheck, siteNameSchema } from '../../../agent/settings/site-checks.js';
import { formatDuration } from '../../../shared/format.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import { gpuSubject, partSubject, type Subject } from '../../../shared/model/subject.js';
import { parseJson } from '../../../shared/parsing/find-json.js';

const MAX_OUTPUT_BYTES = 2 ** 20;
const MAX_QUOTED = 200;
/** 3 is "incomplete" for Airworthy and "unknown" for Nagios. A shell gives the others for what it could not run. */
const NO_RESULT_STATUSES = [3, 126, 127];
const VALUE_LINE = /^\s*\{.*"value"/;

const valueSchema = z.object({
  name: siteNameSchema,
  value: z.number(),
  gpu: z.union([z.int(), z.string()]).optional(),
});

type Value = Pick<Measurement, 'metric' | 'subject' | 'labels' | 'value'>;

export interface Reading {
  /** The site's check. It is also the subject of each value that names no GPU. */
  subject: Subject;
  /** Set if the exit status says that the check failed. */
  failure?: string;
  /** Why the check is incomplete. */
  problems: string[];
  values: Value[];
}

interface Run {
  nodeId: string;
  gpus: readonly Pick<GpuInfo, 'uuid' | 'index'>[];
  name: string;
  check: SiteCheck;
}

export function limitsOf({ timeout }: SiteCheck): ProcessOptions {
  return { deadlineMs: timeout * 1000, maxOutputBytes: MAX_OUTPUT_BYTES };
}

function readValues({ gpus, name: check, check: { values: units } }: Run, stdout: string, reading: Reading): void {
  const byName = new Map<string, Map<string, Value>>();
  for (const line of stdout.split('\n').filter((one) => VALUE_LINE.test(one))) {
    const { data } = valueSchema.safeParse(parseJson(line));
    const gpu = gpus.find(({ uuid, index }) => [uuid, String(index)].includes(String(data?.gpu)));
    if (!data || (data.gpu !== undefined && !gpu)) {
      const wanted = data ? 'names no GPU of this node' : 'is not like {"name": "read", "value": 1.5}';
      return void reading.problems.push(`${check} printed a line that ${wanted}: ${line.slice(0, MAX_QUOTED)}`);
    }
    const { name, value } = data;
    const subject = gpu ? gpuSubject(gpu) : reading.subject;
    const metric = `site_${(Object.hasOwn(units, name) && units[name]) || 'number'}` as const;
    const own = byName.get(name) ?? new Map<string, Value>();
    byName.set(name, own.set(subject.id, { metric, subject, labels: { check, name }, value }));
    if (byName.size > MAX_SITE_VALUES)
      return void reading.problems.push(`${check} printed values of more than ${MAX_SITE_VALUES} names.`);
  }
  reading.values = [...byName.values()].flatMap((own) => [...own.values()]);
  for (const name of Object.keys(units)) {
    const own = byName.get(name);
    const lacking = gpus.filter(({ uuid }) => !own?.has(uuid)).map(({ index }) => index);
    if (!own) reading.problems.push(`${check} printed no value "${name}".`);
    else if (lacking.length > 0 && lacking.length < gpus.length)
      reading.problems.push(`${check} printed no value "${name}" for GPU ${lacking.join(', ')}.`);
  }
}

/** What one run of a site's check says. The outcome's text must be clean, and free of secrets. */
export function readOutcome(run: Run, { ending, exitCode = 0, stdout, stderr, truncated }: ProcessOutcome): Reading {
  const { nodeId, name, check } = run;
  const reading: Reading = { subject: partSubject('component', nodeId, name), problems: [], values: [] };
  const last = `${stdout}\n${stderr}`.split('\n').findLast((line) => line.trim() && !VALUE_LINE.test(line));
  const said = last ? `: ${last.trim().slice(0, MAX_QUOTED).replace(/\.$/, '')}.` : '.';
  if (ending === 'timed-out') reading.problems.push(`${name} did not finish within ${formatDuration(check.timeout)}.`);
  else if (ending === 'not-started') reading.problems.push(`${name} could not be started${said}`);
  else if (ending !== 'exited') reading.problems.push(`${name} was ended by a signal${said}`);
  else if (NO_RESULT_STATUSES.includes(exitCode)) reading.problems.push(`${name} exited with ${exitCode}${said}`);
  else {
    if (exitCode !== 0) reading.failure = `${name} exited with ${exitCode}${said}`;
    if (truncated) reading.problems.push(`${name} printed more than ${MAX_OUTPUT_BYTES / 2 ** 20} MiB.`);
    else readValues(run, stdout, reading);
  }
  // A failed check fails, whatever values it left out.
  return reading.failure ? { ...reading, problems: [] } : reading;
}
