"""The page and the timeline, and names that are not to be trusted."""

import html
import json
import platform
import re
import shutil
import sys
from pathlib import Path

import pytest

import odd_names
from explaining import bench, explain
from outrigger import BUILD
from running import libggml, run


def in_browser(page, script):
    """Opens the page in headless Chromium, and returns what the script does."""
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("the page is tested in Chromium")
    driven = page.with_name("driven.html")
    report = f"document.body.dataset.seen = JSON.stringify((() => {{ {script} }})());"
    driven.write_text(f"{page.read_text()}<script>{report}</script>")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    dom = run(
        browser, *options, f"--user-data-dir={page.parent}", "--dump-dom", driven.as_uri()
    ).out
    return json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', dom)[1]))


def test_the_page_colours_searches_and_gives_reasons(llama, eight_layers, tmp_path):
    page = tmp_path / "page.html"
    device = ["--device", BUILD / "lib" / "libexample-driver.so", "--place", "all"]
    result, (graph,) = explain(*device, "--html", page, command=bench(llama, eight_layers))
    assert not re.search(r"https?:|src=|href=", page.read_text())
    seen = in_browser(
        page,
        """
        const all = (query) => [...document.querySelectorAll(query)];
        byId("search").value = "ffn_inp add";
        byId("search").dispatchEvent(new Event("input"));
        const found = all(".node:not(.dim)");
        found[0].click();
        return {
            nodes: all(".node").length,
            colours: new Set(all(".node").map((node) => node.style.background)).size,
            found: found.length,
            story: byId("story").innerText,
            legend: byId("legend").innerText,
            layers: all("#layers .soft").map((label) => label.innerText),
            about: byId("about").innerText,
            choice: byId("graph").selectedOptions[0].text,
            matches: byId("matches").innerText,
            next: all("#next td:first-child").map((cell) => cell.innerText),
            all: byId("page").innerText,
        };
        """,
    )
    n_nodes = sum(node["computes"] for node in graph["nodes"])
    assert (
        seen["layers"] == ["", "layer 0", "layers 1-6", "layer 7", ""]
        and seen["nodes"] < n_nodes / 2
    )
    assert seen["colours"] == 3 and seen["found"] >= 3 and f"of {n_nodes} nodes" in seen["matches"]
    assert "On example because" in seen["story"] and "Copied first" in seen["story"]
    assert "RIG0" not in seen["all"] and "ggml's CPU" in seen["legend"]
    assert seen["next"] == [gap["add"] for gap in graph["device"]["next"]] != []

    assert (
        f"llama-bench -m {eight_layers.name} -p 8" in seen["about"]
        and platform.release() in seen["about"]
    )
    assert str(eight_layers.parent) not in page.read_text()
    total, of_device = re.search(
        r"([\d.]+ \w+) a run: ([\d.]+ \w+) to and from", seen["about"]
    ).groups()
    assert all(
        f"{total} copied" in text for text in (seen["choice"], result.out.replace("\n", " "))
    )
    assert f"points: {of_device} in" in seen["all"]


def test_a_page_holds_no_key_or_token(llama, tiny, tmp_path):
    words = "--api-key s3cret== --hf-token=s3cret --n-tokens 7 --log-file s3cret/lr=0.1/a.log"
    words += " --lora /s3cret/a.bin,s3cret/b.bin --model-url https://me:s3cret@localhost/x"
    script = ': s3cret; "$0" -m "$1" -p 8 -n 0 -r 1'
    command = ["env", "MINE=s3cret", "N=2", "sh", "-c", script, llama / "llama-bench", tiny]
    explain("--html", tmp_path / "page.html", command=[*command, *words.split()])
    text = (tmp_path / "page.html").read_text()
    assert "s3cret" not in text and f'"model": "{tiny.name}"' in text
    assert (
        f"env MINE=... N=2 sh -c ... llama-bench {tiny.name} --api-key ... --hf-token=..." in text
    )
    assert "--n-tokens 7 --log-file a.log --lora a.bin,b.bin --model-url ..." in text


def test_names_stay_text_everywhere(llama, tmp_path):
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    command = [sys.executable, Path(odd_names.__file__), libggml(llama)]
    summary, (graph,) = explain("--html", page, "--trace", trace, command=command)
    story, _ = explain("--node", odd_names.NAMES[0].decode(), command=command)
    names = [name.decode() for name in odd_names.NAMES[:2]] + ["café \ufffd\ufffd\ufffd"]
    assert [node["name"] for node in graph["nodes"]] == names
    assert "?[2J?line" in summary.out
    assert all(line.isprintable() for line in (summary.out + story.out).split("\n"))
    assert any("onerror" in event["name"] for event in json.loads(trace.read_text())["traceEvents"])

    script = """
        document.querySelector(".node").click();
        return [document.title, document.images.length, document.querySelector("h3").textContent];
    """
    assert in_browser(page, script) == ["Outrigger: where each node ran", 0, names[0]]


def test_the_timeline_nests(llama, tiny, tmp_path):
    trace = tmp_path / "trace.json"
    explain("--device", "ref", "--trace", trace, command=bench(llama, tiny, "-n", "3"))
    events = json.loads(trace.read_text())["traceEvents"]
    assert {event["cat"] for event in events} == {"graph", "split", "prepare", "copy", "kernel"}
    depths = {"graph": 0, "split": 1}
    ends = []
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        ends = [end for end in ends if end > event["ts"]]
        assert event["ph"] == "X" and len(ends) == depths.get(event["cat"], 2)
        ends.append(event["ts"] + event["dur"])
        assert ends == sorted(ends, reverse=True)
