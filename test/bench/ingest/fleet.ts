import { setTimeout as delay } from 'node:timers/promises';
import { makeKeys } from '../../../agent/uplink/identity.js';
import { Uplink } from '../../../agent/uplink/uplink.js';
import { Authority } from '../../../collector/access/authority.js';
import { hashOfDictionary } from '../../../shared/codec/dictionary.js';
import { silentLogger } from '../../../shared/logger.js';
import { systemClock as clock } from '../../../shared/time/clock.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import { inventoryOf } from '../../support/sample-data.js';
import { BLOCK_MS, blockFor, dictionaryOf, gpusOf } from './telemetry.js';

/** Stands in for a node's spool file under the real uplink, and times each item from spooling to acknowledgement. */
class BenchSpool {
  epoch = 1;
  rebuilds = 0;
  blocks = 0;
  acknowledgedBlocks = 0;
  records = [];
  addedAtMs = new Map();

  constructor(
    readonly node,
    readonly waits,
  ) {}

  addBlock() {
    this.added('samples', ++this.blocks);
  }

  addEvent(event) {
    this.addRecord(recordCodec.encode({ batch: { events: [event] } }));
  }

  addRecord(body) {
    this.added('records', this.records.push(body));
  }

  added(lane, id) {
    this.addedAtMs.set(`${lane}${id}`, performance.now());
    this.onAdded();
  }

  totals = () => ({ count: this.blocks - this.acknowledgedBlocks, lastId: this.blocks });
  dictionary = () => this.node.dictionary;
  acknowledged = () => [];
  kept = () => [];
  reportLosses = () => false;

  next(lane, afterId) {
    let id = afterId + 1;
    while (lane === 'records' && id <= this.records.length && !this.records[id - 1]) id++;
    if (id > (lane === 'samples' ? this.blocks : this.records.length)) return undefined;
    const body = lane === 'samples' ? blockFor(this.node, id - 1) : this.records[id - 1];
    return { id, lane, epoch: this.epoch, sequence: id, body };
  }

  acknowledge(items) {
    for (const { lane, id } of items) {
      if (lane === 'samples') this.acknowledgedBlocks++;
      else this.records[id - 1] = undefined;
      const addedAtMs = this.addedAtMs.get(`${lane}${id}`);
      if (this.addedAtMs.delete(`${lane}${id}`)) this.waits[lane].push(performance.now() - addedAtMs);
    }
  }
}

/** Nodes of eight GPUs, each with its own certificate, connection and real uplink. */
export class BenchFleet {
  nodes = [];
  waits = { samples: [], records: [] };
  /** Lost or failed connections. */
  breaks = 0;

  /** Certificates are issued here rather than by joining, which is not what is measured. */
  static async create({ count, dataDir, address, backlogBlocks = 0, first = 0, prepare = undefined }) {
    const fleet = new BenchFleet();
    const authority = await Authority.open(dataDir);
    const { publicKey, privateKey } = makeKeys();
    const logger = { ...silentLogger, warn: () => fleet.breaks++ };
    const startMs = Date.now() - (backlogBlocks + 1) * BLOCK_MS;
    for (let place = first; place < first + count; place++) {
      const name = `gpu${String(place + 1).padStart(5, '0')}`;
      const nodeId = `node-${String(place).padStart(16, '0')}`;
      const plain = { ...inventoryOf(name), gpus: gpusOf(name), rack: `rack-${place >> 2}` };
      const { inventory = plain, onAssignment = () => {} } = prepare?.(place, nodeId, plain) ?? {};
      const dictionary = dictionaryOf(inventory.gpus);
      const originMs = startMs + Math.floor(((place - first) / count) * BLOCK_MS);
      const node = {
        place,
        nodeId,
        name,
        inventory,
        dictionary,
        dictionaryHash: hashOfDictionary(dictionary),
        originMs,
      };
      const { certificate } = await authority.issue(nodeId, 1, { publicKey }, 365 * 86_400_000);
      const identity = {
        nodeId,
        collectorAddress: address,
        authority: authority.certificates,
        certificate,
        privateKey,
      };
      node.spool = Object.assign(new BenchSpool(node, fleet.waits), { blocks: backlogBlocks });
      node.uplink = new Uplink({ identity, spool: node.spool, clock, logger, onAssignment });
      node.uplink.setInventory(inventory);
      fleet.nodes.push(node);
    }
    return fleet;
  }

  get unacknowledgedBlocks() {
    return this.nodes.reduce((total, { spool }) => total + spool.blocks - spool.acknowledgedBlocks, 0);
  }

  get acknowledgedBlocks() {
    return this.nodes.reduce((total, { spool }) => total + spool.acknowledgedBlocks, 0);
  }

  /** Making and connecting a large fleet takes minutes, after which every node's clock would be found to be behind. */
  setClocks() {
    const [{ originMs, spool }] = this.nodes;
    const behindMs = Date.now() - (originMs + (spool.blocks + 1) * BLOCK_MS);
    for (const node of this.nodes) node.originMs += Math.max(0, behindMs);
  }

  /** A few hundred at a time, as a fleet comes up. */
  async connect() {
    for (const [place, { uplink }] of this.nodes.entries()) {
      uplink.start();
      while (place >= 256 && !this.nodes[place - 256].uplink.isConnected) await delay(20);
    }
    while (!this.nodes.every(({ uplink }) => uplink.isConnected)) await delay(100);
  }

  /** Each node adds a block every ten seconds, spread evenly, until it has added `rounds` or `isDone` says so. */
  async send(rounds, isDone = () => false) {
    const { nodes } = this;
    const startMs = performance.now();
    for (let added = 0; added < rounds * nodes.length && !isDone(); await delay(1)) {
      const due = Math.min(rounds, (performance.now() - startMs) / BLOCK_MS) * nodes.length;
      for (; added < due; added++) nodes[added % nodes.length].spool.addBlock();
    }
    while (this.unacknowledgedBlocks > 0) await delay(50);
  }
}
