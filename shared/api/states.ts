// These stand apart from the schemas, so that the dashboard can use them without loading zod.

export const findingStates = ['open', 'acknowledged', 'silenced', 'resolved'] as const;
export const alertTypes = ['alertmanager', 'slack', 'webhook'] as const;
export const healths = ['healthy', 'degraded', 'quarantined', 'unknown'] as const;

/** The letters of a wave's grid. */
export const cellLetters = {
  pending: '.',
  running: 'r',
  pass: 'p',
  fail: 'f',
  incomplete: 'i',
  waived: 'w',
  'not-run': '-',
  skipped: 's',
  'not applicable': 'n',
  offline: 'o',
} as const;

export type CellState = keyof typeof cellLetters;
