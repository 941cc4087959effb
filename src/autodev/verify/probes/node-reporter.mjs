// A row for each test of `node --test`, and a last one to show that the run ended.
import { relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export default async function* (events) {
  const open = [];
  for await (const { type, data } of events) {
    if (type === 'test:start') open.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const path = data.file?.startsWith('file:') ? fileURLToPath(data.file) : data.file ?? '';
    const error = data.details?.error;
    const isFile = resolve(data.name) === path;
    // Node counts a file that ran no test as a test that passed.
    if (error ? error.failureType === 'subtestsFailed' : isFile || data.details?.type === 'suite') continue;
    const name = [relative('.', path), ...(isFile ? [] : [...open.slice(0, data.nesting), data.name])].join('::');
    const status = data.skip || data.todo ? 'skipped' : !error ? 'passed' : isFile ? 'unbuilt' : 'failed';
    const stack = isFile ? '' : String(error?.cause?.stack ?? error?.message ?? '');
    yield `${JSON.stringify([name, status, stack.replace(/\n +at .*node:.*/g, '')])}\n`;
  }
  yield 'null\n';
}
