import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { credentialsOf, openClient } from '../../agent/uplink/client.js';
import { joinCollector } from '../../agent/uplink/identity.js';
import { Spool } from '../../agent/uplink/spool.js';
import { Uplink } from '../../agent/uplink/uplink.js';
import { Authority } from '../../collector/access/authority.js';
import { IngestServer } from '../../collector/sources/agents/ingest-server.js';
import { openDatabase } from '../../collector/store/database.js';
import { IngestStores } from '../../collector/store/ingest-stores.js';
import { migrations } from '../../collector/store/migrations/migrations.js';
import { SegmentWriter } from '../../collector/store/samples/segment-writer.js';
import { silentLogger } from '../../shared/logger.js';
import { systemClock } from '../../shared/time/clock.js';
import { collectorService } from '../../shared/wire/contract.js';
import { eventually, temporaryFolder } from './environment.js';
import { inventoryOf } from './sample-data.js';

export * from './sample-data.js';

export function recordingLogger() {
  const lines = [];
  const log = (fields, message) => lines.push(`${message} ${JSON.stringify(fields)} ${fields.err?.stack ?? ''}`);
  return { lines, debug: log, info: log, warn: log, error: log };
}

export function openStores({ dataDir = temporaryFolder(), clock = systemClock, durable = false, ...more } = {}) {
  const database = openDatabase(join(dataDir, 'airworthy.db'), migrations, { durable });
  const stores = new IngestStores(database, { dataDir, clock, durable, ...more });
  let writer: SegmentWriter;
  const write = (work) => {
    const firstNumber = stores.samples.segments.openNumber;
    writer ??= new SegmentWriter({ dataDir, clock, durable, firstNumber, logger: more.logger ?? silentLogger });
    const result = work(writer);
    Array.from(stores.samples.follow(writer.progress));
    return result;
  };
  /** Stands in for ingest, for a test of the stores alone. `append` gives how many were repeats. */
  const ingest = {
    append: (blocks) => write((segments) => segments.append(blocks)),
    tidy: () => write((segments) => segments.tidy()),
    limitSegments: (largestBytes) => write((segments) => Object.assign(segments, { largestBytes })),
  };
  const close = () => {
    if (!database.open) return;
    writer?.close();
    stores.close();
    database.close();
  };
  return { dataDir, database, stores, ingest, close };
}

/** The collector's ingest side alone. `heard` lists its events as [name, nodeId, what]. */
export async function startIngest(t, { port = 0, clock = systemClock, durable = false, ...options } = {}) {
  const opened = openStores({ dataDir: options.dataDir, clock, durable });
  const heard = [];
  const events = new EventEmitter();
  events.on('presence', (id, isConnected) => heard.push([isConnected ? 'Connect' : 'Disconnect', id]));
  events.on('inventory', (id, inventory) => {
    // The inventory that follows a connection is part of it.
    const last = heard.at(-1);
    if (last[0] === 'Connect' && last.length === 2) last.push(inventory);
    else heard.push(['Inventory', id, inventory]);
  });
  events.on('result', (result) => heard.push(['Result', result.nodeId, result]));
  for (const name of ['Status', 'Events', 'Block'])
    events.on(name.toLowerCase(), (...args) => heard.push([name, ...args]));
  const authority = await Authority.open(opened.dataDir);
  const logger = recordingLogger();
  const server = new IngestServer({ stores: opened.stores, authority, events, clock, logger, durable, ...options });
  await server.listen({ host: '127.0.0.1', port });
  const stop = async () => {
    await server.close();
    opened.close();
  };
  t?.after(stop);
  const of = (name) => heard.filter(([candidate]) => candidate === name).map(([, , what]) => what);
  return { ...opened, authority, server, events, heard, of, logger, stop, port: Number(server.address.split(':')[1]) };
}

/** The agent's side alone, joined but not started. */
export async function makeUplink(t, ingest, { name = 'gpu001', inventory = inventoryOf(name), ...options } = {}) {
  const { clock = systemClock, spool = new Spool({ path: ':memory:' }), logger = silentLogger, dataDir } = options;
  const identity =
    options.identity ??
    (await joinCollector({ token: ingest.server.makeJoinToken().token, inventory, dataDir, clock }));
  const assignments = [];
  const onAssignment = (assignment) => assignments.push(assignment);
  const uplink = new Uplink({ maxBackoffMs: 50, onAssignment, ...options, identity, spool, clock, logger });
  uplink.setInventory(inventory);
  t?.after(() => uplink.stop());
  const drained = () => eventually('the spool to drain', () => uplink.isIdle);
  return { nodeId: identity.nodeId, identity, spool, uplink, assignments, drained };
}

/** A joined node's stream that sends what it is told, with none of the agent's manners. */
export async function bareStream(t, token, name) {
  const inventory = inventoryOf(name);
  const identity = await joinCollector({ token, inventory });
  const client = openClient(identity.collectorAddress, credentialsOf(identity));
  t.after(() => client.close());
  const { path, requestSerialize, responseDeserialize } = collectorService.connect;
  const call = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
  const failure = new Promise((resolve) => call.on('error', resolve));
  call.write({ revision: 1, hello: { inventory, epoch: 1, acknowledged: [] } });
  await once(call, 'data');
  return { call, failure, nodeId: identity.nodeId };
}
