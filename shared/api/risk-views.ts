import { z } from 'zod';

export const DEFAULT_RISK_DAYS = 7;
export const MAX_RISK_DAYS = 365;
/** How many parts of each kind one answer lists. */
export const RISK_PAGE = { usual: 10, most: 500 };

const kindSchema = z.enum(['node', 'gpu', 'part']).describe('`part` is a row of a table of parts');

const partRiskSchema = z.object({
  subject: z.string().describe("A node's name, NODE/INDEX for a GPU, or a table's id"),
  kind: kindSchema,
  probability: z.number().describe('The probability of at least one fault within `days`'),
  faults: z.number().describe('How many faults the part has had'),
  reasons: z.array(z.string()).describe('Why the part is at risk, the strongest reason first'),
  node: z.string().optional(),
  uuid: z.string().optional().describe('The UUID, if the part is a GPU'),
  probationUntilMs: z.number().optional().describe('When the probation ends, if the part is a node on probation'),
});

const reliabilitySchema = z.object({
  faults: z.number(),
  partSecondsBetween: z.number().optional().describe('Mean time between failures of one part, in service'),
  fleetSecondsBetween: z.number().optional().describe('Mean time between failures anywhere in the fleet'),
  repairSeconds: z
    .number()
    .optional()
    .describe('Mean time from a fault to the return to service, for the parts that returned'),
  unrepaired: z.number().describe('Faults from which the part has not returned'),
});

const backtestSchema = z.object({
  forecasts: z.number().describe('How many past forecasts were tested, each made with only what was known at its time'),
  failures: z.number().describe('How many parts failed within `days` of those forecasts'),
  predicted: z.number().describe('How many failures the model expected'),
  caught: z
    .object({ model: z.number(), count: z.number(), chance: z.number() })
    .describe(
      'The share of the failures among the riskiest 5%: by the model, by a count of faults that halves in 30 days, and by chance',
    ),
});

const populationSchema = z.object({
  kind: kindSchema,
  inService: z.number(),
  historyDays: z.number(),
  tooLittleHistory: z.string().optional().describe('Why none of these parts has a probability'),
  expectedFailures: z.number().optional().describe('How many parts in service are expected to fail within `days`'),
  reliability: reliabilitySchema,
  causes: z
    .array(reliabilitySchema.extend({ cause: z.string() }))
    .describe('The same figures for each cause, the commonest first'),
  backtest: backtestSchema.optional().describe('How well past forecasts did. Absent until a part has failed after one'),
});

export const riskViewSchema = z.object({
  atMs: z.number(),
  days: z.number(),
  simulated: z.boolean(),
  parts: z.array(partRiskSchema).describe('The parts in service, the riskiest first'),
  populations: z.array(populationSchema).describe('A summary for each kind of part, which has a model of its own'),
  notes: z.array(z.string()),
});

export type PartRisk = z.output<typeof partRiskSchema>;
export type Reliability = z.output<typeof reliabilitySchema>;
export type Backtest = z.output<typeof backtestSchema>;
export type Population = z.output<typeof populationSchema>;
export type RiskView = z.output<typeof riskViewSchema>;
