/** CUDA's errors that only the hardware causes, by their names and by their descriptions. */
export const CUDA_HARDWARE_ERROR =
  /(?:CUDA_ERROR_|cudaError)(?:\w{3,8}UNCORRECTABLE|CONTAINED)|uncorrectable (?:ECC error encountered|NVLink error detected)|peer GPU memory over nvlink/i;

/** A program's own bug also causes these, so they tell of the GPU only where the program is a known benchmark. */
export const CUDA_CRASH =
  /(?:CUDA_ERROR_|cudaError)(?:ILLEGAL_?(?:ADDR|INSTR)|LAUNCH_?FAIL|HARDWARE)|unspecified launch failure|illegal (?:memory access|instruction)|hardware stack/i;

/** Whether the output of a known benchmark, or of one of our own programs, shows a fault of the GPU. */
export function showsGpuFault(text: string): boolean {
  return CUDA_HARDWARE_ERROR.test(text) || CUDA_CRASH.test(text);
}
