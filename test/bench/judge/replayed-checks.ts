import protobuf from 'protobufjs';
import { outputRecords } from '../../../agent/uplink/records.js';
import { samplePeriodFor } from '../../../cli/demo/run-demo.js';
import { START_BARRIER } from '../../../shared/model/step.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import { runSimulated } from '../../support/run-check.js';

const SOUND_TEMPLATES = 15;
/** One node in so many has a narrow PCIe link, and must fail. */
const FAULT_EVERY = 256;
/** As long as a real id, so that one can be written over the other in an encoded result. */
const PLACEHOLDER = `node-${'x'.repeat(16)}`;

export const isFaulty = (place) => place % FAULT_EVERY === FAULT_EVERY - 1;

/** The field's tag, and the encoded result inside a record. */
function opened(result) {
  const reader = protobuf.Reader.create(recordCodec.encode({ result }));
  return { tag: reader.uint32(), bytes: Buffer.from(reader.bytes()) };
}

function placesOf(bytes, text) {
  const places = [];
  for (let at = bytes.indexOf(text); at >= 0; at = bytes.indexOf(text, at + 1)) places.push(at);
  return places;
}

const stemOf = ({ uuid }) => uuid.slice(0, 'GPU-12345678'.length);

/** Results are encoded once. Encoding each node's own would cost the fleet more than the collector takes to read them. */
function templateOf({ node: { id, inventory }, results }, outputs) {
  const names = [PLACEHOLDER, ...inventory.gpus.map(stemOf)];
  const steps = results.map((simulated) => {
    const result = JSON.parse(JSON.stringify(simulated).replaceAll(id, PLACEHOLDER));
    const { bytes } = opened(result);
    const chunks = result.outputs.flatMap(({ sha256 }) => outputRecords(sha256, Buffer.from(outputs.get(sha256))));
    return [result.entry, { result, bytes, chunks, places: names.map((name) => placesOf(bytes, name)) }];
  });
  return { inventory, steps: new Map(steps) };
}

/** Agents that answer each step with what one of a few simulated nodes measured, under their own ids. */
export class ReplayedChecks {
  lastResultAtMs = 0;
  results = 0;
  /** The answers that are due, oldest first. */
  waiting = new Set();

  static async create(plan) {
    const nodeCount = SOUND_TEMPLATES + 1;
    const period = samplePeriodFor(plan, nodeCount);
    const { nodes, outputs } = await runSimulated(plan.checks, {
      nodeCount,
      faults: [`pcie-x8@sim-0${nodeCount}/2`],
      settings: { telemetry: { period, block: period * 30 } },
    });
    return Object.assign(new ReplayedChecks(), { templates: nodes.map((node) => templateOf(node, outputs)) });
  }

  /** For `BenchFleet.create`. Set `fleet` before a wave starts. */
  prepare = (place, nodeId, { name, rack }) => {
    const { inventory, steps } = this.templates[isFaulty(place) ? SOUND_TEMPLATES : place % SOUND_TEMPLATES];
    const gpus = inventory.gpus.map((gpu) => {
      const stem = `GPU-${(place * 16 + gpu.index).toString(16).padStart(8, '0')}`;
      return { ...gpu, uuid: gpu.uuid.replace(stemOf(gpu), stem), serial: `${place}-${gpu.index}` };
    });
    const host = { ...inventory.host, hostname: name, hardwareId: nodeId, nics: [] };
    const node = { place, nodeId, steps, names: [nodeId, ...gpus.map(stemOf)] };
    return { inventory: { ...inventory, name, rack, host, gpus }, onAssignment: ({ step }) => this.take(node, step) };
  };

  take(node, step) {
    if (!step || step.id === node.answered) return;
    const { uplink } = this.fleet.nodes[node.place];
    if (step.members.length > 1 && step.releases.length === 0) {
      const arrivals = [{ name: START_BARRIER, payload: null }];
      return uplink.setStatus({ step: { id: step.id, arrivals }, busy: false, released: false });
    }
    node.answered = step.id;
    this.waiting.add({ node, step });
  }

  /** Sends up to `count` of the answers that are due. */
  answer(count) {
    for (const due of this.waiting) {
      if (count-- <= 0) return;
      this.waiting.delete(due);
      const { spool } = this.fleet.nodes[due.node.place];
      for (const record of this.recordsOf(due)) spool.addRecord(record);
      this.lastResultAtMs = performance.now();
      this.results++;
    }
  }

  recordsOf({ node: { nodeId, steps, names }, step: { id: stepId, waveId, entry, attempt } }) {
    const { result, bytes, chunks, places } = steps.get(entry);
    const own = Buffer.from(bytes);
    for (const [index, name] of names.entries()) for (const at of places[index]) own.write(name, at, 'latin1');
    // In Protocol Buffers, a field that comes again replaces the first.
    const { tag, bytes: changes } = opened({
      ...{ stepId, waveId, entry, attempt, nodeId, check: result.check, status: result.status },
      ...{ startedAtMs: Date.now() - 1000, endedAtMs: Date.now() },
      ...{ subjects: [], measurements: [], facts: [], problems: [], notes: [], outputs: [] },
    });
    return [
      ...chunks,
      protobuf.Writer.create()
        .uint32(tag)
        .bytes(Buffer.concat([own, changes]))
        .finish(),
    ];
  }
}
