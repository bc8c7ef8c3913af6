"""The guide's table is the one that the comparison with TorchServe applies."""

from oracle.differences import GUIDE, guide_with_table
from oracle.setups import SETUPS


def test_the_guide_holds_the_table_of_differences():
    guide = GUIDE.read_text()
    assert guide == guide_with_table(guide), "run: PYTHONPATH=tests python3 -m oracle.differences"


def test_no_scenario_repeats_another():
    for setup in SETUPS.values():
        seen = []
        for name, calls in setup.scenarios.items():
            assert calls not in seen, name
            seen.append(calls)
