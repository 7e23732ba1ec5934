import os
from importlib.util import find_spec

import pytest

from pantheon360.neural.catalogue import FOLDER_VARIABLE, LIBRARIES

WITHOUT_TORCH = {"test_crop_fusion.py", "test_weight_free.py"}


def pytest_ignore_collect(collection_path):
    needs_torch = collection_path.name.startswith("test_") and collection_path.name not in WITHOUT_TORCH
    return True if needs_torch and not all(map(find_spec, LIBRARIES)) else None


@pytest.fixture
def models_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def full_size():
    if not os.environ.get("PANTHEON360_FULL_SIZE"):
        pytest.skip("takes minutes and up to 10 GB; set PANTHEON360_FULL_SIZE=1")
