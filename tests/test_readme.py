import re
from pathlib import Path


def test_the_readmes_code_runs_and_buys():
    [code] = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL
    )
    names = {}
    exec(code, names)
    assert 0 < names["study"].spent <= 1000
    assert names["study"].stop_reason
