"""One small project of each kind. In each, `add` subtracts, a test of it fails, a test of `zero` passes, and the
linter has something to say about `unused`. The program prints the sum of its argument and 0."""

from typing import NamedTuple

MAVEN_REPOSITORY = "/usr/share/maven-repo"


class Sample(NamedTuple):
    programs: str
    source: str
    program: str
    test_file: str
    passing_case: str
    files: dict


_C = {
    "include/calc.h": "int add(int a, int b);\n",
    "src/calc.c": '#include "calc.h"\nint add(int a, int b) { int unused; return a - b; }\n',
    "src/main.c": '#include <stdio.h>\n#include <stdlib.h>\n#include "calc.h"\n'
    'int main(int n, char **v) { printf("%d\\n", add(atoi(v[n - 1]), 0)); }\n',
    "tests/test_add.c": '#include <assert.h>\n#include "calc.h"\nint main(void) { assert(add(2, 3) == 5); }\n',
    "tests/test_zero.c": '#include "calc.h"\nint main(void) { return add(0, 0); }\n',
}
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>calc</artifactId><version>1</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
</project>
""".replace("><maven", ">\n<maven")

SAMPLES = {
    "python": Sample(
        "ruff", "calc.py", "main.py", "tests/test_calc.py", "test_zero",
        {
            "pyproject.toml": '[tool.ruff]\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
            "calc.py": "def add(a, b):\n    unused = 1\n    return a - b\n",
            "main.py": "import sys\n\nfrom calc import add\n\nprint(add(int(sys.argv[1]), 0))\n",
            "tests/test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\n"
            "def test_zero():\n    assert add(0, 0) == 0\n",
        },
    ),
    "npm": Sample(
        "node npm", "calc.js", "main.js", "test/calc.test.js", "adds zero",
        {
            "package.json": '{"scripts": {"build": "node --check calc.js", "test": "node --test", "lint": "node lint.js"}}',
            "lint.js": "if (/unused/.test(require('fs').readFileSync('calc.js'))) throw 'calc.js: unused';\n",
            "calc.js": "exports.add = (a, b) => { let unused; return a - b; };\n",
            "main.js": "console.log(require('./calc').add(Number(process.argv[2]), 0));\n",
            "test/calc.test.js": "const { add } = require('../calc'), test = require('node:test'), assert = require('assert');\n"
            "test('adds two', () => assert.equal(add(2, 3), 5));\ntest('adds zero', () => assert.equal(add(0, 0), 0));\n",
        },
    ),
    "cargo": Sample(
        "cargo", "src/lib.rs", "src/main.rs", "tests/sums.rs", "zero",
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
            ".gitignore": "Cargo.lock\n",
            "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { let unused = 1; a - b }\n",
            "src/main.rs": 'fn main() { println!("{}", calc::add(std::env::args().nth(1).unwrap().parse().unwrap(), 0)); }\n',
            "tests/sums.rs": "#[test]\nfn two() { assert_eq!(calc::add(2, 3), 5); }\n"
            "#[test]\nfn zero() { assert_eq!(calc::add(0, 0), 0); }\n",
        },
    ),
    "go": Sample(
        "go gofmt", "calc.go", "cmd/calc/main.go", "calc_test.go", "TestZero",
        {
            "go.mod": "module calc\n\ngo 1.19\n",
            "calc.go": "package calc\n\nfunc Add(a, b int) int { unused := 1; unused = unused; return a - b }\n",
            "cmd/calc/main.go": 'package main\n\nimport ("calc"; "fmt"; "os"; "strconv")\n\n'
            "func main() { n, _ := strconv.Atoi(os.Args[1]); fmt.Println(calc.Add(n, 0)) }\n",
            "calc_test.go": 'package calc\n\nimport "testing"\n\nfunc TestTwo(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n'
            "func TestZero(t *testing.T) { if Add(0, 0) != 0 { t.Fail() } }\n",
        },
    ),
    "maven": Sample(
        "mvn javac", "src/main/java/shop/Calc.java", "src/main/java/shop/Main.java", "src/test/java/shop/CalcTest.java", "zero",
        {
            "pom.xml": _POM,
            ".mvn/maven.config": f"-Dmaven.repo.local={MAVEN_REPOSITORY}\n",
            "src/main/java/shop/Calc.java": "package shop;\nclass Calc {\n  java.util.List unused;\n"
            "  static int add(int a, int b) { return a - b; }\n}\n",
            "src/main/java/shop/Main.java": "package shop;\nclass Main { public static void main(String[] v) {\n"
            "  org.junit.Assert.assertEquals(1, v.length);\n  System.out.println(Calc.add(Integer.parseInt(v[0]), 0));\n} }\n",
            "src/test/java/shop/CalcTest.java": "package shop;\nimport org.junit.*;\npublic class CalcTest {\n"
            "  @Test public void two() { Assert.assertEquals(5, Calc.add(2, 3)); }\n"
            "  @Test public void zero() { Assert.assertEquals(0, Calc.add(0, 0)); }\n}\n",
        },
    ),
    "cmake": Sample(
        "cmake ctest cc", "src/calc.c", "src/main.c", "tests/test_add.c", "zero",
        _C | {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(calc C)\ninclude_directories(include)\n"
            "enable_testing()\nforeach(name add zero)\n  add_executable(${name} tests/test_${name}.c src/calc.c)\n"
            "  add_test(${name} ${name})\nendforeach()\n",
        },
    ),
    "make": Sample(
        "make cc", "src/calc.c", "src/main.c", "tests/test_add.c", "zero",
        _C | {
            "Makefile": "calc: src/*.c\n\tcc -Iinclude $^ -o $@\ntest: add zero\n"
            "add zero:\n\tcc -Iinclude tests/test_$@.c src/calc.c -o /tmp/$@ && /tmp/$@\n",
        },
    ),
}  # fmt: skip
