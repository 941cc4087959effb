import pytest

from autodev.core.events import Notice
from autodev.retrieval import index
from autodev.retrieval.chunks import chunks_of
from autodev.retrieval.grammars import syntax_errors
from autodev.retrieval.retriever import Retriever

SHOP = {
    "cart.py": "import math\n\n\nclass Cart:\n    def totalPrice(self):\n        return sum(self.items)\n",
    "mail.js": "// Tells the buyer.\nexport const send_receipt = (order) => post(order.email);\n",
    "tests/test_cart.py": "def test_total_price():\n    assert Cart().totalPrice() == 0\n",
}


@pytest.fixture
def by_words(monkeypatch):
    monkeypatch.setattr(Retriever, "_embedder", None)


def retrieve(query):
    return "retrieve", {"query": query}


def firsts(story):
    return [text.partition("\n")[0] for text in story.told()]


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        (
            "a.py",
            "x = 1\n@cached\ndef f():\n    pass\nclass A:\n    # Why.\n    def g(): pass",
            {"f": (2, 4), "A": (5, 5), "A.g": (6, 7)},
        ),
        (
            "a.js",
            "function f() {\n}\nclass A {\n  g() {}\n}\nconst h = () => 1",
            {"f": (1, 2), "A.g": (4, 4), "h": (6, 6)},
        ),
        ("a.ts", "export interface I {}\nexport function f(a: number) {}", {"I": (1, 1), "f": (2, 2)}),
        (
            "a.go",
            "package a\n\n// F does.\nfunc F() {}\nfunc (a A) G() {}\ntype A struct{}",
            {"F": (3, 4), "G": (5, 5), "A": (6, 6)},
        ),
        ("a.rs", "struct A;\nimpl A {\n    #[inline]\n    fn g() {}\n}", {"A.g": (3, 4)}),
        ("A.java", "class A {\n  /** Why. */\n  int g() {\n  }\n}", {"A.g": (2, 4)}),
        ("a.c", "#if X\nstatic char *f(void) {\n}\n#endif", {"f": (2, 3)}),
        ("a.cpp", "namespace n {\nclass A {\n  void g() {}\n};\n}", {"A.g": (3, 3)}),
    ],
)
def test_files_are_cut_into_functions_and_classes(path, source, expected):
    chunks = list(chunks_of(path, source.encode()))
    assert expected.items() <= {name: (first, last) for name, first, last in chunks}.items()
    assert [line for _, first, last in chunks for line in range(first, last + 1)] == list(
        range(1, source.count("\n") + 2)
    )


def test_a_grammar_names_the_line_of_a_syntax_error():
    assert syntax_errors("a.rs", "fn f() {\n    let x = 1\n    x\n}") == ["a.rs:2: ; is missing"]
    assert (syntax_errors("a.ts", "let x: number = 1;"), syntax_errors("a.txt", "(")) == ([], None)


def test_a_description_or_a_snippet_finds_the_code_before_its_test(project, by_words):
    queries = ("the total prices", "return sum(self.items)", "sending receipts", 'NEAR( " * -x OR', "?!")
    story = project.commit(SHOP).use(*map(retrieve, queries), checks=("true",))
    nothing = "No code matches. Try other words, or grep."
    assert firsts(story) == [*["cart.py 5-6 Cart.totalPrice"] * 2, "mail.js 1-2 send_receipt", nothing, nothing]
    assert "```\n    def totalPrice(self):\n        return sum(self.items)\n```" in story.told()[0]


def test_the_index_follows_edits_and_is_kept_for_the_next_run(project, by_words, monkeypatch):
    cut = []
    monkeypatch.setattr(index, "chunks_of", lambda path, source: cut.append(path) or chunks_of(path, source))
    edit = ("bash", {"command": "rm mail.js; printf 'def refund():\\n    pass\\n' >> cart.py"})
    story = project.commit(SHOP).use(
        retrieve("receipt"), edit, retrieve("receipt"), retrieve("refund"), checks=("true",)
    )
    assert (firsts(story)[2][:7], firsts(story)[3], cut) == ("No code", "cart.py 7-8 refund", [*SHOP, "cart.py"])
    again = project.use(retrieve("receipt"), retrieve("refund"), checks=("true",))
    assert (firsts(again)[0][:7], firsts(again)[1][:7], len(cut)) == ("mail.js", "No code", 4)


def test_a_damaged_index_costs_only_time(project, by_words, tmp_path):
    project.commit(SHOP).use(retrieve("receipt"), checks=("true",))
    (file,) = tmp_path.glob("store/indexes/*")
    file.write_bytes(b"not a database" * 100)
    story = project.use(retrieve("receipt"), checks=("true",))
    assert (firsts(story), "kept in memory" in story.events(Notice)[0].text) == (["mail.js 1-2 send_receipt"], True)


@pytest.mark.slow
def test_embeddings_find_code_that_shares_no_word_with_the_query(project):
    story = project.commit(SHOP).use(
        retrieve("notify a customer by electronic message"), retrieve("how much a basket costs"), checks=("true",)
    )
    assert ([first.partition(" ")[0][-7:] for first in firsts(story)], story.events(Notice)) == (
        ["mail.js", "cart.py"],
        [],
    )
