import { hash } from 'node:crypto';

const digest = (value) => hash('sha256', JSON.stringify(value));

/**
 * What a collector holds, as facts that no later release may change. Wording is left out, since it may improve.
 * `ranges` names spans of time in which to read samples.
 */
export async function readBack({ store, fleet, monitor, certificates, waves }, ranges) {
  const nodes = fleet.list();
  const results = store.results.find({});
  const samples = {};
  for (const [name, range] of Object.entries(ranges)) {
    const query = { ...range, nodeId: nodes[0].id, metrics: ['gpu_power_watts'], maxPoints: 1000 };
    const [{ atMs, min, max }] = await store.samples.series(query);
    samples[name] = { points: atMs.length, sha256: digest([atMs, min, max]) };
  }
  return {
    nodes: nodes.map(({ id, name, rack, inventory }) => [id, name, rack, inventory.gpus[0].uuid].join(' ')),
    verdicts: waves
      .list(10)
      .flatMap(({ id }) => waves.detail(id).nodes.map(({ name, verdict }) => `${id} ${name} ${verdict}`)),
    waivers: waves
      .list(10)
      .flatMap(({ id }) => [...store.waves.waivers(id).values()].flat().map(({ by, check }) => `${by} ${check}`)),
    measurements: digest(
      results.map(({ measurements }) => measurements.map(({ metric, subject, value }) => [metric, subject.id, value])),
    ),
    outputs: digest(
      results.flatMap(({ outputs }) => outputs.map(({ sha256 }) => hash('sha256', store.outputs.get(sha256)))),
    ),
    events: store.events.find({}).map(({ kind, code, atMs }) => [kind, code, atMs].join(' ')),
    baselines: store.measurements
      .trendsOfSubject(nodes[0].inventory.gpus[0].uuid)
      .map(({ baseline: { measurement } }) => `${measurement.metric} ${measurement.value}`),
    findings: monitor
      .findings({ state: 'all' })
      .map(({ id, rule, subject }) => `${id} ${rule} ${subject.id}`)
      .sort(),
    quarantined: nodes.filter(({ id }) => monitor.healthOf(id).health === 'quarantined').map(({ name }) => name),
    certificates: store.certificates.find({}).map(({ id }) => `${id} ${hash('sha256', store.certificates.file(id))}`),
    signingKey: certificates.publicKey.keyId,
    tokens: store.tokens.list().map(({ id, role }) => `${id} ${role}`),
    samples,
  };
}

/** The same for what a store holds only since version 2. It reads the first node, whose rechecks are packed. */
export function readBackVersion2({ store, fleet, monitor, waves }) {
  const [{ id: nodeId, name }] = fleet.list();
  const valuesOf = ({ measurements }) => measurements.map(({ metric, subject, value }) => [metric, subject.id, value]);
  return {
    reports: waves.list(10).map(({ id }) => {
      const { verdict, evidence } = waves.nodeReport(id, name);
      return `${id} ${verdict} ${evidence.results.length} ${digest(evidence.results.map(valuesOf))}`;
    }),
    recheckedValues: monitor.views
      .baselines({ nodeIds: [nodeId], metric: 'gpu_burn_flops', points: true })
      .map(({ rechecks }) => rechecks.map(({ value }) => value).join(' ')),
    hashes: monitor.views.hashes({ nodeIds: [nodeId] }).map(({ subject, values }) => `${subject.id} ${digest(values)}`),
    occurrences: monitor
      .findings({ state: 'all' })
      .flatMap(({ id }) => store.findings.occurrences(id, 10).map(({ fromMs }) => `${id} ${fromMs}`))
      .sort(),
    errors: store.history.errorsOf(nodeId).map(({ metric, dayMs, count }) => `${metric} ${dayMs} ${count}`),
    history: store.history.ofNode(nodeId).map(({ kind, atMs }) => `${kind} ${atMs}`),
    jobs: store.jobs.withId('4711').map(({ nodes, outcome, startMs }) => `${nodes} ${outcome} ${startMs}`),
    collectorEpoch: store.succession.epoch,
  };
}
