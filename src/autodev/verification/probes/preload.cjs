// Loaded into every Node process. If the process is a test runner, this makes it write a report.
const { argv, env, execArgv } = process;
const { openReport, reportPath } = require('./rows.cjs');

// Tests that a test runs are not the project's, so no probe reports those.
const isInTest = ['AUTODEV_CURRENT_TEST', 'JEST_WORKER_ID', 'VITEST', 'NODE_TEST_CONTEXT'].some((name) => name in env);
const runsNoTests = argv.some((word) => /^(--(version|help|listTests|showConfig|clearCache)|list|bench|init)$/.test(word));

function enterTests() {
  env.AUTODEV_CURRENT_TEST = '';
}

function addOptions(options) {
  const endOfOptions = argv.includes('--') ? argv.indexOf('--') : argv.length;
  argv.splice(endOfOptions, 0, ...options);
}

// Jest and Vitest write their JSON report at the end. It starts as an empty file, so one that stays empty means that
// the run broke off. A second reporter writes the results so far, for a run that is stopped.
function askForJsonReport(options) {
  if (argv.some((word) => word.startsWith('--outputFile'))) return;
  require('fs').writeFileSync(reportPath('jest'), '');
  addOptions(options);
  enterTests();
}

function probeJest() {
  const reporters = [`--reporters=${__dirname}/jest-reporter.cjs`];
  if (!argv.some((word) => word.startsWith('--reporters'))) reporters.unshift('--reporters=default');
  askForJsonReport([...reporters, '--json', `--outputFile=${reportPath('jest')}`]);
}

function probeVitest() {
  // Vite refuses to load a file from outside the project, but leaves a data URL to Node.
  const source = `export { default } from '${require('url').pathToFileURL(`${__dirname}/vitest-reporter.mjs`)}';`;
  const progress = `data:text/javascript;base64,${Buffer.from(source).toString('base64')}`;
  const reporters = ['default', 'json', progress].map((name) => `--reporter=${name}`);
  askForJsonReport([...reporters, `--outputFile.json=${reportPath('jest')}`]);
}

// Saves what the runner prints, as a script may pipe it into a formatter.
function saveTapOutput() {
  let report = null; // it stays so if the runner leaves the work to a second process
  const { write } = process.stdout;
  process.stdout.write = function (chunk, ...rest) {
    if (!report && String(chunk).startsWith('TAP version')) report = openReport('tap');
    if (report) report.write(String(chunk));
    return write.call(this, chunk, ...rest);
  };
  enterTests();
}

function probeAva() {
  if (argv.some((word) => /^(debug|reset-cache|--watch|-w)$/.test(word))) return;
  if (!argv.includes('--tap') && !argv.includes('-t')) addOptions(['--tap']);
  saveTapOutput();
}

function probeNodeTap() {
  if (argv.some((word) => /^(--reporter|-R|report$|replay$|plugin$|config$|build$)/.test(word))) return;
  addOptions(['--reporter=tap']);
  saveTapOutput();
}

// Yarn puts a `node` of its own first on PATH, which would hide the wrapper of that name.
function keepWrappersFirst() {
  const { prototype } = require('child_process').ChildProcess;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const withWrappers = (pair) => pair.replace(/^PATH=/, () => `PATH=${__dirname}:`);
    return spawn.call(this, { ...options, envPairs: (options.envPairs || []).map(withWrappers) });
  };
}

// A program such as tsx starts `node --test` by its full path, and so passes the wrapper by.
function restartThroughWrapper() {
  const command = [...execArgv, ...argv.slice(1)];
  const options = { stdio: 'inherit', env: { ...env, AUTODEV_NODE: process.execPath } };
  const { status, error } = require('child_process').spawnSync(`${__dirname}/node`, command, options);
  if (!error) process.exit(status === null ? 1 : status);
}

function probeMocha() {
  require('./mocha.cjs').followRunner(enterTests);
}

// Each pattern matches the script that Node was started with: a link in node_modules/.bin, or the file behind it.
const PROBES = [
  [/\/(jest(\.js)?|react-scripts\/scripts\/test\.js)$/, probeJest],
  [/\/vitest(\.m?js)?$/, probeVitest],
  [/\/(_?mocha|mocha\/lib\/cli\/cli)(\.c?js)?$/, probeMocha],
  [/bin\/tape$/, saveTapOutput],
  [/(bin\/ava|\/ava\/(entrypoints\/)?cli\.m?js)$/, probeAva],
  [/(bin\/tap|\/tap\/(bin|dist\/esm)\/run\.m?js)$/, probeNodeTap],
  [/\/yarn(pkg|-[\d.]+)?(\.c?js)?$/, keepWrappersFirst],
];

if (!isInTest && execArgv.includes('--test')) {
  restartThroughWrapper();
} else if (!isInTest && !runsNoTests) {
  const match = PROBES.find(([pattern]) => pattern.test(argv[1] || ''));
  if (match) match[1]();
}
