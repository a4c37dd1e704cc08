"""What is believed of annotators before any of them has answered."""

from dataclasses import dataclass, fields

from bayesacq.arguments import Prior
from bayesacq.inference.distribution import ByOutcome, Distribution, keep_priors

# Anywhere from flawless to guessing, with room at both ends so that few labels show either. Being
# better than guessing says which class is which.
error_prior = ByOutcome(
    Distribution("Beta", alpha=0.7, beta=0.9), Distribution("LogNormal", mu=-0.7, sigma=0.9)
)
# Two annotators' odds of a mistake, or their noise, often differ by a factor of three or more.
spread_prior = Distribution("LogNormal", mu=0, sigma=0.5)
# Wide enough for mistakes that run one way only, and for a bias as large as the labels' spread.
bias_prior = ByOutcome(
    Distribution("LogNormal", mu=-0.5, sigma=0.7), Distribution("LogNormal", mu=-1, sigma=0.8)
)
# Real crowds miss about one row in ten between two classes, and more among many. The data that
# move this prior are mostly true labels.
shared_prior = ByOutcome(
    Distribution("Beta", alpha=0.8, beta=2.4), Distribution("LogNormal", mu=-1.6, sigma=0.8)
)


@dataclass(frozen=True, kw_only=True)
class Crowd:
    """The priors of the annotators whose `error` is learned. They are pooled under these.

    A row has an apparent label, which is now and then not its true one. Each annotator reports
    that, with mistakes of their own. For a number, `error`, `bias` and `shared` are deviations,
    in units of the labels' own.

    Parameters
    ----------
    error : callable
        The prior on a typical annotator's own mistakes, as a share of those made by guessing.
    spread : callable
        On the deviation between annotators, in the log odds of a mistake or the log of the noise.
    bias : callable
        On the deviation of the annotators' leanings to each class, in log odds, or of their biases.
        Their slopes in a number then deviate from one by half as much.
    shared : callable
        On the mistakes that they all share, again as a share of guessing, or on the shared noise.

    Examples
    --------
    >>> careful = ba.Crowd(error=lambda name: pm.Beta(name, 2, 10))
    >>> table = ba.Table(df, label="diagnosis", annotators={"llm": ba.Annotator(price=0.01)})
    >>> bool(ba.annotator_accuracy(ba.Study(table, crowd=careful)).loc["llm", "accuracy"] > 0.8)
    True
    """

    error: Prior = error_prior
    spread: Prior = spread_prior
    bias: Prior = bias_prior
    shared: Prior = shared_prior

    def __post_init__(self) -> None:
        for field in fields(self):
            if getattr(self, field.name) is None:
                raise ValueError(f"A Crowd needs a prior for `{field.name}`, not None.")
        keep_priors(self, *(field.name for field in fields(self)))

    def priors(self, numeric: bool) -> dict[str, Prior]:
        """The priors by name, with the defaults that suit numbers or else classes."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {n: p.numbers if numeric and type(p) is ByOutcome else p for n, p in own.items()}
