import { Option } from 'commander';
import { type SystemName, systems } from '../../sim/hardware.js';
import { MAX_NODES } from '../../sim/world.js';
import { addExamples, collect, type DefineCommand, exitStatus, wholeNumberArgument } from '../command.js';
import { withDemo } from '../demo/run-demo.js';
import { interruption, whenAborted } from '../interruption.js';
import { burnOption, PLAN_HELP } from '../load-plan.js';
import { printWave } from '../print-wave.js';
import { printJson, printNotice } from '../terminal.js';

const MAX_MONTHS = 60;

interface Flags {
  nodes: number;
  seed: number;
  plan: string;
  burn?: number;
  hardware?: SystemName;
  tools?: 'all' | 'none';
  fault?: string[];
  months?: number;
  replay?: string[];
  http?: string;
  repair?: boolean;
  once?: boolean;
  all?: boolean;
  json?: boolean;
}

export const define: DefineCommand = (command) => {
  command
    .option('--nodes <count>', 'how many nodes', wholeNumberArgument(1, MAX_NODES), 16)
    .option('--seed <number>', 'the same seed gives the same fleet', wholeNumberArgument(0, Number.MAX_SAFE_INTEGER), 1)
    .option('--plan <plan>', PLAN_HELP, 'quick')
    .addOption(burnOption())
    .addOption(
      new Option('--hardware <system>', 'what the nodes are (default: hgx-h200); gb200-nvl72 has 18 trays to a rack')
        .choices(Object.keys(systems))
        .conflicts(['months', 'replay']),
    )
    .addOption(
      new Option(
        '--tools <which>',
        'what is installed on the nodes (default: all); with none they have only the driver',
      )
        .choices(['all', 'none'])
        .conflicts(['months', 'replay']),
    )
    .option('--fault <kind@target>', 'plant a fault, or `none`; repeatable. A few are planted without it', collect)
    .option(
      '--months <count>',
      'after the burn-in, watch a small fleet for this long while one GPU decays and others break down',
      wholeNumberArgument(1, MAX_MONTHS),
    )
    .addOption(
      new Option('--replay <file...>', "run an agent on each node's recorded telemetry, in place of a wave").conflicts([
        'nodes',
        'seed',
        'plan',
        'burn',
        'fault',
        'months',
      ]),
    )
    .addOption(
      new Option('--repair', 'after the wave, replace the parts that failed, and retest').conflicts([
        'months',
        'replay',
      ]),
    )
    .option('--http <host:port>', 'where to serve (default: 127.0.0.1:9470, or any free port)')
    .option('--once', 'run at full speed, serve nothing, and exit when the wave or replay ends')
    .option('--all', 'list every finding')
    .option('--json', 'print one JSON document')
    .action(async (flags: Flags) => {
      const { months, replay } = flags;
      if (replay) return (await import('../demo/run-replay.js')).runReplay({ ...flags, replay });
      if (months !== undefined) {
        const nodes = command.getOptionValueSource('nodes') === 'default' ? undefined : flags.nodes;
        return (await import('../demo/run-months-demo.js')).runMonthsDemo({ ...flags, months, nodes });
      }
      const signal = interruption();
      const faults = flags.fault?.filter((fault) => fault !== 'none');
      await withDemo({ ...flags, faults, signal, serves: !flags.once }, async ({ runWave, repairAndRetest, url }) => {
        let wave = await runWave();
        if (flags.repair && wave.state === 'done' && wave.verdicts.pass < wave.nodes.length) {
          if (!flags.json) printWave(wave, { showAll: flags.all });
          printNotice('');
          wave = await repairAndRetest(wave);
        }
        if (flags.json) printJson(wave);
        else printWave(wave, { showAll: flags.all });
        if (wave.state !== 'done') process.exitCode = exitStatus.incomplete;
        if (flags.once || signal.aborted) return;
        printNotice(`\nThe simulated fleet: ${url}`);
        printNotice(
          'To repair a simulated fault: `airworthy repair record NODE --outcome replaced`, then `wave retest 1`.',
        );
        printNotice('Press Ctrl-C to stop.');
        await whenAborted(signal);
      });
    });
  addExamples(
    command,
    'airworthy demo --once',
    'airworthy demo --once --repair',
    'airworthy demo --months 6',
    'airworthy demo --hardware gb200-nvl72 --nodes 36 --plan standard',
    'airworthy demo --replay gpu01.csv gpu02.csv',
    'airworthy demo --nodes 64 --plan acceptance --fault slow-hbm@sim-007 --fault bad-leaf@leaf-02',
  );
};
