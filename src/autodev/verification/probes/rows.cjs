// Writes a report in the format that `parse_rows` reads. Each row is written at once, so it outlasts a kill.
// The functions are bound here, so that a test that mocks them changes nothing.
const { openSync, writeSync } = require('fs');
const { stringify } = JSON;
const { now } = Date;

exports.reportPath = (suffix) => require('path').join(__dirname, '../reports', `${process.pid}.${suffix}`);

exports.openReport = (suffix) => {
  const descriptor = openSync(exports.reportPath(suffix), 'a');
  const write = (text) => writeSync(descriptor, text);
  return {
    write,
    // `titles` are those of the test and of the groups around it, outermost first.
    add(file, titles, status, message = '') {
      const name = [file, ...titles].filter(Boolean).join('::');
      if (status === 'started') message = now() / 1000;
      const withoutLibraries = String(message).replace(/\n +at .*(node_modules|node:|<anonymous>\)).*/g, '');
      write(`${stringify([name, status, withoutLibraries, file || ''])}\n`);
    },
    finish: () => write('null\n'),
  };
};
