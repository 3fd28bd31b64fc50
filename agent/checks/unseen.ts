import type { CheckContext } from './check-runner.js';

export interface Unseen {
  unseen: 'incomplete' | 'listed';
}

type Context = Pick<CheckContext<Unseen>, 'inventory' | 'parameters' | 'report'>;

/** Reports what only root or a newer driver can read. It is missing evidence, unless the plan wants it listed. */
export function reportUnseen({ parameters, report }: Context, problem: string): void {
  if (parameters.unseen === 'listed') report.problem(problem);
  else report.incomplete('unsupported', problem);
}

/** Reports what a guest or container may be unable to read. On bare metal it is missing evidence in any plan. */
export function reportUnseenHardware(context: Context, problem: string): void {
  if (context.inventory.environment === 'bare-metal') context.report.incomplete('unsupported', problem);
  else reportUnseen(context, problem);
}
