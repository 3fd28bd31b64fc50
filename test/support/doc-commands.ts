import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { airworthyBin, projectRoot } from './cli.js';
import { temporaryFolder } from './environment.js';

/**
 * The commands in a page's `sh` blocks, each with its heading and the status that its `# exits N` comment states.
 * A `text` block right after an `sh` block is `shown`: what that block's last command prints.
 */
export function commandsOf(page) {
  const sections = readFileSync(join(projectRoot, page), 'utf8').split(/^## /m);
  return sections.flatMap((section) =>
    [...section.matchAll(/^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?/gms)].flatMap(([, block, shown]) =>
      block.match(/.*<<END\n[\s\S]*?\nEND$|.+/gm).map((line, index, lines) => ({
        heading: section.split('\n')[0],
        line,
        status: Number(/# exits (\d)$/.exec(line)?.[1] ?? 0),
        shown: index === lines.length - 1 ? shown : undefined,
      })),
    ),
  );
}

/** Drops progress lines and layout, and blanks what differs between runs: times, ports, sizes and measured rates. */
function comparable(text) {
  return text
    .replace(/^\[\d+\/\d+\] .*/gm, '')
    .replace(/\s+/g, ' ')
    .replace(/\d{4}-\d\d-\d\d[ T][\d:.]+/g, 'TIME')
    .replace(/(127\.0\.0\.1):\d+/g, '$1')
    .replace(/\d[\d,.]*(%| (s|GB\/s|TFLOPS)\b)/g, 'N$1')
    .replace(/[\d.]+ [KM]iB/g, 'SIZE')
    .trim();
}

/** Holds what a page shows against what was printed. In the page, `...` stands for any text. */
export function assertShows(shown, printed) {
  const parts = comparable(shown).split(/ ?\.\.\. ?/);
  const pattern = parts.map((part) => part.replace(/[^\w\s]/g, '\\$&')).join('.*');
  assert.ok(
    new RegExp(`^${pattern}$`).test(comparable(printed)),
    `The page shows:\n${shown}\nbut this was printed:\n${printed}`,
  );
}

/** Runs a line in bash, with the built `airworthy` on its path. `printed` has stdout and stderr in their order. */
export function shell(line, { cwd, env = {} }) {
  const bin = temporaryFolder();
  writeFileSync(join(bin, 'airworthy'), `#!/bin/sh\nexec "${process.execPath}" "${airworthyBin}" "$@"\n`, {
    mode: 0o755,
  });
  const options = { cwd, env: { ...process.env, ...env, PATH: `${bin}${delimiter}${env.PATH ?? process.env.PATH}` } };
  const run = { printed: '' };
  run.done = new Promise((resolve) => {
    run.child = execFile('/bin/bash', ['-c', `exec 2>&1\n${line}`], options, (error, printed) =>
      resolve({ status: error ? error.code : 0, printed }),
    );
  });
  run.child.stdout.on('data', (text) => {
    run.printed += text;
  });
  return run;
}
