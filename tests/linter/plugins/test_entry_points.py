"""The quick look for installed plugins, against importlib.metadata."""

import shutil
import sys
from importlib.metadata import entry_points

import pytest

from qlint.plugins.loading import ENTRY_POINT_GROUP, load_plugins
from tests.support import write


@pytest.mark.parametrize("group", [ENTRY_POINT_GROUP, "console_scripts"])
@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "metadata", ["site/extra-1.dist-info", "site/extra.egg-info", "extra-1.egg/EGG-INFO"]
)
def test_the_plugins_are_those_that_importlib_lists(
    monkeypatch, tmp_path, metadata, is_zipped, group
):
    write(
        {
            f"{metadata}/METADATA": "Name: extra\n",
            f"{metadata}/entry_points.txt": f"[{group}]\nextra = string\n",
        }
    )
    place = metadata.partition("/")[0]
    if is_zipped:
        archive = shutil.make_archive("archive", "zip", place)
        place = shutil.move(archive, tmp_path / f"zipped-{place}")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / place)])
    listed = [f"plugin {entry.name}" for entry in entry_points(group=ENTRY_POINT_GROUP)]
    assert listed == (["plugin extra"] if group == ENTRY_POINT_GROUP else [])
    assert [origin for _, origin in load_plugins(())] == listed
