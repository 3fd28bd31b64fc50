import type { AuthorityView } from '../../collector/access/rotation.js';
import { formatCount, formatTime } from '../../shared/format.js';
import { ApiClient, addClientOptions, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand } from '../command.js';
import { print, printDocument, printJson, printTable } from '../terminal.js';

const BEFORE_RETIRING = [
  '',
  'Before `airworthy ca retire`:',
  '  - give HTTPS clients the output of `airworthy ca certificate`, which holds both CAs;',
  '  - replace the join tokens that you keep for new nodes, as in a disk image or a Secret.',
].join('\n');

function printView({ authorities, behind }: AuthorityView): void {
  printTable(
    ['CA', 'SHA-256 fingerprint'],
    authorities.map(({ state, fingerprint }) => [state, fingerprint]),
  );
  const isRotating = authorities.length > 1;
  if (behind.length > 0) {
    const heading = isRotating ? 'Still on the old CA' : 'These nodes use a retired CA, and must join again';
    print(`\n${heading}: ${formatCount(behind.length, 'node')}.`);
    printTable(
      ['node', 'agent', 'last seen'],
      behind.map((node) => [node.name, node.agentVersion, node.connected ? 'connected' : formatTime(node.lastSeenMs)]),
    );
    if (isRotating)
      print('A node moves as soon as it connects. One that stays here while connected needs a newer agent.');
  } else if (isRotating) print('\nNo node depends on the old CA.');
  if (isRotating) printDocument(BEFORE_RETIRING);
}

const read = async (flags: ClientFlags): Promise<AuthorityView> => (await ApiClient.open(flags)).get('/ca');

export const define: DefineCommand = (command) => {
  const show = addClientOptions(command.command('show', { isDefault: true }))
    .description('Show the CA, and the nodes that have not yet moved to it')
    .action(async (flags: ClientFlags) => (flags.json ? printJson : printView)(await read(flags)));

  const certificate = addClientOptions(command.command('certificate'))
    .description('Print what HTTPS clients must trust, as PEM')
    .action(async (flags: ClientFlags) => {
      const pem = (await read(flags)).authorities.map((one) => one.certificate).join('');
      if (flags.json) printJson({ certificate: pem });
      else printDocument(pem);
    });

  const rotate = addClientOptions(command.command('rotate'))
    .description('Make a new CA, to which nodes move by themselves. The old one stays trusted until it is retired')
    .action(async (flags: ClientFlags) => {
      const view = await (await ApiClient.open(flags)).send<AuthorityView>('POST', '/ca/rotate');
      if (flags.json) return printJson(view);
      print('Made a new CA. Nodes move to it as they connect, and `airworthy ca` shows those that have not.');
      print('Take a backup now, and copy keys/ to any standby: earlier copies do not hold the new CA.');
      printDocument(BEFORE_RETIRING);
    });

  const retire = addClientOptions(command.command('retire'))
    .description('Stop trusting the old CA, and delete its key')
    .option('--force', 'even where nodes still depend on it; they must then join again')
    .action(async (flags: ClientFlags & { force?: boolean }) => {
      const view = await (await ApiClient.open(flags)).send<AuthorityView>('POST', '/ca/retire', {
        force: flags.force,
      });
      if (flags.json) return printJson(view);
      print('The old CA is retired. Give HTTPS clients `airworthy ca certificate` again, so that they drop it too.\n');
      printView(view);
    });

  for (const one of [command, show]) addExamples(one, 'airworthy ca');
  addExamples(certificate, 'airworthy ca certificate > airworthy-ca.pem');
  addExamples(rotate, 'airworthy ca rotate');
  addExamples(retire, 'airworthy ca retire');
};
