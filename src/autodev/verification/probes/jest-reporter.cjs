// A reporter for Jest that writes each result as it arrives. It is read only if Jest is stopped before its report.
const { openReport } = require('./rows.cjs');

module.exports = class {
  constructor() {
    this.report = openReport('progress');
    this.written = new Map(); // for each running file, the names of the tests that have a row
  }

  onTestStart({ path }) {
    this.written.set(path, new Set());
    this.report.add(path, [], 'started');
  }

  onTestCaseStart({ path }, test) {
    this.report.add(path, [...test.ancestorTitles, test.title], 'started');
  }

  onTestCaseResult({ path }, test) {
    if (this.written.has(path)) this.written.get(path).add(test.fullName);
    this.add(path, test);
  }

  onTestResult({ path }, file) {
    const written = this.written.get(path) || new Set();
    this.written.delete(path);
    for (const test of file.testResults) {
      if (!written.has(test.fullName)) this.add(path, test);
    }
    this.report.add(path, [], file.testExecError ? 'unbuilt' : 'ended', (file.testExecError && file.failureMessage) || '');
  }

  add(path, test) {
    const status = ['passed', 'failed'].includes(test.status) ? test.status : 'skipped';
    this.report.add(path, [...test.ancestorTitles, test.title], status, (test.failureMessages || []).join('\n'));
  }
};
