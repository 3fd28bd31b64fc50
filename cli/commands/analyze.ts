import { Option } from 'commander';
import { AirworthyError } from '../../shared/errors.js';
import { judgeSurvey } from '../../shared/survey/judge-survey.js';
import { listFindings } from '../analyze/listed-findings.js';
import { printNotes, printReport } from '../analyze/print-report.js';
import { addPrometheusOptions, type PrometheusFlags, surveyPrometheus } from '../analyze/prometheus-flags.js';
import { rankNodes } from '../analyze/rank-nodes.js';
import { type InputFlags, readSurvey } from '../analyze/read-survey.js';
import { addExamples, collect, type DefineCommand, datesOption, exitStatus } from '../command.js';
import { loadPolicyChanges } from '../load-plan.js';
import { printJson, printNotice } from '../terminal.js';
import { writeUserFile } from '../write-file.js';

interface Options extends InputFlags, PrometheusFlags {
  policy?: string;
  out?: string;
  all?: boolean;
  json?: boolean;
}

async function analyze(paths: string[], options: Options): Promise<void> {
  const { out, all = false } = options;
  // `--out *.log` would write over the first log.
  if (out !== undefined && !/\.html?$/i.test(out))
    throw new AirworthyError('invalid-input', `--out ${out}: the report is a page, so its name must end in .html`);
  const { policy } = await loadPolicyChanges(options.policy);
  const { survey, logCohorts, files } =
    (await surveyPrometheus(paths, options, policy, out !== undefined)) ?? (await readSurvey(paths, options, policy));
  const judged = judgeSurvey(survey);
  const { findings, metrics, notes, hasJudged } = judged;
  const ranking = logCohorts && rankNodes(logCohorts);
  if (options.json) {
    printJson({ findings: listFindings(findings), metrics, notes, unread: survey.unread, ranking });
    printNotes(notes);
  } else printReport(survey, judged, ranking ?? [], all);
  if (out !== undefined) {
    const { analysisPage } = await import('../../collector/reports/html/analysis-page.js');
    writeUserFile(out, analysisPage({ survey, judged, files, all, madeAtMs: Date.now() }));
    printNotice(`Wrote ${out}`);
  }
  if (findings.length > 0) process.exitCode = exitStatus.fail;
  else process.exitCode = hasJudged ? exitStatus.pass : exitStatus.incomplete;
}

export const define: DefineCommand = (command) => {
  command
    .argument(
      '[file...]',
      'tool logs, telemetry logs and tables, in any mix, and folders or archives of them; - for standard input',
    )
    .option('--id <columns>', 'the columns that name a subject, such as node,gpu', collect)
    .option(
      '--metric <column:kind>',
      'a column to judge: higher or lower is good, or a count of errors; repeatable',
      collect,
    )
    .option('--time <column>', "when each row was measured; finds drift from a subject's first three rows")
    .option('--cohort <columns>', 'compare only subjects that agree in these, such as the GPU model', collect)
    .option('--group <columns>', 'what subjects share, such as a rack or switch', collect)
    .addOption(
      new Option('--decimal <mark>', "the decimal mark, if a table's numbers could be read either way").choices([
        'point',
        'comma',
      ]),
    )
    .addOption(datesOption())
    .option('--format <name>', 'the tool that wrote the logs, where it is not recognised')
    .option('--policy <file>', 'changes to the default policy, as YAML')
    .option('--out <file>', 'also write the answer, with plots, as one HTML page')
    .option('--all', "list every finding, with a group's members")
    .option('--json', 'print one JSON document')
    .addHelpText(
      'after',
      '\nWithout --id and --metric, the columns of a table are guessed, and the guess is printed.' +
        '\nExit status: 0 no findings, 1 findings, 2 unreadable input, 3 nothing could be judged.',
    )
    .action(analyze);
  addPrometheusOptions(command);
  addExamples(
    command,
    'airworthy analyze nccl-logs/',
    'airworthy analyze gpu01/ --out gpu01.html',
    'airworthy analyze gpu01.csv      # from nvidia-smi --query-gpu=... --format=csv -l 5',
    'airworthy analyze --prometheus http://prometheus:9090 --since 30d',
    'airworthy analyze gpus.csv --id node,gpu --metric h2d_gbs:higher --metric ecc_corrected:count --group rack',
    'airworthy analyze history.csv --id uuid --time timestamp --metric step_ms:lower',
  );
};
