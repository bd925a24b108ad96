"""Grade `triage` on labelled public reports: their versions, and the server's set-up where they show one."""

import argparse
from collections import Counter
from pathlib import Path

import yaml

from bisectbot.github.client import read_thread
from bisectbot.probe.catalog import usable_probes
from bisectbot.triage.engines import MODEL_PLACEHOLDER
from bisectbot.triage.proposal import Proposal, propose

LABELS = Path(__file__).with_name("triage_labels.yaml")


def grade_versions(proposal: Proposal, good: list[str], bad: list[str]) -> str:
    sides = [(proposal.good, good), (proposal.bad, bad)]
    if set(good) & set(proposal.bad):
        return "good listed as bad"
    if any(set(found) - set(stated) for found, stated in sides):
        return "otherwise wrong"
    return "an end left empty" if any(stated and not found for found, stated in sides) else "right"


def grade_server(proposal: Proposal, label: str) -> str:
    """The first server that is proposed must have that model, and exactly those options and variables."""
    if not (server := next((search.server for search in proposal.searches if search.server), None)):
        return "missed"
    found = {server.model or MODEL_PLACEHOLDER, *server.variables, *(option.name for option in server.options)}
    return "whole" if found == set(label.split()) else "different"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saved", type=Path, help="a folder with NUMBER.txt for each report; by default GitHub")
    parser.add_argument("--labels", type=Path, default=LABELS)
    arguments = parser.parse_args()
    saved, labels = arguments.saved, yaml.load(arguments.labels.read_text(), yaml.BaseLoader)
    probes = {name: probe.declared for name, probe in usable_probes([]).items()}
    versions: Counter[str] = Counter()
    servers: Counter[str] = Counter()
    for number, label in labels["issues"].items():
        address = f"{labels['repository']}/issues/{number}"
        texts = [(saved / f"{number}.txt").read_text(encoding="utf-8")] if saved else read_thread(address)
        proposal = propose(texts, probes, None)
        versions[ends := grade_versions(proposal, label["good"], label["bad"])] += 1
        server = grade_server(proposal, label["serve"]) if "serve" in label else ""
        servers.update(filter(None, [server]))
        print(f"{number:>6}  {ends:<18}  {server:<9}  good {proposal.good}  bad {proposal.bad}")
    for name, counts in (("Versions", versions), ("Servers", servers)):
        print(f"{name}, of {counts.total()}: " + ", ".join(f"{count} {grade}" for grade, count in counts.most_common()))


if __name__ == "__main__":
    main()
