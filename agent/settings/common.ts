import { z } from 'zod';

/** The address of one of the site's services. */
export const serviceUrlSchema = z
  .url({ protocol: /^https?$/, error: 'Give an http:// or https:// address' })
  .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'Keep passwords out of the address: use monitoring.authorizationFile')
  .optional();

export const environmentSchema = z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.coerce.string()).default({});

/** A program and its arguments. No shell reads them. */
export const commandSchema = z.array(z.string().min(1)).min(1);
