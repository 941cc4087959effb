# For each runner: the files, the command, and each test's status and file. A sample with `running` is stopped once
# its reports hold the texts of `wait_for`.
pytest:
  command: cd pkg && pytest -x --junitxml=out.xml tests/test_a.py tests/test_broken.py
  files: &pytest
    pkg/tests/pytest.ini: ""
    pkg/tests/base.py: |
      class Base:
          def test_inherited(self): pass
    pkg/tests/test_broken.py: import absent
    pkg/tests/test_a.py: |
      import os, subprocess, sys, pytest
      from base import Base
      def test_no(): print("seen"); assert 1 == 2
      class TestChild(Base): pass
      @pytest.mark.xfail
      def test_known(): assert False
      @pytest.mark.parametrize("text", ["a@b"])
      def test_nested(tmp_path, text):
          (tmp_path / "test_inner.py").write_text("def test_one(): 1 / 0\ndef test_two(): 1 / 0")
          done = subprocess.run([sys.executable, "-m", "pytest", "-x"], cwd=tmp_path, capture_output=True, text=True)
          assert " 1 failed in" in done.stdout
          assert "PYTEST_ADDOPTS" not in os.environ
  results: &pytest_results
    pkg/tests/test_broken.py: unbuilt pkg/tests/test_broken.py
    pkg/tests/test_a.py::test_no: failed pkg/tests/test_a.py
    pkg/tests/test_a.py::TestChild::test_inherited: passed pkg/tests/test_a.py
    pkg/tests/test_a.py::test_known: skipped pkg/tests/test_a.py
    pkg/tests/test_a.py::test_nested[a@b]: passed pkg/tests/test_a.py
  messages:
    pkg/tests/test_a.py::test_no: "It printed:\nseen"
pytest with workers:
  command: PYTHON -m pytest -n 2 --dist loadgroup
  files: *pytest
  results: *pytest_results
pytest that ignores PYTHONPATH:
  command: python3 -E -m pytest
  files:
    tests/base.py: |
      class Base:
          def test_inherited(self): pass
    tests/test_a.py: |
      from base import Base
      class TestChild(Base): pass
  results:
    tests/test_a.py::TestChild::test_inherited: passed
pytest behind nox:
  programs: nox
  command: nox
  files:
    noxfile.py: |
      import nox
      @nox.session(python=False)
      def tests(session): session.run("pytest", env={"PYTHONPATH": "src", "PYTEST_ADDOPTS": None})
    test_a.py: "def test_ok(): pass"
  results:
    test_a.py::test_ok: passed test_a.py
stopped pytest:
  command: pytest
  files:
    test_a.py: |
      import time
      def test_ok(): pass
      def test_hangs(): time.sleep(600)
  wait_for: [test_hangs]
  running: test_a.py::test_hangs
  results:
    test_a.py::test_ok: passed test_a.py
stopped unittest:
  command: python3 -m unittest
  files:
    test_a.py: |
      import time, unittest
      class T(unittest.TestCase):
          def test_a(self): self.fail()
          def test_hangs(self): time.sleep(600)
  wait_for: [test_hangs]
  running: test_a.T.test_hangs
  results:
    test_a.T.test_a: failed test_a.py
django:
  command: python3 -m django test --settings settings --parallel 1
  files: &django
    settings.py: SECRET_KEY = "x"
    test_broken.py: import absent
    test_a.py: |
      import threading, unittest
      class A(unittest.TestCase):
          def test_ok(self): pass
          def test_no(self): raise ValueError("a lock", threading.Lock())
          def test_parts(self):
              with self.subTest(lock=threading.Lock()): self.fail("a part")
      class B(unittest.TestCase):
          @classmethod
          def setUpClass(cls): raise OSError("no database")
          def test_never(self): pass
  results: &django_results
    test_broken: unbuilt test_broken.py
    test_a.A.test_ok: passed test_a.py
    test_a.A.test_no: failed test_a.py
    test_a.A.test_parts: failed test_a.py
    test_a.B: unbuilt test_a.py
django with workers:
  command: python3 -m django test --settings settings --parallel 2
  files: *django
  results: *django_results
  messages:
    test_a.A.test_no: "ValueError: ('a lock'"
sympy:
  command: PYTHON run.py
  files:
    run.py: |
      import os
      from sympy.testing.runtests import PyTestReporter, SymPyTests
      tests = SymPyTests(PyTestReporter(colors=False))
      tests._testfiles = [os.path.abspath(name) for name in ("test_a.py", "test_broken.py")]
      raise SystemExit(not tests.test(sort=True))
    test_broken.py: import absent
    test_a.py: |
      def test_ok(): pass
      def test_no(): assert 1 == 2
  results:
    test_a.py::test_ok: passed test_a.py
    test_a.py::test_no: failed test_a.py
    test_broken.py: unbuilt test_broken.py
mocha:
  programs: mocha
  command: npm test
  files: &mocha
    package.json: '{"scripts": {"test": "NODE_OPTIONS=--no-warnings mocha --bail --reporter dot"}}'
    test/a.js: |
      describe('sums', () => {
        it('fails', () => require('assert').equal(1, 2));
        it('passes', () => {});
        it('waits');
      });
      describe('database', () => {
        before(() => { throw new Error('no database'); });
        it('never runs', () => {});
      });
  results: &mocha_results
    test/a.js::sums::fails: failed test/a.js
    test/a.js::sums::passes: passed test/a.js
    test/a.js::sums::waits: skipped test/a.js
    test/a.js::database: unbuilt test/a.js
  messages:
    test/a.js::sums::fails: 1 == 2
mocha with workers:
  programs: mocha
  command: mocha --parallel --jobs 2 --no-warnings
  files:
    <<: *mocha
    test/b.js: ""
  results: *mocha_results
stopped mocha:
  programs: mocha
  command: mocha --timeout 0
  files:
    test/a.js: &hangs |
      it('passes', () => {});
      it('hangs', () => new Promise((resolve) => setTimeout(resolve, 600000)));
  wait_for: ['hangs', '"passed"']
  running: test/a.js::hangs
  results:
    test/a.js::passes: passed test/a.js
stopped jest:
  programs: jest
  command: jest --testTimeout 600000
  files: &hanging_suite
    package.json: "{}"
    a.test.js: *hangs
  wait_for: ['hangs', '"passed"']
  running: a.test.js::hangs
  results: &one_passed
    a.test.js::passes: passed a.test.js
stopped vitest:
  programs: vitest
  command: vitest run --globals --testTimeout 600000
  files: *hanging_suite
  wait_for: ['hangs', '"passed"']
  running: a.test.js::hangs
  results: *one_passed
stopped node:
  programs: node
  command: node --test
  files:
    a.test.js: |
      const { it } = require('node:test');
      it('passes', () => {});
      it('hangs', () => new Promise((resolve) => setTimeout(resolve, 600000)));
  wait_for: ['hangs', '"passed"']
  running: a.test.js::hangs
  results: *one_passed
node behind yarn:
  programs: yarn
  command: cd pkg && yarn test
  files: &node
    pkg/package.json: '{"scripts": {"test": "node --test"}}'
    pkg/a.test.js: require('node:test')('passes', () => {});
  results: &node_results
    pkg/a.test.js::passes: passed pkg/a.test.js
node by its full path:
  programs: node
  command: $(node -p process.execPath) --test
  files: *node
  results: *node_results
tape:
  programs: tape
  command: tape test.js | wc -l
  files:
    test.js: |
      const test = require(require('fs').realpathSync(process.argv[1]) + '/../..');
      test('passes', (t) => { t.ok(true); t.ok(true); t.end(); });
      test('fails', (t) => { t.ok(true); t.equal(1, 2); t.end(); });
  results: {passes: passed, fails: failed}
  messages: {fails: "expected: 2"}
bun:
  programs: bun
  command: bun run test
  files:
    package.json: '{"scripts": {"test": "bun test"}}'
    broken.test.ts: import "./absent";
    a.test.ts: |
      import { describe, expect, test } from "bun:test";
      describe("sums", () => {
        test("passes", () => {});
        test("fails", () => expect(1).toBe(2));
        test.skip("waits", () => {});
      });
  results:
    a.test.ts::sums::passes: passed a.test.ts
    a.test.ts::sums::fails: failed a.test.ts
    a.test.ts::sums::waits: skipped a.test.ts
    broken.test.ts: unbuilt broken.test.ts
  messages:
    a.test.ts::sums::fails: "Expected: 2"
prove:
  programs: prove
  command: prove
  files:
    t/a.t: use Test::More tests => 2; ok(1, 'passes'); is(1, 2, 'fails');
    t/dies.t: use Test::More tests => 2; ok(1); die;
  results: {"t/a.t::passes": passed, "t/a.t::fails": failed, "t/dies.t::1": passed, t/dies.t: cut_short}
ctest:
  programs: cmake ctest
  command: cmake -B build && cd build && ctest -j2
  files: &cmake
    CMakeLists.txt: |
      cmake_minimum_required(VERSION 3.10)
      project(sums NONE)
      enable_testing()
      add_test(NAME passes COMMAND true)
      add_test(NAME fails COMMAND sh -c "echo seen; false")
  results: {passes: passed, fails: failed}
  messages: {fails: seen}
ctest behind make:
  programs: cmake make
  command: cmake -B build && make -C build test
  files: *cmake
  results: {passes: passed, fails: failed}
stopped go:
  programs: go
  command: go test ./...
  files:
    go.mod: module sums
    a_test.go: |
      package sums
      import ("testing"; "time")
      func TestPasses(t *testing.T) {}
      func TestHangs(t *testing.T) { time.Sleep(time.Hour) }
  wait_for: [TestHangs, '"pass"']
  running: sums::TestHangs
  results: {"sums::TestPasses": passed}
stopped cargo:
  programs: cargo
  command: cargo test --lib -- --test-threads 1
  files:
    Cargo.toml: "[package]\nname = 'sums'\nversion = '0.1.0'"
    src/lib.rs: |
      #[test] fn a() {}
      #[test] fn hangs() { std::thread::sleep(std::time::Duration::from_secs(600)) }
  wait_for: [test hangs]
  running: sums::hangs
  results: {"sums::a": passed}
node behind a shim that runs the next node on PATH:
  programs: node
  command: chmod +x shims/node && PATH=${PATH/:/:$PWD/shims:} node --test
  files:
    <<: *node
    shims/node: |
      #!/bin/bash
      PATH=${PATH/"${0%/*}:"/} exec node "$@"
  results: *node_results
