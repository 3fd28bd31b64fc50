import { z } from 'zod';

export interface ModelShape {
  layers: number;
  hidden: number;
  heads: number;
  keyValueHeads: number;
  feedForward: number;
  vocabulary: number;
}

export const modelShapes = {
  'llama3-8b': { layers: 32, hidden: 4096, heads: 32, keyValueHeads: 8, feedForward: 14_336, vocabulary: 128_256 },
  'llama3-1b': { layers: 16, hidden: 2048, heads: 32, keyValueHeads: 8, feedForward: 8192, vocabulary: 128_256 },
  tiny: { layers: 2, hidden: 64, heads: 4, keyValueHeads: 2, feedForward: 128, vocabulary: 256 },
} satisfies Record<string, ModelShape>;

export type ModelName = keyof typeof modelShapes;

export interface TrainingParameters {
  model: ModelName;
  sequence: number;
  batch: number;
}

export function trainingParameters(model: ModelName, sequence: number) {
  return {
    model: z.enum(['llama3-8b', 'llama3-1b', 'tiny']).default(model).describe("The model's shape"),
    sequence: z.int().min(8).max(131_072).default(sequence).describe('Tokens in a sequence'),
    batch: z.int().min(1).max(1024).default(1).describe('Sequences on each GPU in a step'),
    nodes: z.int().min(1).max(16).default(16).describe('The most nodes in one job'),
  };
}

export function parameterCount({ layers, hidden, heads, keyValueHeads, feedForward, vocabulary }: ModelShape): number {
  const attention = 2 * hidden * hidden * (1 + keyValueHeads / heads);
  return layers * (attention + 3 * hidden * feedForward + 2 * hidden) + hidden + 2 * vocabulary * hidden;
}

/** Counts the forward and backward passes. Embedding look-ups and recomputation are not counted. */
export function flopsPerToken(shape: ModelShape, sequence: number): number {
  return 6 * (parameterCount(shape) - shape.vocabulary * shape.hidden) + 12 * shape.layers * shape.hidden * sequence;
}

/** Both rates are of one GPU. */
export function modelFlopsUtilization(
  { model, sequence }: Pick<TrainingParameters, 'model' | 'sequence'>,
  tokensPerSecond: number,
  peakFlops: number,
): number {
  return (tokensPerSecond * flopsPerToken(modelShapes[model], sequence)) / peakFlops;
}

/** FP32 weights, and Adam's two moments. */
export function checkpointBytes(shape: ModelShape): number {
  return 12 * parameterCount(shape);
}

/** An estimate of what one GPU needs. A block that is computed twice keeps only its input in between. */
export function trainingBytes(
  { model, sequence, batch }: TrainingParameters,
  ranks: number,
  recomputes = false,
): number {
  const shape = modelShapes[model];
  const { layers, hidden, feedForward, vocabulary } = shape;
  const state = (16 * parameterCount(shape)) / ranks;
  const ofBlock = 9 * hidden + 2 * feedForward;
  const ofBlocks = recomputes ? layers * hidden + ofBlock : layers * ofBlock;
  const activations = 2 * batch * sequence * (ofBlocks + 3 * vocabulary);
  const unshardedEnds = 16 * vocabulary * hidden;
  const librariesAndBuffers = 4e9;
  return state + activations + unshardedEnds + librariesAndBuffers;
}

/** What makes two training runs comparable, apart from their size. */
export function describeSetup({ model, sequence, batch }: TrainingParameters, recomputes = false): string {
  return `${model} ${batch}x${sequence}${recomputes ? ' recomputed' : ''}`;
}
