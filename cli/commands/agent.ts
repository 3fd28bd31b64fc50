import { Session } from 'node:inspector/promises';
import { Option } from 'commander';
import { addExamples, collectPairs, type DefineCommand } from '../command.js';
import { createLogger, type LogLevel, logLevelOption } from '../create-logger.js';
import { interruption, whenAborted } from '../interruption.js';
import { takeJoinToken } from '../join-line.js';
import { addNodeOptions, loadNodeSettings, type NodeFlags } from '../node-flags.js';
import { withAgent } from '../run-agent.js';

interface Flags extends NodeFlags {
  join?: string;
  collector?: string[];
  name?: string;
  address?: string;
  rack?: string;
  label?: Record<string, string>;
  logLevel: LogLevel;
}

/** Loading the program leaves some 25 MB of garbage, which V8 would keep for minutes in a process this idle. */
async function collectGarbage(): Promise<void> {
  const session = new Session();
  session.connect();
  await session.post('HeapProfiler.collectGarbage');
  session.disconnect();
}

export const define: DefineCommand = (command) => {
  addNodeOptions(command)
    .addOption(
      new Option(
        '--join <token>',
        'the token that the collector printed, needed once; `-` reads it from standard input, where `ps` cannot see it',
      ).env('AIRWORTHY_JOIN'),
    )
    .option(
      '--collector <host:port...>',
      "where the collector and its standbys are (default: the token's address, and those that it names)",
    )
    .option('--name <name>', "the node's name (default: the one that it had, or else its host name)")
    .option('--address <address>', 'where other nodes reach this one')
    .option('--rack <rack>', "the node's rack")
    .option('--label <key=value>', 'a label by which waves can select this node; repeatable', collectPairs)
    .addOption(logLevelOption())
    .action(async (flags: Flags) => {
      const token = await takeJoinToken(flags.join);
      const signal = interruption();
      const { collector, name, address, rack, label: labels } = flags;
      const settings = await loadNodeSettings(flags, { collector, name, address, rack, labels });
      const logger = createLogger(flags.logLevel);
      await withAgent({ settings, logger, signal, token }, async ({ nodeId, runtime: { inventory } }, lateDriver) => {
        logger.info({ nodeId, name: inventory.name, gpus: inventory.gpus.length }, 'agent started');
        await collectGarbage();
        await Promise.race([whenAborted(signal), lateDriver.then(() => whenAborted(signal))]);
      }).catch((error: unknown) => {
        if (error !== signal.reason) throw error;
      });
    });
  addExamples(command, 'airworthy agent --rack r12 --join - < token.txt');
};
