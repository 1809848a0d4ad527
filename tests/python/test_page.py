"""The page of `inspect --html`, in headless Chromium."""

import html
import re
import subprocess

from onnx_runner import parse, random, saved

MARKUP = "</script><img src=x onerror=\"document.body.id='taken'\">&amp;"
GRAPH = """g (float[N, 4] x, int64 n) => (float[N, 4] y) {
    [product] a = MatMul(x, w) [bend] b = Relu(a)
    [repeat] y = Loop(n, , b) <body = body (int64 i, bool go, float[N, 4] h) => (bool on, float[N, 4] next) {
        on = Identity(go) [inner] next = Sin(h) }> }"""


def shown(treadle, link):
    """The page's body once its script has run."""
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *flags, f"--user-data-dir={treadle.folder}/profile", "--dump-dom"]
    page = subprocess.run(
        [*command, f"file://{treadle.folder}/page.html#{link}"], capture_output=True, text=True, timeout=120
    )
    return re.sub(r"<script.*?</script>", "", page.stdout[page.stdout.index("<body") :], flags=re.S)


def test_draws_searches_and_keeps_markup_as_text(treadle):
    model = parse(GRAPH, w=random(4, 4))
    model.graph.node[0].name = MARKUP
    treadle.ok(
        "inspect", saved(treadle, model), "--html", "page.html", "--profile", "--shape", "x=2x4", "--device", "cpu"
    )
    assert not re.search(r"https?:", (treadle.folder / "page.html").read_text())
    body = shown(treadle, "find=onerror")
    assert body.startswith("<body>") and "<img" not in body and html.escape(MARKUP, quote=False) in body
    assert "1 found" in body and "float32[N, 4]" in body and ">inner<" in body
    assert re.search(r"Fused with</h3><ul><li>bend", body) and " µs in " in body


def test_an_engine_file_has_no_source_view(treadle):
    treadle.ok("build", saved(treadle, parse(GRAPH, w=random(4, 4))), "-o", "model.treadle", "--device", "cpu")
    treadle.ok("inspect", "model.treadle", "--html", "page.html", "--device", "cpu")
    tabs = re.search(r"<nav.*</nav>", shown(treadle, ""))[0]
    assert "Optimised" in tabs and "Source" not in tabs
