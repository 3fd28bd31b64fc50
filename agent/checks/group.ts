import type { Json } from '../../shared/model/json.js';
import type { StepMember } from '../../shared/model/step.js';
import type { CheckContext } from './check-runner.js';

/** Whether the step has another member. Without one, it is skipped. */
export function hasPartner({ step, report }: CheckContext<unknown>): boolean {
  if (step.members.length < 2)
    report.incomplete('skipped', 'It has no partner: this check needs two nodes that can run it.');
  return step.members.length >= 2;
}

/** The other end of a pair. */
export function partnerOf(context: CheckContext<unknown>): StepMember | undefined {
  return hasPartner(context) ? context.step.members[1 - context.step.rank] : undefined;
}

/** Trades payloads with the other end. Where that has left the step, the step is cut short. */
export async function exchange<Payload extends object>(
  context: CheckContext<unknown>,
  name: string,
  payload: Payload,
): Promise<Payload | undefined> {
  const other = 1 - context.step.rank;
  const theirs = (await context.barrier(name, JSON.parse(JSON.stringify(payload))))[other];
  if (!theirs)
    context.report.incomplete('cut-short', `Its partner ${context.step.members[other]?.name} left the step.`);
  return theirs ?? undefined;
}

/** Every member's payload, in rank order. Where one never arrives, the step is cut short. */
export async function gather<Payload extends Json>(
  context: CheckContext<unknown>,
  name: string,
  payload: Payload,
): Promise<Payload[] | undefined> {
  const payloads = await context.barrier(name, payload);
  const absent = context.step.members.filter((_, rank) => payloads[rank] === undefined).map((member) => member.name);
  if (absent.length === 0) return payloads.filter((each) => each !== undefined);
  context.report.incomplete('cut-short', `${absent.join(', ')} left the step.`);
  return undefined;
}

/** Runs `measure` on the first member, and gives its outcome to all. If that member has left, the step is cut short. */
export async function runOnLeader<Outcome extends object>(
  context: CheckContext<unknown>,
  measure: () => Promise<Outcome>,
): Promise<Outcome | undefined> {
  const { members, rank } = context.step;
  const [outcome] = await context.barrier('measured', JSON.parse(JSON.stringify(rank === 0 ? await measure() : {})));
  if (!outcome) context.report.incomplete('cut-short', `The leader ${members[0]?.name} left the step.`);
  return outcome ?? undefined;
}
