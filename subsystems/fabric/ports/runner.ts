import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { type CounterIncrease, defineRunner } from '../../../agent/checks/check-runner.js';
import type { ResultBuilder } from '../../../agent/checks/result-builder.js';
import { reportUnseen, reportUnseenHardware } from '../../../agent/checks/unseen.js';
import { areLinksSettling } from '../../../agent/host/interfaces.js';
import { sum } from '../../../shared/collections.js';
import { nodeSubject, partSubject, type Subject } from '../../../shared/model/subject.js';
import { sleep } from '../../../shared/time/clock.js';
import { BYTES_PER_GIGABIT } from '../../../shared/units.js';
import type { Discovery } from '../discover-rails.js';
import { fabricLacks, NO_RAIL, nominalGbps, surveyRails, withoutFabric } from '../rails.js';
import type { RdmaPort } from '../rdma-ports.js';
import { fabricPortsCheck } from './check.js';

/** The value at which each counter stops, by its width in the InfiniBand specification. */
const COUNTERS = {
  rdma_port_new_errors: {
    symbol_error: 0xffff,
    link_error_recovery: 0xff,
    port_rcv_errors: 0xffff,
    local_link_integrity_errors: 0xf,
    excessive_buffer_overrun_errors: 0xf,
    rx_crc_errors: Infinity,
  },
  rdma_port_flaps: { link_downed: 0xff, carrier_down_count: Infinity },
  rdma_port_new_discards: { port_xmit_discards: 0xffff },
} as const;

/** How long a port that is down has to come back. The prolog has 40 s for all of its checks. */
const REREADS = 5;
const REREAD_MS = 2000;
/** Congestion elsewhere can make a healthy port discard for a moment, so a shorter watch proves nothing. */
const MIN_DISCARD_SECONDS = 60;

/** Gives whether errors, flaps and discards could all be read. */
function reportCounters(report: ResultBuilder, subject: Subject, counters: CounterIncrease[]): boolean {
  let isWhole = true;
  const saturated: string[] = [];
  for (const metric of Object.keys(COUNTERS) as (keyof typeof COUNTERS)[]) {
    const own = Object.entries(COUNTERS[metric]).flatMap(([name, ceiling]) => {
      const counter = counters.find(({ series }) => series.labels?.counter === name);
      if (counter?.latest === ceiling) saturated.push(name);
      return counter ? [{ name, ...counter }] : [];
    });
    isWhole &&= own.length > 0;
    if (own.length === 0) continue;
    const risen = own.filter(({ increase }) => increase > 0).map(({ name, increase }) => `${name} rose by ${increase}`);
    const note = risen.length > 0 ? `${risen.join(', ')}.` : undefined;
    const observedSeconds = Math.max(...own.map((counter) => counter.observedSeconds));
    const increases = own.map(({ increase }) => increase);
    // Both counters of flaps may count the same ones.
    const value = metric === 'rdma_port_flaps' ? Math.max(...increases) : sum(increases);
    if (note && metric === 'rdma_port_new_discards' && observedSeconds < MIN_DISCARD_SECONDS)
      report.note(`${subject.label} was watched too briefly to judge its discards: ${note}`);
    else report.measure({ metric, subject, value, observedSeconds, note });
  }
  if (saturated.length === 0) return isWhole;
  report.measure({
    metric: 'rdma_port_saturated_counters',
    subject,
    value: saturated.length,
    note: `${saturated.join(', ')}.`,
  });
  return isWhole;
}

async function surveyUntilUp(context: CheckContext<unknown>): Promise<Discovery> {
  for (let reread = 0; ; reread++) {
    const found = await surveyRails(context);
    if (reread === REREADS || (found.missing === 0 && found.rails.every(({ up }) => up))) return found;
    await sleep(context.clock, REREAD_MS, context.signal);
  }
}

export const fabricPortsRunner = defineRunner({
  descriptor: fabricPortsCheck,
  notApplicable: withoutFabric,
  lacks: (node) => fabricLacks(node),
  async run(context) {
    const { report, nodeId } = context;
    // Before any wait, since a link counts errors while it trains.
    const counters = (await context.wave.counters()).filter(({ series }) => series.metric === 'rdma_counter_total');
    const { rails, others, doubtful, missing } = await surveyUntilUp(context);
    const namesOf = (ports: RdmaPort[]): string => ports.map(({ name }) => name).join(', ');
    if (others.length > 0) report.note(`Not taken for rails: ${namesOf(others)}.`);
    if (rails.length === 0) return report.incomplete('unsupported', NO_RAIL);
    if (doubtful.length > 0)
      report.incomplete(
        'unsupported',
        `${namesOf(doubtful)} is down, and may be unused. List the rails in fabric.ports.`,
      );
    if ((missing > 0 || rails.some(({ up }) => !up)) && (await areLinksSettling(context.host.files)))
      return report.incomplete(
        'cut-short',
        'Not every rail is up yet, and the node has only just booted. Check it again.',
      );

    report.expect(rails.map(({ name }) => partSubject('port', nodeId, name)));
    const present = rails.filter(({ state }) => state !== 'absent').length;
    report.measure({
      metric: 'rdma_port_count',
      subject: nodeSubject(nodeId),
      value: present,
      // Port counts are compared only among nodes of the same product.
      conditions: { parameters: context.inventory.product },
    });
    const note = missing > 0 ? 'A GPU has fewer rails beside it than the others.' : undefined;
    report.measure({ metric: 'rdma_missing_rails', subject: nodeSubject(nodeId), value: missing, note });
    const expected = nominalGbps(context, rails) * BYTES_PER_GIGABIT;
    for (const { name, up, state, gbps, board, linkLayer } of rails) {
      const subject = partSubject('port', nodeId, name);
      const hint = state.startsWith('INIT') ? ' No subnet manager has configured it.' : '';
      report.measure({
        metric: 'rdma_port_up',
        subject,
        value: up ? 1 : 0,
        ...(!up && { note: `It is ${state}.${hint}` }),
      });
      if (gbps > 0) {
        const rate = { value: gbps * BYTES_PER_GIGABIT, expected };
        report.measure({ metric: 'rdma_port_bytes_per_second', subject, ...rate, conditions: { parameters: board } });
      } else if (up) report.incomplete('unsupported', `${name} does not report its rate.`);
      const own = counters.filter(({ series }) => series.subject.id === subject.id);
      if (reportCounters(report, subject, own) || !up) continue;
      // Virtual functions, EFA and some makers' RoCE adapters have none.
      if (linkLayer !== 'InfiniBand') reportUnseen(context, `${name} has no error counters.`);
      else reportUnseenHardware(context, `${name} has no error counters. Only its physical function has them.`);
    }
  },
});
