import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { reasonBits } from '../../../agent/host/clock-event-reasons.js';
import { fabricStates } from '../../../agent/host/fabric-state.js';
import type { PresentState } from '../../gpu/present-states.js';
import { nvlinkSettling } from '../../gpu/present-states.js';
import type { ReadGpu } from '../../gpu/readings.js';
import { throttleReasons } from '../../gpu/thermal-soak/check.js';

const HARDWARE_BITS = reasonBits.hw_slowdown | reasonBits.hw_thermal_slowdown | reasonBits.hw_power_brake_slowdown;

function showing(bits: number): PresentState['read'] {
  return (read) => {
    const mask = read('gpu_clock_event_reasons');
    return mask === undefined ? undefined : Math.sign(mask & bits);
  };
}

/** The driver also sets hw_slowdown for its two known causes, so it is named only where neither explains it. */
function causeOfSlowdown(read: ReadGpu): string {
  const bits = read('gpu_clock_event_reasons') ?? 0;
  const causes = [
    bits & reasonBits.hw_power_brake_slowdown && throttleReasons.powerBrake,
    bits & reasonBits.hw_thermal_slowdown && throttleReasons.hardwareThermal,
  ];
  return `a ${causes.filter(Boolean).join(' and ') || throttleReasons.hardwareSlowdown}`;
}

/** What decides whether a GPU can take work now. */
export function readinessStates(context: CheckContext<unknown>): PresentState[] {
  return [
    {
      metric: 'gpu_slowed_by_hardware',
      read: showing(HARDWARE_BITS),
      // According to nvml.h, a healthy GPU may set hw_slowdown while its clock changes, as when a job has just ended.
      clearsWithinMs: 2000,
      isRequired: true,
      cause: causeOfSlowdown,
    },
    {
      metric: 'nvlink_fabric_state',
      // This is for a GPU that was just reset. Slurm's scripts give the whole prolog 40 s.
      clearsWithinMs: 20_000,
      // Once one GPU has an answer, Fabric Manager is up, and the others have no reason to wait.
      tooEarly: async (values) =>
        values.every((value) => value === fabricStates.notStarted || value === fabricStates.inProgress)
          ? nvlinkSettling(context)
          : undefined,
    },
    { metric: 'gpu_slowed_by_heat', read: showing(reasonBits.sw_thermal_slowdown) },
    { metric: 'gpu_clocks_set', read: showing(reasonBits.applications_clocks_setting) },
    { metric: 'gpu_memory_unowned_bytes' },
  ];
}
