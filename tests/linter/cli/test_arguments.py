"""Plain command lines go without argparse, and must mean what they would mean to it."""

import pytest
import yaml

from qlint.cli.arguments import Arguments, build_parser, parse_arguments
from tests.support import ROOT

HOOKS = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))
OPTIONS = [name for name in vars(Arguments) if not name.startswith("_")]


def meaning(words):
    arguments = parse_arguments(words)
    return {name: getattr(arguments, name) for name in OPTIONS}


@pytest.mark.parametrize("paths", [[], ["a.json"], ["b", "", "hf://owner/name", "b"]])
@pytest.mark.parametrize("switches", [[], *(hook["entry"].split()[1:] for hook in HOOKS)])
def test_both_ways_of_parsing_agree(switches, paths):
    words = [*paths[:1], *switches, *paths[1:]]
    assert meaning(words) == meaning([*words, "--color=auto"])


def test_each_option_has_a_default():
    assert sorted(vars(build_parser().parse_args([]))) == sorted(OPTIONS)
