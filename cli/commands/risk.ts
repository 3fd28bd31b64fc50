import { Option } from 'commander';
import { DEFAULT_RISK_DAYS, MAX_RISK_DAYS, RISK_PAGE, type RiskView } from '../../shared/api/risk-views.js';
import { AirworthyError } from '../../shared/errors.js';
import { assess } from '../../shared/risk/assess.js';
import { atOnce } from '../../shared/sliced.js';
import { ApiClient, addClientOptions, type ClientFlags } from '../api-client.js';
import {
  addExamples,
  type DefineCommand,
  datesOption,
  exitStatus,
  timeArgument,
  timeTextArgument,
  wholeNumberArgument,
} from '../command.js';
import { printRisk } from '../print-risk.js';
import { readFaultTables } from '../read-fault-tables.js';
import type { DateOrder } from '../table/time-column.js';
import { printJson } from '../terminal.js';

interface Flags extends ClientFlags {
  days: number;
  at?: string;
  all?: boolean;
  faults?: string;
  parts?: string;
  dates?: DateOrder;
}

async function fromTables(
  nodes: string | undefined,
  { faults, parts, at, days, all, dates }: Flags,
): Promise<RiskView> {
  if (faults === undefined || parts === undefined)
    throw new AirworthyError(
      'invalid-input',
      'give both --faults and --parts: a rate also needs the parts that never failed',
    );
  if (nodes !== undefined)
    throw new AirworthyError('invalid-input', 'a host list needs a collector: give --all to see every part');
  const atMs = timeArgument(at ?? 'now');
  const { history, notes } = await readFaultTables({ faults, parts }, atMs, dates);
  const { population, ranking, describe } = atOnce(assess('part', history, atMs, days));
  const shown = all ? ranking : ranking.slice(0, RISK_PAGE.usual);
  return { atMs, days, simulated: false, parts: shown.map(describe), populations: [population], notes };
}

async function fromCollector(nodes: string | undefined, flags: Flags): Promise<RiskView> {
  const client = await ApiClient.open(flags);
  const query = { nodes, days: flags.days, limit: flags.all ? RISK_PAGE.most : RISK_PAGE.usual };
  const view = await client.get<RiskView>('/risk', { ...query, at: flags.at });
  const at = new Date(view.atMs).toISOString();
  for (let [page, offset] = [view, query.limit]; flags.all && page.parts.length >= query.limit; offset += query.limit) {
    page = await client.get<RiskView>('/risk', { ...query, at, offset });
    view.parts.push(...page.parts);
  }
  view.parts.sort((left, right) => right.probability - left.probability);
  return view;
}

export const define: DefineCommand = (command) => {
  const table = (flags: string, help: string): Option => new Option(flags, help).conflicts(['url', 'dataDir']);
  command
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .option('--days <days>', 'how far to look ahead', wholeNumberArgument(1, MAX_RISK_DAYS), DEFAULT_RISK_DAYS)
    .option('--at <time>', 'forecast as of an earlier time: ISO 8601, or an age such as 30d', timeTextArgument)
    .option('--all', `list every part in service, not the ${RISK_PAGE.usual} riskiest`)
    .addOption(table('--faults <file>', 'with no collector, a table of id, start, and perhaps end and kind'))
    .addOption(
      table(
        '--parts <file>',
        'with --faults, a table of id, since, perhaps until, and what parts share, such as a rack',
      ),
    )
    .addOption(datesOption());
  addClientOptions(command).action(async (nodes: string | undefined, flags: Flags) => {
    const view = await ((flags.faults ?? flags.parts) === undefined ? fromCollector : fromTables)(nodes, flags);
    if (view.populations.every(({ tooLittleHistory }) => tooLittleHistory)) process.exitCode = exitStatus.incomplete;
    if (flags.json) printJson(view);
    else printRisk(view, { showAll: flags.all });
  });
  addExamples(
    command,
    'airworthy risk',
    'airworthy risk gpu017 --days 30',
    'airworthy risk --faults faults.csv --parts parts.csv --at 2026-03-01 --all --json',
  );
};
