"""ToS-100 (Ruggeri et al. 2022), from its repository or from its copy on the Hub."""

import hashlib
from pathlib import Path

import orjson

from kmine.data import fields
from kmine.data.classification import check_agreement
from kmine.data.download import Remote, find
from kmine.data.files import read_records, read_text
from kmine.data.schema import Conversion, DataError, Notes, Row, expecting, logger

CATEGORIES = ("A", "CH", "CR", "LTD", "TER")  # those with rationales, in the Hub copy's order
FOLDS = "tos_100_splits_10_kfold.json"
REPOSITORY = "https://raw.githubusercontent.com/federicoruggeri/Memnet_ToS/21dce3c609067e32a89f71d6a99fb6d69ae7670c"
REMOTES = [
    Remote("dataset.csv", f"{REPOSITORY}/local_database/ToS_100/dataset.csv"),
    Remote(FOLDS, f"{REPOSITORY}/prebuilt_folds/{FOLDS}"),
    *(Remote(f"{label}_KB.txt", f"{REPOSITORY}/local_database/KB/{label}_KB.txt") for label in CATEGORIES),
]
Contracts = dict[int, list[Row]]  # clauses by the contract's number


def read(source: Path, notes: Notes) -> Conversion:
    if table := find(source, "ToS_100/dataset.csv", "dataset.csv"):
        contracts, entries = read_table(table, notes), read_rationales(source)
    elif copy := find(source, "memnet_tos/*.parquet", "*memnet_tos*.*", "*.parquet", "*.jsonl"):
        contracts, entries = read_hub_copy(copy, notes)
    else:
        raise DataError(f"{source}: no dataset.csv, and no Parquet file of the Hub copy. Name the repository's folder.")
    check_agreement({str(source): [row for rows in contracts.values() for row in rows]}, entries)
    return Conversion(split(contracts, read_folds(source, contracts), notes), entries)


def read_rationales(source: Path) -> list[Row]:
    entries = []
    for label in CATEGORIES:
        if not (path := find(source, f"local_database/KB/{label}_KB.txt", f"{label}_KB.txt")):
            raise DataError(f"{source}: no {label}_KB.txt. Name the folder that holds all of local_database.")
        lines = enumerate(read_text(path).splitlines())
        entries += [{"id": f"{label}-{n}", "label": label, "text": line.strip()} for n, line in lines if line.strip()]
    return entries


def read_table(path: Path, notes: Notes) -> Contracts:
    contracts: Contracts = {}
    for number, (where, row) in enumerate(read_records(path, ("text", "document", "document_id"), notes)):
        with expecting("a row of ToS-100's dataset.csv", where):
            labels = [label for label in CATEGORIES if float(row[label.lower()])]
            targets = {label: fields.names(row[f"{label.lower()}_targets"], "the targets") for label in labels}
            links = [f"{label}-{line}" for label in labels for line in targets[label] or []]
            clauses = contracts.setdefault(int(row["document_id"]), [])
            clauses.append(clause(row.get("unnamed:_0", number), row["document"], row["text"], labels, links))
    return contracts


def read_hub_copy(path: Path, notes: Notes) -> tuple[Contracts, list[Row]]:
    """The copy has rationales' texts but not their lines, so an id is the category and a hash of the text."""
    contracts: Contracts = {}
    entries: dict[str, Row] = {}
    count = 0
    for number, (where, row) in enumerate(read_records(path, ("document",), notes)):
        with expecting("a contract of ToS-100's Hub copy", where):
            content = orjson.loads(row["document"])
            contract, contracts[number] = content["document"], []
            for text, answer in zip(contract["sentences"], content["classifications"], strict=True):
                labels = [label for label in CATEGORIES if label in map(str.upper, answer["labels"])]
                links = []
                for label, rationales in zip(labels, answer["label_definitions"], strict=True):
                    for rationale in map(str.strip, rationales):
                        links.append(link := f"{label}-{hashlib.sha256(rationale.encode()).hexdigest()[:8]}")
                        entries[link] = {"id": link, "label": label, "text": rationale}
                contracts[number].append(clause(count, contract["title"], text, labels, links))
                count += 1
    return contracts, [entries[link] for link in sorted(entries)]


def clause(number: object, contract: str, text: str, labels: list[str], links: list[str]) -> Row:
    links_or_unknown = links if links or not labels else None
    return {"id": str(number), "group": contract, "text": text, "labels": labels, "links": links_or_unknown}


def read_folds(source: Path, contracts: Contracts) -> dict[str, set[int]]:
    """The test contracts of each fold."""
    if not (path := find(source, FOLDS)):
        logger.warning("%s: no %s, so the ten folds are not the published ones.", source, FOLDS)
        return {f"fold_{fold}": set(sorted(contracts)[fold::10]) for fold in range(10)}
    with expecting("ToS-100's folds", path):
        folds = orjson.loads(read_text(path))
        return {name: set(folds[name]["test"]) & set(contracts) for name in sorted(folds, key=lambda n: int(n[5:]))}


def split(contracts: Contracts, folds: dict[str, set[int]], notes: Notes) -> dict[str, list[Row]]:
    """Each fold validates on the next fold's test contracts. The default tests on two folds, for steadier scores."""
    names = [name for name in folds if folds[name]]
    notes["folds left out, since this copy has none of their test contracts"] += len(folds) - len(names)
    if len(names) < 4:
        raise DataError(f"only {len(names)} folds have a contract to test on, and four are needed. Use more contracts.")
    tests = [folds[name] for name in names]
    configs = {"": (tests[0] | tests[1], tests[2])}
    configs |= {f"{name}/": (tests[index], tests[(index + 1) % len(tests)]) for index, name in enumerate(names)}
    return {
        config + name: [row for number, rows in contracts.items() if number in side for row in rows]
        for config, (test, validation) in configs.items()
        for name, side in {"train": set(contracts) - test - validation, "validation": validation, "test": test}.items()
    }
