import { existsSync } from 'node:fs';
import { Option } from 'commander';
import { AirworthyError } from '../shared/errors.js';
import type { Policy } from '../shared/model/rule.js';
import { type Plan, resolvePlan } from '../shared/plans/plan.js';
import { resolvePolicy } from '../shared/policy/policy.js';
import { burnSchema } from '../shared/time/duration.js';
import { builtInPlan, builtInPlanNames, resolveOwnPlan } from '../subsystems/plans.js';
import { durationArgument } from './command.js';

export const PLAN_HELP = `${builtInPlanNames.join(', ')}, or a YAML file`;

async function readYaml(path: string): Promise<unknown> {
  return (await import('./read-yaml-file.js')).readYamlFile(path);
}

export function isPlanFile(nameOrPath: string): boolean {
  return !builtInPlanNames.includes(nameOrPath) && (/[/.]/.test(nameOrPath) || existsSync(nameOrPath));
}

export async function loadPlan(nameOrPath: string, burnSeconds?: number): Promise<Plan> {
  if (!isPlanFile(nameOrPath)) return resolvePlan(builtInPlan(nameOrPath, burnSeconds));
  if (burnSeconds !== undefined) {
    throw new AirworthyError('invalid-input', `--burn is for built-in plans: set the burn's duration in ${nameOrPath}`);
  }
  return resolveOwnPlan(await readYaml(nameOrPath), nameOrPath);
}

/** A site's changes to the default policy, checked here so that an error names the file. */
export async function loadPolicyChanges(path: string | undefined): Promise<{ changes: unknown; policy: Policy }> {
  const changes = path === undefined ? undefined : await readYaml(path);
  return { changes, policy: resolvePolicy(changes, path) };
}

export function burnOption(): Option {
  return new Option('--burn <duration>', 'how long the burn lasts, such as 10m or 48h').argParser(
    durationArgument(burnSchema),
  );
}
