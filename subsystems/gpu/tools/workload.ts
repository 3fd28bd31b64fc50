import { z } from 'zod';
import { formatCount } from '../../../shared/format.js';
import { parseJson } from '../../../shared/parsing/find-json.js';

const RECORD_START = '{"airworthy":';
const VERSION_ONE_START = `${RECORD_START}1,`;

const rank = z.int().min(0);
const failureKinds = [
  'no-pytorch',
  'no-lease',
  'out-of-memory',
  'disk-full',
  'not-shared',
  'wrong-copy',
  'wrong-loss',
  'diverged',
  'unsupported',
  'stalled',
  'failed',
] as const;

const recordSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('probe'),
    torch: z.string().nullish(),
    cuda: z.string().nullish(),
    driverCuda: z.string().nullish(),
    nccl: z.string().nullish(),
    /** Where this Python looks for packages. */
    paths: z.array(z.string()).optional(),
  }),
  z.object({
    type: z.literal('start'),
    rank,
    device: z.enum(['cuda', 'cpu']),
    torch: z.string().optional(),
    kernels: z.string().optional(),
    nccl: z.string().nullish(),
  }),
  z.object({ type: z.literal('phase'), rank, name: z.string() }),
  z.looseObject({ type: z.literal('result'), rank }),
  z.object({ type: z.literal('end'), rank }),
  z.object({ type: z.literal('error'), rank: rank.optional(), kind: z.enum(failureKinds), message: z.string() }),
]);

export type WorkloadRecord = z.output<typeof recordSchema>;
export type WorkloadFailure = Extract<WorkloadRecord, { type: 'error' }>;

export interface WorkerOutput<Result> {
  /** `version` is PyTorch's, or that of our own kernels. */
  started?: { device: 'cuda' | 'cpu'; version?: string; nccl?: string };
  results: Result[];
  /** It printed its start, a result and its end, in that order, and no error. */
  finished: boolean;
}

export interface WorkloadOutput<Result> {
  workers: WorkerOutput<Result>[];
  failures: WorkloadFailure[];
  /** Set where a record could not be read, so that none of the output can be called whole. */
  damage?: string;
}

/** `undefined` for a line of anything else, such as a library's log. */
export function readRecord(line: string): WorkloadRecord | 'damaged' | undefined {
  const start = line.indexOf(RECORD_START);
  if (start < 0) return undefined;
  if (!line.startsWith(VERSION_ONE_START, start)) return 'damaged';
  return recordSchema.safeParse(parseJson(line.slice(start))).data ?? 'damaged';
}

/** Reads the JSON lines of one of our programs. */
export function readWorkloadOutput<Result>(
  text: string,
  workerCount: number,
  resultSchema: z.ZodType<Result>,
): WorkloadOutput<Result> {
  const workers = Array.from({ length: workerCount }, (): WorkerOutput<Result> => ({ results: [], finished: false }));
  const failures: WorkloadFailure[] = [];

  const accept = (record: WorkloadRecord): boolean => {
    if (record.type === 'error') return failures.push(record) > 0;
    const worker = record.type === 'probe' ? undefined : workers[record.rank];
    if (!worker || worker.finished || (record.type === 'start') === Boolean(worker.started)) return false;
    if (record.type === 'start')
      worker.started = {
        device: record.device,
        version: record.torch ?? record.kernels,
        ...(record.nccl && { nccl: record.nccl }),
      };
    if (record.type === 'end') worker.finished = worker.results.length > 0;
    if (record.type !== 'result') return true;
    const result = resultSchema.safeParse(record);
    return result.success && worker.results.push(result.data) > 0;
  };

  const unread = text.split('\n').filter((line) => {
    const record = readRecord(line);
    return record === 'damaged' || (record !== undefined && !accept(record));
  });
  for (const [index, worker] of workers.entries()) worker.finished &&= !failures.some(({ rank }) => rank === index);
  const damage = unread[0] && `${formatCount(unread.length, 'record')} could not be read: ${unread[0].slice(0, 120)}`;
  return { workers, failures, damage };
}
