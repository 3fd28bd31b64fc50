import { MAX_EVENT_CODE, MAX_LISTED } from '../../shared/api/requests.js';
import { eventKinds } from '../../shared/catalogue.js';
import { AirworthyError, suggest } from '../../shared/errors.js';
import { formatSecond } from '../../shared/format.js';
import type { NodeEvent } from '../../shared/model/event.js';
import { ApiClient, addClientOptions, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, timeTextArgument, wholeNumberArgument } from '../command.js';
import { markedName } from '../marks.js';
import { print, printJson, printNotice, printTable } from '../terminal.js';

interface Flags extends ClientFlags {
  since?: string;
  until?: string;
  kind?: string;
  code?: number;
  limit: number;
}

type ListedEvent = NodeEvent & { nodeId: string; node?: string; simulated?: boolean; replayed?: boolean };

async function list(nodes: string | undefined, flags: Flags): Promise<void> {
  const { since, until, code, limit } = flags;
  const kind = flags.kind?.toLowerCase();
  const client = await ApiClient.open(flags);
  const { events } = await client.get<{ events: ListedEvent[] }>('/events', { nodes, since, until, kind, code, limit });
  // A newer agent may report kinds that this release does not know, so only one that matches nothing is refused.
  if (events.length === 0 && kind !== undefined && !eventKinds.has(kind)) {
    const hint = suggest(kind, eventKinds.keys()) || `; the kinds are ${[...eventKinds.keys()].sort().join(', ')}`;
    throw new AirworthyError('invalid-input', `there is no kind of event "${kind}"${hint}`);
  }
  if (flags.json) return printJson({ events });
  if (events.length === 0) return print('No events.');
  const rows = events
    .toReversed()
    .sort((left, right) => left.atMs - right.atMs)
    .map((event) => [
      formatSecond(event.atMs),
      markedName(event.node ?? event.nodeId, event),
      event.subject.label,
      event.code === undefined ? event.kind : `${event.kind} ${event.code}`,
      event.message,
    ]);
  printTable(['time', 'node', 'part', 'event', 'message'], rows);
  if (events.length === limit) printNotice(`These are the last ${limit} to arrive. --limit lists more.`);
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .option('--since <time>', 'an ISO 8601 time, or an age such as 7d', timeTextArgument)
    .option('--until <time>', 'the end of the period (default: now)', timeTextArgument)
    .option('--kind <kind>', 'such as xid, gpu-lost or reboot')
    .option('--code <number>', "such as an Xid's", wholeNumberArgument(0, MAX_EVENT_CODE))
    .option('--limit <count>', 'how many of the latest', wholeNumberArgument(1, MAX_LISTED), 200)
    .action(list);
  addExamples(command, 'airworthy events --since 12h', "airworthy events 'gpu[001-064]' --kind xid --code 79 --json");
};
