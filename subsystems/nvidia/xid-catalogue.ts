import type { EventCode } from '../../shared/model/rule.js';

type Handling = Omit<EventCode, 'meaning'>;

/** Each handling with its codes: one meaning for a code, or for several joined by spaces. */
export function catalogueOf(groups: [Handling, Record<string, string>][]): Record<string, EventCode> {
  const entries = groups.flatMap(([handling, meanings]) =>
    Object.entries(meanings).flatMap(([codes, meaning]) =>
      codes.split(' ').map((code) => [code, { meaning, ...handling }] as const),
    ),
  );
  return Object.fromEntries(entries);
}

const application: Handling = {
  class: 'application',
  effect: 'advise',
  cure: 'none',
  action: 'Restart the job. Suspect the GPU only if this follows it from one program to another.',
  remedy: 'restart-job',
};
const engine: Handling = {
  class: 'warning',
  effect: 'advise',
  cure: 'none',
  action: 'Restart the job. If it recurs on this GPU, send nvidia-bug-report.sh to the vendor.',
  remedy: 'restart-job',
};
const watch: Handling = {
  class: 'warning',
  effect: 'advise',
  cure: 'none',
  action: 'The GPU may keep working. If this recurs, send nvidia-bug-report.sh to the vendor.',
};
const information: Handling = {
  class: 'informational',
  effect: 'ignore',
  cure: 'none',
  action: 'Nothing, unless another Xid came with it.',
};
const selfRepair: Handling = {
  class: 'warning',
  effect: 'advise',
  cure: 'reboot',
  action: 'Reset the GPU when it is idle, so that the repair takes effect.',
  remedy: 'reset-gpu',
};
const memory: Handling = {
  class: 'hardware',
  effect: 'fail',
  cure: 'reboot',
  action: 'Drain the node, reset the GPU and burn it in again. Replace it if a remap failed or its SRAM flag is set.',
  remedy: 'reset-gpu',
};
const reset: Handling = {
  class: 'hardware',
  effect: 'fail',
  cure: 'reboot',
  action: 'Drain the node and reset the GPU. If it recurs, send nvidia-bug-report.sh to the vendor.',
  remedy: 'reset-gpu',
};
const firmware: Handling = {
  class: 'firmware',
  effect: 'fail',
  cure: 'reboot',
  action: 'Drain and reboot the node. If it recurs, update the driver and VBIOS, then ask the vendor.',
  remedy: 'reboot',
};
const firmwareReset: Handling = {
  ...firmware,
  action:
    'Drain the node and reset the GPU, or reboot if that fails. If it recurs, update the driver and VBIOS, then ask the vendor.',
  remedy: 'reset-gpu',
};
const link: Handling = {
  class: 'hardware',
  effect: 'fail',
  cure: 'reboot',
  action: 'Drain the node and reset all its GPUs and NVSwitches. If it recurs, have the baseboard inspected.',
  remedy: 'reset-gpu',
};
const lost: Handling = {
  class: 'hardware',
  effect: 'fail',
  cure: 'reboot',
  action: "Power-cycle the node. If it recurs, check the GPU's seating, power and cooling, or replace it.",
  remedy: 'reboot',
};
const replace: Handling = {
  class: 'hardware',
  effect: 'fail',
  cure: 'repair',
  action: "The GPU can no longer repair itself: run NVIDIA's field diagnostic and return it.",
  remedy: 'replace',
};
const cabling: Handling = {
  class: 'hardware',
  effect: 'fail',
  cure: 'repair',
  action: "Power the node down and check the GPU's power cables.",
};

/**
 * Codes and recovery steps follow NVIDIA's Xid catalogue; the classes are this project's reading of it.
 * 144 to 150, the errors of fifth-generation NVLink, are left out: each line states its own severity.
 */
export const xidCatalogue = catalogueOf([
  [
    application,
    {
      8: 'a program stalled the GPU',
      '11 25 32 80': 'a program sent a bad command stream',
      13: 'a kernel raised an exception, such as an address out of range',
      31: 'a program touched unmapped GPU memory',
      43: 'a channel was stopped after its program faulted',
      69: 'a program made an illegal call to the graphics engine',
      174: 'a program was ended when its channel was reset',
      '108 137': 'a program made an illegal access over NVLink',
    },
  ],
  [
    engine,
    {
      '39 40 41 70 71 72 75 76 77 85 126 127 128 129 130 131 132 133 134 135': 'a copy engine faulted',
      '60 68 83 84 88 89 96 97 98': 'a video decoder faulted',
      '82 99 100 101 102 103 104 105': 'a JPEG decoder faulted',
      '86 139': 'the optical-flow engine faulted',
      142: 'a video encoder faulted',
    },
  ],
  [
    watch,
    {
      '37 38': 'the driver met a firmware error',
      44: 'the graphics engine faulted in a context switch',
      '66 67': 'the driver made an illegal access',
      78: 'a virtual GPU could not start',
      92: 'corrected ECC errors are arriving at a high rate',
      93: 'the InfoROM passed its wear limit',
      121: 'the chip-to-chip link corrected errors',
      141: 'the CUDA fast path faulted',
      '152 153': 'the deep-learning accelerator faulted',
      '157 161': 'a resource could not be retired',
      159: 'the coherent link to the CPU reported an error',
      163: 'power smoothing was switched off by heat',
      176: 'the PCIe link corrected an error',
      '164 165': 'the power-smoothing circuit is near or at the end of its life',
    },
  ],
  [
    information,
    {
      45: 'channels were cleaned up after a killed program or an earlier error',
      '106 107': 'a test message from the management interface',
      162: 'power smoothing was switched on again',
    },
  ],
  // The kernel log's parser marks this Xid as fatal if the new action is anything but none.
  [{ ...information, unlessSeverity: 'fatal' }, { 154: 'the recovery action that the driver asks for has changed' }],
  [selfRepair, { 63: 'a memory row was marked for remapping', 160: 'a memory channel was marked for repair' }],
  [
    memory,
    {
      48: 'an uncorrected ECC error',
      // NVIDIA asks only that the program restart. The node is failed all the same, and only a reset remaps the row.
      94: 'an uncorrected ECC error, contained to one program',
      95: 'an uncorrected ECC error that could not be contained',
      140: 'an ECC error that the driver could not recover from',
      171: 'an uncorrected ECC error in DRAM',
      172: 'an uncorrected ECC error in SRAM',
    },
  ],
  [
    reset,
    {
      46: 'the GPU stopped processing',
      109: 'a context switch timed out',
      143: 'the GPU failed to initialise',
      156: 'a faulty unit was retired',
      158: 'a fatal timeout inside the GPU',
      167: 'a fatal PCIe timeout',
      168: 'errors in write-protected memory',
      173: 'the chip-to-chip link failed',
      175: 'the memory subsystem stopped answering',
    },
  ],
  [
    firmwareReset,
    {
      62: 'a micro-controller of the GPU halted',
      110: 'a security fault',
      119: 'the GPU system processor did not answer',
      120: 'the GPU system processor faulted',
    },
  ],
  [firmware, { '61 169': 'a micro-controller of the GPU halted', '151 166 170': 'confidential computing faulted' }],
  [link, { 74: 'an NVLink error', 136: 'an NVLink failed to train', 155: 'an NVLink went down' }],
  [lost, { 79: 'the GPU fell off the bus' }],
  [replace, { 64: 'a memory row could not be remapped' }],
  [cabling, { 54: 'auxiliary power is not connected' }],
]);
