import { UsageError } from '../job/errors/classes.ts';
import { boolean, type Check, integer, text } from '../job/options/check.ts';
import { portOr } from '../worker/options.ts';

export const DASHBOARD_PORT = 4400;

export interface DashboardOptions {
  /** Serve the dashboard beside the worker: on this port, or with `true` on 4400. */
  dashboard?: boolean | number;
  /** Default `'127.0.0.1'`. */
  dashboardHost?: string;
  /** Default: a new one, in the link that is printed. */
  dashboardToken?: string;
}

/** The error never quotes the value, which is a secret. */
const token: Check<string> = (value, name) => {
  if (typeof value === 'string' && /^[\w.~+/-]{16,1000}={0,2}$/.test(value)) return value;
  throw new UsageError(
    `${name} must be 16 to 1,000 letters, digits or any of . _ ~ + / -, as from "openssl rand -hex 16"`,
  );
};

export const DASHBOARD_CHECKS = {
  dashboard: portOr(DASHBOARD_PORT),
  dashboardHost: text,
  dashboardToken: token,
} satisfies Record<keyof DashboardOptions, Check<unknown>>;

export const SERVER_CHECKS = { port: integer(0, 65_535), host: text, token, readOnly: boolean };
