import fortinids
from fortinids.cli.options import (
    USUAL_LABELS,
    USUAL_MODEL,
    Files,
    Json,
    Labels,
    ModelFile,
    ModelOptions,
)
from fortinids.cli.terminal import say, say_json, say_table
from fortinids.internal.text import percent


def evaluate(
    model: ModelFile,
    files: Files,
    /,
    *,
    as_json: Json = False,
    labels: Labels = USUAL_LABELS,
    own: ModelOptions = USUAL_MODEL,
) -> None:
    result = fortinids.evaluate(own.applied(model), files, **vars(labels))
    if as_json:
        say_json(result)
        return
    measures = {
        "Attacks caught (recall)": result.recall,
        "False alarms (FPR)": result.fpr,
        "Precision": result.precision,
        "F1": result.f1,
        "Accuracy": result.accuracy,
        "AUROC": result.auroc,
        "AUPR": result.aupr,
    }
    say_table([f"{result.rows:,} flows", ""], [(n, percent(v)) for n, v in measures.items()])
    say()
    say_table(
        ["", "Alert", "No alert"],
        [
            ("Attack", f"{result.true_positives:,}", f"{result.false_negatives:,}"),
            ("Benign", f"{result.false_positives:,}", f"{result.true_negatives:,}"),
        ],
    )
    if result.families:
        say()
        say_table(
            ["Attack family", "Flows", "Caught"],
            [(name, f"{f.rows:,}", percent(f.recall)) for name, f in result.families.items()],
        )
