// Makes `npm install -g GIT_URL` work, around https://github.com/npm/cli/issues/6984.
//
// To build a git package, npm runs a second `npm install` in a temporary clone. That one inherits --global from the
// environment. So it installs no dependencies in the clone, and it replaces the folder that the first npm is about to
// fill with a link to the clone, which is then deleted.
//
// The folder can be put back safely only if nothing else is being unpacked into it. That is why package.json names a
// bundled dependency: npm unpacks such a package alone, before any of its dependencies.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

const { env } = process;
const isTemporaryClone = env._PACOTE_NO_PREPARE_ !== undefined;

if (env.npm_config_global === 'true' || env.npm_config_location === 'global') {
  const installed = join(env.npm_config_global_prefix ?? '', 'lib/node_modules/airworthy');
  if (isTemporaryClone && existsSync(installed) && realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
  if (!existsSync('node_modules/.bin/tsc')) {
    // The clone is only built, never run, so SQLite is not compiled for it.
    const flags = ['--global=false', '--location=project', '--include=dev', '--no-audit'];
    execFileSync('npm', ['ci', ...flags, ...(isTemporaryClone ? ['--ignore-scripts'] : [])], { stdio: 'inherit' });
  }
}
