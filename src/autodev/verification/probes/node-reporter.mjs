// A reporter for `node --test`. It writes a JSON row for each test, and `null` to show that the run ended.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export default async function* (events) {
  const startedNames = []; // by depth of nesting
  const runningNames = []; // the same, from the event that comes before a test runs and not with its result
  for await (const { type, data } of events) {
    if (type === 'test:start') startedNames.splice(data.nesting, Infinity, data.name);
    let row = null;
    if (type === 'test:dequeue' && !isWholeFile(data)) {
      runningNames.splice(data.nesting, Infinity, data.name);
      row = [[fileOf(data), ...runningNames].join('::'), 'started', String(Date.now() / 1000)];
    } else if (type === 'test:pass' || type === 'test:fail') {
      row = rowFor(data, startedNames.slice(0, data.nesting));
    }
    if (row) yield `${JSON.stringify([...row, fileOf(data)])}\n`;
  }
  yield 'null\n';
}

function fileOf(test) {
  return test.file?.startsWith('file:') ? fileURLToPath(test.file) : test.file ?? '';
}

function isWholeFile(test) {
  return resolve(test.name) === fileOf(test);
}

// Returns [name, status, message]. A result that only sums up other tests has the status "ended".
function rowFor(test, parentNames) {
  const file = fileOf(test);
  const name = isWholeFile(test) ? file : [file, ...parentNames, test.name].join('::');
  const error = test.details?.error;
  // Node counts a file that ran no test as a test that passed. That is right only for a plain script.
  const isFileOfTests = isWholeFile(test) && readFileSync(file, 'utf8').includes('node:test');
  if (error?.failureType === 'subtestsFailed') return [name, 'ended', ''];
  if (!error && (isFileOfTests || test.details?.type === 'suite')) return [name, 'ended', ''];

  let status = 'passed';
  if (test.skip || test.todo) status = 'skipped';
  else if (error) status = isFileOfTests ? 'unbuilt' : 'failed';

  if (isWholeFile(test)) return [name, status, ''];
  const stack = String(error?.cause?.stack ?? error?.message ?? '');
  return [name, status, stack.replace(/\n +at .*node:.*/g, '')];
}
