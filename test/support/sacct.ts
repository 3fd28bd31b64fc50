export const HEADER = 'JobID|User|State|Start|End|NodeList|AllocTRES|JobName';
export const ROWS = [
  '4711|ada|FAILED|2026-01-05T01:00:00|2026-01-05T03:10:00|gpu[01-02]|cpu=16,gres/gpu:h100=16,gres/gpu=16|pretrain',
  '4712|bob|FAILED|2026-01-05T01:00:00|2026-01-05T02:00:00|gpu03|cpu=8,gres/gpu=8|sweep',
];
export const SACCT = [HEADER, ...ROWS, ''].join('\n');
