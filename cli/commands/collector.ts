import { setFlagsFromString } from 'node:v8';
import { Collector } from '../../collector/collector.js';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { systemClock } from '../../shared/time/clock.js';
import { addExamples, type DefineCommand } from '../command.js';
import { createLogger, type LogLevel, logLevelOption } from '../create-logger.js';
import { warnOfNetworkStore } from '../data-folder.js';
import { interruption, whenAborted } from '../interruption.js';
import { joinLine } from '../join-line.js';
import { loadPolicyChanges } from '../load-plan.js';
import { loadSettings } from '../load-settings.js';
import { serveHttp } from '../serve-http.js';
import { print, printJson } from '../terminal.js';

interface Flags {
  config?: string;
  dataDir?: string;
  grpc?: string;
  advertise?: string;
  http?: string;
  policy?: string;
  logLevel: LogLevel;
  json?: boolean;
}

function announce(collector: Collector, url: string, { json }: Flags): void {
  const { settings, ingest, joinAddress, store } = collector;
  // A service's output is a log, which must not gather a live secret at each restart.
  const showsToken = json || process.stdout.isTTY || store.nodes.list().length === 0;
  const joinToken = showsToken ? ingest.makeJoinToken({ address: joinAddress }).token : undefined;
  if (json) {
    printJson({ url, grpc: ingest.address, dataDir: settings.dataDir, joinToken });
    return;
  }
  print(`Collector on ${url}, storing in ${settings.dataDir}. Agents connect to ${joinAddress}.`);
  if (url.startsWith('https:') && !settings.http.tls)
    print('HTTPS clients must trust its CA, which `airworthy ca certificate` prints.');
  if (/^(127\.|localhost:|\[::1\])/.test(joinAddress))
    print(
      `Only this machine can join: ${settings.grpc.advertise ? 'change --advertise' : 'add --grpc 0.0.0.0:9471'} to let others in.`,
    );
  else if (!settings.grpc.advertise) print('If nodes know this machine by another name, give that with --advertise.');
  if (joinToken) {
    print('To join a node within a day, run on it:');
    print(`\n  ${joinLine(joinToken)}\n`);
  } else print('`airworthy token` prints the line that joins a node.');
}

export const define: DefineCommand = (command) => {
  command
    .option('--config <file>', 'settings as YAML (default: /etc/airworthy/collector.yaml, if it exists)')
    .option('--data-dir <folder>', 'where the store and the keys are kept')
    .option('--grpc <host:port>', 'where agents connect (default: 127.0.0.1:9471)')
    .option('--advertise <host:port>', 'the address to put in join tokens')
    .option('--http <host:port>', 'the API, dashboard and /metrics; HTTPS off loopback (default: 127.0.0.1:9470)')
    .option('--policy <file>', 'changes to the default policy, as YAML')
    .addOption(logLevelOption())
    .option('--json', 'print the addresses and the join token as one JSON document')
    .action(async (flags: Flags) => {
      // V8 would let the heap grow to four times what is live before it collects.
      setFlagsFromString('--heap-growing-percent=30');
      const signal = interruption();
      const { config, dataDir, policy, grpc, advertise, http } = flags;
      const given = { config, dataDir, policy, grpc: { listen: grpc, advertise }, http: { listen: http } };
      const settings = await loadSettings('collector', collectorSettingsSchema, given);
      const { changes: policyChanges } = await loadPolicyChanges(settings.policy);
      const logger = createLogger(flags.logLevel);
      warnOfNetworkStore(settings.dataDir, logger);
      const collector = await Collector.start({
        settings,
        policyChanges,
        clock: systemClock,
        logger,
      });
      try {
        const server = await serveHttp(collector);
        announce(collector, server.url, flags);
        await whenAborted(signal);
        await server.close();
      } finally {
        await collector.close();
      }
    });
  addExamples(command, 'airworthy collector --grpc 0.0.0.0:9471');
};
