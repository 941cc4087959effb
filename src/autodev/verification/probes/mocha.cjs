// Makes Mocha write a row for each test, whichever reporter the project uses.
const { EventEmitter } = require('events');
const { openReport } = require('./rows.cjs');

// Mocha's runner is found by the event with which it starts. That holds for every version, and for --parallel.
exports.followRunner = (onStart) => {
  const { emit } = EventEmitter.prototype;
  EventEmitter.prototype.emit = function (event) {
    if (event === 'start' && this.suite && typeof this.runSuite === 'function') {
      EventEmitter.prototype.emit = emit;
      onStart();
      follow(this);
    }
    return emit.apply(this, arguments);
  };
};

function follow(runner) {
  const report = openReport('rows');
  const add = (test, status, message) => report.add(test.file, test.titlePath(), status, message);
  // A test that never ran cannot be compared, so no failure may stop the run.
  eachSuite(runner.suite, (suite) => suite.bail(false));

  runner.on('test', (test) => add(test, 'started'));
  runner.on('pass', (test) => add(test, 'passed'));
  runner.on('pending', (test) => add(test, 'skipped'));
  runner.on('fail', (test, error) => {
    const message = (error && (error.stack || error.message)) || error;
    if (test.type === 'hook') addFailedHook(report, runner, test, message);
    else add(test, 'failed', message);
  });
  runner.prependListener('end', report.finish);
}

// A hook that fails ends its suite. One outside any suite ends every file.
function addFailedHook(report, runner, hook, message) {
  const titles = hook.titlePath().slice(0, -1);
  const status = hook.title.startsWith('"before all"') ? 'unbuilt' : 'cut_short';
  const files = new Set();
  if (!titles.length) eachSuite(runner.suite, (suite) => suite.tests.forEach((test) => files.add(test.file)));
  if (!files.size) files.add(hook.file || hook.title);
  for (const file of files) report.add(file, titles, status, message);
}

function eachSuite(suite, visit) {
  visit(suite);
  for (const child of suite.suites) eachSuite(child, visit);
}
