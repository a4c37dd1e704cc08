"""The largest tables that are accepted. Past these, a fit would take hours or exhaust memory."""

ROWS = 1_000_000
FEATURES = 2_000  # after encoding, where a categorical column counts once per category
CATEGORIES = 200
CLASSES = 50
WEIGHTS = 10_000  # features times classes beyond the first; a fit holds matrices of its square
ANNOTATORS = 2_000  # whose errors are learned
CONFUSIONS = 100_000  # those annotators times the classes squared; a fit holds them for each draw
NUMBER = 1e100  # the size of a feature or label; much beyond it, a sum of squares overflows
COUNT = 1e15  # the last power of ten below which a float holds every whole number


def refuse_above(limit: int, count: int, what: str, advice: str) -> None:
    if count > limit:
        raise ValueError(f"There are {count:,} {what}; the limit is {limit:,}. {advice}")
