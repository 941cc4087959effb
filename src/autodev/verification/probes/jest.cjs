// Loaded into every Node process. In Jest or Vitest, it adds the options that write a JSON report.
// The report starts as an empty file, so one that stays empty means that the run broke off.
const { argv, env, pid } = process;
const runner = /\/(jest|vitest)(\.m?js)?$/.exec(argv[1] ?? '')?.[1];
const isWorker = env.JEST_WORKER_ID || env.VITEST;
const runsNoTests = argv.some((word) => /^(--(version|help|listTests|showConfig|clearCache)|list|bench|init)$/.test(word));
const writesReportElsewhere = argv.some((word) => word.startsWith('--outputFile'));

if (runner && !isWorker && !runsNoTests && !writesReportElsewhere) {
  const report = require('path').join(__dirname, '../reports', `${pid}.jest`);
  require('fs').writeFileSync(report, '');
  const options = {
    jest: ['--json', `--outputFile=${report}`],
    vitest: ['--reporter=default', '--reporter=json', `--outputFile.json=${report}`],
  };
  const endOfOptions = argv.includes('--') ? argv.indexOf('--') : argv.length;
  argv.splice(endOfOptions, 0, ...options[runner]);
}
