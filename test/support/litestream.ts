import { execFileSync } from 'node:child_process';
import { delimiter, dirname, join } from 'node:path';
import { projectRoot } from './cli.js';
import { requireProgram, temporaryFolder } from './environment.js';
import { startProgram } from './service-process.js';

const program = requireProgram('litestream', 'litestream');

/** Options for a command that runs Litestream. */
export const withLitestream = { env: { PATH: dirname(program) + delimiter + process.env.PATH } };

/** With the configuration in deploy/. It writes to the folder `replicas/machine`. */
export function startLitestream(dataDir, replicas, machine) {
  const env = { STATE_DIRECTORY: dataDir, REPLICAS: `file://${replicas}`, MACHINE: machine };
  return startProgram(program, ['replicate', '-config', join(projectRoot, 'deploy/litestream/litestream.yml')], {
    env,
  });
}

/** Gives the path of the database that the replica holds now. */
export function copyOfReplica(replica) {
  const copy = join(temporaryFolder(), 'copy.db');
  execFileSync(program, ['restore', '-o', copy, `file://${replica}`], { stdio: 'pipe' });
  return copy;
}
