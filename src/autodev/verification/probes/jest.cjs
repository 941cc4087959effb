// Loaded into each Node. Has Jest and Vitest write their JSON report too; an empty one means that the run broke off.
const { argv, env, pid } = process;
const runner = /\/(jest|vitest)(\.m?js)?$/.exec(argv[1] ?? '')?.[1];
const runsNoTests = /^(--(version|help|listTests|showConfig|clearCache)|list|bench|init)$/;
if (runner && !env.JEST_WORKER_ID && !env.VITEST && !argv.some((a) => runsNoTests.test(a) || /^--outputFile/.test(a))) {
  const report = require('path').join(__dirname, '../reports', `${pid}.jest`);
  require('fs').writeFileSync(report, '');
  const options = {
    jest: ['--json', `--outputFile=${report}`],
    vitest: ['--reporter=default', '--reporter=json', `--outputFile.json=${report}`],
  };
  argv.splice(argv.includes('--') ? argv.indexOf('--') : argv.length, 0, ...options[runner]);
}
