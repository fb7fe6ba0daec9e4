import assert from 'node:assert/strict';
import { after } from 'node:test';
import { chromium } from 'playwright-core';
import { dashboardOf } from '../support/dashboard.ts';
import { findProgram, needsProgram, needsServer } from '../support/needs.ts';
import { project } from '../support/project.ts';

export const needsBrowser = needsProgram('chromium');
export const needsBrowserAndServer = { skip: needsBrowser.skip || needsServer.skip };
export const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };
const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];

let browser: ReturnType<typeof chromium.launch> | undefined;
after(async () => (await browser)?.close());

/** A tab that fails the test on a script error. It agrees to every question, after `dialogs.before`. */
export async function newTab(t, app, options = {}) {
  browser ??= chromium.launch({ executablePath: findProgram('chromium'), args: QUIET });
  const page = await (await browser).newPage(options);
  const errors = [];
  const dialogs = { asked: [] as string[], before: (): unknown => undefined };
  page.setDefaultTimeout(45_000);
  page.on('pageerror', (error) => errors.push(error));
  page.on('dialog', async (dialog) => {
    dialogs.asked.push(dialog.message());
    await dialogs.before();
    await dialog.accept();
  });
  page.on('console', (message) => /Content Security/.test(message.text()) && errors.push(message.text()));
  app.onEnd(() => page.close());
  t.after(() => assert.deepEqual(errors, []));
  return {
    page,
    dialogs,
    sees: (text, within = page) => within.getByText(text).first().waitFor(),
    region: (name) => page.getByRole('region', { name }),
    button: (name, within = page) => within.getByRole('button', { name, exact: true }),
    press: (name, within = page) => within.getByRole('button', { name, exact: true }).click(),
  };
}

/** A project, its dashboard, and a tab that has followed the printed link. */
export async function open(t, tasks, { env = {}, flags = [], ...options } = {}) {
  const app = project(t, tasks);
  const dashboard = await dashboardOf(app, flags, env);
  const tab = await newTab(t, app, options);
  await tab.page.goto(dashboard.link);
  return { app, ...dashboard, ...tab };
}
