import { strFromU8, unzipSync } from 'fflate';
import { Slurm } from '../../collector/schedulers/slurm.js';
import { startWatchedFleet } from './watched-fleet.js';

export const NODE = 'sim-001';
export const BOTH = { allow: ['reset-gpu', 'reboot'], rebootCommand: ['simulated-reboot'] };

/** These stories take simulated days, so a table stands for Slurm. test/real/monitor/repair.test.ts has the real one. */
export async function startSite(context, repair = BOTH, settings = {}) {
  const slurm = { 'sim-001': { jobs: [] }, 'sim-002': { jobs: [] } };
  const methods = {
    read: () => ({
      nodes: new Map(Object.entries(slurm).map(([name, node]) => [name, { name, runsJobs: false, ...node }])),
      reserved: new Set(reserved),
    }),
    drain: (name, ours) => Boolean(Object.assign(slurm[name], { ours })),
    release: (name) => Boolean(Object.assign(slurm[name], { ours: undefined })),
    jobsOn: (name) => slurm[name].jobs,
    keepOn: () => undefined,
    reserve: (id) => reserved.add(id),
    unreserve: (id) => reserved.delete(id),
  };
  const reserved = new Set();
  for (const [name, method] of Object.entries(methods))
    context.mock.method(Slurm.prototype, name, async (...args) => method(...args));
  const site = await startWatchedFleet(context, {
    drain: { scheduler: 'slurm' },
    agentSettings: { repair },
    ...settings,
  });
  const { fleet } = site;
  const ran = [];
  for (const node of fleet.world.nodes) {
    const reset = node.processes.programOf('nvidia-smi --gpu-reset');
    node.processes.replace('nvidia-smi --gpu-reset', (process) => {
      ran.push(`${node.name} reset`);
      return (site.onReset ?? reset)(process);
    });
    node.processes.replace('simulated-reboot', () => {
      ran.push(`${node.name} reboot`);
      if (!site.ignoresReboot) fleet.clock.after(5000, () => void site.restart(node.name));
      return 0;
    });
  }
  const steps = () =>
    fleet.collector.store.audit
      .list(1000)
      .map(({ action }) => action.replace('repair ', ''))
      .reverse();
  return Object.assign(site, {
    slurm,
    ran,
    steps,
    repairOf: (name = NODE) => site.health(name).repair,
    async recovers(name = NODE) {
      await site.until('the fault', () => site.health(name).health === 'quarantined');
      await site.until('its release', () => site.health(name).health !== 'quarantined' && !slurm[name].ours, 120);
    },
    async filesOf(archive) {
      const files = Object.entries(unzipSync((await archive).content));
      return Object.fromEntries(files.map(([path, bytes]) => [path.split('/').at(-1), strFromU8(bytes)]));
    },
  });
}
