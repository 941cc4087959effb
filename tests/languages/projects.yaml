# One small project of each kind. In each, `add` subtracts, a test of it fails, `passing_case` passes, and the linter
# has something to say about `unused`. `program` prints the sum of its argument and 0.
python:
  programs: ruff
  source: calc.py
  program: main.py
  test_file: tests/test_calc.py
  passing_case: test_zero
  files:
    pyproject.toml: |
      [tool.ruff]
      [tool.pytest.ini_options]
      pythonpath = ["."]
    calc.py: |
      def add(a, b):
          unused = 1
          return a - b
    main.py: |
      import sys

      from calc import add

      print(add(int(sys.argv[1]), 0))
    tests/test_calc.py: |
      from calc import add


      def test_add():
          assert add(2, 3) == 5


      def test_zero():
          assert add(0, 0) == 0
npm:
  programs: node npm
  source: calc.js
  program: main.js
  test_file: test/calc.test.js
  passing_case: adds zero
  files:
    package.json: '{"scripts": {"build": "node --check calc.js", "test": "node --test", "lint": "node lint.js"}}'
    lint.js: |
      if (/unused/.test(require('fs').readFileSync('calc.js'))) throw 'calc.js: unused';
    calc.js: |
      exports.add = (a, b) => { let unused; return a - b; };
    main.js: |
      console.log(require('./calc').add(Number(process.argv[2]), 0));
    test/calc.test.js: |
      const { add } = require('../calc'), test = require('node:test'), assert = require('assert');
      test('adds two', () => assert.equal(add(2, 3), 5));
      test('adds zero', () => assert.equal(add(0, 0), 0));
cargo:
  programs: cargo
  source: src/lib.rs
  program: src/main.rs
  test_file: tests/sums.rs
  passing_case: zero
  files:
    Cargo.toml: |
      [package]
      name = "calc"
      version = "0.1.0"
      edition = "2021"
    .gitignore: |
      Cargo.lock
    src/lib.rs: |
      pub fn add(a: i32, b: i32) -> i32 { let unused = 1; a - b }
    src/main.rs: |
      fn main() { println!("{}", calc::add(std::env::args().nth(1).unwrap().parse().unwrap(), 0)); }
    tests/sums.rs: |
      #[test]
      fn two() { assert_eq!(calc::add(2, 3), 5); }
      #[test]
      fn zero() { assert_eq!(calc::add(0, 0), 0); }
go:
  programs: go gofmt
  source: calc.go
  program: cmd/calc/main.go
  test_file: calc_test.go
  passing_case: TestZero
  files:
    go.mod: |
      module calc

      go 1.19
    calc.go: |
      package calc

      func Add(a, b int) int { unused := 1; unused = unused; return a - b }
    cmd/calc/main.go: |
      package main

      import ("calc"; "fmt"; "os"; "strconv")

      func main() { n, _ := strconv.Atoi(os.Args[1]); fmt.Println(calc.Add(n, 0)) }
    calc_test.go: |
      package calc

      import "testing"

      func TestTwo(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }
      func TestZero(t *testing.T) { if Add(0, 0) != 0 { t.Fail() } }
maven:
  programs: mvn javac
  source: src/main/java/shop/Calc.java
  program: src/main/java/shop/Main.java
  test_file: src/test/java/shop/CalcTest.java
  passing_case: zero
  files:
    pom.xml: |
      <project>
        <modelVersion>4.0.0</modelVersion>
        <groupId>shop</groupId><artifactId>calc</artifactId><version>1</version>
        <properties>
      <maven.compiler.source>11</maven.compiler.source>
      <maven.compiler.target>11</maven.compiler.target></properties>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
      </project>
    # Debian's Surefire waits 9 s for a forked JVM to end. One case in patches.yaml keeps the fork.
    .mvn/maven.config: |
      -Dmaven.repo.local=/usr/share/maven-repo
      -DforkCount=0
    .mvn/jvm.config: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
    src/main/java/shop/Calc.java: |
      package shop;
      class Calc {
        java.util.List unused;
        static int add(int a, int b) { return a - b; }
      }
    src/main/java/shop/Main.java: |
      package shop;
      class Main { public static void main(String[] v) {
        org.junit.Assert.assertEquals(1, v.length);
        System.out.println(Calc.add(Integer.parseInt(v[0]), 0));
      } }
    src/test/java/shop/CalcTest.java: |
      package shop;
      import org.junit.*;
      public class CalcTest {
        @Test public void two() { Assert.assertEquals(5, Calc.add(2, 3)); }
        @Test public void zero() { Assert.assertEquals(0, Calc.add(0, 0)); }
      }
cmake:
  programs: cmake ctest cc
  source: src/calc.c
  program: src/main.c
  test_file: tests/test_add.c
  passing_case: zero
  files:
    <<: &c
      include/calc.h: |
        int add(int a, int b);
      src/calc.c: |
        #include "calc.h"
        int add(int a, int b) { int unused; return a - b; }
      src/main.c: |
        #include <stdio.h>
        #include <stdlib.h>
        #include "calc.h"
        int main(int n, char **v) { printf("%d\n", add(atoi(v[n - 1]), 0)); }
      tests/test_add.c: |
        #include <assert.h>
        #include "calc.h"
        int main(void) { assert(add(2, 3) == 5); }
      tests/test_zero.c: |
        #include "calc.h"
        int main(void) { return add(0, 0); }
    CMakeLists.txt: |
      cmake_minimum_required(VERSION 3.16)
      project(calc C)
      include_directories(include)
      enable_testing()
      foreach(name add zero)
        add_executable(${name} tests/test_${name}.c src/calc.c)
        add_test(${name} ${name})
      endforeach()
make:
  programs: make cc
  source: src/calc.c
  program: src/main.c
  test_file: tests/test_add.c
  passing_case: zero
  files:
    <<: *c
    Makefile: |
      calc: src/*.c
      	cc -Iinclude $^ -o $@
      test: add zero
      add zero:
      	cc -Iinclude tests/test_$@.c src/calc.c -o /tmp/$@ && /tmp/$@
