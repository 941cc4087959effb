// A row for each test of `node --test`, and a last one to show that the run ended.
import { readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export default async function* (events) {
  const open = [];
  for await (const { type, data } of events) {
    if (type === 'test:start') open.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const path = data.file?.startsWith('file:') ? fileURLToPath(data.file) : data.file ?? '';
    const error = data.details?.error;
    const name = [relative('.', path), ...open.slice(0, data.nesting), data.name];
    const isFile = resolve(data.name) === path;
    // Node counts a file that ran no test as a test that passed. That is right only for a plain script.
    const hasTests = isFile && readFileSync(path, 'utf8').includes('node:test');
    if (error ? error.failureType === 'subtestsFailed' : hasTests || data.details?.type === 'suite') continue;
    const status = data.skip || data.todo ? 'skipped' : !error ? 'passed' : hasTests ? 'unbuilt' : 'failed';
    const stack = isFile ? '' : String(error?.cause?.stack ?? error?.message ?? '');
    yield `${JSON.stringify([isFile ? name[0] : name.join('::'), status, stack.replace(/\n +at .*node:.*/g, '')])}\n`;
  }
  yield 'null\n';
}
