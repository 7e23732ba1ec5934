"""A network's folder may come from anyone."""

import json
from types import SimpleNamespace

import pytest
import torch

from pantheon360.errors import UserError
from pantheon360.neural.loading import load_network

NOT_TO_BE_LOADED = SimpleNamespace(__name__="Network", from_pretrained=lambda *_, **__: pytest.fail("it was loaded"))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("config.json", {"attn_implementation": "someone/kernel"}),
        ("config.json", {"vision_config": {"_attn_implementation_internal": "someone/kernel"}}),
        ("config.json", {"quantization_config": {"quant_method": "any"}}),
        ("config.json", {"transformers_weights": "adapter_model.bin"}),
        ("adapter_config.json", {}),
    ],
)
def test_settings_that_would_bring_in_code_are_refused(tmp_path, name, settings):
    (tmp_path / "model.safetensors").write_bytes(b"0")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / name).write_text(json.dumps(settings))
    with pytest.raises(UserError, match="elsewhere"):
        load_network(NOT_TO_BE_LOADED, tmp_path, torch.float32)
