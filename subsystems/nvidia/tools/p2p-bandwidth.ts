import { median } from '../../../shared/analysis/statistics.js';
import { gpuSpecOfAny } from '../../../shared/catalogue.js';
import { formatValue } from '../../../shared/format.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { readPciAddress, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, readLines, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { showsGpuFault } from '../../gpu/tools/cuda-errors.js';

const MAX_LINE_LENGTH = 2048;
const BANNER = /^\[P2P \(Peer-to-Peer\) GPU Bandwidth Latency Test\]/;
const DEVICE = /^Device: (\d{1,3}), (.{1,80}?), pciBusID: (\w{1,2}), pciDeviceID: (\w{1,2}), pciDomainID: ?(\w{1,8})/;
const TITLE = /^(?:(Uni|Bi)directional )?P2P=(Enabled|Disabled) (Bandwidth|Latency) (?:\(P2P (Writes|Reads)\) )?Matrix/;

interface Matrix {
  title: string;
  metric: MetricName;
  operation?: string;
  /** Absent until their row has been read. */
  targets?: string[];
  rows: number;
  values: number[];
}

function matrixOf([title, direction, peerAccess, quantity, access = 'Writes']: RegExpExecArray): Matrix {
  const way = peerAccess === 'Enabled' ? access.toLowerCase() : 'through the host';
  const start = { title, rows: 0, values: [] };
  if (quantity === 'Latency') return { ...start, metric: 'gpu_peer_latency_seconds', operation: way };
  if (direction === 'Uni' && way === 'writes') return { ...start, metric: 'gpu_peer_write_bytes_per_second' };
  return {
    ...start,
    metric: 'gpu_peer_copy_bytes_per_second',
    operation: direction === 'Bi' ? `${way}, both ways` : way,
  };
}

/** Unless the board connects all its GPUs alike, a `pair` label keeps different pairs from being compared. */
export function pairLabels(source: string, target: string, model?: string): Record<string, string> {
  const { nvlink } = gpuSpecOfAny({ name: model }) ?? {};
  return { source, target, ...(nvlink?.bridged !== false && { pair: `GPU ${source} → GPU ${target}` }) };
}

class P2pReader {
  private readonly output = new OutputBuilder();
  private model?: string;
  private matrix?: Matrix;
  private stagedRate = 0;
  private hasEnded = false;

  read(whole: string): void {
    const line = whole.slice(0, MAX_LINE_LENGTH).trim();
    const title = TITLE.exec(line);
    const [, index, model, bus = '', device = '', domain = ''] = DEVICE.exec(line) ?? [];
    const [first = '', ...cells] = line.split(/\s+/);
    if (title || BANNER.test(line) || line.startsWith('NOTE: The CUDA Samples')) {
      this.endMatrix();
      this.matrix = title ? matrixOf(title) : undefined;
      this.hasEnded = line.startsWith('NOTE');
    } else if (index) {
      this.model = model;
      const pciAddress = readPciAddress(
        `${domain.padStart(4, '0')}:${bus.padStart(2, '0')}:${device.padStart(2, '0')}`,
      );
      this.output.knowGpu({ index: Number(index), pciAddress, model });
    } else if (line.startsWith('Cuda failure ')) {
      if (showsGpuFault(line)) this.output.fault(line);
      else this.output.incomplete(line);
    }
    // The second table under a title of latencies is the CPU's time to queue a copy.
    else if (first === 'CPU') this.endMatrix();
    else if (this.matrix && (first === 'D\\D' || first === 'GPU')) this.matrix.targets ??= cells;
    else if (this.matrix?.targets && /^\d{1,3}$/.test(first)) this.readRow(this.matrix, first, cells);
  }

  finish(): ParsedOutput {
    this.endMatrix();
    if (!this.hasEnded) this.output.incomplete('the output stops before the end of the run');
    else if (this.output.measurements.length === 0) this.output.incomplete('no pair of GPUs was measured');
    return this.output.build();
  }

  private readRow(matrix: Matrix, source: string, cells: string[]): void {
    const { metric, operation, targets = [] } = matrix;
    const values = cells.map((cell) => readQuantity(cell, { '': metric === 'gpu_peer_latency_seconds' ? 1e-6 : 1e9 }));
    if (values.length !== targets.length || values.includes(undefined)) return;
    matrix.rows++;
    for (const [column, target] of targets.entries()) {
      if (target === source) continue;
      matrix.values.push(values[column] ?? 0);
      this.output.measure(
        metric,
        values[column],
        operation ? { source, target, operation } : pairLabels(source, target, this.model),
      );
    }
  }

  private endMatrix(): void {
    const { matrix, output } = this;
    this.matrix = undefined;
    if (!matrix) return;
    if (matrix.rows !== matrix.targets?.length) output.incomplete(`${matrix.title} is cut short or damaged`);
    const rate = matrix.values.length > 0 ? median(matrix.values) : 0;
    if (matrix.title.startsWith('Unidirectional P2P=Disabled')) this.stagedRate = rate;
    if (matrix.operation !== undefined || rate === 0 || rate > 0.7 * this.stagedRate) return;
    const [direct, staged] = [rate, this.stagedRate].map((one) => formatValue(one, 'bytes_per_second'));
    output.remark(
      `Peer-to-peer writes reach ${direct}, and copies through the host ${staged}. Check ACS and the IOMMU.`,
    );
  }
}

/** CUDA's sample p2pBandwidthLatencyTest. */
export const p2pBandwidthFormat: ToolFormat = {
  name: 'p2p-bandwidth',
  start: BANNER,
  detect: (text) =>
    /^ {0,8}(?:\[P2P \(Peer-to-Peer\) GPU|(?:(?:Uni|Bi)directional )?P2P=(?:En|Dis)abled (?:Bandwidth|Latency) |Cuda failure \S{0,200}p2pBandwidthLatencyTest)/m.test(
      text,
    ),
  parse: (text) => readLines(new P2pReader(), text),
};
