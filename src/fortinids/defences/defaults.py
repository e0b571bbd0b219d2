"""The best defences that the inputs allow."""


def best_defences(*, labelled: bool, trusted: bool, moves: bool) -> list[str]:
    """Every blind defence of unlabelled traffic costs too much on clean data to be a default."""
    if labelled:
        return ["label-repair", *["hardening"] * moves]
    return ["contrast"] * trusted
