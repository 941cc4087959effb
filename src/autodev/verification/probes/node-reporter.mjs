// A reporter for `node --test`. It writes a JSON row for each test, and `null` to show that the run ended.
import { readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export default async function* (events) {
  const startedNames = []; // by depth of nesting
  for await (const { type, data } of events) {
    if (type === 'test:start') startedNames.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const row = rowFor(data, startedNames.slice(0, data.nesting));
    if (row) yield `${JSON.stringify(row)}\n`;
  }
  yield 'null\n';
}

// Returns [name, status, message], or null for a result that only sums up other tests.
function rowFor(test, parentNames) {
  const path = test.file?.startsWith('file:') ? fileURLToPath(test.file) : test.file ?? '';
  const error = test.details?.error;
  const isWholeFile = resolve(test.name) === path;
  // Node counts a file that ran no test as a test that passed. That is right only for a plain script.
  const isFileOfTests = isWholeFile && readFileSync(path, 'utf8').includes('node:test');
  if (error?.failureType === 'subtestsFailed') return null;
  if (!error && (isFileOfTests || test.details?.type === 'suite')) return null;

  let status = 'passed';
  if (test.skip || test.todo) status = 'skipped';
  else if (error) status = isFileOfTests ? 'unbuilt' : 'failed';

  const file = relative('.', path);
  if (isWholeFile) return [file, status, ''];
  const stack = String(error?.cause?.stack ?? error?.message ?? '');
  return [[file, ...parentNames, test.name].join('::'), status, stack.replace(/\n +at .*node:.*/g, '')];
}
