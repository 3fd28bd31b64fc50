import type { Subject } from '../../../shared/model/subject.js';

/** A GPU is known only by its UUID, so any node may hold it. Every other part's id starts with its node's. */
export function mayBelongTo(nodeId: string, { kind, id }: Subject): boolean {
  if (kind === 'node') return id === nodeId;
  if (kind === 'port' || kind === 'mount' || kind === 'component') return id.startsWith(`${nodeId}/`);
  return kind === 'gpu' || kind === 'gpu-pair';
}
