import { Option } from 'commander';
import type { Token } from '../../collector/store/access-stores.js';
import { lifetimeSchema } from '../../shared/api/requests.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatTime } from '../../shared/format.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, durationArgument } from '../command.js';
import { joinLine } from '../join-line.js';
import { print, printJson, printNotice, printTable } from '../terminal.js';

interface CreateFlags extends ClientFlags {
  role: Token['role'];
  name?: string;
  lifetime?: number | 'never';
  address?: string;
}

function standingOf({ revokedAtMs, heldAtMs, expiresAtMs }: Token): string {
  if (revokedAtMs !== null) return `revoked ${formatTime(revokedAtMs)}`;
  if (heldAtMs) return `on hold since the restore of ${formatTime(heldAtMs)}`;
  return expiresAtMs === null
    ? 'never expires'
    : `${expiresAtMs < Date.now() ? 'expired' : 'expires'} ${formatTime(expiresAtMs)}`;
}

export const define: DefineCommand = (command) => {
  const create = addClientOptions(command.command('create', { isDefault: true }))
    .description('Make a token; by default, print the line that joins a node')
    .addOption(
      new Option('--role <role>', 'what the token allows').choices(['join', 'viewer', 'operator']).default('join'),
    )
    .option('--name <name>', 'who or what uses the token; shown in the audit log')
    .option(
      '--lifetime <duration>',
      'such as 8h, or `never` (default: 1d for a join token, and never for the others)',
      (text) => (text === 'never' ? text : durationArgument(lifetimeSchema)(text)),
    )
    .option('--address <host:port>', 'where nodes reach the collector')
    .action(async (flags: CreateFlags) => {
      const { role, name, lifetime, address } = flags;
      const made = await (await ApiClient.open(flags)).send<Token & { token: string }>('POST', '/tokens', {
        role,
        name,
        lifetime,
        address,
      });
      if (flags.json) return printJson(made);
      printNotice(`Token ${made.id} ${standingOf(made)}. It is shown only now.`);
      print(role === 'join' ? joinLine(made.token) : made.token);
    });

  const list = addClientOptions(command.command('list'))
    .description('List tokens')
    .action(async (flags: ClientFlags) => {
      const answer = await (await ApiClient.open(flags)).get<{ tokens: Token[] }>('/tokens');
      if (flags.json) return printJson(answer);
      printTable(
        ['id', 'role', 'name', 'standing'],
        answer.tokens.map((token) => [token.id, token.role, token.name, standingOf(token)]),
      );
    });

  const revoke = addClientOptions(command.command('revoke <id>'))
    .description("Revoke a token. Nodes that joined with it stay joined, and the collector's local one is replaced")
    .action(async (id: string, flags: ClientFlags) => {
      const answer = await (await ApiClient.open(flags)).send('DELETE', apiPath`/tokens/${id}`);
      if (flags.json) printJson(answer);
      else print(`Token ${id} is revoked.`);
    });

  const confirm = addClientOptions(command.command('confirm [ids...]'))
    .description('Accept again the tokens that `restore` put on hold')
    .option('--all', 'every token on hold; first revoke those that were revoked since the backup')
    .action(async (ids: string[], flags: ClientFlags & { all?: boolean }) => {
      if (ids.length > 0 === Boolean(flags.all))
        throw new AirworthyError('invalid-input', 'give either the ids from `airworthy token list`, or --all');
      const body = { ids: flags.all ? 'all' : ids };
      const answer = await (await ApiClient.open(flags)).send<{ tokens: Token[] }>('POST', '/tokens/confirm', body);
      if (flags.json) return printJson(answer);
      for (const { id, role, name } of answer.tokens) print(`Token ${id} (${role}, ${name}) is confirmed.`);
      if (answer.tokens.length === 0) print('No such token was on hold.');
    });

  for (const one of [command, create])
    addExamples(one, 'airworthy token', 'airworthy token --role viewer --name prometheus');
  addExamples(list, 'airworthy token list');
  addExamples(confirm, 'airworthy token confirm 3f9a1c07be');
  addExamples(revoke, 'airworthy token revoke 3f9a1c07be');
};
