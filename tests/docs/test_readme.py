import re
import shlex
from pathlib import Path

import pytest

from streamer.kafka.topics import DEFAULT_SHARDS
from streamer.local.ports import LOOPBACK, free_ports
from tests.support.deployment import Deployment, wait_for

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)[1]


def break_and_repair(terminal, dev):
    see, learn, repair = (command.split() for command in re.findall(r"\| `streamer (.+)` \|", README))
    broken_job = re.search(r"job to `(.+?)`", README)[1]

    def save(definitions):
        applied = dev.log.read_text().count("Applied the files again")
        (terminal.folder / "my.yaml").write_text(definitions)
        wait_for(lambda: dev.log.read_text().count("Applied the files again") > applied, "the change to be taken up")

    save(re.sub(r"job: .*", f"job: {broken_job}", block("yaml"), count=1))
    terminal.publish("sales")
    terminal.publish("inventory")
    wait_for(lambda: re.search(r"^report .* failed ", terminal.cli(*see).stdout, re.MULTILINE), "the failure")
    assert re.search(r"Root causes:\s+report: its run \S+ failed", terminal.cli(*learn).stdout)
    save(block("yaml"))
    terminal.cli(*repair)
    wait_for(lambda: dev.log.read_text().count("Succeeded mail") == 2, "the repair to reach `mail`")


def test_the_first_pipeline(kafka_installed, tmp_path):
    (port,) = free_ports(1)
    (tmp_path / "my.yaml").write_text(block("yaml"))
    terminal = Deployment(f"{LOOPBACK}:{port}", tmp_path, shards=DEFAULT_SHARDS)
    dev = terminal.spawn("dev", tmp_path / "my.yaml", "--port", port, "--data-dir", tmp_path / "data")
    try:
        wait_for(lambda: "Ready" in dev.log.read_text(), "`dev` to be ready")
        printed = ""
        for command in block("sh").splitlines():
            printed += terminal.cli(*shlex.split(command)[1:]).stdout
            terminal.settle()
        wait_for(lambda: terminal.cli("runs", "list").stdout.count("succeeded") == 2, "both jobs")
        break_and_repair(terminal, dev)
    finally:
        dev.terminate()
        dev.wait()
        terminal.close()

    def timeless(text):
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ", "TIME", text)

    assert timeless(block("text")) in timeless(printed)
    assert re.search(
        r"^report \| building report-\w+-1$.*^mail \| sending", dev.log.read_text(), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        headings = (
            re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if target.is_file() and anchor else []
        )
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{path}#{anchor}")

    assert broken == []
