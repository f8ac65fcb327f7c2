"""Telling a slip of the hand from a name that someone meant."""


def is_typo(written: str, meant: str) -> bool:
    """Whether one letter is wrong, lost, added or swapped with the next.

    Digits and the first letter of a word carry meaning, as in `w1` and `w3`, or `qweight`.
    """
    start = _common_length(written, meant)
    end = _common_length(written[start:][::-1], meant[start:][::-1])
    ours, theirs = written[start : len(written) - end], meant[start : len(meant) - end]
    if not (ours + theirs).isalpha():
        return False
    if len(ours) == 2 and ours == theirs[::-1]:
        return True
    is_inside_a_word = meant[:start][-1:].isalpha()
    return is_inside_a_word and len(ours) <= 1 and len(theirs) <= 1


def _common_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))
