// A reporter for Vitest that writes each result as it arrives. It is read only if Vitest is stopped before its report.
import { createRequire } from 'node:module';

const { openReport } = createRequire(import.meta.url)('./rows.cjs');
const STATUSES = { run: 'started', pass: 'passed', fail: 'failed', skip: 'skipped', todo: 'skipped' };

export default class {
  onInit(vitest) {
    this.vitest = vitest;
    this.report = openReport('progress');
    this.finished = new Set();
  }

  onTaskUpdate(updates) {
    for (const [id, result] of updates) {
      const task = this.vitest.state.idMap.get(id);
      const status = STATUSES[result?.state];
      if (!task || !status || this.finished.has(id)) continue;
      if (status !== 'started') this.finished.add(id);
      const message = (result.errors ?? []).map((error) => error.stack || error.message).join('\n');
      if (task.filepath) this.report.add(task.filepath, [], fileStatus(task, status), message);
      else if (task.type !== 'suite') this.report.add(task.file.filepath, titles(task), status, message);
    }
  }
}

function fileStatus(file, status) {
  if (status === 'started') return status;
  return status === 'failed' && !file.tasks.length ? 'unbuilt' : 'ended';
}

function titles(task) {
  return task && !task.filepath ? [...titles(task.suite), task.name] : [];
}
