"""Code search: cutting files into chunks, and the `retrieve` tool."""

import pytest

from autodev.core.events import Notice
from autodev.retrieval import index
from autodev.retrieval.chunks import chunks_of
from autodev.retrieval.retriever import Retriever

SHOP = {
    "cart.py": "import math\n\n\nclass Cart:\n    def totalPrice(self):\n        return sum(self.items)\n",
    "mail.js": "// Tells the buyer.\nexport const send_receipt = (order) => post(order.email);\n",
    "tests/test_cart.py": "def test_total_price():\n    assert Cart().totalPrice() == 0\n",
}


@pytest.fixture
def no_embeddings(monkeypatch):
    monkeypatch.setattr(Retriever, "_embedder", None)


def retrieve(query):
    return "retrieve", {"query": query}


def first_lines(story):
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
    lines_in_chunks = [line for chunk in chunks for line in range(chunk.first, chunk.last + 1)]
    assert lines_in_chunks == list(range(1, len(source.splitlines()) + 1))


def test_a_description_or_a_snippet_finds_the_code_before_its_test(project, no_embeddings):
    queries = ("the total prices", "return sum(self.items)", "sending receipts", 'NEAR( " * -x OR', "?!")
    story = project.commit(SHOP).use(*map(retrieve, queries), checks=("true",))
    nothing = "No code matches. Try other words, or grep."
    assert first_lines(story) == [*["cart.py 5-6 Cart.totalPrice"] * 2, "mail.js 1-2 send_receipt", nothing, nothing]
    assert "```\n    def totalPrice(self):\n        return sum(self.items)\n```" in story.told()[0]


def test_the_index_follows_edits_and_is_kept_for_the_next_run(project, no_embeddings, monkeypatch):
    indexed = []

    def record_and_cut(path, source):
        indexed.append(path)
        return chunks_of(path, source)

    monkeypatch.setattr(index, "chunks_of", record_and_cut)
    edit = ("bash", {"command": "rm mail.js; printf 'def refund():\\n    pass\\n' >> cart.py"})
    steps = (retrieve("receipt"), edit, retrieve("receipt"), retrieve("refund"))
    *_, receipt, refund = first_lines(project.commit(SHOP).use(*steps, checks=("true",)))
    assert receipt.startswith("No code")
    assert refund == "cart.py 7-8 refund"
    assert indexed == [*SHOP, "cart.py"]

    indexed.clear()
    receipt, refund = first_lines(project.use(retrieve("receipt"), retrieve("refund"), checks=("true",)))
    assert receipt.startswith("mail.js")
    assert refund.startswith("No code")
    assert indexed == []


def test_a_damaged_index_costs_only_time(project, no_embeddings, tmp_path):
    project.commit(SHOP).use(retrieve("receipt"), checks=("true",))
    (file,) = tmp_path.glob("store/indexes/*")
    file.write_bytes(b"not a database" * 100)
    story = project.use(retrieve("receipt"), checks=("true",))
    assert first_lines(story) == ["mail.js 1-2 send_receipt"]
    assert "kept in memory" in story.events(Notice)[0].text


@pytest.mark.slow
def test_embeddings_find_code_that_shares_no_word_with_the_query(project):
    story = project.commit(SHOP).use(
        retrieve("notify a customer by electronic message"), retrieve("how much a basket costs"), checks=("true",)
    )
    message, basket = first_lines(story)
    assert "mail.js " in message
    assert "cart.py " in basket
    assert story.events(Notice) == []
