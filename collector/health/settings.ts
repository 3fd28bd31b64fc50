import { createTask, validate as isCronExpression, parse } from 'node-cron';
import { z } from 'zod';
import { limits } from '../../shared/limits.js';
import { burnSchema, durationSchema } from '../../shared/time/duration.js';
import { DAY_MS } from '../../shared/units.js';
import { alertSettings } from '../alerts/settings.js';
import { drainSettings } from '../schedulers/settings.js';

const lengthOf = (seconds: number) => durationSchema('1s', '3650d').default(seconds);

export const monitorSettings = {
  monitor: z
    .strictObject({
      period: durationSchema('1s', '1d')
        .default(15)
        .describe('How often the monitor looks for silent agents, expiries and waiting rechecks'),
      silentAfter: lengthOf(300).describe('An agent that sends nothing for this long is a finding'),
      clearAfter: lengthOf(600).describe('A condition that has ended is resolved after this long'),
      quietAfter: lengthOf(86_400).describe(
        'Advice about events and error counts is resolved after this long without more',
      ),
      returnWithin: lengthOf(30 * 86_400).describe(
        'A fault that returns this soon after it was cleared gets a stronger remedy',
      ),
      rules: z
        .record(z.string(), z.enum(['fail', 'advise', 'ignore']))
        .default({})
        .describe('The effect of a telemetry rule outside waves, by its name: `check/rule`'),
      drift: z
        .enum(['fail', 'advise'])
        .default('advise')
        .describe("`fail` quarantines a node when a part's drift is found"),
    })
    .prefault({}),
  recheck: z
    .strictObject({
      schedule: z
        .string()
        .refine(isCronExpression, 'give a cron expression, such as "0 2 * * *"')
        .optional()
        .describe('When rechecks fall due, as a cron expression in UTC. If unset, none is scheduled'),
      atOnce: z.int().min(1).max(limits.nodesInHostList).default(8).describe('The most rechecks that run at one time'),
      stagger: durationSchema('0s', '1d').default(10).describe('Time between the starts of two scheduled rechecks'),
      idleFor: durationSchema('0s', '30d').default(300).describe("How long a node's GPUs must have been idle"),
      overdueAfter: lengthOf(7 * 86_400).describe('A node whose recheck has been due for this long is overdue'),
      probation: durationSchema('0s', '90d')
        .default(7 * 86_400)
        .describe('How long a node that returns from repair is on probation, in which the schedule rechecks it sooner'),
      burn: burnSchema.default(600).describe("The length of a recheck's burn"),
      rails: z
        .boolean()
        .default(false)
        .describe('On the schedule, also measure RDMA rails between idle nodes under the same leaf switches'),
      checks: z.array(z.string()).min(1).optional().describe("Only these of the recheck plan's checks"),
    })
    .prefault({}),
  alerts: alertSettings,
  drain: drainSettings,
};

export type MonitorSettings = z.output<typeof monitorSettings.monitor>;
export type RecheckSettings = z.output<typeof monitorSettings.recheck>;
export type HealthSettings = z.output<z.ZodObject<typeof monitorSettings>> & { productionPlan: string };

/** The 29th of February may be eight years away. */
const MAX_DAYS = 8 * 366;

/** A schedule's first time after `afterMs`, in UTC. */
export function nextRunMs(expression: string, afterMs: number): number | undefined {
  // Where both fields of days are restricted, crontab(5) runs on either, and node-cron only on both.
  const fields = expression.trim().split(/\s+/);
  const isEither = fields.length > 1 && [-3, -1].every((place) => !/^[*?]/.test(fields.at(place) ?? ''));
  const schedules = isEither ? [-3, -1].map((place) => fields.with(place, '*').join(' ')) : [expression];
  const timesMs = schedules.flatMap((schedule) => nextMatchMs(schedule, afterMs) ?? []);
  return timesMs.length > 0 ? Math.min(...timesMs) : undefined;
}

/** node-cron gives the next run only after the system's own time. */
function nextMatchMs(expression: string, afterMs: number): number | undefined {
  const fields = parse(expression);
  const timesMs = fields.hour
    .flatMap((hour) =>
      fields.minute.flatMap((minute) => fields.second.map((second) => ((hour * 60 + minute) * 60 + second) * 1000)),
    )
    .sort((left, right) => left - right);
  const task = createTask(expression, () => undefined, { timezone: 'UTC' });
  try {
    const todayMs = Math.floor(afterMs / DAY_MS) * DAY_MS;
    for (let dayMs = todayMs; dayMs < todayMs + MAX_DAYS * DAY_MS; dayMs += DAY_MS) {
      const timeMs = timesMs.find((time) => dayMs + time > afterMs);
      if (timeMs !== undefined && task.match(new Date(dayMs + timeMs))) return dayMs + timeMs;
    }
    return undefined;
  } finally {
    void task.destroy();
  }
}
