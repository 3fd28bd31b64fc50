import { AirworthyError } from '../../shared/errors.js';
import type { Policy } from '../../shared/model/rule.js';
import { cleanOutput } from '../../shared/parsing/clean-output.js';
import { surveyLogs } from '../../shared/survey/log-cohorts.js';
import { inputFinding, mergeSurveys, type Survey, type SurveyCohort, type Unread } from '../../shared/survey/survey.js';
import { formats } from '../../subsystems/formats.js';
import { measureLogs } from '../logs/measure-logs.js';
import { type Input, noText, readInputs } from '../read-inputs.js';
import { hasColumnFlags, namesInFlags, UnknownTableError } from '../table/choose-columns.js';
import { findColumn, findLayout } from '../table/layout.js';
import { openTable, type Table } from '../table/read-table.js';
import { isTelemetryLog, TELEMETRY_COLUMNS } from '../telemetry-log/log-columns.js';
import { nodeOfNamedFile } from '../telemetry-log/read-recordings.js';
import { type TableFlags, Tables } from './read-tables.js';

const TABLE_ENDING = /\.[ct]sv(\.\d+)?(\.gz)?$/i;
/** As pdsh and clush put it before each line, or above a block. */
const HOST_MARK = /^\s*(?:[\w.-]+: |-{15}\r?\n)/;
/** These tools print tables, which are read as such whatever a spreadsheet has made of them. */
const TABLE_FORMATS = ['nvidia-smi-csv'];
/** The lines of these may lie in a telemetry log, whose reader hands them on. */
const BETWEEN_ROWS = ['nvidia-smi-table', 'kernel-log'];

export interface InputFlags extends TableFlags {
  format?: string;
}

export interface ReadSurvey {
  survey: Required<Survey>;
  /** The cohorts that came from tool logs, if there were any logs. */
  logCohorts?: SurveyCohort[];
  /** Every file that was opened, as messages name it. */
  files: string[];
}

function isToolOutput(text: string, butFor = TABLE_FORMATS): boolean {
  const clean = cleanOutput(text);
  return formats.some(({ name, detect }) => !butFor.includes(name) && detect(clean));
}

/** A file that is neither a table nor a tool's output goes to the reader of logs, which tells of it. */
function isTable({ path, start, isNamed, failure }: Input, flags: InputFlags, isAlone: boolean): boolean {
  if (failure || flags.format !== undefined) return false;
  const flagged = namesInFlags(flags);
  const { header = [], headerLine } = findLayout(start, [...flagged, ...TELEMETRY_COLUMNS]) ?? {};
  const has = (name: string): boolean => findColumn(header, [name]) !== undefined;
  if (flagged.length > 0 && flagged.every(has)) return true;
  if (headerLine === 1 && !HOST_MARK.test(start) && isTelemetryLog(header))
    return !isToolOutput(start, [...TABLE_FORMATS, ...BETWEEN_ROWS]);
  if (isToolOutput(start) || (HOST_MARK.test(start) && formats.some(({ detect }) => detect(cleanOutput(start)))))
    return false;
  return (
    TABLE_ENDING.test(path) ||
    (isNamed && isAlone) ||
    isTelemetryLog(header) ||
    TELEMETRY_COLUMNS.filter(has).length > 1
  );
}

/** Reads files, folders and archives in which tool logs, telemetry logs and tables of results may be mixed. */
export async function readSurvey(paths: readonly string[], flags: InputFlags, policy: Policy): Promise<ReadSurvey> {
  const tables = new Tables(flags);
  const files: string[] = [];
  const tableFiles: string[] = [];
  let areNamedTables = true;
  const failures: (Unread & { error: AirworthyError })[] = [];

  async function* logsAmong(inputs: AsyncIterable<Input>): AsyncGenerator<Input> {
    for await (const input of inputs) {
      files.push(input.name);
      const isLog = !isTable(input, flags, paths.length === 1);
      if (isLog || !input.isNamed) areNamedTables = false;
      if (isLog) {
        yield input;
        continue;
      }
      tableFiles.push(input.path);
      let table: Table | undefined;
      try {
        table = await openTable(input, [...namesInFlags(flags), ...TELEMETRY_COLUMNS]);
        await tables.add(table);
      } catch (error) {
        // One bad table in a folder must not hide what the other files show.
        if (!(error instanceof AirworthyError) || error.code === 'too-large' || input.isNamed) throw error;
        failures.push({ file: input.name, what: error.message.replace(input.name, '').replace(/^[:,]? /, ''), error });
      }
      // nvidia-smi prints its errors between the rows, and people paste a kernel's log under them.
      const start = table?.linesLeftOut() ?? '';
      if (isToolOutput(start)) yield { ...input, size: undefined, start, rest: noText() };
    }
  }
  const {
    logs,
    skipped,
    nodeOfFile: nodeAmongLogs,
  } = await measureLogs(logsAmong(readInputs(paths)), {
    format: flags.format,
    tables: tableFiles,
  });
  // Among logs or in a folder, a table must get the same name as the other files of its node.
  const nodeOfFile = (file: string): string => (areNamedTables ? nodeOfNamedFile(file) : nodeAmongLogs(file));
  const hasLogs = logs.some(({ format }) => format !== undefined);
  if (tables.isEmpty && !hasLogs) {
    const cause = logs[0] ? `${logs[0].path}: ${logs[0].problems[0]}` : `${skipped[0]} is neither`;
    throw (
      failures[0]?.error ?? new AirworthyError('invalid-input', `found no table and no tool's output to read. ${cause}`)
    );
  }
  if (tables.isEmpty && hasColumnFlags(flags))
    throw new AirworthyError(
      'invalid-input',
      'flags such as --id and --metric apply to tables, and none of the files is a table',
    );

  const ofTables = tables.survey(policy, nodeOfFile);
  const ofLogs = logs.length + skipped.length > 0 ? [surveyLogs(logs, skipped, policy)] : [];
  const findings = failures
    .filter(({ error }) => !(error instanceof UnknownTableError))
    .map(({ file, what }) =>
      inputFinding(
        nodeOfFile(file),
        'logs',
        `${nodeOfFile(file)}: a table could not be read to its end: ${what} (${file}).`,
        { action: 'Mend the file, or write it again.' },
      ),
    );
  const unread = failures.filter(({ error }) => error instanceof UnknownTableError);
  const survey = mergeSurveys([
    ...ofLogs,
    ofTables,
    { cohorts: [], findings, notes: [], unread: unread.map(({ file, what }) => ({ file, what })) },
  ]);
  return { survey, logCohorts: hasLogs ? ofLogs[0]?.cohorts : undefined, files };
}
