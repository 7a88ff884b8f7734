from argparse import ArgumentParser
from typing import Any

RECIPES = (
    "kmine-base, grounded-spp or grounded-spp-gru; or, as published, kmine-{base,large}-{wow,holle} or "
    "grounded-spp-reference"
)
DATA = "wow, holle or tos100; a Hub dataset; a file; or a folder of train, validation, test and knowledge files"
OPTIONS: dict[str, dict[str, Any]] = {
    "checkpoint": {"help": "a folder or a Hub id"},
    "--output": {"metavar": "DIR", "required": True},
    "--knowledge": {"metavar": "FILE", "help": "GroundedSPP's base: a table, JSON Lines, or one entry a line"},
    "--set": {
        "dest": "settings",
        "metavar": "KEY=VALUE",
        "nargs": "+",
        "action": "extend",
        "default": [],
        "help": "override a setting of the recipe, the model or TrainingArguments",
    },
    "--overwrite": {"action": "store_true", "help": "replace a finished model, or an unfinished run, in DIR"},
    "--push-to-hub": {"metavar": "ID", "help": "also publish the result under this id"},
    "--select-only": {"action": "store_true", "help": "K-Mine: choose the knowledge, and write no reply"},
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("kmine", description="Models that show which knowledge they used.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, *options: str) -> ArgumentParser:
        added = commands.add_parser(name, help=text, description=text)
        for option in options:
            added.add_argument(option, **OPTIONS[option])
        return added

    command("demo", "train both models on a small sample, and try them")

    data = command("data", "convert a public corpus to a Hub dataset", "--output", "--push-to-hub")
    data.add_argument("corpus", choices=("wow", "holle", "tos100"), type=str.lower)
    data.add_argument("--source", metavar="PATH", help="a local copy, instead of a download")

    building = ("--output", "--knowledge", "--set", "--overwrite")
    init = command("init", "save an untrained checkpoint, for your own Trainer script", *building)
    init.add_argument("recipe", help=RECIPES)
    init.add_argument("--data", help=DATA)

    train = command("train", "train a model; the same command resumes a killed run", *building, "--push-to-hub")
    train.add_argument("recipe", metavar="recipe|checkpoint", help=RECIPES)
    train.add_argument("--data", required=True, help=DATA)

    evaluate = command("evaluate", "print a split's metrics as JSON", "checkpoint", "--knowledge", "--select-only")
    evaluate.add_argument("--data", required=True, help=DATA)
    evaluate.add_argument("--split", metavar="NAME", help="by default test, or else validation")

    predict = command("predict", "print a JSON line for each row", "checkpoint", "--knowledge", "--select-only")
    predict.add_argument("file")

    chat = command("chat", "talk with K-Mine about your documents", "checkpoint")
    chat.add_argument(
        "--documents", metavar="FILE", nargs="+", action="extend", required=True, help="text, Markdown or JSON Lines"
    )

    explain = command("explain", "flag a contract's clauses, with the reasons", "checkpoint", "--knowledge")
    explain.add_argument("file", help="text or Markdown")
    explain.add_argument("--html", metavar="OUT", help="also write one self-contained page")
    return parser
