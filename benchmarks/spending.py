"""A planned budget against every simple rule, on tuning tables and on held-out ones."""

import pandas as pd

from benchmarks import replay, simple_rules
from benchmarks.harness import interval, ratio
from benchmarks.honest_money import HELD_OUT, TUNING

OURS, IN_TWO_STUDIES = "risk reduction", "our labels for 60%, any of our views"
SETS = {"tuning": TUNING, "held out": HELD_OUT, "all": (*TUNING, *HELD_OUT)}


def axes(bench):
    return {"table": bench.available(*SETS["all"]), "seed": bench.seed_range(10)}


def removed(bench, settings, criteria):
    """Errors removed, by setting, table and seed: with a column by criterion, and by rule."""
    played = bench.grid(replay.run, setting=settings, criterion=criteria, **axes(bench))
    simple = bench.grid(
        simple_rules.run, settings=[settings], labels=list(simple_rules.CHOICES), **axes(bench)
    )
    simple["rule"] = [
        f"{run.labels} labels for {run.share:.0%}, {run.views} views" for run in simple.itertuples()
    ]
    keys = ["setting", "table", "seed"]
    start = played.groupby(keys)["start"].first()
    return (
        runs.pivot(index=keys, columns=name, values="errors").rsub(start, axis=0)
        for runs, name in ((played, "criterion"), (simple, "rule"))
    )


def by_seed(frame, tables):
    """The mean over these tables; a seed's runs share its luck."""
    return frame[frame.index.isin(tables, "table")].groupby("seed").mean()


def groups(frame, singly=True):
    """By name, the seeds of each table and of each set of them."""
    present = frame.index.unique("table")
    each = {name + " (held out)" * (name in HELD_OUT): [name] for name in SETS["all"] if singly}
    found = {name: tables for name, tables in (each | SETS).items() if present.isin(tables).any()}
    return {name: by_seed(frame, tables) for name, tables in found.items()}


def leads(seeds, rivals):
    row = {"planned": f"{seeds[OURS].mean():.1f}"}
    row |= {name: f"{seeds[name].mean():.1f}" for name in rivals}
    return row | {f"lead on {name}": interval(seeds[OURS] - seeds[name]) for name in rivals}


def as_table(rows, name):
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(name)


def back_to_back(bench, table, seed):
    """In one run, since stored runs that are reused may come from another machine."""
    return [
        {"criterion": name} | replay.run(bench, table, "standard", name, seed)
        for name in (OURS, "one step")[:: -1 if seed % 2 else 1]
    ]


def plan_speed(bench):
    """Steps that teach refit the model, and the plan has more of them; so they are kept apart."""
    runs = bench.grid(back_to_back, table=bench.available(*SETS["all"]), seed=bench.seed_range(4))
    runs = runs.set_index(["criterion", "table", "seed"]).filter(regex="steps|seconds")

    def seconds(sums):
        others = sums[["seconds", "steps"]] - sums[["teaching seconds", "teaching steps"]].values
        return pd.DataFrame(
            {
                "a step that teaches": sums["teaching seconds"] / sums["teaching steps"],
                "a target's view": others["seconds"] / others["steps"],
                "any step": sums["seconds"] / sums["steps"],
                "a whole study": sums["seconds"],
            }
        )

    planned, one_step = (
        seconds(as_table({k: v.sum() for k, v in groups(runs.loc[name]).items()}, "table"))
        for name in (OURS, "one step")
    )
    return {"Time with the plan ÷ time one step ahead": (planned / one_step).round(2)}


def standard(bench):
    played, simple = (
        frame.loc["standard"]
        for frame in removed(bench, ["standard"], [OURS, "one step", "random"])
    )
    own = bench.grid(replay.run, setting=["standard"], criterion=[OURS], **axes(bench))
    twice = bench.grid(simple_rules.run_in_two_studies, **axes(bench)).set_index(["table", "seed"])
    simple[IN_TWO_STUDIES] = own.set_index(["table", "seed"])["start"] - twice["errors"]
    best = simple.mean().idxmax()
    rivals = ["best simple", "one step", "random"]
    found = groups(played.assign(**{"best simple": simple[best]}))
    quotients = {
        name: {f"÷ {rival}": ratio(seeds[OURS], seeds[rival]) for rival in rivals}
        for name, seeds in found.items()
        if name in SETS
    }
    means = simple.drop(columns=IN_TWO_STUDIES).mean().round(1)
    parts = means.index.str.extract(r"(\w+) labels for (\d+%), (\w+) views")
    grid = means.set_axis(pd.MultiIndex.from_frame(parts, names=["labels", None, "views"]))
    shares = sorted(parts[1].unique(), key=lambda share: int(share[:-1]))
    whole, spent = found["all"].mean(), own["spent"].mean()
    return {
        f"Errors removed. The plan spends {spent:.2f}. The best simple rule is {best}": as_table(
            {name: leads(seeds, rivals) for name, seeds in found.items()}, "table"
        ),
        "The plan's, as a ratio": as_table(quotients, "tables"),
        f"Every simple rule, by its share for labels. With {IN_TWO_STUDIES}, it is "
        f"{simple[IN_TWO_STUDIES].mean():.1f}": grid.unstack(1)[shares],
        "headline": f"Over {own['table'].nunique()} real tables with 16 labels, a study removes "
        f"{whole[OURS]:.1f} errors in 150. For the same money random buying removes "
        f"{whole['random']:.1f}, looking one step ahead {whole['one step']:.1f}, and the best of "
        f"{simple.shape[1]} fixed splits between labels and views, picked in hindsight, "
        f"{whole['best simple']:.1f}.",
    }


def other_settings(bench):
    settings = [name for name in replay.SETTINGS if name != "standard"]
    played, simple = removed(bench, settings, [OURS])
    own = bench.grid(replay.run, setting=settings, criterion=[OURS], **axes(bench))
    rows, spent = {}, own.set_index(["setting", "table", "seed"])["spent"]
    for setting in settings:
        best = simple.loc[setting].mean().idxmax()
        both = played.loc[setting].assign(**{"best simple": simple.loc[setting, best]})
        for name, seeds in groups(both.assign(spent=spent[setting]), singly=False).items():
            said = {"which is": best, "the plan spends": f"{seeds['spent'].mean():.2f}"}
            rows[setting, name] = leads(seeds, ["best simple"]) | said
    return {"Errors removed": as_table(rows, ["setting", "tables"])}


def own_stop(bench):
    runs = bench.grid(replay.run, setting=["standard"], criterion=["own stop"], **axes(bench))
    runs = runs.assign(total=runs["spent"] + runs["errors"]).set_index(["table", "seed"])
    rows = {
        name: {
            "loss, buying nothing": f"{seeds['start'].mean():.1f}",
            "spent": f"{seeds['spent'].mean():.1f}",
            "price + loss": f"{seeds['total'].mean():.1f}",
            "÷ buying nothing": ratio(seeds["total"], seeds["start"], 3),
        }
        for name, seeds in groups(runs[["start", "spent", "total"]]).items()
    }
    return {"A mistake loses 1": as_table(rows, "table")}
