import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { readJobFiles } from '../../cli/jobs/read-job-files.js';
import { writeAll } from '../support/analyze.js';
import { HEADER, ROWS, SACCT } from '../support/sacct.js';

async function read(text) {
  const { saved } = await readJobFiles([join(writeAll({ 'jobs.txt': text }), 'jobs.txt')], []);
  return saved.jobs();
}

test("sacct's layouts give the same jobs, and one that lost a value is refused", async () => {
  const cells = [HEADER, ...ROWS].map((row) => row.split('|'));
  const inColumns = (widths) => {
    const line = (row) =>
      row
        .map((cell, at) => (cell.length > widths[at] ? `${cell.slice(0, widths[at] - 1)}+` : cell.padStart(widths[at])))
        .join(' ');
    return [line(cells[0]), widths.map((width) => '-'.repeat(width)).join(' '), ...cells.slice(1).map(line)].join('\n');
  };
  const layouts = [
    SACCT,
    `\ufeff$ sacct -P -o ${HEADER.replaceAll('|', ',')}\r\n${SACCT.replaceAll('\n', '|\r\n')}`,
    SACCT + SACCT,
    SACCT.replace(/[^|\n]+/g, '"$&"'),
    cells.map((row) => row.map((cell) => `"${cell}"`).join(';')).join('\n'),
    inColumns([12, 9, 10, 19, 19, 15, 60, 10]),
  ];
  const [first, ...others] = await Promise.all(layouts.map(read));
  assert.deepEqual(
    first.map((job) => [job.id, job.nodes.length, job.gpus]),
    [
      ['4711', 2, 16],
      ['4712', 1, 8],
    ],
  );
  for (const other of others) assert.deepEqual(other, first);
  for (const [text, cause] of [
    [inColumns([12, 9, 10, 19, 19, 8, 10, 10]), /line 3: sacct cut "gpu\[01-\+" short/],
    ['JobID|JobName|State\n1|a|FAILED\n', /lacks the columns Start, End, NodeList/],
    [SACCT.replace('2026-01-05T01:00:00', 'Ystday 01:00'), /line 2: "Ystday 01:00" is not a time/],
    [ROWS.join('\n'), /no header/],
    [SACCT.replace(/^\d+/gm, '$&.0'), /holds steps/],
  ])
    await assert.rejects(read(text), { code: 'invalid-input', message: cause });
});
