"""A network's folder may come from anyone."""

import json
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file

from pantheon360.errors import UserError
from pantheon360.neural.loading import load_network
from pantheon360.reconstruct.pi3 import model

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


def test_pi3_is_loaded_without_gradients_for_which_autocast_would_keep_a_copy(tmp_path, monkeypatch):
    class Small(model.Pi3):
        def __init__(self):
            super().__init__(128, 1, 2, 1)

    save_file(Small().state_dict(), tmp_path / "model.safetensors")
    monkeypatch.setattr(model, "renamed", dict)
    assert {weight.requires_grad for weight in Small.from_pretrained(tmp_path).parameters()} == {False}
