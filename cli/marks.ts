import type { Health } from '../shared/api/monitor-views.js';
import type { Effect, Verdict } from '../shared/model/finding.js';
import { styled, type Text } from './terminal.js';

const MARKS: Record<Effect | Verdict, Text> = {
  pass: styled('green', 'PASS'),
  fail: styled('red', 'FAIL'),
  incomplete: styled('yellow', 'INCOMPLETE'),
  advise: styled('cyan', 'ADVICE'),
};
const HEALTH_STYLES = { healthy: 'green', degraded: 'yellow', quarantined: 'red', unknown: 'dim' } as const;

export function markOf(outcome: Effect | Verdict): Text {
  return MARKS[outcome];
}

export function markOfHealth(health: Health): Text {
  return styled(HEALTH_STYLES[health], health);
}

/** Adds the mark of simulated or replayed data to a name, for a table's cell. */
export function markedName(name: string, { simulated, replayed }: { simulated?: boolean; replayed?: boolean }): string {
  return simulated ? `${name} [${replayed ? 'REPLAYED' : 'SIMULATED'}]` : name;
}

export function simulatedMark(simulated: boolean, replayed?: boolean): Text {
  return simulated ? styled('magenta', markedName('', { simulated, replayed })) : '';
}

export const importedMark: Text = styled('magenta', ' [IMPORTED]');
