import { Command, CommanderError } from 'commander';
import { AirworthyError } from '../shared/errors.js';
import { version } from '../shared/version.js';
import { addExamples, commandSummaries, type DefineCommand, exitStatus } from './command.js';
import { printNotice } from './terminal.js';

const program = new Command('airworthy')
  .description('Decides whether a GPU node may carry work.')
  .version(version)
  .exitOverride();
addExamples(
  program,
  'airworthy check            # test this node',
  'airworthy analyze logs/    # find the faulty parts in logs that you have',
  'airworthy demo             # watch a simulated fleet burn in',
);

const [first, second] = process.argv.slice(2);
const wanted = first === 'help' ? second : first;
for (const [name, summary] of Object.entries(commandSummaries)) {
  const command = program.command(name).description(summary);
  // Only the command that runs is loaded, so that the agent stays small and `parse` starts fast.
  if (name !== wanted) continue;
  // This fills the catalogue, which a command may read as soon as it is loaded.
  await import('../subsystems/index.js');
  const { define }: { define: DefineCommand } = await import(`./commands/${name}.js`);
  define(command);
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? exitStatus.pass : exitStatus.wrongUse;
  } else {
    const [start, ...rest] = String(
      error instanceof AirworthyError ? error.message : ((error as Error).stack ?? error),
    ).split('\n');
    printNotice(`airworthy: ${start}`);
    // The message may quote a user's text, whose line breaks must not start lines that pass for ours.
    for (const line of rest) printNotice(line.replace(/^ {0,2}/, '  '));
    process.exitCode = exitStatus.wrongUse;
  }
}
