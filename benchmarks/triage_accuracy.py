"""Count the labelled reports in which `triage` gets the versions right, leaves them empty, or gets them wrong."""

import argparse
from collections import Counter
from pathlib import Path

import yaml

from bisectbot.github.client import read_thread
from bisectbot.triage.proposal import Proposal, propose

LABELS = Path(__file__).with_name("triage_labels.yaml")


def grade(proposal: Proposal, label: dict[str, list[str]]) -> str:
    sides = [(proposal.good, label["good"]), (proposal.bad, label["bad"])]
    if any(set(found) - set(stated) for found, stated in sides):
        return "wrong"
    return "left empty" if any(stated and not found for found, stated in sides) else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saved", type=Path, help="a folder with NUMBER.txt for each report; by default GitHub")
    saved, labels = parser.parse_args().saved, yaml.safe_load(LABELS.read_text())
    counts: Counter[str] = Counter()
    for number, label in labels["issues"].items():
        address = f"{labels['repository']}/issues/{number}"
        texts = [(saved / f"{number}.txt").read_text(encoding="utf-8")] if saved else read_thread(address)
        proposal = propose(texts, {}, None)
        counts[verdict := grade(proposal, label)] += 1
        print(f"{number:>6}  {verdict:<10}  good {proposal.good}  bad {proposal.bad}")
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", "left empty", "wrong")))


if __name__ == "__main__":
    main()
