"""The check that the draws are from the posterior."""

from collections.abc import Iterator

from bayesacq.analysis.diagnostics.shared import heavy_members
from bayesacq.inference.checks import Verdict
from bayesacq.study.study import Study


def approximation(study: Study) -> Iterator[Verdict]:
    """Merge the heavy members' checks of their inference. A check fails if any member's does."""
    found: dict[str, list[Verdict]] = {}
    for name, member in heavy_members(study).items():
        for finding in member.check_inference():
            text = finding.text if member is study.fit else f"{name}: {finding.text}"
            found.setdefault(finding.check, []).append(finding._replace(text=text))
    for findings in found.values():
        worst = max(findings, key=lambda f: -1 if f.failed is None else f.failed)
        yield worst._replace(text=" ".join(finding.text for finding in findings))
