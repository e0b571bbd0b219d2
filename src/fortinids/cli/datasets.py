from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli.options import Json
from fortinids.cli.terminal import say, say_json
from fortinids.flows.datasets import DATASETS

Names = Annotated[str, Parameter(help="Datasets to download. With none, all are listed.")]
Folder = Annotated[
    Path | None, Parameter(alias="-o", help="Where to put them. Default: the cache.")
]


def datasets(*names: Names, output: Folder = None, as_json: Json = False) -> None:
    fetched = {name: list(map(str, fortinids.download(name, output))) for name in names}
    if as_json:
        parts = "description", "credit", "terms", "home"
        say_json(fetched or {n: {p: getattr(d, p) for p in parts} for n, d in DATASETS.items()})
    elif fetched:
        say("\n".join(path for paths in fetched.values() for path in paths), wrap=False)
    else:
        for name, dataset in DATASETS.items():
            say(name, "bold")
            say(f"{dataset.description}.\nBy {dataset.credit}.\n{dataset.terms}\n{dataset.home}\n")
        say("To download one: fortinids datasets nsl-kdd")
